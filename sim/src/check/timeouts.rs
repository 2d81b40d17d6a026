//! A call waits until its timeout, and then has its answer after one last look. That is one timeout
//! for the whole call, however many locks it takes and however often it starts again.

use std::time::Duration;

use leasehold::ErrorKind;

use super::disturbances::Disturbances;
use super::facts::{CallSpan, Facts};
use super::{Property, Violation};
use crate::history::{CallKind, Pace};

/// How long a silent store is borne once the time is up, unless two round trips take longer.
const LAST_LOOK: Duration = Duration::from_secs(1);
/// The longest that the simulated host takes to hash a password.
const HASHING: Duration = Duration::from_millis(50);

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let Some(pace) = facts.history.pace else { return Vec::new() };
    let judge = |span: &CallSpan<'_>| {
        let (at, what) = if is_early(facts, span) {
            (span.ended(), "times out before its time")
        } else {
            (overdue(facts, pace, span)?, "has no answer after its timeout and a last look")
        };
        let detail = format!("{} {what}", span.describe(facts));
        Some(Property::Timeout.violated(at, detail))
    };
    facts.calls.values().filter_map(judge).collect()
}

/// The soonest that a call's time can be up, as its own clock counts.
pub(super) fn soonest_deadline(facts: &Facts<'_>, span: &CallSpan<'_>) -> Duration {
    match span.call.timeout {
        _ if span.call.limits_attempts => span.began,
        Some(time) => {
            span.began + facts.hosts.shortest(span.client, time, span.began..span.began + time)
        }
        None => Duration::MAX,
    }
}

fn is_early(facts: &Facts<'_>, span: &CallSpan<'_>) -> bool {
    span.error() == Some(ErrorKind::TimedOut) && span.ended() < soonest_deadline(facts, span)
}

/// When the call should have had its answer at the latest, if it was still waiting.
fn overdue(facts: &Facts<'_>, pace: Pace, span: &CallSpan<'_>) -> Option<Duration> {
    let call = span.call;
    let (timeout, answered) = (call.timeout?, span.answered().min(facts.end()));
    let deadline =
        span.began + timeout + call.password.as_ref().map_or(Duration::ZERO, |_| HASHING);
    let waits = matches!(call.kind, CallKind::Acquire | CallKind::Try | CallKind::Wait);
    if !waits || answered <= deadline + LAST_LOOK {
        return None;
    }
    // A try backs off after a failure, which a last look cuts short.
    let backoff = if timeout.is_zero() { pace.poll } else { Duration::ZERO };
    let look = (pace.latency * 12 + pace.write_interval * 4) * call.names.len() as u32 + backoff;
    let disturbances = Disturbances::of(facts, span.client, &facts.keys_of(call), pace.recovery());
    let undisturbed = disturbances.undisturbed_for(deadline, |_| LAST_LOOK + look);
    // With no time at all it is a try, which bears a silent store for the connect timeout.
    let silent =
        if timeout.is_zero() { Duration::MAX } else { silence_borne(facts, pace, span, deadline) };
    Some(undisturbed.min(silent)).filter(|due| *due < answered)
}

/// When a running process has first heard nothing for a whole last look since `deadline`.
fn silence_borne(
    facts: &Facts<'_>,
    pace: Pace,
    span: &CallSpan<'_>,
    deadline: Duration,
) -> Duration {
    let (keys, sent) = (facts.keys_of(span.call), facts.requests(span.client, span.answered()));
    // A reply that arrives while the process is stopped is seen only when it runs again.
    let stops = Disturbances::at(facts.hosts.stops(span.client));
    let seen = |at| stops.undisturbed_for(at, |_| Duration::ZERO);
    let trips = sent.iter().filter_map(|request| Some(seen(request.delivered?) - request.sent));
    let round_trip = trips.fold(pace.latency, Duration::max);
    let borne = LAST_LOOK.max(round_trip * 2) + pace.latency + pace.write_interval * 2;
    let own = sent.iter().filter(|it| keys.contains(&it.key) || !it.key.starts_with("lock-"));
    let answers = own.filter(|it| !it.failed()).filter_map(|it| it.delivered).map(|at| at..at);
    Disturbances::at(answers.chain(facts.hosts.stops(span.client)))
        .undisturbed_for(deadline, |_| borne)
}
