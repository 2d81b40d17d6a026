//! Turns each step into calls of the library, and writes what their caller sees into the history.

mod holding;
mod run_state;
mod tampering;
mod terms;
mod work;

use std::fmt;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select;
use leasehold::{Cleanup, DetachedLease, Error, ErrorKind, Locker};
pub(super) use run_state::RunState;
use run_state::{Id, UseOfId};

use super::{Key, Op, Verb};
use crate::history::{Call, Event, Grant, Outcome};
use crate::shown::{Cause, Shown};
use crate::world::{Promise, lock};
use crate::{Client, FaultKind};

pub(super) struct Caller {
    pub(super) client: Client,
    pub(super) locker: Locker,
    pub(super) run_state: Arc<RunState>,
    pub(super) op: Op,
}

/// A call under way. Dropping it records its end.
struct Ongoing<'a> {
    client: &'a Client,
    number: u64,
    began: Duration,
    outcome: Outcome,
}

impl Caller {
    pub(super) async fn run(&self) {
        let op = &self.op;
        let mut call = self.begin(self.describe());
        let Some(result) = self.unless_cancelled(self.perform(&call)).await else {
            return lock(&self.run_state.coverage).count(FaultKind::Cancel.name());
        };
        result.as_ref().err().into_iter().for_each(|error| self.show_error(call.number, error));
        self.tell_outcome(call.number, "", &result);
        call.outcome = self.outcome(result);
        if call.outcome == Outcome::Done && op.verb != Verb::Damages {
            lock(&self.run_state.coverage).count(op.verb.word());
        }
    }

    fn begin(&self, mut call: Call) -> Ongoing<'_> {
        call.wall = Some(self.client.wall_clock());
        let mut state = self.client.world.state();
        call.number = state.number();
        let (number, began) = (call.number, state.now);
        state.record(Some(self.client.machine), Event::Called(Box::new(call)));
        Ongoing { client: &self.client, number, began, outcome: Outcome::Dropped }
    }

    fn show(&self, call: u64, shown: impl Into<Shown>) {
        self.record(Event::Shown(call, Box::new(shown.into())));
    }

    /// Notes an answer for the step's `told` to be looked for in.
    fn tell(&self, call: u64, words: fmt::Arguments<'_>) {
        if self.op.has(Key::Told) {
            self.show(call, Shown::Words(words.to_string()));
        }
    }

    /// `part` names the request, unless it is the step's own call.
    fn tell_outcome(&self, call: u64, part: &str, result: &Result<Outcome, Error>) {
        match result {
            Ok(Outcome::Busy) => self.tell(call, format_args!("{part} busy")),
            Ok(_) => self.tell(call, format_args!("{part} success")),
            Err(error) => self.tell(call, format_args!("{part} {:?}: {error}", error.kind())),
        }
    }

    /// Returns what it is given.
    fn told<T: fmt::Debug>(&self, call: &Ongoing<'_>, answer: T) -> T {
        self.tell(call.number, format_args!("{answer:?}"));
        answer
    }

    fn show_error(&self, call: u64, error: &Error) {
        match error.kind() {
            ErrorKind::Damaged => self
                .show(call, Shown::Unreadable { is_newer: error.to_string().contains("format 9") }),
            ErrorKind::Unavailable | ErrorKind::Misconfigured => {
                self.show(call, Shown::Blamed(Cause::of(error)))
            }
            _ => {}
        }
    }

    fn outcome(&self, result: Result<Outcome, Error>) -> Outcome {
        result.unwrap_or_else(|error| {
            if error.kind() == ErrorKind::InvalidInput && !self.op.has(Key::Told) {
                lock(&self.run_state.refused)
                    .get_or_insert_with(|| format!("`{}`: {error}", self.op));
            }
            Outcome::Failed(error.kind())
        })
    }

    /// Drops `work` after a time, or when it is woken for the nth time, with its result in reach.
    async fn unless_cancelled<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut timer = self.op.time(Key::CancelAfter).map(|time| self.client.sleep(time).boxed());
        let (mut work, mut wakes) = (pin!(work), 0..);
        poll_fn(|cx| {
            let is_up = timer.as_mut().is_some_and(|timer| timer.poll_unpin(cx).is_ready());
            if is_up || wakes.next() == self.op.number(Key::CancelAt) {
                return Poll::Ready(None);
            }
            work.as_mut().poll(cx).map(Some)
        })
        .await
    }

    async fn perform(&self, call: &Ongoing<'_>) -> Result<Outcome, Error> {
        let (op, locker) = (&self.op, &self.locker);
        let name = op.names.first().map_or("", |name| name);
        match (op.verb, op.word(Key::Id)) {
            (Verb::Acquires, _) if op.has(Key::Together) => {
                return self.take_together().boxed().await;
            }
            (Verb::Acquires | Verb::Tries, _) if let Some(most) = self.most() => {
                return self.take_some(call, most).boxed().await;
            }
            (Verb::Acquires | Verb::Tries | Verb::Runs | Verb::Campaigns | Verb::Resumes, _) => {
                return self.take_and_hold(call).boxed().await;
            }
            (Verb::Detaches | Verb::Renews, _) => return self.detach(call, name).boxed().await,
            (Verb::Releases, Some(id)) => {
                let _use = self.use_id();
                locker.release(name, id).boxed().await?;
            }
            (Verb::Releases, None) => self.run_state.end_holds(self.client.machine, name),
            (Verb::Forces, _) => {
                drop(self.told(call, locker.force_release(name, None).boxed().await?))
            }
            (Verb::Cancels, _) => {
                if let Some(waiter) = locker.status(name).boxed().await?.waiters.first() {
                    locker.force(name).id(&waiter.id).reason("unwanted").run().boxed().await?;
                }
            }
            (Verb::Breaks, _) => {
                drop(self.told(call, locker.break_lock(name, None).boxed().await?))
            }
            (Verb::Deletes, _) if op.has(Key::Purge) => locker.purge(name).boxed().await?,
            (Verb::Deletes, _) => self.clean(call, locker.delete(name)).boxed().await?,
            (Verb::Cleans, _) => self.clean(call, locker.cleanup("")).boxed().await?,
            (Verb::Damages, _) => self.damage(&locker.key(name)?, call.number),
            (Verb::Extends, _) => self.extend(&locker.key(name)?),
            (Verb::Repairs, _) => drop(self.told(call, locker.repair(name).boxed().await?)),
            (Verb::Awaits, _) => locker.wait(name, op.time(Key::Timeout)).boxed().await?,
            (Verb::Inspects, _) => self.inspect(call, name).boxed().await?,
            (Verb::Lists, _) => drop(locker.list("").boxed().await?),
            (Verb::Observes, _) => self.observe(name).boxed().await,
            (Verb::Closes, _) => locker.close().await,
        }
        Ok(Outcome::Done)
    }

    async fn inspect(&self, call: &Ongoing<'_>, name: &str) -> Result<(), Error> {
        let store_error = self.locker.store_error(name);
        self.show(call.number, Shown::StoreError(store_error.as_ref().map(Cause::of)));
        self.tell_outcome(call.number, "store", &store_error.map_or(Ok(Outcome::Done), Err));
        self.show(call.number, self.told(call, self.locker.status(name).await?));
        let could_acquire = self.locker.lock(name).could_acquire().await?;
        self.show(call.number, Shown::CouldAcquire(could_acquire));
        self.show(call.number, self.told(call, self.locker.history(name).await?));
        Ok(())
    }

    async fn clean(&self, call: &Ongoing<'_>, cleanup: Cleanup) -> Result<(), Error> {
        let cleanup = cleanup.older_than(self.op.time(Key::OlderThan).unwrap_or_default());
        let cleanup = if self.op.has(Key::DryRun) { cleanup.dry_run() } else { cleanup };
        self.told(call, cleanup.run().await?);
        Ok(())
    }

    async fn observe(&self, name: &str) {
        let mut observer = self.locker.election(name).observe();
        let following = async {
            while observer.next().await.is_ok() {}
            pending::<()>().await;
        };
        select(pin!(self.client.sleep(self.length())), pin!(following)).await;
    }

    fn length(&self) -> Duration {
        self.op.time(Key::For).unwrap_or(self.run_state.settings.lease)
    }

    /// Takes or renews a detached lease.
    async fn detach(&self, call: &Ongoing<'_>, name: &str) -> Result<Outcome, Error> {
        let (op, use_of_id) = (&self.op, self.use_id());
        let (mut claim, id) = (self.configure(self.locker.lock(name), call), op.word(Key::Id));
        if let Some(id) = id {
            claim = claim.id(id);
        }
        let lease = match id.filter(|_| op.verb == Verb::Renews) {
            Some(id) => Some(self.locker.renew(name, id, op.time(Key::For)).await?),
            None if op.has(Key::NoWait) => claim.try_acquire_detached(self.length()).await?,
            None => Some(claim.acquire_detached(self.length()).await?),
        };
        let Some(lease) = lease else { return Ok(Outcome::Busy) };
        let guard = self.watch_detached(call, name, &lease);
        if let Some(use_of_id) = use_of_id {
            use_of_id.promised(guard);
        }
        Ok(Outcome::Done)
    }

    /// Returns the number of its guard.
    fn watch_detached(&self, call: &Ongoing<'_>, name: &str, lease: &DetachedLease) -> u64 {
        let DetachedLease { token, expires_at, after_unclean, .. } = *lease;
        let mut grant = Grant::new(0, name, token.get(), Duration::ZERO);
        (grant.detached, grant.call) = (true, Some(call.number));
        (grant.mode, grant.after_unclean) = (self.mode_of(name, token), Some(after_unclean));
        self.watch_grant(grant, Promise::Until(expires_at))
    }

    fn watch_grant(&self, grant: Grant, promise: Promise) -> u64 {
        let news = if grant.after_unclean == Some(true) { "unclean" } else { "clean" };
        let words = format_args!("granted {}, {:?}, {news}", grant.name, grant.mode);
        grant.call.into_iter().for_each(|call| self.tell(call, words));
        self.client.world.watch(self.client.machine, grant, promise)
    }

    fn id(&self) -> Option<Id> {
        Some((Arc::clone(self.op.names.first()?), Arc::clone(self.op.word(Key::Id)?)))
    }

    fn use_id(&self) -> Option<UseOfId<'_>> {
        let id = self.id()?;
        if self.op.verb == Verb::Detaches {
            lock(&self.run_state.modes).insert(id.clone(), self.mode());
        }
        Some(self.run_state.use_id(&self.client.world, id))
    }
}

impl Ongoing<'_> {
    fn end(mut self, outcome: Outcome) {
        self.outcome = outcome;
    }
}

impl Drop for Ongoing<'_> {
    fn drop(&mut self) {
        let finished = Event::Finished(self.number, self.outcome);
        self.client.world.state().record(Some(self.client.machine), finished);
    }
}
