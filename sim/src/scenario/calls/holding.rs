//! The calls that get a guard, and what their callers do with it.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{join_all, select, try_join_all};
use leasehold::{Error, ErrorKind, Guard, Handle, Lease, Mode, Token};

use super::{Caller, Ongoing};
use crate::check::Path;
use crate::history::{Event, Grant, Outcome};
use crate::scenario::{Key, Verb};
use crate::shown::{News, Shown};
use crate::world::{Promise, lock};
use crate::{Client, StaleToken};

/// A caller has its guard. Dropping this records that it lets go, so it must go just before the guard.
struct Held<'a> {
    client: &'a Client,
    call: u64,
    abandons: bool,
}

impl Caller {
    pub(super) async fn take_and_hold(&self, call: &Ongoing<'_>) -> Result<Outcome, Error> {
        let (op, handle) = (&self.op, self.locker.handle());
        let claim = match op.verb {
            Verb::Campaigns => self.locker.election(&*op.names[0]).campaign(""),
            _ if op.has(Key::Then) => handle.lock_all(&op.names),
            _ => self.locker.lock_all(&op.names),
        };
        let claim = self.configure(claim, call);
        let follows = op.has(Key::Yielding) && !op.has(Key::Upgrading) && !op.has(Key::Id);
        let events = (follows || op.has(Key::Told)).then(|| self.locker.events());
        let guard = match (op.verb, op.word(Key::Id)) {
            (Verb::Runs, _) => {
                let work = |lease| async move {
                    let mut held = self.watch(&lease, call);
                    held.abandons = true;
                    self.work(&lease, call.number).await;
                    held.let_go_cleanly();
                };
                return claim.with(work).boxed().await.map(|()| Outcome::Done);
            }
            (Verb::Tries, _) => claim.try_acquire().boxed().await?,
            (_, Some(id)) => {
                let _use = self.use_id();
                Some(claim.resume(id).boxed().await?)
            }
            _ => Some(claim.acquire().boxed().await?),
        };
        let Some(mut guard) = guard else { return Ok(Outcome::Busy) };
        let held = self.watch(&guard, call);
        self.convert(&mut guard, call).boxed().await;
        select(pin!(self.work(&guard, call.number)), pin!(self.renew_by_hand(&guard, call.number)))
            .await;
        guard.is_valid().then(|| self.show(call.number, &*guard));
        if let Some(name) = op.word(Key::Then) {
            self.nest(call, &handle, &guard, name).boxed().await?;
        }
        let succeeds = op.has(Key::Once) && !op.has(Key::Failing);
        succeeds.then(|| self.record(Event::Succeeded(call.number)));
        held.let_go_cleanly();
        let token = guard.token();
        let released = match op.time(Key::Detaching) {
            Some(time) => {
                let detached = guard.detach(time).boxed().await;
                detached.map(|lease| _ = self.watch_detached(call, &op.names[0], &lease))
            }
            None if succeeds => guard.finish(0).await,
            None if op.has(Key::Dropping) => return Ok(Outcome::Done),
            None => guard.release().await,
        };
        if let Some(events) = events {
            let mut news = News::of(events, &op.names[0], token);
            news.dedup_by(|a, b| (*a, *b) == (News::RenewalFailed, News::RenewalFailed));
            self.tell(call.number, format_args!("events {news:?}"));
            news.retain(|it| *it != News::RenewalFailed);
            follows.then(|| self.show(call.number, Shown::Events(news)));
        }
        released.map(|()| Outcome::Done)
    }

    /// Takes any of the step's locks, and lets go of all that it got at once.
    pub(super) async fn take_some(
        &self,
        call: &Ongoing<'_>,
        most: usize,
    ) -> Result<Outcome, Error> {
        let claim = self.configure(self.locker.lock_any(&self.op.names), call);
        let guards = match self.op.verb {
            Verb::Tries => claim.try_acquire_up_to(most).await?,
            _ => claim.acquire_up_to(most).await?,
        };
        self.tell(call.number, format_args!("took {}", guards.len()));
        let held: Vec<_> = guards.iter().map(|guard| self.watch(guard, call)).collect();
        let Some(first) = guards.first() else { return Ok(Outcome::Busy) };
        self.work(first, call.number).await;
        held.into_iter().for_each(Held::let_go_cleanly);
        let released = join_all(guards.into_iter().map(Guard::release)).await;
        released.into_iter().collect::<Result<(), _>>().map(|()| Outcome::Done)
    }

    /// Waits for all the step's locks at the same time through one handle, as `try_join!` does.
    pub(super) async fn take_together(&self) -> Result<Outcome, Error> {
        let handle = &self.locker.handle();
        let take = |name| async move {
            let mut call = self.begin(self.describe_part(name));
            let result = self.configure(handle.lock(name), &call).acquire().await;
            let guard = result.inspect_err(|error| {
                call.outcome = Outcome::Failed(error.kind());
                if error.kind() == ErrorKind::Deadlock {
                    self.count(Path::DeadlockTogether);
                }
            })?;
            Ok::<_, Error>((self.watch(&guard, &call), guard, call))
        };
        let taken = try_join_all(self.op.names.iter().map(take)).await?;
        self.work(&taken[0].1, taken[0].2.number).await;
        for (held, guard, call) in taken {
            held.let_go_cleanly();
            call.end(self.outcome(guard.release().await.map(|()| Outcome::Done)));
        }
        Ok(Outcome::Done)
    }

    /// Takes another lock, or the same one again, through the handle that holds `outer`.
    async fn nest(
        &self,
        step: &Ongoing<'_>,
        handle: &Handle,
        outer: &Guard,
        name: &Arc<str>,
    ) -> Result<(), Error> {
        if let Some((_, token)) = outer.tokens().find(|(held, _)| *held == &**name) {
            let inner = self.with_mode(handle.lock(name)).acquire().await?;
            assert_eq!(inner.token(), token, "a reentrant hold keeps its token");
            self.count(Path::Reentered);
            if outer.mode() != Mode::Exclusive {
                let stronger = handle.lock(name).acquire().await.map_err(|error| error.kind());
                assert!(
                    stronger.err() == Some(ErrorKind::Deadlock),
                    "a handle does not wait for itself"
                );
            }
            inner.release().await?;
            self.client.sleep(self.run_state.settings.lease / 16).await;
            return Ok(());
        }
        let mut call = self.begin(self.describe_part(name));
        let result = async {
            let inner = self.configure(handle.lock(name), &call).acquire().await?;
            let held = self.watch(&inner, &call);
            self.client.sleep(self.run_state.settings.lease / 16).await;
            held.let_go_cleanly();
            inner.release().await.map(|()| Outcome::Done)
        };
        let result = result.await;
        self.tell_outcome(step.number, "then", &result);
        call.outcome = self.outcome(result);
        Ok(())
    }

    /// A lease that is taken up again by its id keeps the mode of the call that made it.
    pub(super) fn mode_of(&self, name: &str, token: Token) -> Mode {
        let Some(id) = self.id() else { return self.mode() };
        let state = self.client.world.state();
        let mut entries = state.history.entries.iter().rev();
        let earlier = entries.find_map(|entry| match &entry.event {
            Event::Granted(it) if it.token == token.get() && *it.name == *name => Some(it.mode),
            _ => None,
        });
        // That call may have died before it heard of its grant.
        earlier.or_else(|| lock(&self.run_state.modes).get(&id).copied()).unwrap_or(self.mode())
    }

    fn watch(&self, lease: &Lease, call: &Ongoing<'_>) -> Held<'_> {
        for (name, token) in lease.tokens() {
            let mut grant = Grant::new(0, name, token.get(), Duration::ZERO);
            (grant.mode, grant.call) = (self.mode_of(name, token), Some(call.number));
            grant.asked = (self.op.verb != Verb::Resumes).then_some(call.began);
            grant.after_unclean = Some(lease.after_unclean());
            self.watch_grant(grant, Promise::Guard(lease.clone()));
        }
        Held { client: &self.client, call: call.number, abandons: false }
    }

    pub(super) fn count(&self, path: Path) {
        lock(&self.run_state.coverage).count(path.name());
    }

    /// Holds for the step's length. With `updating` it reads first and writes last, and never looks
    /// at its guard, so that only the token protects the resource.
    async fn work(&self, lease: &Lease, call: u64) {
        let op = &self.op;
        if op.has(Key::Checkpointing) {
            return self.checkpoint(lease, call, self.hold(lease)).boxed().await;
        }
        if !op.has(Key::Updating) && !op.has(Key::Unfenced) {
            return self.hold(lease).await;
        }
        let resource = self.client.resource(lease.name());
        let token = (!op.has(Key::Unfenced)).then(|| lease.token());
        let update = async {
            let value = resource.read(token).await?;
            self.hold(lease).await;
            resource.write(token, value + 1).await
        };
        let _: Result<(), StaleToken> = update.await;
    }

    async fn hold(&self, lease: &Lease) {
        let over = match self.op.time(Key::For) {
            Some(time) => self.client.sleep(time).left_future(),
            None => {
                self.run_state.hold_open(self.client.machine, self.op.names.clone()).right_future()
            }
        };
        if self.op.has(Key::Yielding) {
            select(pin!(over), lease.revoked().boxed()).await;
        } else {
            over.await;
        }
    }

    /// Never ends.
    async fn renew_by_hand(&self, guard: &Guard, call: u64) {
        let mut lease = self.lease();
        if let Some(new) = self.op.time(Key::RenewFor) {
            self.client.sleep(lease / 8).await;
            // Drift leaves no less than half of a lease, and a margin may take half of that.
            let may_be_too_short = self.chosen_margin().is_some_and(|margin| new <= margin * 4);
            match guard.renew_for(new).boxed().await {
                Err(error) if may_be_too_short && error.kind() == ErrorKind::InvalidInput => {
                    self.count(Path::RenewalRefused)
                }
                result => {
                    result.iter().for_each(|()| self.show(call, Shown::RenewedFor(new)));
                    self.outcome(result.map(|()| Outcome::Done));
                    lease = new;
                }
            }
        }
        while self.op.has(Key::Manual) && guard.renew().boxed().await.is_ok() {
            self.count(Path::RenewedByHand);
            self.client.sleep(lease / 2).await;
        }
        pending().await
    }
}

impl Held<'_> {
    fn let_go_cleanly(mut self) {
        self.abandons = false;
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let let_go = Event::LetGo { call: self.call, abandons: self.abandons };
        self.client.world.state().record(Some(self.client.machine), let_go);
    }
}
