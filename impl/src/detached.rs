//! Leases that outlive the process that took them.

use std::time::{Duration, SystemTime};

use leasehold_protocol::{ClaimId, Errand, Intent, Name, Outcome};

use crate::acquire::Attempt;
use crate::error::parse_name;
use crate::settings::{checked_lease, parse_id, require};
use crate::{Error, ErrorKind, Lock, Locker, Token, errand};

/// How often a call queues again after losing its lock while detaching. There must be an end, since
/// a lease that is shorter than a round trip is lost every time.
const MAX_LOSSES: u32 = 3;

/// A lock that stays taken with no process to renew it.
///
/// Whoever has its id can [`renew`](Locker::renew), [`release`](Locker::release) or
/// [`resume`](Lock::resume) it, and all who do count as one holder. It trusts wall clocks to within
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
    pub(crate) fn new(
        name: &Name,
        id: &ClaimId,
        token: Token,
        expires_at: SystemTime,
        after_unclean: bool,
    ) -> Self {
        Self { name: name.to_string(), id: id.to_string(), token, expires_at, after_unclean }
    }
}

impl Locker {
    /// Renews a detached lease for `lease` from now, or for as long as last time.
    ///
    /// Fails with [`ErrorKind::Lost`] if it has run out or been revoked, and with
    /// [`ErrorKind::NotHeld`] if the record knows no such lease.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, the renewal may still take effect. Rely only on the earlier of the
    /// old expiry and the new.
    pub async fn renew(
        &self,
        name: &str,
        id: &str,
        lease: Option<Duration>,
    ) -> Result<DetachedLease, Error> {
        let lease = lease.map(checked_lease).transpose()?;
        self.lock(name).renew_detached(&parse_name(name)?, &parse_id(id)?, lease).await
    }

    /// Releases a detached lease, and no other claim. A lease that had run out is removed all the same.
    ///
    /// Fails as [`renew`](Self::renew) does, except that a revoked lease can be released.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, the release may still take effect.
    pub async fn release(&self, name: &str, id: &str) -> Result<(), Error> {
        let (name, id) = (parse_name(name)?, parse_id(id)?);
        match errand::run(&self.context, name.clone(), Errand::Release(id.clone())).await? {
            Outcome::Released => Ok(()),
            outcome => Err(failure(&outcome, &name, &id)),
        }
    }
}

impl Lock {
    pub(crate) async fn take_detached(
        &self,
        intent: Intent,
        lease: Duration,
    ) -> Result<Option<DetachedLease>, Error> {
        let (name, lease) = (self.only_name("detached")?, checked_lease(lease)?);
        let options = &self.options;
        require!(
            options.hold_at_least.is_zero() && options.hold_at_most.is_none(),
            "a detached lease has no process to keep to a minimum or maximum hold; set its length instead"
        );
        let mut losses = 0;
        loop {
            match (self.take(intent).await?, options.id.as_deref()) {
                (Attempt::Granted(guard), _) => match guard.detach(lease).await {
                    // It was revoked or ran out before anyone could use it, so it queues again.
                    Err(error) if error.kind() == ErrorKind::Lost && losses < MAX_LOSSES => {
                        losses += 1
                    }
                    detached => return detached.map(Some),
                },
                (Attempt::AlreadyDetached, Some(id)) => {
                    match self.renew_detached(name, &parse_id(id)?, Some(lease)).await {
                        Err(error)
                            if matches!(error.kind(), ErrorKind::Lost | ErrorKind::NotHeld) => {}
                        renewed => return renewed.map(Some),
                    }
                }
                (Attempt::Busy(_) | Attempt::AlreadyDetached, _) => return Ok(None),
            }
        }
    }

    async fn renew_detached(
        &self,
        name: &Name,
        id: &ClaimId,
        lease: Option<Duration>,
    ) -> Result<DetachedLease, Error> {
        let context = &self.locker.context;
        let renew = Errand::Renew { id: id.clone(), lease, max_drift: self.options.drift()? };
        let mut session = crate::session::Session::new(context, name.clone(), Some(renew));
        match session.conclude(context, errand::Patience::WhileAnswered).await? {
            Outcome::Renewed(token, left) => {
                Ok(DetachedLease::new(name, id, Token::new(token), session.now.wall + left, false))
            }
            outcome => Err(failure(&outcome, name, id)),
        }
    }
}

fn failure(outcome: &Outcome, name: &Name, id: &ClaimId) -> Error {
    if *outcome == Outcome::Lost { lost_detached(name, id) } else { no_such_lease(name, id) }
}

pub(crate) fn no_such_lease(name: &Name, id: &ClaimId) -> Error {
    Error::of_lock(
        ErrorKind::NotHeld,
        name,
        format_args!("has no detached lease with the id {:?}", id.as_str()),
    )
}

pub(crate) fn lost_detached(name: &Name, id: &ClaimId) -> Error {
    Error::of_lock(
        ErrorKind::Lost,
        name,
        format_args!("is lost to the lease {:?}, which has run out or been revoked", id.as_str()),
    )
}
