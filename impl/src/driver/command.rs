//! What callers ask of a driver.

use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{ClaimId, Intent, Parting, Terms, Timing, Token};
use tokio::sync::oneshot;

use crate::handoff::{Refusal, Slot};
use crate::password::Password;
use crate::{Error, LostReason};

#[derive(Debug)]
pub(crate) enum Command {
    Enter(Box<Entry>),
    Leave {
        id: ClaimId,
        parting: Parting,
        /// The caller waits for the result, and must be told if the store stays silent.
        awaited: bool,
    },
    /// The caller has its detached claim's id.
    HandOver(ClaimId),
    Renew {
        id: ClaimId,
        timing: Option<Timing>,
        /// Rises with each request for this claim.
        number: u64,
    },
    KnowsPassword {
        id: ClaimId,
        holder: Token,
    },
    /// Ends every wait, and drops the sender when every claim without a guard is gone.
    Close(oneshot::Sender<()>),
}

/// A new claim.
#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) id: ClaimId,
    pub(crate) terms: Arc<Terms>,
    pub(crate) patience: Patience,
    pub(crate) password: Option<Password>,
    pub(crate) slot: Arc<Slot>,
}

/// How long a claim waits for the lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Patience {
    ForEver,
    /// Until this reading of the monotonic clock.
    Until(Duration),
    /// It does not queue.
    None(Intent),
    /// It does not queue, and watches an overdue claim only until this reading.
    TryUntil(Duration),
}

impl Patience {
    pub(crate) fn intent(self) -> Intent {
        match self {
            Self::ForEver | Self::Until(_) => Intent::Wait,
            Self::None(intent) => intent,
            Self::TryUntil(_) => Intent::Try,
        }
    }

    pub(crate) fn deadline(self) -> Option<Duration> {
        match self {
            Self::Until(deadline) | Self::TryUntil(deadline) => Some(deadline),
            Self::ForEver | Self::None(_) => None,
        }
    }
}

impl Entry {
    pub(super) fn refuse(&self, refusal: Refusal) {
        self.slot.answer(Err(refusal));
    }

    /// Tells the caller that nothing serves this claim any more.
    pub(super) fn stop(&self) {
        self.refuse(Refusal::Failed(Error::closed()));
        self.slot.lose(LostReason::Stopped);
        self.slot.end(Err(Error::closed()));
    }
}
