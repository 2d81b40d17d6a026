//! Makes a scenario from a seed.

mod calls;
mod contention;
mod corners;
mod faults;
mod simple;
mod sweep;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use faults::Chaos;
use rand::{RngExt, SeedableRng};
pub use sweep::{Failure, Summary};

use crate::scenario::{Scenario, Settings};
use crate::world::Rng;
use crate::{Character, FaultKind};

/// The least that a store may hold. It is full with ten claims that have long tags.
const SMALLEST_BODY: usize = 64 << 10;

/// One seed in this many is kept simple enough to be judged exactly.
const SIMPLE_EVERY: u64 = 13;
/// One seed in this many plays a list of corner cases.
const CORNERS_EVERY: u64 = 29;

/// The built-in workload, which uses every feature of the library. A seed picks whatever is not fixed
/// here: the store, the settings, the clients, the calls and the faults.
///
/// Left to itself it keeps clocks within the bounds that the claims declare. Set `drift` or `skew`
/// beyond them, and the violations that follow are reported like any other.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Workload {
    /// How many clients; otherwise 2 to 50.
    pub clients: Option<usize>,
    /// The lease. Some calls still ask for a longer or shorter one.
    pub lease: Option<Duration>,
    /// The skew that every claim declares.
    pub max_skew: Option<Duration>,
    /// The drift that every claim allows for, as a fraction.
    pub max_drift: Option<f64>,
    /// How far wall clocks really differ.
    pub skew: Option<Duration>,
    /// How far the clocks' rates really differ, as a fraction.
    pub drift: Option<f64>,
    /// Every seed's calls have different priorities.
    pub priorities: bool,
    /// Every seed has calls that preempt.
    pub preempt: bool,
    /// The faults of every seed; otherwise each picks some.
    pub only: Option<Vec<FaultKind>>,
}

/// The random choices of one seed.
pub(crate) struct Choices(pub(crate) Rng);

impl Workload {
    /// The scenario of this seed.
    pub fn scenario(&self, seed: u64) -> Scenario {
        if self.leaves_all_to_the_seed() && seed % CORNERS_EVERY == CORNERS_EVERY - 1 {
            return corners::scenario(seed, seed / CORNERS_EVERY);
        }
        if self.leaves_all_to_the_seed() && seed % SIMPLE_EVERY == SIMPLE_EVERY - 1 {
            return simple::scenario(seed);
        }
        let rng = &mut Choices(Rng::seed_from_u64(seed));
        if self.leaves_all_to_the_seed() && rng.chance(0.12) {
            return contention::scenario(seed, rng);
        }
        let (mut store, mut settings) = self.store_and_settings(rng);
        let lease = settings.lease;
        let losses = self.losses(seed, store);
        if !losses.is_empty() {
            (store.safe_deletes, store.refuses_with_record) = (true, true);
            store.max_lease = Some(lease * 2 + Duration::from_millis(100));
            store.min_replicas = losses.contains(&FaultKind::Failover).into();
        }
        // Such a store pauses for two leases at a time, and its tokens rest on the wall clocks.
        let (stretch, most_skew) = store.max_lease.map_or((1, None), |_| (2, Some(lease)));
        let crowd = rng.pick(&[3, 3, 5, 5, 8, 8, 16, 50]);
        let clients = self.clients.unwrap_or(rng.between(2, crowd)).max(1);
        let clients: Vec<_> = (0..clients).map(client_name).collect();

        // Only where the clocks keep within some bound may any claim trust them.
        let usual =
            rng.pick(&[None, Some(lease / 10), Some(lease / 2), Some(Duration::from_secs(1))]);
        let trusted = self.max_skew.or(usual.filter(|usual| self.skew <= Some(*usual)));
        settings.max_skew = self.max_skew.or(trusted.filter(|_| rng.chance(0.25)));
        let chaos = Chaos {
            kinds: self.fault_kinds(rng),
            clients: clients.clone(),
            lease,
            latency: store.latency,
            length: lease * rng.between(10, 13) as u32 * stretch,
            drift: self.drift.map_or(settings.max_drift, parts_per_million),
            skew: self.skew.or(trusted).or(most_skew),
        };
        let mut steps = calls::plan(self, &chaos, store, trusted, rng);
        let count = rng.pick(&[5, 15, 30, 60]);
        steps.extend(chaos.plan(count, &steps, rng));
        steps.extend(chaos.plan_losses(&losses, &steps, rng));
        steps.sort_by_key(|step| step.at);
        let share_nearer = rng.pick(&[0.0, 0.5]);
        let nearer = clients.into_iter().filter(|_| rng.chance(share_nearer));
        let latencies = nearer.map(|who| (who, store.latency / 10)).collect();
        Scenario { seed, store, settings, latencies, steps }
    }

    fn leaves_all_to_the_seed(&self) -> bool {
        *self == Self::default()
    }

    /// The ways in which a seed's store loses writes. It then has a `max_lease`.
    fn losses(&self, seed: u64, store: Character) -> Vec<FaultKind> {
        use FaultKind::{Failover, Rollback};
        let rng = &mut Choices(Rng::seed_from_u64(!seed));
        match &self.only {
            Some(only) => only.iter().copied().filter(|kind| kind.forgets()).collect(),
            None if self.leaves_all_to_the_seed()
                && store.write_interval.is_zero()
                && rng.chance(0.1) =>
            {
                rng.pick(&[&[Rollback][..], &[Failover], &[Rollback, Failover]]).to_vec()
            }
            None => Vec::new(),
        }
    }

    fn store_and_settings(&self, rng: &mut Choices) -> (Character, Settings) {
        let (second, mut store) = (Duration::from_secs(1), Character::S3);
        let limited = rng.chance(0.15) && self.lease.is_none_or(|lease| lease >= second * 12);
        let leases: &[u32] = if limited { &[12, 12, 30] } else { &[1, 1, 2, 2, 2, 4, 4, 10, 30] };
        let lease = self.lease.unwrap_or(second * rng.pick(leases));
        store.write_interval = if limited { second } else { Duration::ZERO };
        store.hints = !limited && rng.chance(0.5);
        store.refuses_with_record = !limited && rng.chance(0.5);
        store.addressed_hints = store.hints && rng.chance(0.5);
        store.guarded_creates = store.refuses_with_record && rng.chance(0.5);
        store.safe_deletes = rng.chance(0.8);
        store.latency = lease / rng.pick(&[100, 250, 1000]);
        store.poll = lease / rng.pick(&[4, 5, 10]);
        store.page_size = rng.pick(&[2, 1000]);
        store.max_body = if rng.chance(0.03) { SMALLEST_BODY } else { store.max_body };
        let usual_drift = rng.pick(&[0, 10_000, 10_000, 100_000]);
        let settings = Settings {
            lease,
            max_drift: self.max_drift.map_or(usual_drift, parts_per_million),
            max_skew: None,
            // A margin would hide a lease that is a little too long.
            margin: rng.chance(0.6).then_some(Duration::ZERO),
            request_timeout: lease / rng.pick(&[1, 2, 5]),
            cleanup_every: rng.chance(0.2).then(|| lease * rng.between(1, 3) as u32),
        };
        (store, settings)
    }

    /// A seed leaves out some sorts of fault, since each can mask what another would show.
    fn fault_kinds(&self, rng: &mut Choices) -> Vec<FaultKind> {
        let share = rng.pick(&[0.2, 0.5, 0.5, 0.9]);
        let mut picked = FaultKind::ALL.to_vec();
        picked.retain(|kind| !kind.forgets());
        picked.retain(|kind| rng.chance(if *kind == FaultKind::Damage { 0.1 } else { share }));
        let mut kinds = self.only.clone().unwrap_or(picked);
        kinds.retain(|kind| !kind.forgets());
        kinds.extend(self.drift.map(|_| FaultKind::Drift));
        kinds.extend(self.skew.map(|_| FaultKind::Skew));
        kinds
    }
}

fn parts_per_million(fraction: f64) -> u32 {
    (fraction * 1e6).round() as u32
}

/// A to Z, then A2 to Z2, and so on.
fn client_name(index: usize) -> Arc<str> {
    let letter = char::from(b'A' + (index % 26) as u8);
    if index < 26 { letter.to_string() } else { format!("{letter}{}", index / 26 + 1) }.into()
}

impl Choices {
    fn chance(&mut self, probability: f64) -> bool {
        self.0.random_bool(probability)
    }

    fn between(&mut self, least: usize, most: usize) -> usize {
        self.0.random_range(least as u64..=most as u64) as usize
    }

    fn pick<T: Clone>(&mut self, among: &[T]) -> T {
        among[self.between(0, among.len() - 1)].clone()
    }

    /// Any time up to `most`, in whole microseconds.
    fn up_to(&mut self, most: Duration) -> Duration {
        Duration::from_micros(self.0.random_range(0..=most.as_micros() as u64))
    }

    /// Any time up to one of `scales`.
    fn up_to_one_of(&mut self, scales: &[Duration]) -> Duration {
        let most = self.pick(scales);
        self.up_to(most)
    }
}
