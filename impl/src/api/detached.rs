//! Leases that outlive the process that took them.

use std::time::SystemTime;

use leasehold_protocol::Answer;

use crate::types::{Error, Token};

/// A lock that stays taken for a fixed time, with no process to renew it.
///
/// It suits a pipeline that takes a lock in one step and releases it in another.
/// [`Lock::acquire_detached`](crate::Lock::acquire_detached) takes one. Whoever has its id can
/// [`renew`](crate::Locker::renew), [`release`](crate::Locker::release) or
/// [`resume`](crate::Lock::resume) it, and all who do so count as one holder.
///
/// Its end is judged by wall clock, so the hosts' clocks must agree to within `max_skew`, which is
/// one second by default.
///
/// It can be revoked, by preemption, a takeover by password or a forced release. It can then no
/// longer be renewed or resumed, but keeps the lock until it is released or runs out.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DetachedLease {
    /// The lock's name.
    pub name: String,
    /// The id with which any process can renew, release or resume it.
    pub id: String,
    /// Its fencing token.
    pub token: Token,
    /// Until when you can rely on it, by this host's clock. That is a little before the lease ends,
    /// to allow for clock drift. Setting the clock back does not make the lease any longer.
    pub expires_at: SystemTime,
    /// Whether this call took the lock from a holder that had not released it, and whose work may
    /// therefore be half done.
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
