//! Cuts a failing scenario down to one that a person can follow.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Action, Key, Scenario, Value};
use crate::{Fault, Property};

/// The most scenarios that are tried.
const BUDGET: u32 = 5_000;

struct Shrinker {
    best: Scenario,
    property: Property,
    /// Removing one of a clock's steps could take it beyond its bound, and so fail for another reason.
    skew: i128,
    budget: u32,
}

impl Scenario {
    /// A scenario as short as can be found that still violates `property`.
    ///
    /// For [`Property::Expectation`] that is the whole of it, since a call would hardly come to the
    /// same end without the other steps.
    #[must_use]
    pub fn shrink(&self, property: Property) -> Self {
        if property == Property::Expectation {
            return self.clone();
        }
        let mut shrinker =
            Shrinker { best: self.clone(), property, skew: self.skew(), budget: BUDGET };
        loop {
            let before = shrinker.best.clone();
            shrinker.remove_steps();
            shrinker.remove_options();
            shrinker.attempt(|it| it.settings.cleanup_every = None);
            shrinker.remove_latencies();
            shrinker.close_gaps();
            shrinker.round_times();
            if shrinker.best == before {
                return before;
            }
        }
    }

    /// The most that any wall clock reads behind what any has read earlier, in nanoseconds.
    pub(crate) fn skew(&self) -> i128 {
        let clients = self.steps.iter().filter_map(|step| Some((step.who.as_ref()?, 0)));
        let mut offsets: BTreeMap<_, i128> = clients.collect();
        let (mut highest, mut skew) = (0, 0);
        for step in &self.steps {
            let by = match step.action {
                Action::Fault(Fault::ClockForward(by)) => by.as_nanos() as i128,
                Action::Fault(Fault::ClockBack(by)) => -(by.as_nanos() as i128),
                _ => continue,
            };
            for (client, offset) in &mut offsets {
                *offset += if step.who.as_ref().is_none_or(|who| who == *client) { by } else { 0 };
                highest = highest.max(*offset);
            }
            skew = offsets.values().map(|offset| highest - offset).fold(skew, i128::max);
        }
        skew
    }
}

impl Shrinker {
    /// Keeps the change if the property is still violated.
    fn attempt(&mut self, change: impl FnOnce(&mut Scenario)) -> bool {
        let mut candidate = self.best.clone();
        change(&mut candidate);
        candidate.steps.sort_by_key(|step| step.at);
        if candidate == self.best || self.budget == 0 || candidate.skew() > self.skew {
            return false;
        }
        self.budget -= 1;
        let violations = candidate.run().map(|run| run.violations).unwrap_or_default();
        let fails = violations.iter().any(|violation| violation.property == self.property);
        if fails {
            self.best = candidate;
        }
        fails
    }

    fn remove_steps(&mut self) {
        let mut size = self.best.steps.len().next_power_of_two() / 2;
        while size > 0 {
            for start in (0..self.best.steps.len()).step_by(size).rev() {
                self.attempt(|it| drop(it.steps.drain(start..it.steps.len().min(start + size))));
            }
            size /= 2;
        }
    }

    fn remove_options(&mut self) {
        for step in 0..self.best.steps.len() {
            let Action::Call(op) = self.best.steps[step].action.clone() else { continue };
            // Without its `max-skew`, a detached lease would trust clocks to the default.
            let needed = |key| matches!(key, Key::For | Key::Id | Key::MaxSkew);
            for (key, _) in op.options.iter().filter(|(key, _)| !needed(*key)) {
                self.attempt(|it| {
                    if let Action::Call(op) = &mut it.steps[step].action {
                        op.options.retain(|(other, _)| other != key);
                    }
                });
            }
        }
    }

    fn remove_latencies(&mut self) {
        for who in self.best.latencies.clone().keys() {
            self.attempt(|it| _ = it.latencies.remove(who));
        }
    }

    fn close_gaps(&mut self) {
        for step in 0..self.best.steps.len() {
            let before = step.checked_sub(1).map_or(Duration::ZERO, |it| self.best.steps[it].at);
            let gap = self.best.steps[step].at - before;
            let kept = if step == 0 { Duration::ZERO } else { self.best.settings.lease / 10 };
            let cut = gap.saturating_sub(kept);
            self.attempt(|it| it.steps[step..].iter_mut().for_each(|later| later.at -= cut));
        }
    }

    fn round_times(&mut self) {
        for step in 0..self.best.steps.len() {
            for unit in [100_000, 1_000] {
                let round = |time: Duration| {
                    Duration::from_micros((time.as_micros() as u64 + unit / 2) / unit * unit)
                };
                self.attempt(|it| it.steps[step].at = round(it.steps[step].at));
                self.attempt(|it| match &mut it.steps[step].action {
                    Action::Call(op) => {
                        if let Some(time) = op.time(Key::For) {
                            op.set(Key::For, Value::Time(round(time)));
                        }
                    }
                    Action::Fault(fault) => {
                        fault.length_mut().into_iter().for_each(|time| *time = round(*time));
                    }
                });
            }
        }
    }
}
