//! A run, step by step: who did what and when, what the store held, and who held a lease.
//!
//! ```
//! let race = leasehold_model::races::named("check-then-set").unwrap();
//! let timeline = race.cases[0].find().timeline.unwrap();
//! assert!(timeline.to_text(100).contains("Exclusion"));
//! assert!(timeline.to_svg().starts_with("<svg"));
//! ```

mod layout;
mod svg;
mod text;

use std::time::Duration;

use serde::{Serialize, Serializer};
#[doc(hidden)]
pub use svg::page;

/// The steps of one run, in the order in which they truly happened.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Timeline {
    /// What this is a run of.
    pub title: String,
    /// The participants, from left to right.
    pub lanes: Vec<Lane>,
    /// What happened.
    pub steps: Vec<Step>,
    /// When each client believed that it held a lock.
    pub leases: Vec<LeaseBar>,
    /// What went wrong, if anything did.
    pub conclusion: Option<Conclusion>,
}

/// One participant, such as a client or the store, drawn as a column.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Lane {
    /// The heading of its column.
    pub name: String,
    /// What it is.
    pub kind: LaneKind,
}

/// What a lane stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum LaneKind {
    /// A process that uses the lock.
    Client,
    /// Where the lock is kept.
    Store,
    /// What the lock protects.
    Resource,
}

/// One event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// True time since the run began.
    #[serde(rename = "seconds", serialize_with = "as_seconds")]
    pub at: Duration,
    /// An index into [`Timeline::lanes`], or `None` for something that happens to everyone.
    pub lane: Option<usize>,
    /// What the lane's participant does, in a few words.
    pub text: String,
    /// The request or reply that this step sends.
    pub arrow: Option<Arrow>,
    /// What the store or resource holds after this step, if that changed.
    pub holds: Option<String>,
    /// Whether this step is an injected fault.
    pub fault: bool,
}

/// A request or a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Arrow {
    /// The lane that it is sent to.
    pub to: usize,
    /// Whether it never gets there.
    pub lost: bool,
    /// The later step at which it gets there, if known.
    pub arrives: Option<usize>,
}

/// The steps during which a client believed that it held a lock.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LeaseBar {
    /// The holder's lane.
    pub lane: usize,
    /// The first step after which it holds.
    pub from: usize,
    /// The first step after which it no longer holds, or `None` if it holds to the end.
    pub until: Option<usize>,
    /// A word or two, such as the token.
    pub label: String,
    /// The lock's name, which may stay empty if the run has only one.
    pub lock: String,
    /// Whether it may overlap other shared leases.
    pub shared: bool,
}

/// The property that a run violates, and how.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Conclusion {
    /// The property's name, such as "Exclusion".
    pub violated: String,
    /// A sentence on the harm.
    pub detail: String,
}

#[doc(hidden)]
impl Timeline {
    /// An empty timeline.
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), ..Self::default() }
    }

    /// Adds a lane on the right, and returns its index.
    pub fn lane(&mut self, name: impl Into<String>, kind: LaneKind) -> usize {
        self.lanes.push(Lane { name: name.into(), kind });
        self.lanes.len() - 1
    }

    /// Adds a step, and returns its index.
    pub fn push(&mut self, step: Step) -> usize {
        self.steps.push(step);
        self.steps.len() - 1
    }

    /// Notes that the arrow of step `sent` arrives at the latest step.
    pub fn arrive(&mut self, sent: usize) {
        let latest = self.latest();
        if let Some(arrow) = self.arrow_mut(sent) {
            arrow.arrives = Some(latest);
        }
    }

    /// Notes that the arrow of step `sent` never arrives.
    pub fn lose(&mut self, sent: usize) {
        if let Some(arrow) = self.arrow_mut(sent) {
            arrow.lost = true;
        }
    }

    /// Starts an exclusive lease at the latest step.
    pub fn begin_lease(&mut self, lane: usize, label: impl Into<String>) -> &mut LeaseBar {
        let (from, label) = (self.latest(), label.into());
        let bar = LeaseBar { lane, from, until: None, label, lock: String::new(), shared: false };
        self.leases.push_mut(bar)
    }

    /// Ends all of a lane's leases at the latest step.
    pub fn end_leases(&mut self, lane: usize) {
        self.end_where(|bar| bar.lane == lane);
    }

    /// Ends a lane's lease on one lock at the latest step.
    pub fn end_lease(&mut self, lane: usize, lock: &str) {
        self.end_where(|bar| bar.lane == lane && bar.lock == lock);
    }

    /// Says what the run violates.
    pub fn conclude(&mut self, violated: impl Into<String>, detail: impl Into<String>) {
        self.conclusion = Some(Conclusion { violated: violated.into(), detail: detail.into() });
    }

    /// Whether `lane` holds a lease that conflicts with another lane's after `step`.
    pub fn overlaps(&self, lane: usize, step: usize) -> bool {
        let held = || self.leases.iter().filter(|bar| bar.covers(step));
        held().any(|own| own.lane == lane && held().any(|other| own.conflicts_with(other)))
    }

    fn end_where(&mut self, chosen: impl Fn(&LeaseBar) -> bool) {
        let latest = self.latest();
        for bar in self.leases.iter_mut().filter(|bar| chosen(bar)) {
            bar.until.get_or_insert(latest);
        }
    }

    fn verdict(&self) -> Option<String> {
        let Conclusion { violated, detail } = self.conclusion.as_ref()?;
        Some(printable(&format!("{violated} is violated: {detail}")))
    }

    /// A step's text, with the label of any lease that it begins.
    fn caption(&self, index: usize) -> String {
        let step = &self.steps[index];
        let begun = self.leases.iter().filter(|bar| bar.from == index && !bar.label.is_empty());
        let own = begun.filter(|bar| Some(bar.lane) == step.lane);
        own.fold(step.text.clone(), |text, bar| format!("{text} [{}]", bar.label))
    }

    fn latest(&self) -> usize {
        self.steps.len().saturating_sub(1)
    }

    fn arrow_mut(&mut self, step: usize) -> Option<&mut Arrow> {
        self.steps.get_mut(step)?.arrow.as_mut()
    }

    /// The lane of a step, unless it has none or names one that does not exist.
    fn lane_of(&self, step: &Step) -> Option<usize> {
        step.lane.filter(|&lane| lane < self.lanes.len())
    }

    /// A step's time, or nothing if the step before it has the same.
    fn time_label(&self, step: usize) -> String {
        let at = self.steps[step].at;
        if step > 0 && self.steps[step - 1].at == at { String::new() } else { seconds(at) }
    }
}

#[doc(hidden)]
impl Step {
    /// Something that `lane` does.
    pub fn new(at: Duration, lane: usize, text: impl Into<String>) -> Self {
        Self { lane: Some(lane), ..Self::everyone(at, text) }
    }

    /// Something that happens to every lane, such as time passing.
    pub fn everyone(at: Duration, text: impl Into<String>) -> Self {
        Self { at, lane: None, text: text.into(), arrow: None, holds: None, fault: false }
    }

    /// Sends a request or reply to `lane`.
    #[must_use]
    pub fn to(self, lane: usize) -> Self {
        Self { arrow: Some(Arrow { to: lane, lost: false, arrives: None }), ..self }
    }

    /// Sends a request or reply that never reaches `lane`.
    #[must_use]
    pub fn lost_to(self, lane: usize) -> Self {
        Self { arrow: Some(Arrow { to: lane, lost: true, arrives: None }), ..self }
    }

    /// Notes what the store or resource now holds.
    #[must_use]
    pub fn holding(self, contents: impl Into<String>) -> Self {
        Self { holds: Some(contents.into()), ..self }
    }

    /// Marks this step as an injected fault.
    #[must_use]
    pub fn fault(self) -> Self {
        Self { fault: true, ..self }
    }
}

impl LeaseBar {
    fn covers(&self, step: usize) -> bool {
        self.from <= step && self.until.is_none_or(|until| step < until)
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        self.lane != other.lane && self.lock == other.lock && !(self.shared && other.shared)
    }
}

/// A time in seconds, to the millisecond: "40s", "0.25s".
pub(crate) fn seconds(time: Duration) -> String {
    format!("{}s", time.as_millis() as f64 / 1000.0)
}

/// Spells out characters that control a terminal, reorder text or may not appear in XML.
fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control()
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
        {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Breaks text into printable lines of at most `width` columns.
fn wrap(text: &str, width: usize) -> Vec<String> {
    textwrap::wrap(&printable(text), width.max(2)).into_iter().map(Into::into).collect()
}

fn as_seconds<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(time.as_secs_f64())
}
