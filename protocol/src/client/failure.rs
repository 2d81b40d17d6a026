//! Why a call fails, or cannot go on. The library puts these into words.

use std::sync::Arc;
use std::time::Duration;

use super::deadline::Lapse;
use super::deadlock::Link;
use super::wire::{FaultKind, StoreFault};
use crate::{ClaimId, Forced, Name, Record, Recovery, Run, Token, Unreadable};

/// Why a call has failed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Failure {
    /// The store has shown that the lock is taken, by this record, and the call may wait no longer.
    Busy(Name, Option<Arc<Record>>),
    /// The record is at its limit of claims or size.
    QueueFull(Name),
    /// There is no detached lease with this id.
    NotHeld(Name, ClaimId),
    /// The detached lease has run out or been revoked.
    LeaseOver(Name, ClaimId, Option<Forced>),
    /// An operator has cancelled the wait.
    Cancelled(Name, Forced),
    /// Other calls of its choice have been granted instead, or have failed.
    NotChosen,
    /// The period is not to be run again.
    PeriodFinished(Name, Run),
    /// A holder with this later token has touched the lock's value.
    Fenced(Name, Token),
    /// The lock has been let go of, but the end of its hold may not be in its history.
    Unrecorded(Name, Trouble),
    /// Another holder of the lock is upgrading too, and was first.
    RivalUpgrade(Name),
    /// One of the call's locks was lost.
    Lost(Lapse),
    /// The call is the one to give way in this cycle, which begins with it.
    Deadlock(Vec<Link>),
    /// The call's handle holds the lock in a mode that does not cover this one.
    HeldInAnotherMode(Name),
    /// Another call of the same handle waits for the lock.
    AlreadyAwaited(Name),
    /// The handle holds as many locks as one may.
    HandleFull,
    /// Only a single lock that no other guard shares can be detached.
    CannotDetach,
    /// The store keeps the call from getting anywhere with this lock.
    Store(Name, Trouble),
    /// The endpoint is closed.
    Closed,
}

/// What is wrong between a client and its store.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Trouble {
    /// Requests fail, last with this error, or else time out.
    Silent(Option<StoreFault>),
    /// Reads are answered, and writes fail, last with this error, or else time out.
    RefusesWrites(Option<StoreFault>),
    /// A round trip takes too much of a lease.
    TooSlow {
        /// How long one takes.
        round_trip: Duration,
        /// The lease.
        lease: Duration,
    },
    /// This is the namespace's first use, and the probe has not ended yet.
    Probing,
    /// The store may have forgotten holders, so nothing is granted until it has been watched for this long.
    Recovering(Duration),
    /// This key was written on other terms than this client's: these, or those of a store that never forgets.
    Mismatch(Arc<str>, Option<Recovery>),
    /// The store rejects requests, and retrying cannot help.
    Rejected(StoreFault),
    /// What this key holds cannot be understood.
    Unreadable(Arc<str>, Unreadable),
    /// The store refuses writes to this key on the very version that it then shows.
    Contradiction(Arc<str>),
    /// The probe found that the store ignores conditions.
    NoConditions,
    /// The next write would be larger than a record may be.
    Oversize,
}

impl Trouble {
    /// Of a request that failed, or else timed out.
    pub(super) fn of(fault: Option<StoreFault>) -> Self {
        match fault {
            Some(fault) if fault.kind == FaultKind::Rejected => Self::Rejected(fault),
            fault => Self::Silent(fault),
        }
    }

    /// The same, now that a read has been answered since.
    pub(super) fn despite_reads(self) -> Self {
        match self {
            Self::Silent(fault) => Self::RefusesWrites(fault),
            other => other,
        }
    }

    /// Whether waiting may mend it.
    pub fn may_pass(&self) -> bool {
        matches!(
            self,
            Self::Silent(_)
                | Self::RefusesWrites(_)
                | Self::TooSlow { .. }
                | Self::Probing
                | Self::Recovering(_)
        )
    }

    /// The store's own error, if there is one.
    pub fn fault(&self) -> Option<&StoreFault> {
        match self {
            Self::Silent(fault) | Self::RefusesWrites(fault) => fault.as_ref(),
            Self::Rejected(fault) => Some(fault),
            _ => None,
        }
    }
}
