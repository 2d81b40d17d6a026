//! Plans a seed's calls.

use std::sync::Arc;
use std::time::Duration;

use super::{Chaos, Choices, SMALLEST_BODY, Workload};
use crate::scenario::Value::{Flag, Number, Time, Word};
use crate::scenario::{Action, Key, Op, Step, Verb};
use crate::{Character, FaultKind};

const NAMES: [&str; 5] = ["x", "y", "z", "v", "w"];

struct Planner<'a> {
    chaos: &'a Chaos,
    rng: &'a mut Choices,
    names: Vec<Arc<str>>,
    /// The features of this seed. Leaving some out lets the others go deeper.
    keys: Vec<Key>,
    verbs: Vec<Verb>,
    /// The skew that a claim may declare, if the clocks keep within any.
    trusted: Option<Duration>,
    shortest_lease: Duration,
    steps: Vec<Step>,
}

pub(super) fn plan(
    workload: &Workload,
    chaos: &Chaos,
    store: Character,
    trusted: Option<Duration>,
    rng: &mut Choices,
) -> Vec<Step> {
    let share = rng.pick(&[0.3, 0.6, 1.0]);
    let mut keys = Key::ALL.to_vec();
    keys.retain(|key| key.is_drawn() && rng.chance(share));
    keys.extend((workload.priorities || workload.preempt).then_some(Key::Priority));
    keys.extend(workload.preempt.then_some(Key::Preempt));
    keys.retain(|key| *key != Key::LongTag);
    keys.extend((store.max_body == SMALLEST_BODY).then_some(Key::LongTag));
    // More drift than this leaves too little of a lease for the margins that calls ask for.
    keys.retain(|key| *key != Key::Margin || workload.max_drift <= Some(0.2));
    let mut verbs: Vec<Verb> = Verb::ALL.iter().copied().filter(|_| rng.chance(share)).collect();
    verbs.retain(|verb| *verb != Verb::Damages);
    verbs.extend(chaos.kinds.contains(&FaultKind::Damage).then_some(Verb::Damages));
    // Which of two holders may return, after a break that the store then forgot, is left to chance.
    verbs.retain(|verb| store.max_lease.is_none() || !matches!(verb, Verb::Breaks | Verb::Damages));
    verbs.extend(vec![Verb::Acquires; verbs.len() + 1]);

    let names = NAMES[..rng.between(2, NAMES.len())].iter().map(|name| (*name).into()).collect();
    let limited = !store.write_interval.is_zero();
    let count = if limited { rng.between(30, 70) } else { rng.between(80, 170) };
    let shortest_lease = (store.write_interval * 6).max(Duration::from_millis(100));
    let mut planner =
        Planner { chaos, rng, names, keys, verbs, trusted, shortest_lease, steps: Vec::new() };
    let mut at = Duration::ZERO;
    for _ in 0..count {
        // Calls come in bursts, so that their requests race.
        at = match planner.rng.chance(0.35) {
            true => at + planner.rng.up_to(chaos.latency * 3),
            false => planner.rng.up_to(chaos.length),
        };
        planner.add_calls(at);
    }
    planner.steps
}

impl Planner<'_> {
    /// Adds one call, or a few that belong together.
    fn add_calls(&mut self, at: Duration) {
        let (verb, name) = (self.rng.pick(&self.verbs), self.rng.pick(&self.names));
        let lease = self.chaos.lease;
        let mut op = Op::new(verb, [Arc::clone(&name)]);
        match verb {
            Verb::Acquires if self.uses(Key::Then, 0.04) => return self.add_deadlock(at),
            Verb::Acquires if self.uses(Key::Together, 0.02) => return self.add_crossed_waits(at),
            Verb::Tries if self.rng.chance(0.005) => return self.add_many_tries(at, &name),
            Verb::Acquires if self.rng.chance(0.01) => return self.add_local_queue(at, &name),
            Verb::Acquires | Verb::Tries | Verb::Runs | Verb::Campaigns => op = self.holding(op),
            Verb::Detaches => return self.add_detached(at, &name),
            Verb::Renews | Verb::Resumes | Verb::Releases => {
                op = self.holding(Op::new(Verb::Tries, [name]))
            }
            Verb::Deletes if self.rng.chance(0.4) => return self.add_job(at),
            Verb::Cleans | Verb::Deletes => {
                op.names.retain(|_| verb == Verb::Deletes);
                self.maybe(&mut op, Key::OlderThan, 0.3, |rng| Time(rng.up_to(lease)));
                self.maybe(&mut op, Key::DryRun, 0.2, |_| Flag);
            }
            Verb::Damages => {
                let later = at + self.rng.up_to(lease);
                self.add(later, Op::new(Verb::Repairs, [name]));
                self.maybe(&mut op, Key::Newer, 0.5, |_| Flag);
            }
            Verb::Awaits => op.set(Key::Timeout, Time(self.rng.up_to(lease * 3))),
            Verb::Observes => op.set(Key::For, Time(self.rng.up_to(lease))),
            Verb::Lists | Verb::Closes => op.names.clear(),
            Verb::Forces
            | Verb::Cancels
            | Verb::Breaks
            | Verb::Repairs
            | Verb::Inspects
            | Verb::Extends => {}
        }
        self.add(at, op);
    }

    fn add(&mut self, at: Duration, op: Op) {
        let who = self.rng.pick(&self.chaos.clients);
        self.add_for(who, at, op);
    }

    fn add_for(&mut self, who: Arc<str>, at: Duration, mut op: Op) {
        let (lease, latency) = (self.chaos.lease, self.chaos.latency);
        let cancels = self.chaos.kinds.contains(&FaultKind::Cancel)
            && !matches!(op.verb, Verb::Closes | Verb::Damages | Verb::Repairs);
        match self.rng.between(0, 9) {
            0 if cancels => op.set(Key::CancelAt, Number(self.rng.between(1, 4) as i32)),
            1 if cancels => {
                op.set(Key::CancelAfter, Time(self.rng.up_to_one_of(&[latency * 4, lease])));
            }
            _ => {}
        }
        self.steps.push(Step { at, who: Some(who), action: Action::Call(op) });
    }

    fn uses(&mut self, key: Key, chance: f64) -> bool {
        self.rng.chance(chance) && self.keys.contains(&key)
    }

    fn maybe(
        &mut self,
        op: &mut Op,
        key: Key,
        chance: f64,
        value: impl FnOnce(&mut Choices) -> crate::scenario::Value,
    ) {
        if self.uses(key, chance) {
            op.set(key, value(self.rng));
        }
    }

    fn leases(&self) -> [Duration; 2] {
        [(self.chaos.lease / 2).max(self.shortest_lease), self.chaos.lease * 2]
    }

    /// The options of any claim.
    fn claim(&mut self, op: &mut Op) {
        let (lease, leases) = (self.chaos.lease, self.leases());
        self.maybe(op, Key::Lease, 0.15, |rng| Time(rng.pick(&leases)));
        self.maybe(op, Key::LongTag, 0.9, |_| Flag);
        self.maybe(op, Key::Priority, 0.4, |rng| Number(rng.pick(&[-1, 1, 2])));
        self.maybe(op, Key::Password, 0.12, |rng| Word(rng.pick(&["red", "red", "blue"]).into()));
        if self.uses(Key::Shared, 0.25) {
            op.set(Key::Shared, Flag);
        } else if self.uses(Key::Permits, 0.25) {
            op.set(Key::Permits, Number(self.rng.pick(&[1, 1, 2])));
            op.set(Key::Limit, Number(self.rng.pick(&[2, 3, 3])));
        }
        if op.verb == Verb::Tries || op.has(Key::NoWait) {
            return self.maybe(op, Key::Timeout, 0.2, |_| Time(Duration::ZERO));
        }
        if self.uses(Key::Preempt, 0.15) {
            op.set(Key::Preempt, Flag);
        } else {
            self.maybe(op, Key::Attempts, 0.05, |rng| Number(rng.pick(&[1, 3, 8])));
        }
        // Without some limit, the queues of a busy seed would take long to drain.
        if self.rng.chance(0.4) {
            op.set(Key::Timeout, Time(self.chaos.latency + self.rng.up_to(lease * 2)));
        }
    }

    /// Makes `op` a call that gets a guard and holds it for a while.
    fn holding(&mut self, mut op: Op) -> Op {
        let (lease, latency, leases) = (self.chaos.lease, self.chaos.latency, self.leases());
        let scales = [latency, latency * 4, lease / 8, lease / 4, lease / 2, lease * 2];
        op.set(Key::For, Time(self.rng.up_to_one_of(&scales)));
        let other = self.rng.pick(&self.names);
        if op.verb == Verb::Acquires && self.uses(Key::Then, 0.1) {
            op.set(Key::Then, Word(other));
        } else if op.verb != Verb::Campaigns && op.names[0] != other && self.rng.chance(0.08) {
            op.names.push(other);
        }
        self.claim(&mut op);
        let own_lease = op.time(Key::Lease).unwrap_or(lease);
        self.maybe(&mut op, Key::Margin, 0.15, |rng| Time(own_lease / rng.pick(&[4, 10])));
        if self.uses(Key::AtLeast, 0.08) {
            op.set(Key::AtLeast, Time(self.rng.up_to(lease)));
        } else {
            self.maybe(&mut op, Key::AtMost, 0.08, |rng| Time(lease / 4 + rng.up_to(lease)));
        }
        if let Some(skew) = self.trusted {
            self.maybe(&mut op, Key::MaxSkew, 0.3, |_| Time(skew));
        }
        if op.verb != Verb::Runs {
            self.maybe(&mut op, Key::Manual, 0.1, |_| Flag);
            self.maybe(&mut op, Key::RenewFor, 0.15, |rng| Time(rng.pick(&leases)));
            self.maybe(&mut op, Key::Dropping, 0.3, |_| Flag);
        }
        self.maybe(&mut op, Key::Ephemeral, 0.3, |_| Flag);
        self.maybe(&mut op, Key::Yielding, 0.3, |_| Flag);
        self.maybe(&mut op, Key::Updating, 0.5, |_| Flag);
        self.maybe(&mut op, Key::Checkpointing, 0.4, |_| Flag);
        if !op.has(Key::Then) {
            self.maybe(&mut op, Key::History, 0.1, |_| Flag);
        }
        if matches!(op.verb, Verb::Acquires | Verb::Tries) && !op.has(Key::Then) {
            self.purpose(&mut op);
        }
        op
    }

    /// Makes a call one for any of several locks, one that changes its mode, or one for a period.
    fn purpose(&mut self, op: &mut Op) {
        if self.uses(Key::Any, 0.06) {
            op.names.clone_from(&self.names);
            op.options.retain(|(key, _)| {
                !matches!(
                    key,
                    Key::Preempt | Key::Password | Key::Manual | Key::RenewFor | Key::Dropping
                )
            });
            // Limits on several guards count from their own grants, which no caller sees.
            let has_limit = op.has(Key::AtLeast) || op.has(Key::AtMost);
            op.set(Key::UpTo, Number(if has_limit { 1 } else { self.rng.pick(&[1, 2, 5]) }));
        } else if op.names.len() > 1 || op.has(Key::Permits) {
        } else if op.has(Key::Shared) {
            self.maybe(op, Key::Upgrading, 0.5, |_| Flag);
            self.maybe(op, Key::Downgrading, 0.4, |_| Flag);
        } else if self.uses(Key::Once, 0.15) {
            let period = self.rng.between(1, 4);
            op.set(Key::Once, Word(format!("day{period}").into()));
            op.options.extend((period == 1).then_some((Key::NoRetry, Flag)));
            self.maybe(op, Key::Failing, 0.4, |_| Flag);
        } else {
            self.maybe(op, Key::Downgrading, 0.05, |_| Flag);
        }
    }

    /// Handles that take the same locks in a ring.
    fn add_deadlock(&mut self, at: Duration) {
        let size = self.rng.between(2, self.names.len().min(3));
        for index in 0..size {
            let mut op = Op::new(Verb::Acquires, [Arc::clone(&self.names[index])])
                .with(Key::For, Time(self.chaos.lease / 4))
                .with(Key::Then, Word(Arc::clone(&self.names[(index + 1) % size])));
            self.maybe(&mut op, Key::Priority, 0.3, |_| Number(1));
            self.add(at, op);
        }
    }

    /// Two handles that each wait for the same two locks at the same time.
    fn add_crossed_waits(&mut self, at: Duration) {
        for order in [[0, 1], [1, 0]] {
            let mut op = Op::new(Verb::Acquires, order.map(|index| Arc::clone(&self.names[index])))
                .with(Key::For, Time(self.chaos.lease / 8))
                .with(Key::Together, Flag);
            self.maybe(&mut op, Key::Priority, 0.3, |_| Number(1));
            self.add(at, op);
        }
    }

    /// More calls of one client for one lock than it keeps in the record.
    fn add_local_queue(&mut self, mut at: Duration, name: &Arc<str>) {
        let who = self.rng.pick(&self.chaos.clients);
        for _ in 0..self.rng.between(6, 9) {
            let hold = Time(self.rng.up_to(self.chaos.latency * 4));
            let mut op = Op::new(Verb::Acquires, [Arc::clone(name)]).with(Key::For, hold);
            self.claim(&mut op);
            self.add_for(Arc::clone(&who), at, op);
            at += self.rng.up_to(self.chaos.latency * 2);
        }
    }

    /// More calls that do not wait than a client has claims for at once.
    fn add_many_tries(&mut self, at: Duration, name: &Arc<str>) {
        let (who, latency) = (self.rng.pick(&self.chaos.clients), self.chaos.latency);
        let (verb, timeout) =
            self.rng.pick(&[(Verb::Tries, None), (Verb::Acquires, Some(latency * 4))]);
        for _ in 0..70 {
            let mut op = Op::new(verb, [Arc::clone(name)]).with(Key::For, Time(latency));
            op.options.extend(timeout.map(|time| (Key::Timeout, Time(time))));
            self.maybe(&mut op, Key::Shared, 0.1, |_| Flag);
            self.add_for(Arc::clone(&who), at, op);
        }
    }

    /// A detached lease, which other clients then use by its id.
    fn add_detached(&mut self, mut at: Duration, name: &Arc<str>) {
        let Some(skew) = self.trusted else { return };
        let (lease, id) = (self.chaos.lease, Word(format!("job{}", self.steps.len()).into()));
        let op = |verb| Op::new(verb, [Arc::clone(name)]).with(Key::Id, id.clone());
        let length =
            |rng: &mut Choices| Time(Duration::from_millis(100) + rng.up_to(lease * 3 / 2));
        let mut take = op(Verb::Detaches).with(Key::MaxSkew, Time(skew));
        take.set(Key::For, length(self.rng));
        self.maybe(&mut take, Key::NoWait, 0.3, |_| Flag);
        self.maybe(&mut take, Key::History, 0.2, |_| Flag);
        self.claim(&mut take);
        self.add(at, take.clone());
        for _ in 0..self.rng.between(0, 3) {
            at += self.rng.up_to_one_of(&[self.chaos.latency * 4, lease / 2, lease]);
            let next = match self.rng.between(0, 4) {
                0 => op(Verb::Renews),
                1 => op(Verb::Renews).with(Key::For, length(self.rng)),
                2 => op(Verb::Releases),
                3 => take.clone(),
                _ => {
                    let mut resume = take.clone();
                    resume.verb = Verb::Resumes;
                    resume.options.retain(|(key, _)| !matches!(key, Key::NoWait | Key::Preempt));
                    resume
                }
            };
            self.add(at, next);
        }
    }

    /// A name that is used in a burst and deleted, again and again, as one for each job would be.
    fn add_job(&mut self, mut at: Duration) {
        let name: Arc<str> = format!("job{}", self.steps.len()).into();
        for _ in 0..self.rng.between(1, 3) {
            let hold = Time(self.rng.up_to(self.chaos.latency));
            self.add(at, Op::new(Verb::Acquires, [Arc::clone(&name)]).with(Key::For, hold));
            at += self.rng.up_to(self.chaos.latency * 12);
            self.add(at, Op::new(Verb::Deletes, [Arc::clone(&name)]));
            at += self.rng.up_to(self.chaos.latency * 6);
        }
    }
}
