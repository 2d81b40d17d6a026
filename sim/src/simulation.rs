use std::ops::Add;
use std::sync::Arc;
use std::time::Duration;

use leasehold::store::Bytes;

use crate::history::{History, RequestKind};
use crate::scenario::Action;
use crate::workload::{Chaos, Choices};
use crate::world::World;
use crate::{Character, Client, Fault, FaultKind, Violation};

/// The settings of one run.
#[derive(Clone, Copy, Debug)]
#[must_use = "nothing happens until it is run"]
pub struct Simulation {
    seed: u64,
    store: Character,
    time_limit: Duration,
}

/// The simulated world of one run: its store, its clients, and *true time*, which no clock fault
/// affects. Clones refer to the same world.
#[derive(Clone, Debug)]
pub struct Sim(pub(crate) Arc<World>);

/// How many requests were sent, whatever became of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Requests {
    /// Reads of a key.
    pub reads: u64,
    /// Conditional writes.
    pub writes: u64,
    /// Conditional deletes.
    pub deletes: u64,
    /// Pages of listings.
    pub lists: u64,
}

impl Simulation {
    /// A run whose latencies, interleavings and random numbers all follow from `seed`.
    pub fn new(seed: u64) -> Self {
        Self { seed, store: Character::default(), time_limit: Duration::from_secs(24 * 3600) }
    }

    /// Which kind of store to imitate; Redis by default.
    pub fn store(self, store: Character) -> Self {
        Self { store, ..self }
    }

    /// How much virtual time the run may take; a day by default.
    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// Runs `main` to its end on this thread, and then drops all other tasks.
    ///
    /// `main` belongs to no client, so no fault stops it. Everything in the run must wait through
    /// [`Sim::sleep`] or [`Client::sleep`]: there is no tokio runtime, and no real I/O.
    ///
    /// # Panics
    ///
    /// If any task panics, if `main` waits for what can never happen, or at the time limit.
    pub fn run<F: Future>(self, main: impl FnOnce(Sim) -> F) -> F::Output {
        let world = World::new(self.seed, self.store);
        world.block_on(self.time_limit, async { main(Sim(Arc::clone(&world))).await })
    }
}

impl Sim {
    /// The client of this name: a process on a machine of its own. It is made on first use.
    pub fn client(&self, name: &str) -> Client {
        Client { world: Arc::clone(&self.0), machine: self.0.machine(name) }
    }

    /// True time since the run began.
    pub fn now(&self) -> Duration {
        self.0.state().now
    }

    /// Waits for this much true time, counted from the call. Safe to cancel.
    pub fn sleep(&self, time: Duration) -> impl Future<Output = ()> + Send + use<> {
        self.0.sleep(None, time)
    }

    /// Injects a fault into every client at once, as when the store is down.
    pub fn inject(&self, fault: Fault) {
        self.0.inject(None, fault);
    }

    /// Injects random faults of these kinds for a time of `length`, and returns when the last is
    /// over.
    ///
    /// They strike the clients that exist by now. There are about three in each `lease` of time.
    /// The seed picks them, and each lasts from a few round trips to three leases. Clocks stay
    /// within what the library allows by default: 1% of drift, and the one second of skew that
    /// detached leases assume.
    ///
    /// The kinds `Cancel`, `Damage`, `Rollback` and `Failover` are never injected here. Safe to
    /// cancel.
    pub async fn random_faults(&self, kinds: &[FaultKind], lease: Duration, length: Duration) {
        let clients = self.0.state().history.clients.iter().map(|name| (**name).into()).collect();
        let (kinds, latency, start) = (kinds.to_vec(), self.0.profile.latency, self.now());
        let skew = Some(Duration::from_secs(1));
        let chaos = Chaos { kinds, clients, lease, latency, length, drift: 10_000, skew };
        let count = (3 * length.as_millis() / lease.as_millis().max(100)) as usize;
        let mut over = start + length;
        for step in chaos.plan(count, &[], &mut Choices(self.0.rng(start))) {
            let Action::Fault(fault) = step.action else { continue };
            self.sleep_until(start + step.at).await;
            self.0.inject(step.who.map(|who| self.0.machine(&who)), fault);
            over = over.max(self.now() + fault.length().unwrap_or_default());
        }
        self.sleep_until(over).await;
        self.0.state().forget_mishaps();
    }

    pub(crate) async fn sleep_until(&self, at: Duration) {
        if at > self.now() {
            self.sleep(at - self.now()).await;
        }
    }

    /// What the store holds under `key`, which [`leasehold::Locker::key`] gives for a lock.
    pub fn peek(&self, key: &str) -> Option<Bytes> {
        self.0.state().peek(key)
    }

    /// Writes `key` behind the clients' backs, say to damage a record.
    pub fn overwrite(&self, key: &str, body: impl Into<Bytes>) {
        self.0.state().overwrite(key, body.into());
    }

    /// The requests of all clients so far.
    pub fn requests(&self) -> Requests {
        let state = self.0.state();
        state.machines.iter().map(|machine| machine.requests).fold(Requests::default(), Add::add)
    }

    /// How many tasks all clients have, the library's own included.
    #[doc(hidden)]
    pub fn tasks(&self) -> usize {
        self.0.state().live_tasks()
    }

    /// How many subscriptions to hints all clients have.
    #[doc(hidden)]
    pub fn subscriptions(&self) -> usize {
        self.0.state().subscriptions()
    }

    /// All that has happened so far.
    #[doc(hidden)]
    pub fn history(&self) -> History {
        self.0.state().history.clone()
    }

    /// Checks the run so far against the lock's properties, such as that two holders never overlap.
    ///
    /// It returns the first violation of each property, the most serious property first. It covers
    /// the records in the store, the resources, and the guards that were given to
    /// [`Client::watch`].
    pub fn check(&self) -> Vec<Violation> {
        self.0.state().history.check()
    }
}

impl Requests {
    /// Requests of every kind.
    pub fn total(self) -> u64 {
        self.reads + self.writes + self.deletes + self.lists
    }

    pub(crate) fn count(&mut self, kind: RequestKind) {
        *match kind {
            RequestKind::Read => &mut self.reads,
            RequestKind::Write => &mut self.writes,
            RequestKind::Delete => &mut self.deletes,
            RequestKind::List => &mut self.lists,
        } += 1;
    }
}

impl Add for Requests {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            reads: self.reads + other.reads,
            writes: self.writes + other.writes,
            deletes: self.deletes + other.deletes,
            lists: self.lists + other.lists,
        }
    }
}
