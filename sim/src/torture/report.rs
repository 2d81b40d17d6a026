//! What a run found.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::set::Updates;
use crate::Property;

/// The most periods that a run is divided into.
const MAX_PERIODS: f64 = 150.0;

/// What [`run`](super::run) did and found. Times are seconds since the workers were started.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Where the run's keys were. It holds no secret.
    pub store: String,
    /// The seed of the faults and the workers' choices.
    pub seed: u64,
    /// How many processes ran at a time.
    pub workers: usize,
    /// The length of their leases.
    pub lease_seconds: f64,
    /// How long they ran.
    pub seconds: f64,
    /// Whether the run was stopped before its time. Progress is then not checked.
    pub interrupted: bool,
    /// How many guards were granted.
    pub grants: usize,
    /// The median wait for one.
    pub wait_p50_ms: f64,
    /// The wait that 99% stayed within.
    pub wait_p99_ms: f64,
    /// The first violation of each property. The run is clean if there are none.
    pub violations: Vec<Violation>,
    /// The updates to sets that ignore tokens. Losses here are expected: no lock can prevent them.
    pub unfenced: Updates,
    /// The same updates, to sets that check the token of each read and write.
    pub fenced: Updates,
    /// Every fault, in order.
    pub faults: Vec<Fault>,
    /// The grants, period by period.
    pub periods: Vec<Period>,
    /// The errors that workers got and carried on after, each with how often.
    pub errors: BTreeMap<String, u64>,
    /// Why the run's keys could not all be removed, if so.
    pub left_behind: Option<String>,
}

/// A guarantee that did not hold.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Violation {
    /// Which.
    pub property: Property,
    /// When.
    pub at: f64,
    /// What was seen.
    pub detail: String,
}

/// Something that was done to a worker, or to the store.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Fault {
    /// What.
    pub kind: FaultKind,
    /// To whom. A worker that is killed is replaced by a new process. The store comes after the last.
    pub worker: usize,
    /// When.
    pub at: f64,
    /// For how long it was frozen, or the store's command ran.
    pub seconds: f64,
    /// How far ahead of the real one its wall clock was put.
    pub skew_ms: Option<i64>,
}

/// What a [`Fault`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FaultKind {
    /// SIGKILL.
    Kill,
    /// SIGSTOP at any point, for up to two leases.
    Freeze,
    /// SIGSTOP between a holder's read and its write, until it has a successor.
    PauseHolder,
    /// A step of the wall clock.
    Skew,
    /// The plan's command against the store.
    Store,
    /// Nothing passes between the worker and the store, for up to two leases.
    Partition,
    /// Its next request is held up for as long.
    DelayedRequest,
    /// The reply to that is.
    DelayedReply,
    /// Its next request is lost, with its connection.
    LostRequest,
    /// The reply to that is.
    LostReply,
}

/// The grants of one stretch of the run.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Period {
    /// When it began.
    pub at: f64,
    /// How long it was.
    pub seconds: f64,
    /// How many guards were granted in it.
    pub grants: usize,
    /// The median wait for them; zero if there were none.
    pub wait_p50_ms: f64,
    /// The longest.
    pub wait_max_ms: f64,
}

impl Violation {
    pub(super) fn of(found: crate::Violation) -> Self {
        Self { property: found.property, at: found.at.as_secs_f64(), detail: found.detail }
    }
}

impl FaultKind {
    /// The kinds that every run has.
    pub const OF_WORKERS: [Self; 4] = [Self::Kill, Self::Freeze, Self::PauseHolder, Self::Skew];

    /// The kinds that a run has if its workers have proxies.
    pub const OF_NETWORKS: [Self; 5] = [
        Self::Partition,
        Self::DelayedRequest,
        Self::DelayedReply,
        Self::LostRequest,
        Self::LostReply,
    ];

    /// What it makes of a worker, in a few words.
    pub fn label(self) -> &'static str {
        match self {
            Self::Kill => "killed",
            Self::Freeze => "frozen",
            Self::PauseHolder => "paused while holding",
            Self::Skew => "clock stepped",
            Self::Store => "store disturbed",
            Self::Partition => "cut off",
            Self::DelayedRequest => "request delayed",
            Self::DelayedReply => "reply delayed",
            Self::LostRequest => "request lost",
            Self::LostReply => "reply lost",
        }
    }
}

impl Report {
    pub(super) fn kinds(&self) -> impl Iterator<Item = FaultKind> {
        let optional = FaultKind::OF_NETWORKS.into_iter().chain([FaultKind::Store]);
        let seen = optional.filter(|kind| self.faults.iter().any(|fault| fault.kind == *kind));
        FaultKind::OF_WORKERS.into_iter().chain(seen)
    }

    /// The outcome, in a sentence.
    pub fn verdict(&self) -> String {
        let ending = if self.interrupted { ", before the run was interrupted" } else { "" };
        let broken: Vec<_> = self.violations.iter().map(|it| it.property.to_string()).collect();
        match broken.is_empty() {
            true => format!("No violation in {} grants{ending}.", self.grants),
            false => format!("Violated in {} grants{ending}: {}.", self.grants, broken.join(", ")),
        }
    }

    /// The run's figures, each with a heading.
    pub fn facts(&self) -> [(&'static str, String); 5] {
        let Self { workers, seconds, lease_seconds: lease, seed, unfenced, fenced, .. } = self;
        let count = |kind| self.faults.iter().filter(|fault| fault.kind == kind).count();
        let faults: Vec<_> =
            self.kinds().map(|kind| format!("{} {}", count(kind), kind.label())).collect();
        let lost = |set: &Updates| {
            format!("{} of {} acknowledged updates lost", set.lost, set.acknowledged)
        };
        [
            ("Run", format!("{workers} workers for {seconds:.1} s, lease {lease} s, seed {seed}")),
            ("Faults", faults.join(", ")),
            ("Unfenced", lost(unfenced)),
            ("Fenced", format!("{}, {} refused for a stale token", lost(fenced), fenced.refused)),
            ("Wait", format!("p50 {:.1} ms, p99 {:.1} ms", self.wait_p50_ms, self.wait_p99_ms)),
        ]
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {:.3} s: {}", self.property, self.at, self.detail)
    }
}

impl Period {
    /// Divides a run of `seconds`, given the time and the wait of each grant.
    pub(super) fn divide(seconds: f64, waits: &[(Duration, Duration)]) -> Vec<Self> {
        let count = (seconds * 4.0).clamp(1.0, MAX_PERIODS) as usize;
        let length = seconds / count as f64;
        let mut periods = vec![Vec::new(); count];
        for &(at, wait) in waits {
            periods[((at.as_secs_f64() / length) as usize).min(count - 1)].push(wait);
        }
        let summarise = |(index, mut waits): (usize, Vec<Duration>)| Self {
            at: index as f64 * length,
            seconds: length,
            grants: waits.len(),
            wait_p50_ms: percentile_ms(&mut waits, 50),
            wait_max_ms: percentile_ms(&mut waits, 100),
        };
        periods.into_iter().enumerate().map(summarise).collect()
    }
}

pub(super) fn percentile_ms(waits: &mut [Duration], percent: usize) -> f64 {
    waits.sort_unstable();
    let rank = (waits.len() * percent).div_ceil(100).saturating_sub(1);
    waits.get(rank).map_or(0.0, |wait| wait.as_micros() as f64 / 1000.0)
}
