//! What a driver tells the caller of one claim.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, SystemTime};

use super::{Mutex, lock};
use crate::host::Now;
use crate::{Error, LostReason, Token};

/// A deadline that trusts the wall clock creeps closer with each reading. This much of that is no news.
const CLOCK_NOISE: Duration = Duration::from_millis(1);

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
    /// The monotonic deadline when a change of it was last counted.
    announced: Duration,
    /// Locks taken together with this one, and lost with it.
    companions: Vec<Weak<Slot>>,
    wakers: BTreeMap<u64, Waker>,
    last_key: u64,
}

/// One wait on a slot. Dropping it takes its waker back.
pub(crate) struct Listener<'a> {
    slot: &'a Slot,
    key: Option<u64>,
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
        wakers.into_values().for_each(Waker::wake);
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

    pub(crate) fn listen(&self) -> Listener<'_> {
        Listener { slot: self, key: None }
    }

    /// Waits until `look` finds what it is after.
    pub(crate) fn wait<T>(
        &self,
        look: impl Fn(&SlotState) -> Option<T>,
    ) -> impl Future<Output = T> {
        let mut listener = self.listen();
        poll_fn(move |cx| listener.poll(cx, &look))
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
        let safe_for = deadline.safe_for(now);
        if safe_for > deadline.margin {
            return Ok(safe_for - deadline.margin);
        }
        state.lose(deadline.ends_by);
        drop(state);
        self.update(|_| Err(deadline.ends_by))
    }

    /// Whether others may have evicted the claim by now, going by the guard's last deadline.
    pub(crate) fn is_past_deadline(&self, now: Now) -> bool {
        self.read(|state| state.deadline.is_some_and(|deadline| deadline.safe_for(now).is_zero()))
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
        let is_news = state.deadline.replace(deadline).is_none_or(|old| {
            deadline.monotonic > old.monotonic
                || state.announced.saturating_sub(deadline.monotonic) > CLOCK_NOISE
                || (deadline.margin, deadline.ends_by) != (old.margin, old.ends_by)
        });
        if is_news {
            state.announced = deadline.monotonic;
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

impl Deadline {
    fn safe_for(self, now: Now) -> Duration {
        let by_wall = self.wall.map(|wall| wall.duration_since(now.wall).unwrap_or_default());
        self.monotonic.saturating_sub(now.monotonic).min(by_wall.unwrap_or(Duration::MAX))
    }
}

impl Listener<'_> {
    /// Ready once `look` finds what it is after.
    pub(crate) fn poll<T>(
        &mut self,
        cx: &Context<'_>,
        look: impl FnOnce(&SlotState) -> Option<T>,
    ) -> Poll<T> {
        let mut state = lock(&self.slot.0);
        if let Some(found) = look(&state) {
            return Poll::Ready(found);
        }
        let key = *self.key.get_or_insert_with(|| {
            state.last_key += 1;
            state.last_key
        });
        let replaced = state.wakers.insert(key, cx.waker().clone());
        // Dropping a waker can drop a task, and with it another listener, so the lock goes first.
        drop(state);
        drop(replaced);
        Poll::Pending
    }
}

impl Drop for Listener<'_> {
    fn drop(&mut self) {
        let waker = self.key.and_then(|key| lock(&self.slot.0).wakers.remove(&key));
        drop(waker);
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
