//! What a driver tells the caller of one claim.

use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, SystemTime};

use super::{Mutex, lock};
use crate::host::Now;
use crate::{Error, LostReason, Token};

#[derive(Debug, Default)]
pub(crate) struct Slot(Mutex<SlotState>);

#[derive(Debug, Default)]
pub(crate) struct SlotState {
    pub(crate) answer: Option<Result<Grant, Refusal>>,
    pub(crate) ending: Option<Result<Ending, Error>>,
    pub(crate) revoked: bool,
    /// Set once and never cleared.
    pub(crate) lost: Option<LostReason>,
    /// The latest of the caller's requests for a renewal that has been confirmed.
    pub(crate) renewed: u64,
    /// Counts the changes of deadline, revocation and loss.
    pub(crate) changes: u64,
    deadline: Option<Deadline>,
    /// Locks taken together with this one, and lost with it.
    companions: Vec<Weak<Slot>>,
    wakers: Vec<Waker>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Grant {
    pub(crate) token: Token,
    pub(crate) after_unclean: bool,
}

/// Why a claim got no guard.
#[derive(Clone, Debug)]
pub(crate) enum Refusal {
    Busy,
    AlreadyDetached,
    Failed(Error),
}

/// How a claim went from its driver.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Ending {
    Left { ousted: bool },
    Detached { until: SystemTime },
}

/// Until when no conflicting guard can be valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Deadline {
    pub(crate) monotonic: Duration,
    pub(crate) wall: Option<SystemTime>,
    pub(crate) margin: Duration,
    pub(crate) ends_by: LostReason,
}

impl Slot {
    /// Changes the state, and wakes whoever waits on it.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut SlotState) -> T) -> T {
        let mut state = lock(&self.0);
        let result = change(&mut state);
        let wakers = std::mem::take(&mut state.wakers);
        drop(state);
        wakers.into_iter().for_each(Waker::wake);
        result
    }

    /// Answers the wait for a grant, unless that has been answered.
    pub(crate) fn answer(&self, answer: Result<Grant, Refusal>) {
        self.update(|state| state.answer = state.answer.take().or(Some(answer)));
    }

    /// Answers the wait for the claim's end, unless that has been answered.
    pub(crate) fn end(&self, ending: Result<Ending, Error>) {
        self.update(|state| state.ending = state.ending.take().or(Some(ending)));
    }

    pub(crate) fn read<T>(&self, look: impl FnOnce(&SlotState) -> T) -> T {
        look(&lock(&self.0))
    }

    /// Ready once `look` finds what it is after.
    pub(crate) fn poll<T>(
        &self,
        cx: &Context<'_>,
        look: impl FnOnce(&SlotState) -> Option<T>,
    ) -> Poll<T> {
        let mut state = lock(&self.0);
        let found = look(&state);
        if found.is_none() && !state.wakers.iter().any(|waker| waker.will_wake(cx.waker())) {
            state.wakers.push(cx.waker().clone());
        }
        found.map_or(Poll::Pending, Poll::Ready)
    }

    /// How long the guard stays valid. It is read from the clock, never from a timer having fired, and
    /// whoever finds it run out makes that final, so that a late extension cannot bring it back.
    pub(crate) fn remaining(&self, now: Now) -> Result<Duration, LostReason> {
        let mut state = lock(&self.0);
        let deadline = match (state.lost, state.deadline) {
            (Some(reason), _) => return Err(reason),
            (None, None) => return Err(LostReason::Expired),
            (None, Some(deadline)) => deadline,
        };
        let by_wall = deadline.wall.map(|wall| wall.duration_since(now.wall).unwrap_or_default());
        let safe_for =
            deadline.monotonic.saturating_sub(now.monotonic).min(by_wall.unwrap_or(Duration::MAX));
        if safe_for > deadline.margin {
            return Ok(safe_for - deadline.margin);
        }
        state.lose(deadline.ends_by);
        drop(state);
        self.update(|_| Err(deadline.ends_by))
    }

    pub(crate) fn margin(&self) -> Duration {
        self.read(|state| state.deadline.map_or(Duration::ZERO, |deadline| deadline.margin))
    }

    /// Moves the deadline, either way, unless the guard is already lost.
    pub(crate) fn set_deadline(&self, deadline: Deadline) -> Result<(), LostReason> {
        let mut state = lock(&self.0);
        if let Some(reason) = state.lost {
            return Err(reason);
        }
        if state.deadline.replace(deadline) != Some(deadline) {
            drop(state);
            self.update(|state| state.changes += 1);
        }
        Ok(())
    }

    /// Loses this guard and those taken with it.
    pub(crate) fn lose(&self, reason: LostReason) {
        let companions = self.update(|state| {
            state.lose(reason);
            std::mem::take(&mut state.companions)
        });
        for companion in companions.iter().filter_map(Weak::upgrade) {
            companion.update(|state| state.lose(LostReason::CompanionLost));
        }
    }

    /// Ends the guard at its owner's wish. Returns why it had been lost, if it had.
    pub(crate) fn release(&self, now: Now) -> Option<LostReason> {
        let granted = self.read(|state| state.deadline.is_some());
        let lost =
            self.remaining(now).err().filter(|reason| granted && *reason != LostReason::Released);
        self.update(|state| state.lose(LostReason::Released));
        lost
    }

    /// From now on, losing any of `slots` loses them all.
    pub(crate) fn bind_together(slots: &[Arc<Self>]) {
        for slot in slots {
            lock(&slot.0).companions = slots.iter().map(Arc::downgrade).collect();
        }
    }
}

impl SlotState {
    fn lose(&mut self, reason: LostReason) {
        if self.lost.is_none() {
            self.lost = Some(reason);
            self.changes += 1;
        }
    }
}
