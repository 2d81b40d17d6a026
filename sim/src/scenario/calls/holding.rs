//! The calls that get a guard, and what their callers do with it.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select;
use leasehold::{Error, Guard, Handle, Lease, Lock, Mode, Token};

use super::{Caller, Ongoing};
use crate::StaleToken;
use crate::check::Path;
use crate::history::{Event, Grant, Outcome};
use crate::scenario::{Key, Value, Verb};
use crate::world::{Promise, lock};

impl Caller {
    pub(super) async fn take_and_hold(&self, call: &Ongoing<'_>) -> Result<Outcome, Error> {
        let (op, handle) = (&self.op, self.locker.handle());
        let claim = match op.verb {
            Verb::Campaigns => self.locker.election(&*op.names[0]).campaign(""),
            _ if op.has(Key::Then) => handle.lock_all(&op.names),
            _ => self.locker.lock_all(&op.names),
        };
        let claim = self.configure(claim, call);
        let guard = match (op.verb, op.word(Key::Id)) {
            (Verb::Runs, _) => {
                let work = |lease| async move {
                    self.watch(&lease, call);
                    self.work(&lease).await;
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
        let Some(guard) = guard else { return Ok(Outcome::Busy) };
        self.watch(&guard, call);
        select(pin!(self.work(&guard)), pin!(self.renew_by_hand(&guard))).await;
        if let Some(name) = op.word(Key::Then) {
            self.nest(&handle, &guard, name).boxed().await?;
        }
        if !op.has(Key::Dropping) {
            guard.release().await?;
        }
        Ok(Outcome::Done)
    }

    /// Takes another lock, or the same one again, through the handle that holds `outer`.
    async fn nest(&self, handle: &Handle, outer: &Guard, name: &Arc<str>) -> Result<(), Error> {
        if let Some((_, token)) = outer.tokens().find(|(held, _)| *held == &**name) {
            let inner = self.with_mode(handle.lock(name)).acquire().await?;
            assert_eq!(inner.token(), token, "a reentrant hold keeps its token");
            lock(&self.run_state.coverage).count(Path::Reentered.name());
            inner.release().await?;
            self.client.sleep(self.run_state.lease / 16).await;
            return Ok(());
        }
        let mut call = self.begin(vec![Arc::clone(name)], format!("also acquires {name}"));
        let result = async {
            let inner = self.configure(handle.lock(name), &call).acquire().await?;
            self.watch(&inner, &call);
            self.client.sleep(self.run_state.lease / 16).await;
            inner.release().await.map(|()| Outcome::Done)
        };
        call.outcome = self.outcome(result.await);
        Ok(())
    }

    pub(super) fn configure(&self, claim: Lock, call: &Ongoing<'_>) -> Lock {
        let claim = self.with_mode(claim).tag(call.number.to_string());
        self.op.options.iter().fold(claim, |claim, option| match option {
            (Key::Lease, Value::Time(time)) => claim.lease(*time),
            (Key::Timeout, Value::Time(time)) => claim.timeout(*time),
            (Key::AtLeast, Value::Time(time)) => claim.hold_at_least(*time),
            (Key::AtMost, Value::Time(time)) => claim.hold_at_most(*time),
            (Key::MaxSkew, Value::Time(time)) => claim.max_skew(*time),
            (Key::Attempts, Value::Number(count)) => claim.attempts(count.unsigned_abs()),
            (Key::Priority, Value::Number(priority)) => claim.priority(*priority),
            (Key::Password, Value::Word(password)) => claim.password(password),
            (Key::Preempt, _) => claim.preempt(),
            (Key::Manual, _) => claim.manual_renewal(),
            _ => claim,
        })
    }

    pub(super) fn mode(&self) -> Mode {
        let number = |key| self.op.number(key).map(i32::unsigned_abs);
        match (number(Key::Permits), number(Key::Limit)) {
            (None, None) if self.op.has(Key::Shared) => Mode::Shared,
            (None, None) => Mode::Exclusive,
            (count, limit) => {
                Mode::Permits { count: count.unwrap_or(1), limit: limit.or(count).unwrap_or(1) }
            }
        }
    }

    fn with_mode(&self, claim: Lock) -> Lock {
        match self.mode() {
            Mode::Shared => claim.shared(),
            Mode::Permits { count, limit } => claim.permits(count, limit),
            _ => claim,
        }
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

    fn watch(&self, lease: &Lease, call: &Ongoing<'_>) {
        for (name, token) in lease.tokens() {
            let mut grant = Grant::new(0, name, token.get(), Duration::ZERO);
            (grant.mode, grant.call) = (self.mode_of(name, token), Some(call.number));
            grant.asked = (self.op.verb != Verb::Resumes).then_some(call.began);
            self.client.world.watch(self.client.machine, grant, Promise::Guard(lease.clone()));
        }
    }

    /// Holds for the step's length. With `updating` it reads first and writes last, and never looks
    /// at its guard, so that only the token protects the resource.
    async fn work(&self, lease: &Lease) {
        let op = &self.op;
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
    async fn renew_by_hand(&self, guard: &Guard) {
        let mut lease = self.op.time(Key::Lease).unwrap_or(self.run_state.lease);
        if let Some(new) = self.op.time(Key::RenewFor) {
            self.client.sleep(lease / 8).await;
            self.outcome(guard.renew_for(new).boxed().await.map(|()| Outcome::Done));
            lease = new;
        }
        while self.op.has(Key::Manual) && guard.renew().boxed().await.is_ok() {
            lock(&self.run_state.coverage).count(Path::RenewedByHand.name());
            self.client.sleep(lease / 2).await;
        }
        pending().await
    }
}
