//! Plans a seed that has no faults: a crowd, a hot lock or a besieged holder, at different distances.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{Choices, client_name};
use crate::Character;
use crate::scenario::Value::{Number, Time};
use crate::scenario::{Action, Key, Op, Scenario, Settings, Step, Verb};

struct Planner<'a> {
    rng: &'a mut Choices,
    lease: Duration,
    /// The longest round trip of any client.
    far: Duration,
    latencies: BTreeMap<Arc<str>, Duration>,
    steps: Vec<Step>,
}

pub(super) fn scenario(seed: u64, rng: &mut Choices) -> Scenario {
    let like_mongodb = Character { hints: true, ..Character::S3 };
    let mut store = rng.pick(&[
        Character::REDIS,
        Character::REDIS,
        like_mongodb,
        Character::S3,
        Character::GCS,
    ]);
    let limited = !store.write_interval.is_zero();
    let lease = Duration::from_secs(if limited { 30 } else { rng.pick(&[3, 10, 30, 30]) });
    let far = lease / rng.pick(&[11, 14, 20, 30, 50, 75, 75, 300]);
    (store.latency, store.poll) = (far / rng.pick(&[10, 100]), lease / rng.pick(&[30, 120]));
    let (latencies, steps) = Default::default();
    let mut planner = Planner { rng, lease, far, latencies, steps };
    // The store is probed, and the record made, before the others come.
    planner.add(Duration::ZERO, store.latency, Duration::ZERO);
    match planner.rng.between(0, 2) {
        0 => planner.add_crowd(store.latency, lease),
        1 => planner.add_siege(store.latency),
        _ => planner.add_hot_lock(store.latency, limited),
    }
    let Planner { latencies, mut steps, .. } = planner;
    steps.sort_by_key(|step| step.at);
    Scenario { seed, store, settings: Settings { lease, ..Settings::default() }, latencies, steps }
}

impl Planner<'_> {
    /// Adds a client that takes the lock once.
    fn add(&mut self, at: Duration, latency: Duration, hold: Duration) -> &mut Op {
        let who = client_name(self.latencies.len());
        self.latencies.insert(Arc::clone(&who), latency);
        let op = Op::new(Verb::Acquires, ["x".into()]).with(Key::For, Time(hold));
        let step = self.steps.push_mut(Step { at, who: Some(who), action: Action::Call(op) });
        let Action::Call(op) = &mut step.action else { unreachable!("it was just made so") };
        op
    }

    fn add_crowd(&mut self, near: Duration, at: Duration) {
        let (share_far, spread) = (self.rng.pick(&[0.05, 0.5, 1.0]), self.rng.pick(&[0, 1, 10]));
        let (priorities, hold) = (self.rng.pick(&[0, 0, 3]), self.rng.pick(&[near, self.far]));
        for _ in 0..self.rng.pick(&[8, 20, 30, 60]) {
            let latency = if self.rng.chance(share_far) { self.far } else { near };
            let (at, hold) = (at + self.rng.up_to(self.far * spread), self.rng.up_to(hold));
            let priority = self.rng.between(0, priorities) as i32;
            self.add(at, latency, hold).set(Key::Priority, Number(priority));
        }
    }

    /// A far holder, and a crowd that comes while it holds.
    fn add_siege(&mut self, near: Duration) {
        let hold = self.lease + self.rng.up_to(self.lease);
        self.add(self.lease, self.far, hold);
        let at = self.lease + self.far * 4 + self.rng.up_to(self.lease / 2);
        self.add_crowd(near, at);
    }

    /// A few workers take the lock over and over, and then one more client wants it.
    fn add_hot_lock(&mut self, near: Duration, limited: bool) {
        let latency = self.rng.pick(&[near, near, self.far / 2]);
        let job = self.far / self.rng.pick(&[1, 2, 4]);
        let job = if limited { job.max(self.lease / 10) } else { job };
        let length = self.lease.min(self.far * 100).max(Duration::from_secs(3)) * 5 / 4;
        let length = if limited { self.lease * 2 } else { length };
        for _ in 0..self.rng.between(1, 4) {
            self.add(self.lease, latency, job).set(Key::Looping, Time(length));
        }
        let (at, priority) = (self.lease + self.rng.up_to(length / 8), self.rng.pick(&[0, 100]));
        self.add(at, self.far, job).set(Key::Priority, Number(priority));
    }
}
