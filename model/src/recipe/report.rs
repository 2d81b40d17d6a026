//! What a check has shown.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;

use super::check::Rules;
use super::story::Story;
use super::{Check, Fault, Value};
use crate::Verdict;
use crate::search::{Outcome, collision_odds};
use crate::timeline::Timeline;

/// The result of [`Check::run`]. `Display` gives a summary, or the timeline of a violation.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[must_use = "a violation fails no test until you call `assert_holds`"]
pub struct Report {
    /// Whether the search was complete, cut short, or found a violation.
    pub verdict: Verdict,
    /// How many distinct states it examined.
    pub states: usize,
    /// The chance that a state went unexplored, because it had the same hash as another.
    pub collision_odds: f64,
    /// How long it took.
    pub seconds: f64,
    /// A shortest run that violates a property.
    pub timeline: Option<Timeline>,
    /// The properties, faults, time and clients that the search covers, a line for each.
    pub bounds: Vec<String>,
    /// The clients that were granted a lock in some run.
    pub granted: Vec<&'static str>,
    /// The faults that were allowed, but could not happen at any step.
    #[serde(skip)]
    pub unused_faults: Vec<Fault>,
}

impl Report {
    pub(super) fn new<V: Value>(check: &Check<V>, outcome: Outcome<Rules<V>>) -> Self {
        let timeline = outcome.violation.map(|found| {
            let mut story = Story::new(check);
            found.path.into_actions().into_iter().for_each(|action| story.step(action));
            story.finish()
        });
        let has = |bits: &AtomicU64, index: usize| bits.load(Ordering::Relaxed) >> index & 1 == 1;
        let clients = check.clients.iter().enumerate();
        let granted = clients.filter(|(index, _)| has(&check.ever_granted, *index));
        let faults = check.faults.iter().map(|allowance| allowance.fault).enumerate();
        let unused = faults.filter(|&(index, fault)| {
            fault != Fault::ReplicaLag && !has(&check.ever_struck, index)
        });
        Self {
            verdict: outcome.verdict,
            states: outcome.states,
            collision_odds: collision_odds(outcome.states),
            seconds: outcome.seconds,
            timeline,
            bounds: check.bounds(),
            granted: granted.map(|(_, client)| client.name).collect(),
            unused_faults: unused.map(|(_, fault)| fault).collect(),
        }
    }

    /// The name of the property that was violated, such as "Exclusion".
    pub fn violated(&self) -> Option<&str> {
        Some(&self.timeline.as_ref()?.conclusion.as_ref()?.violated)
    }

    /// Whether the search was exhaustive, some client got a lock, and every fault could strike.
    pub fn holds(&self) -> bool {
        self.verdict == Verdict::Exhaustive
            && !self.granted.is_empty()
            && self.unused_faults.is_empty()
    }

    /// Fails a test unless the recipe [`holds`](Self::holds).
    ///
    /// # Panics
    ///
    /// With the timeline of the violation, or the reason why the search proves nothing.
    #[track_caller]
    pub fn assert_holds(&self) {
        assert!(self.holds(), "\n{self}");
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let states = self.states;
        if let Some(timeline) = &self.timeline {
            return f.write_str(&timeline.to_text(100));
        }
        if self.verdict == Verdict::Incomplete {
            write!(
                f,
                "incomplete: stopped after {states} states; raise `max_states` or narrow the check"
            )
        } else if self.granted.is_empty() {
            write!(f, "empty: no client gets a lock in any of {states} states")
        } else if let Some(fault) = self.unused_faults.first() {
            write!(f, "empty: {fault:?} cannot strike in any of {states} states")
        } else {
            write!(f, "exhaustive: no violation in {states} states")
        }?;
        self.bounds.iter().try_for_each(|line| write!(f, "\n  {line}"))
    }
}
