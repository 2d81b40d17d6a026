//! Leases that outlive the process that took them.

use std::time::SystemTime;

use leasehold_protocol::Answer;

use crate::types::{Error, Token};

/// A lock that stays taken with no process to renew it.
///
/// Whoever has its id can [`renew`](crate::Locker::renew), [`release`](crate::Locker::release) or
/// [`resume`](crate::Lock::resume) it, and all who do count as one holder. It trusts wall clocks to within
/// `max_skew`, one second by default. Preemption, a takeover and a forced release all revoke it: it
/// can then no longer be renewed or resumed, but keeps the lock until it is released or runs out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DetachedLease {
    /// The lock.
    pub name: String,
    /// What other processes name it by.
    pub id: String,
    /// Its fencing token.
    pub token: Token,
    /// Until when it can be relied on, by this host's clock. That is its lease less the drift margin.
    /// Setting the clock back does not make the lease any longer.
    pub expires_at: SystemTime,
    /// Whether this call took the lock from a holder that had not released it.
    pub after_unclean: bool,
}

impl DetachedLease {
    pub(super) fn of(name: &str, answer: Answer) -> Result<Self, Error> {
        let Answer::Detached { id, token, after_unclean, until } = answer else {
            return Err(Error::closed());
        };
        let (name, id, token) = (name.to_owned(), id.to_string(), Token::new(token));
        Ok(Self { name, id, token, expires_at: until.into(), after_unclean })
    }
}
