//! What the reactor tells the caller of one call, and what that caller reads against the clock.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Poll, Waker};
use std::time::Duration;

use leasehold_protocol::{Answer, Deadline, Lapse, Name, Now, Token};

use super::{Mutex, lock};
use crate::types::{Error, Forced, Lost, LostReason};

/// A deadline that trusts the wall clock creeps closer with each reading. This much of that is no news.
const CLOCK_NOISE: Duration = Duration::from_millis(1);

#[derive(Debug, Default)]
pub(crate) struct Cell {
    contents: Mutex<Contents>,
    /// Counts the guard's changes of mode. A view of an earlier one promises too much or too little.
    generation: AtomicU32,
}

#[derive(Debug, Default)]
pub(crate) struct Contents {
    /// Until the caller takes it.
    answer: Option<Result<Answer, Error>>,
    deadline: Option<Deadline>,
    /// Set once and never cleared.
    lost: Option<Lost>,
    /// The first lock that it was asked to leave.
    pub(crate) revoked: Option<Name>,
    /// Who is behind its revocation or its loss.
    pub(crate) forced: Option<Arc<Forced>>,
    /// The latest conversion that has ended, by its number.
    pub(crate) converted: Option<Box<(u64, Result<Token, Error>)>>,
    /// The latest of the caller's requests for a renewal that has been confirmed.
    pub(crate) renewed: u64,
    /// Counts the changes of deadline, revocation and loss.
    pub(crate) changes: u64,
    /// The monotonic deadline when a change of it was last counted.
    announced: Duration,
    store_errors: Vec<(Name, Error)>,
    wakers: Vec<(u64, Waker)>,
    last_key: u64,
}

/// One wait on a cell. Dropping it takes its waker back.
struct Listener<'a> {
    cell: &'a Cell,
    key: Option<u64>,
}

impl Cell {
    /// Changes the contents, and wakes whoever waits on them.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Contents) -> T) -> T {
        let mut contents = lock(&self.contents);
        let result = change(&mut contents);
        let wakers = std::mem::take(&mut contents.wakers);
        drop(contents);
        wakers.into_iter().for_each(|(_, waker)| waker.wake());
        result
    }

    pub(crate) fn read<T>(&self, look: impl FnOnce(&Contents) -> T) -> T {
        look(&lock(&self.contents))
    }

    /// Waits until `look` finds what it is after.
    pub(crate) fn wait<T>(
        &self,
        look: impl Fn(&mut Contents) -> Option<T>,
    ) -> impl Future<Output = T> {
        let mut listener = Listener { cell: self, key: None };
        poll_fn(move |cx| listener.poll(cx.waker(), &look))
    }

    /// An answer that the caller has yet to take stands.
    pub(super) fn answer(&self, answer: Result<Answer, Error>) {
        self.update(|contents| _ = contents.answer.get_or_insert(answer));
    }

    pub(super) fn take_answer(&self) -> impl Future<Output = Result<Answer, Error>> {
        self.wait(|contents| contents.answer.take())
    }

    /// How long the guard stays valid. It is read from the clock, never from a timer having fired, and
    /// whoever finds it run out makes that final, so that a late extension cannot bring it back.
    pub(crate) fn remaining(&self, now: Now) -> Result<Duration, Lost> {
        let mut contents = lock(&self.contents);
        let was_valid = contents.lost.is_none();
        let remaining = contents.remaining(now);
        drop(contents);
        if was_valid && remaining.is_err() {
            self.update(|_| ());
        }
        remaining
    }

    pub(crate) fn generation(&self) -> u32 {
        self.generation.load(Ordering::Acquire)
    }

    /// Ends all views of the guard so far, and returns the generation of those to come.
    pub(crate) fn next_generation(&self) -> u32 {
        let next = self.generation.fetch_add(1, Ordering::AcqRel).wrapping_add(1);
        self.update(|contents| contents.changes += 1);
        next
    }

    pub(crate) fn margin(&self) -> Duration {
        self.read(|contents| contents.deadline.as_ref().map_or(Duration::ZERO, |it| it.margin))
    }

    /// Moves the deadline, either way. Fails with what a reader has found, if that was first.
    pub(super) fn set_deadline(&self, deadline: Deadline) -> Result<(), Lapse> {
        let mut contents = lock(&self.contents);
        if contents.lost.is_some() {
            return contents.lapse().map_or(Ok(()), Err);
        }
        let is_news = contents.deadline.as_ref().is_some_and(|old| {
            deadline.monotonic > old.monotonic
                || contents.announced.saturating_sub(deadline.monotonic) > CLOCK_NOISE
                || (deadline.margin, &deadline.lapse) != (old.margin, &old.lapse)
        });
        if is_news || contents.deadline.is_none() {
            contents.announced = deadline.monotonic;
        }
        contents.deadline = Some(deadline);
        drop(contents);
        if is_news {
            self.update(|contents| contents.changes += 1);
        }
        Ok(())
    }

    pub(super) fn set_store_error(&self, name: Name, error: Option<Error>) {
        let errors = &mut lock(&self.contents).store_errors;
        errors.retain(|(lock, _)| *lock != name);
        errors.extend(error.map(|error| (name, error)));
    }

    pub(super) fn lose(&self, lapse: Lapse) {
        self.update(|contents| contents.lapse_with(lapse));
    }

    /// Nothing serves this call any more.
    pub(super) fn stop(&self) {
        self.update(|contents| {
            contents.answer.get_or_insert_with(|| Err(Error::closed()));
            contents.end(LostReason::Stopped);
        });
    }

    /// Ends the guard at its owner's wish. If it had been lost, returns why, and what the clock showed.
    pub(super) fn release(&self, now: Now) -> Option<(Lost, Option<Lapse>)> {
        self.update(|contents| {
            contents.deadline.as_ref()?;
            let lost = contents.remaining(now).err();
            contents.end(LostReason::Released);
            Some((lost.filter(|lost| lost.reason() != LostReason::Released)?, contents.lapse()))
        })
    }
}

impl Contents {
    fn remaining(&mut self, now: Now) -> Result<Duration, Lost> {
        let left = self.deadline.as_ref().map_or(Duration::ZERO, |it| it.remaining(now));
        if let Some(deadline) = self.deadline.as_ref().filter(|_| left.is_zero()) {
            self.lapse_with(deadline.lapse.clone());
        }
        self.lost.clone().map_or(Ok(left), Err)
    }

    /// The loss, if it is the one that the deadline foretold.
    fn lapse(&self) -> Option<Lapse> {
        let (lapse, lost) = (&self.deadline.as_ref()?.lapse, self.lost.as_ref()?);
        (lost.reason() == LostReason::of(lapse.loss)).then(|| lapse.clone())
    }

    fn lapse_with(&mut self, lapse: Lapse) {
        let error = self.store_errors.iter().find(|(name, _)| *name == lapse.name);
        self.set_lost(
            Lost::of(lapse, error.map(|(_, error)| error.clone())).through(self.forced.clone()),
        );
    }

    fn end(&mut self, reason: LostReason) {
        if let Some(deadline) = &self.deadline {
            self.set_lost(Lost::new(deadline.lapse.name.clone(), reason));
        }
    }

    fn set_lost(&mut self, lost: Lost) {
        if self.lost.is_none() {
            (self.lost, self.changes) = (Some(lost), self.changes + 1);
        }
    }

    fn forget(&mut self, key: u64) -> Option<(u64, Waker)> {
        let place = self.wakers.iter().position(|(known, _)| *known == key)?;
        Some(self.wakers.swap_remove(place))
    }
}

impl Listener<'_> {
    fn poll<T>(&mut self, waker: &Waker, look: impl FnOnce(&mut Contents) -> Option<T>) -> Poll<T> {
        let mut contents = lock(&self.cell.contents);
        let replaced = self.key.take().and_then(|key| contents.forget(key));
        let found = look(&mut contents);
        if found.is_none() {
            contents.last_key += 1;
            let key = *self.key.insert(contents.last_key);
            contents.wakers.push((key, waker.clone()));
        }
        // Dropping a waker can drop a task, and with it another listener, so the lock goes first.
        drop(contents);
        drop(replaced);
        found.map_or(Poll::Pending, Poll::Ready)
    }
}

impl Drop for Listener<'_> {
    fn drop(&mut self) {
        let waker = self.key.and_then(|key| lock(&self.cell.contents).forget(key));
        drop(waker);
    }
}
