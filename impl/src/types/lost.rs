use std::fmt;
use std::sync::Arc;

use leasehold_protocol::{Lapse, Loss, Name};

use super::Forced;
use super::error::{Error, ErrorKind};

/// The error that says that a lock is no longer held, so the work under it must stop.
#[derive(Clone, Debug)]
pub struct Lost {
    name: Name,
    reason: LostReason,
    store_error: Option<Error>,
    forced: Option<Arc<Forced>>,
}

/// Why a lease is [`Lost`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LostReason {
    /// No renewal was confirmed in time.
    Expired,
    /// The holder was asked to leave, by preemption, a takeover by password or a forced release. It
    /// could then not renew, and its lease ran out.
    Revoked,
    /// It was held for as long as `hold_at_most` allows.
    HeldTooLong,
    /// The holder was removed from the lock's record, as when an operator breaks the lock. Somebody
    /// else may have the lock already.
    Removed,
    /// Another lock that was taken with it, by `lock_all`, was lost.
    CompanionLost,
    /// Its guard was released, dropped or detached. A `Lease` also reports this if its guard has
    /// been upgraded or downgraded since the `Lease` was made.
    Released,
    /// The runtime that renewed it has stopped.
    Stopped,
    /// This process is a fork of the one that took the lock. The lock still belongs to that
    /// process.
    Forked,
}

impl Lost {
    pub(crate) fn new(name: Name, reason: LostReason) -> Self {
        Self { name, reason, store_error: None, forced: None }
    }

    /// The store is to blame only for a lease that ran out.
    pub(crate) fn of(lapse: Lapse, store_error: Option<Error>) -> Self {
        let store_error = store_error.filter(|_| lapse.loss == Loss::Expired);
        Self { name: lapse.name, reason: LostReason::of(lapse.loss), store_error, forced: None }
    }

    pub(crate) fn through(self, forced: Option<Arc<Forced>>) -> Self {
        let is_cause = matches!(self.reason, LostReason::Revoked | LostReason::Removed);
        Self { forced: forced.filter(|_| is_cause), ..self }
    }

    /// Who forced the release, and why, if anyone did.
    pub fn forced(&self) -> Option<&Forced> {
        self.forced.as_deref()
    }

    /// The lock that was lost.
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// Why it was lost.
    pub fn reason(&self) -> LostReason {
        self.reason
    }

    /// What kept the lease from being renewed, if the store did. It is also this error's `source`.
    pub fn store_error(&self) -> Option<&Error> {
        self.store_error.as_ref()
    }
}

impl PartialEq for Lost {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, self.reason) == (&other.name, other.reason)
    }
}

impl Eq for Lost {}

impl fmt::Display for Lost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the lease on lock {:?} is lost: {}", self.name(), self.reason)?;
        self.forced.iter().try_for_each(|forced| write!(f, " {forced}"))?;
        self.store_error.iter().try_for_each(|error| write!(f, ", because {error}"))
    }
}

impl std::error::Error for Lost {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.store_error.as_ref().map(|error| error as _)
    }
}

impl From<Lost> for Error {
    fn from(lost: Lost) -> Self {
        Self::new(ErrorKind::Lost, &lost).caused_by(lost.store_error.and_then(Self::into_source))
    }
}

impl LostReason {
    pub(crate) fn of(loss: Loss) -> Self {
        match loss {
            Loss::Expired => Self::Expired,
            Loss::Revoked => Self::Revoked,
            Loss::HeldTooLong => Self::HeldTooLong,
            Loss::Removed => Self::Removed,
            Loss::Companion => Self::CompanionLost,
        }
    }
}

impl fmt::Display for LostReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Expired => "it was not renewed in time",
            Self::Revoked => "it was revoked",
            Self::HeldTooLong => "it reached its maximum hold",
            Self::Removed => "its claim was removed from the record",
            Self::CompanionLost => "a lock that was taken with it was lost",
            Self::Released => "it was released",
            Self::Stopped => "the runtime that renewed it has stopped",
            Self::Forked => "it belongs to the process from which this one was forked",
        })
    }
}
