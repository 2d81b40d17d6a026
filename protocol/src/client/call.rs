//! One call, from when it is made until its caller and its claims are done with it.

use std::time::Duration;

use super::deadline::Lapse;
use super::deadlock::DeadlockSearch;
use super::message::{Acquire, Grant};
use super::wire::SessionId;
use crate::{ClaimId, Intent, Name, Timing, Token};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Call {
    pub(super) phase: Phase,
    /// What it asks for, with the names sorted. An admin operation has none.
    pub(super) plan: Option<Box<Acquire>>,
    /// The locks that it has so far.
    pub(super) locks: Vec<HeldLock>,
    /// The session of its own, if it chose its claim's id.
    pub(super) own_session: Option<SessionId>,
    /// The session that runs an admin operation for it.
    pub(super) admin_session: Option<SessionId>,
    pub(super) limit: Limit,
    /// When it began to wait for what it now waits for.
    pub(super) since: Duration,
    /// How often it has had to start again.
    pub(super) restarts: u8,
    /// A grant that came after an unclean end, and that it lost sight of before its caller heard that.
    pub(super) untold: Option<Token>,
    pub(super) wake_at: Option<Duration>,
}

/// What a call waits for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Phase {
    /// Its next lock.
    Waiting(Wait),
    /// Nothing: its caller has a guard.
    Holding(Guard),
    /// The last of its claims to leave the record. One was found removed, if this names it.
    Releasing(Option<Name>),
    /// Its claim to be detached.
    Detaching,
    /// Its caller to take the detached lease.
    Offered,
    /// Its admin operation.
    Administering,
}

/// How long a call may go on waiting for others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Limit {
    None,
    Until(Duration),
    /// Its time is up, and it only takes a last look.
    Passed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Wait {
    pub(super) session: SessionId,
    /// `None` while it queues locally.
    pub(super) claim: Option<ClaimId>,
    /// The holders on which its password has been tried.
    pub(super) tried: Vec<Token>,
    pub(super) detection: Option<Box<Detection>>,
}

/// The looks for a deadlock of a waiter that holds other locks (rule 9).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Detection {
    pub(super) round: u32,
    pub(super) next_at: Duration,
    pub(super) search: Option<DeadlockSearch>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Guard {
    pub(super) lapse: Option<Lapse>,
    /// The number of the renewal under way. A `Core` answers only the latest that it was asked for,
    /// so a stream of them would never be answered.
    pub(super) renewing: Option<u64>,
    /// All those that were asked for since, as one.
    pub(super) next_renewal: Option<Box<(u64, Option<Timing>)>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct HeldLock {
    pub(super) session: SessionId,
    pub(super) grant: Grant,
    /// Another call of the same handle took it.
    pub(super) reentered: bool,
    /// The renewal under way has yet to be confirmed for it.
    pub(super) renewing: bool,
}

impl Call {
    pub(super) fn new(
        plan: Option<Box<Acquire>>,
        deadline: Option<Duration>,
        now: Duration,
    ) -> Self {
        Self {
            phase: Phase::Administering,
            locks: Vec::with_capacity(plan.as_ref().map_or(0, |plan| plan.names.len())),
            plan,
            own_session: None,
            admin_session: None,
            limit: deadline.map_or(Limit::None, Limit::Until),
            since: now,
            restarts: 0,
            untold: None,
            wake_at: None,
        }
    }

    /// How it goes about getting a lock now.
    pub(super) fn intent(&self) -> Option<Intent> {
        Some(match self.plan.as_ref()?.intent {
            Intent::Wait | Intent::Try if self.limit == Limit::Passed => Intent::Once,
            intent => intent,
        })
    }

    /// The lock that it waits for.
    pub(super) fn awaited(&self) -> Option<&Name> {
        self.plan
            .as_ref()?
            .names
            .get(self.locks.len())
            .filter(|_| matches!(self.phase, Phase::Waiting(_)))
    }

    /// Whether it has its locks to keep, and is not giving them up.
    pub(super) fn keeps_its_locks(&self) -> bool {
        matches!(self.phase, Phase::Waiting(_) | Phase::Holding(_))
    }
}
