//! Everything that a run consists of: machines, a store, the network between them, and time.
//!
//! The state is behind a mutex only because the client's seam is `Send + Sync`; one thread runs it.
//! No future is polled or dropped while that mutex is held, since either may read a clock.

mod clock;
mod executor;
mod forget;
mod guards;
mod host;
mod inject;
mod network;
mod registers;
mod schedule;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use clock::Clock;
use executor::{Ready, Tasks};
pub(crate) use guards::Promise;
use guards::Watched;
pub(crate) use host::Process;
use leasehold::host::BoxFuture;
use network::Link;
use rand::SeedableRng;
pub(crate) use rand::rngs::Xoshiro256PlusPlus as Rng;
use registers::Registers;
use schedule::Schedule;

use crate::history::{Event, History};
use crate::resource::Cell;
use crate::{Character, Requests};

pub(crate) struct World {
    pub(crate) profile: Character,
    pub(crate) seed: u64,
    state: Mutex<State>,
    ready: Arc<Ready>,
}

pub(crate) struct State {
    /// True time.
    pub(crate) now: Duration,
    pub(crate) history: History,
    pub(crate) machines: Vec<Machine>,
    pub(crate) resources: BTreeMap<Arc<str>, Cell>,
    /// What the faults that befell everyone have done, for machines that are added later.
    common: (Clock, Link),
    registers: Registers,
    schedule: Schedule,
    tasks: Tasks,
    /// The process whose task is being polled.
    running: Option<(usize, u32)>,
    numbers: u64,
}

/// One client's host, and the process on it.
pub(crate) struct Machine {
    pub(crate) requests: Requests,
    /// Makes a task for each start of the process.
    pub(crate) services: Vec<Service>,
    /// The `Locker` with default settings, once somebody has asked for it.
    pub(crate) locker: Option<leasehold::Locker>,
    /// How often the process has crashed.
    pub(crate) life: u32,
    /// Its longest round trip to the store.
    pub(crate) latency: Duration,
    clock: Clock,
    link: Link,
    /// Each machine has its own, so that shrinking one client's steps disturbs the others less.
    rng: Rng,
    stopped_until: Duration,
    /// How long its timers have stood still, in all.
    suspended: Duration,
    /// Tasks that were woken while it was stopped.
    parked: Vec<usize>,
    guards: Vec<Watched>,
}

pub(crate) type Service = Arc<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>;

impl World {
    pub(crate) fn new(seed: u64, profile: Character) -> Arc<Self> {
        let state = State {
            now: Duration::ZERO,
            history: History {
                has_every_write: true,
                can_forget: profile.max_lease.is_some(),
                ..History::default()
            },
            machines: Vec::new(),
            resources: BTreeMap::new(),
            common: Default::default(),
            registers: Registers::new(profile),
            schedule: Schedule::default(),
            tasks: Tasks::default(),
            running: None,
            numbers: 0,
        };
        Arc::new(Self { profile, seed, state: Mutex::new(state), ready: Arc::default() })
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    /// The machine of this name, which is made if need be.
    pub(crate) fn machine(&self, name: &str) -> usize {
        let mut state = self.state();
        if let Some(known) = state.history.clients.iter().position(|known| known == name) {
            return known;
        }
        let (clock, link) = state.common.clone();
        state.machines.push(Machine {
            requests: Requests::default(),
            services: Vec::new(),
            locker: None,
            life: 0,
            latency: self.profile.latency,
            clock,
            link,
            rng: self.rng(name),
            stopped_until: Duration::ZERO,
            suspended: Duration::ZERO,
            parked: Vec::new(),
            guards: Vec::new(),
        });
        state.history.client(name)
    }

    /// A stream of random numbers that depends only on the seed and on `purpose`.
    pub(crate) fn rng(&self, purpose: impl std::hash::Hash) -> Rng {
        use std::hash::BuildHasher;
        Rng::seed_from_u64(rustc_hash::FxBuildHasher.hash_one((self.seed, purpose)))
    }
}

impl State {
    pub(crate) fn record(&mut self, client: Option<usize>, event: Event) {
        self.history.push(self.now, client, event);
    }

    /// A number that nothing else in this run has.
    pub(crate) fn number(&mut self) -> u64 {
        self.numbers += 1;
        self.numbers
    }
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("World").field("seed", &self.seed).finish_non_exhaustive()
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
