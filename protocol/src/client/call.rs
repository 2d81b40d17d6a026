//! One call, from when it is made until its caller and its claims are done with it.

use std::time::Duration;

use super::deadline::Lapse;
use super::deadlock::DeadlockSearch;
use super::failure::Failure;
use super::message::{Acquire, Grant};
use super::side::{SideWork, Then};
use super::wire::SessionId;
use crate::{ClaimId, HistoryEntry, Intent, Name, Timing, Token};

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
    /// The choice that it is part of, even once it has been chosen.
    pub(super) choice: Option<u64>,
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
    /// The last of its claims to leave the record. It may already know that it is to fail.
    Releasing(Option<Box<Failure>>),
    /// Its claim to be detached.
    Detaching,
    /// Its caller to take the detached lease.
    Offered,
    /// A value or a history to be read or written.
    Side(Box<SideWork>),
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
    /// The number of the conversion under way.
    pub(super) converting: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct HeldLock {
    pub(super) session: SessionId,
    pub(super) grant: Grant,
    /// Another call of the same handle took it.
    pub(super) reentered: bool,
    /// The renewal under way has yet to be confirmed for it.
    pub(super) renewing: bool,
    /// What the lock's history is to say of it, if anything.
    pub(super) entry: Option<Box<HistoryEntry>>,
    /// If it has an entry, the holders that it was granted beside. All earlier holds are over.
    pub(super) beside: Vec<Token>,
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
            choice: plan.as_ref().and_then(|plan| Some(plan.any_of?.choice)),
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
        matches!(self.phase, Phase::Waiting(_) | Phase::Holding(_) | Phase::Side(_))
    }

    /// Whether its caller still waits for locks, and so has seen no grant.
    pub(super) fn is_acquiring(&self) -> bool {
        match &self.phase {
            Phase::Side(work) => matches!(work.then, Then::Acquire | Then::HandOut),
            phase => matches!(phase, Phase::Waiting(_)),
        }
    }

    /// Whether its caller has said that its period has succeeded.
    pub(super) fn has_succeeded(&self) -> bool {
        let entry = self.locks.first().and_then(|lock| lock.entry.as_deref());
        entry.is_some_and(|entry| entry.period.is_some() && entry.exit_status == Some(0))
    }

    /// Whether its caller has let go, and its locks are kept until the history says so.
    pub(super) fn is_recording_its_end(&self) -> bool {
        matches!(&self.phase, Phase::Side(work) if matches!(work.then, Then::Release(_)))
    }
}

impl Acquire {
    /// Whether there is more to do between its first grant and its caller's guard.
    pub(super) fn takes_steps(&self) -> bool {
        self.names.len() > 1 || self.terms.label.as_ref().is_some_and(|label| label.history)
    }
}
