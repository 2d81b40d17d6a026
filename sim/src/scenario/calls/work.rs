//! What callers do under a guard besides waiting: changing its mode, and updating the lock's value.

use std::time::Duration;

use futures_util::FutureExt;
use leasehold::{Guard, Lease, Mode};

use super::{Caller, Ongoing};
use crate::check::Path;
use crate::history::{Event, Grant, Outcome};
use crate::scenario::Key;
use crate::world::Promise;

impl Caller {
    /// Upgrades and then downgrades, as far as the step says, with a short hold before each.
    pub(super) async fn convert(&self, guard: &mut Guard, call: &Ongoing<'_>) {
        let (first_token, pause) = (guard.token().get(), self.run_state.settings.lease / 32);
        let watch = |guard: &Guard, asked| {
            let mut grant = Grant::new(0, guard.name(), first_token, Duration::ZERO);
            (grant.mode, grant.call, grant.asked) = (guard.mode(), Some(call.number), asked);
            (grant.upgraded_to, grant.converted) = (asked.map(|_| guard.token().get()), true);
            self.client.world.watch(self.client.machine, grant, Promise::Guard(guard.lease()));
        };
        if self.op.has(Key::Upgrading) && guard.mode() == Mode::Shared {
            self.client.sleep(pause).await;
            let asked = self.client.world.state().now;
            // With no limit, it could wait for a reader that waits for it through another lock.
            let timeout = self.op.time(Key::Timeout).unwrap_or(self.lease() * 2);
            let upgraded = guard.upgrade(Some(timeout)).boxed().await.map(|()| Outcome::Done);
            self.tell_outcome(call.number, "upgrade", &upgraded);
            let outcome = self.outcome(upgraded);
            self.record(Event::Upgraded { call: call.number, asked, outcome });
            if outcome == Outcome::Done {
                self.client.world.sample_guards(self.client.machine);
                watch(guard, Some(asked));
            }
        }
        if self.op.has(Key::Downgrading) && guard.mode() == Mode::Exclusive {
            self.client.sleep(pause).await;
            let downgraded = guard.downgrade().boxed().await.map(|()| Outcome::Done);
            downgraded.iter().for_each(|_| self.count(Path::Downgraded));
            self.tell_outcome(call.number, "downgrade", &downgraded);
            self.outcome(downgraded);
            (guard.mode() == Mode::Shared).then(|| watch(guard, None));
        }
    }

    /// Reads the lock's value, waits for `work`, and writes the value back with this call's number added.
    pub(super) async fn checkpoint(
        &self,
        lease: &Lease,
        call: u64,
        work: impl Future<Output = ()>,
    ) {
        let (value, now) = (lease.value(), || self.client.world.state().now);
        let used =
            |asked, updates, by| Event::ValueUsed { name: lease.name().into(), asked, updates, by };
        let asked = now();
        let read = value.get().boxed().await;
        self.tell_outcome(call, "get", &read.clone().map(|_| Outcome::Done));
        let read = read.ok().map(|bytes| {
            let updates: Vec<u64> =
                bytes.and_then(|it| serde_json::from_slice(&it).ok()).unwrap_or_default();
            self.record(used(asked, updates.clone(), None));
            updates
        });
        work.await;
        let Some(mut updates) = read.filter(|_| lease.mode() == Mode::Exclusive) else { return };
        updates.push(call);
        let (asked, was_valid) = (now(), lease.is_valid());
        let written = value.put(serde_json::json!(updates).to_string()).boxed().await;
        self.tell_outcome(call, "put", &written.clone().map(|()| Outcome::Done));
        match written {
            Ok(()) => self.record(used(asked, updates, Some(call))),
            Err(error) if was_valid && error.kind() == leasehold::ErrorKind::Lost => {
                self.count(Path::ValueFenced)
            }
            Err(_) => {}
        }
    }

    pub(super) fn record(&self, event: Event) {
        self.client.world.state().record(Some(self.client.machine), event);
    }
}
