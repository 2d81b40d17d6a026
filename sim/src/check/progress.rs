//! A waiter that nothing disturbs is not kept waiting, every call ends, and in the end a new client
//! gets every lock.

use std::ops::Range;
use std::time::Duration;

use super::disturbances::Disturbances;
use super::facts::{CallSpan, Facts};
use super::records::{Claim, Log};
use super::{Property, Violation};
use crate::history::{CallKind, HEALER, Outcome, Pace};

/// A state of a record that a waiter has to put an end to.
struct Obstacle {
    during: Range<Duration>,
    /// How long the waiter must first watch it.
    watch: Option<Duration>,
    /// The one call that it concerns, if not all.
    call: Option<u64>,
    what: &'static str,
}

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let Some(pace) = facts.history.pace else { return Vec::new() };
    let by_records = (!facts.history.can_forget).then(|| kept_waiting(facts, pace));
    by_records.into_iter().flatten().chain(unfinished(facts)).collect()
}

fn kept_waiting(facts: &Facts<'_>, pace: Pace) -> Vec<Violation> {
    let mut found = super::tries::check(facts);
    found.extend(super::restarts::check(facts));
    for (name, log) in &facts.logs {
        let obstacles = obstacles(log, pace);
        // A call for all of several locks may be waiting for another one.
        let waiters = facts.calls.values().filter(|span| {
            span.call.kind == CallKind::Acquire
                && (span.call.names.len() == 1 || span.call.most.is_some())
                && span.is_on(name)
        });
        for span in waiters {
            found.extend(obstacles.iter().find_map(|obstacle| {
                let at = overdue(facts, pace, span, obstacle)?;
                let who = facts.name_of(span.client);
                let detail = format!("{who} is still waiting for {name:?}, {}", obstacle.what);
                Some(Property::Progress.violated(at, detail))
            }));
        }
    }
    found
}

fn unfinished(facts: &Facts<'_>) -> Vec<Violation> {
    let mut found = Vec::new();
    for span in facts.calls.values() {
        let must_be_granted =
            span.call.kind == CallKind::Acquire && facts.name_of(span.client) == HEALER;
        let (at, what) = match span.finished {
            None => (facts.end(), "never ends, although all faults have"),
            Some((at, Outcome::Failed(_))) if must_be_granted && span.granted.is_none() => {
                (at, "fails, although all faults are over")
            }
            Some(_) => continue,
        };
        let detail = format!("{} {what}", span.describe(facts));
        found.push(Property::Progress.violated(at, detail));
    }
    found
}

fn obstacles(log: &Log<'_>, pace: Pace) -> Vec<Obstacle> {
    let dead = log.stays(Claim::has_heartbeat_of).map(|stay| Obstacle {
        during: stay.from..stay.until,
        watch: Some(stay.claim.lease()),
        call: None,
        what: "behind a claim that has been dead for more than its lease and a poll",
    });
    // A grant that another call resumes by its id is that call's from then on.
    let grants = log.stays(|one, other| {
        (one.token, one.revoked, one.call()) == (other.token, other.revoked, other.call())
    });
    let grants = grants.filter(|stay| stay.claim.token.is_some() && stay.claim.call().is_some());
    let untold = grants.map(|stay| Obstacle {
        during: stay.from..stay.until,
        watch: None,
        call: stay.claim.call(),
        what: "which its record has granted it",
    });
    let free = log.without_holders().map(|during| Obstacle {
        during,
        watch: None,
        call: None,
        what: "which nobody holds",
    });
    let lasts = |it: &Obstacle| it.during.end - it.during.start > it.least(pace);
    dead.chain(untold).chain(free).filter(lasts).collect()
}

impl Obstacle {
    /// How long it may last even for an undisturbed waiter.
    fn least(&self, pace: Pace) -> Duration {
        pace.slack() + self.watch.map_or(Duration::ZERO, |lease| lease + pace.slack())
    }
}

/// When the obstacle should have been gone at the latest, if the call was still waiting behind it.
fn overdue(
    facts: &Facts<'_>,
    pace: Pace,
    span: &CallSpan<'_>,
    obstacle: &Obstacle,
) -> Option<Duration> {
    let from = obstacle.during.start.max(span.began);
    let until = obstacle.during.end.min(span.answered()).min(facts.end());
    if obstacle.call.is_some_and(|call| call != span.call.number)
        || until.saturating_sub(from) <= obstacle.least(pace)
    {
        return None;
    }
    let disturbances =
        Disturbances::of(facts, span.client, &facts.keys_of(span.call), pace.recovery());
    let seen = disturbances.undisturbed_for(from, |_| pace.slack());
    let due = obstacle
        .watch
        .map_or(seen, |lease| disturbances.undisturbed_for(seen + lease, |_| pace.slack()));
    (due < until).then_some(due)
}
