//! Plans a seed in which so little happens that one answer is right: calls that never meet, one thing wrong
//! with the store, or one deadlock.

use std::sync::Arc;
use std::time::Duration;

use rand::SeedableRng;

use super::{Choices, Workload, client_name};
use crate::Fault;
use crate::scenario::Value::{Flag, Time, Word};
use crate::scenario::{Action, Key, Op, Scenario, Settings, Step, Verb};
use crate::world::Rng;

const SECOND: Duration = Duration::from_secs(1);

struct Planner {
    rng: Choices,
    scenario: Scenario,
}

pub(super) fn scenario(seed: u64) -> Scenario {
    let mut rng = Choices(Rng::seed_from_u64(seed));
    let (mut store, _) = Workload::default().store_and_settings(&mut rng);
    (store.write_interval, store.poll) = (Duration::ZERO, SECOND);
    store.latency = SECOND / rng.pick(&[50, 200, 1000]);
    let (settings, latencies, steps) = Default::default();
    let mut planner =
        Planner { rng, scenario: Scenario { seed, store, settings, latencies, steps } };
    match planner.rng.between(0, 15) {
        0..5 => planner.add_calls_in_turn(),
        5..14 => planner.add_one_fault(),
        14 => planner.add_slow_store(),
        _ => planner.add_deadlock_in_a_crowd(),
    }
    planner.scenario.steps.sort_by_key(|step| step.at);
    planner.scenario
}

fn call(verb: Verb, name: &str) -> Op {
    let op = Op::new(verb, [Arc::from(name)]);
    if verb.holds() { op.with(Key::For, Time(Duration::ZERO)) } else { op }
}

impl Planner {
    fn add(&mut self, at: Duration, client: usize, op: Op) {
        self.scenario.steps.push(Step {
            at,
            who: Some(client_name(client)),
            action: Action::Call(op),
        });
    }

    /// A lock and unlock, perhaps with one of the options that cost requests.
    fn cycle(&mut self, name: &str) -> Op {
        let op = call(self.rng.pick(&[Verb::Acquires, Verb::Tries]), name);
        match self.rng.between(0, 11) {
            0 => op.with(Key::History, Flag),
            1 => op.with(Key::Once, Word("today".into())),
            2 => op.with(Key::Checkpointing, Flag),
            3 => op.with(Key::Checkpointing, Flag).with(Key::Shared, Flag),
            4 => op.with(Key::Shared, Flag).with(Key::Upgrading, Flag),
            5 => op.with(Key::Downgrading, Flag),
            6 => op.with(Key::Ephemeral, Flag),
            _ => op,
        }
    }

    fn add_calls_in_turn(&mut self) {
        let share_new = self.rng.pick(&[0.2, 0.7]);
        for turn in 0..60 {
            let name = match self.rng.chance(share_new) {
                true => format!("Job-{turn}/a"),
                false => self.rng.pick(&["x", "y"]).to_owned(),
            };
            let op = match self.rng.between(0, 11) {
                0 => call(Verb::Deletes, &name)
                    .with(Key::OlderThan, Time(self.rng.up_to(SECOND * 30))),
                _ => self.cycle(&name),
            };
            let client = usize::from(self.rng.chance(0.2));
            self.add(SECOND * 5 * turn, client, op);
        }
    }

    /// Calls on locks of their own meet the fault, and their client asks what is wrong.
    fn add_one_fault(&mut self) {
        let Settings { lease, .. } = self.scenario.settings;
        let (start, length) = (lease, lease * self.rng.between(1, 3) as u32);
        let faults = [
            Fault::Outage,
            Fault::Partition,
            Fault::Throttle,
            Fault::Denial,
            Fault::FalseConflicts,
        ];
        let action = Action::Fault(self.rng.pick(&faults)(length));
        self.scenario.steps.push(Step { at: start, who: Some(client_name(0)), action });
        self.add(Duration::ZERO, 1, call(Verb::Acquires, "first"));
        for index in 0..8 {
            let name = &format!("lock{index}");
            let user = self.rng.between(0, 2);
            (user < 2).then(|| self.add(SECOND * (5 + index), user, call(Verb::Acquires, name)));
            let (early, within) = (start - SECOND * 2, start + SECOND + self.rng.up_to(length / 4));
            let time = Time(self.rng.up_to(lease));
            let (at, op) = match self.rng.between(0, 7) {
                0 | 1 => (early, self.cycle(name).with(Key::For, Time(self.rng.up_to(lease * 2)))),
                2 => (within, call(Verb::Acquires, name).with(Key::Timeout, time)),
                3 => (within, call(Verb::Awaits, name).with(Key::Timeout, time)),
                4 => (within, call(self.rng.pick(&[Verb::Deletes, Verb::Forces]), name)),
                _ => (within, self.cycle(name)),
            };
            self.add(at, 0, op);
            for at in [lease * 4 / 5, self.rng.up_to(length), length + lease / 2] {
                self.add(start + at, 0, call(Verb::Inspects, name));
            }
        }
    }

    fn add_slow_store(&mut self) {
        self.scenario.store.latency = SECOND * 6 / 5;
        for turn in 0..4 {
            let op = call(Verb::Acquires, self.rng.pick(&["x", "y"]));
            let op = if self.rng.chance(0.6) { op.with(Key::Lease, Time(SECOND)) } else { op };
            let client = self.rng.between(0, 1);
            self.add(SECOND * 60 * turn, client, op);
        }
    }

    /// It can be found only if one of its waiters joins a queue that is full.
    fn add_deadlock_in_a_crowd(&mut self) {
        for (client, (held, wanted)) in [("x", "y"), ("y", "x")].into_iter().enumerate() {
            let op = call(Verb::Acquires, held).with(Key::For, Time(SECOND * 12));
            self.add(Duration::ZERO, client, op.with(Key::Then, Word(wanted.into())));
        }
        for client in 2..30 {
            let at = SECOND * 3 + self.rng.up_to(SECOND * 4);
            self.add(at, client, call(Verb::Acquires, "x"));
        }
    }
}
