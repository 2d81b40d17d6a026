//! No error blames a healthy store. Losing races for a record is no excuse.

use std::time::Duration;

use leasehold::ErrorKind;

use super::disturbances::Disturbances;
use super::facts::{CallSpan, Facts};
use super::records::Form;
use super::{Property, Violation, causes};
use crate::Mishap;
use crate::history::{CallKind, Pace};
use crate::scenario::{Key, Verb};

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let Some(pace) = facts.history.pace else { return Vec::new() };
    let judge = |span: &CallSpan<'_>| {
        let why = match span.error()? {
            ErrorKind::Misconfigured
                if !facts.hosts.was_rejected(span.client, span.began..span.ended(), pace) =>
            {
                "the store is sound"
            }
            ErrorKind::Damaged if !met_damage(facts, pace, span) => "no record was damaged",
            ErrorKind::Unavailable if !met_silence(facts, pace, span) => "the store was answering",
            ErrorKind::Unavailable if must_outlast_outages(facts, span) => "it has no timeout",
            _ => return None,
        };
        let detail =
            format!("{} fails as {:?}, although {why}", span.describe(facts), span.error()?);
        Some(Property::NoFalseBlame.violated(span.ended(), detail))
    };
    facts.calls.values().filter_map(judge).chain(causes::check(facts, pace)).collect()
}

/// A reply that was on its way when the call began may be older than a repair.
fn met_damage(facts: &Facts<'_>, pace: Pace, span: &CallSpan<'_>) -> bool {
    if facts.calls_during(Duration::ZERO..span.ended()).any(|it| it.has(Key::Part)) {
        return true;
    }
    let delays = Disturbances::of(facts, span.client, &[], pace.latency);
    let logs = facts.logs.iter().filter(|(name, _)| span.call.names.is_empty() || span.is_on(name));
    logs.map(|(_, log)| &log.writes).any(|writes| {
        let damages = writes.iter().enumerate().filter(|(_, it)| it.form == Form::Damaged);
        damages.take_while(|(_, damage)| damage.at <= span.ended()).any(|(index, _)| {
            writes.get(index + 1).is_none_or(|repair| {
                span.began <= repair.at + pace.latency || delays.touch(span.began..span.began)
            })
        })
    })
}

fn met_silence(facts: &Facts<'_>, pace: Pace, span: &CallSpan<'_>) -> bool {
    // The client may still have been waiting for an earlier request when the call began.
    let during = span.began.saturating_sub(pace.recovery())..span.ended();
    let partitions = Disturbances::at(facts.hosts.partitions(span.client));
    let went_wrong = facts.requests(span.client, during.end).iter().any(|request| {
        let over = request.sent
            + request.mishap.and_then(Mishap::delay).unwrap_or_default()
            + pace.latency;
        over >= during.start
            && (request.mishap.is_some()
                || request.failed()
                || request.delivered.is_none() && partitions.touch(request.sent..over)
                || request.is_probe())
    });
    went_wrong
        || pace.latency > pace.request_timeout.min(span.call.lease / 2)
        || Disturbances::at(facts.hosts.stops(span.client))
            .touch(span.began.saturating_sub(pace.latency)..span.ended())
}

/// Once the store has answered a `Locker` in good time, a wait with no timeout outlasts any outage.
fn must_outlast_outages(facts: &Facts<'_>, span: &CallSpan<'_>) -> bool {
    let own = facts.calls.values().filter(|it| it.client == span.client);
    let has_same_locker =
        |earlier: &CallSpan<'_>| !facts.replaces_locker(span.client, earlier.began..span.began);
    let was_quick = |it: &&CallSpan<'_>| {
        it.granted.is_some_and(|at| at < span.began && at - it.began < span.call.lease / 4)
    };
    span.call.kind == CallKind::Acquire
        && span.verb().is_some_and(Verb::holds)
        && span.call.timeout.is_none()
        && span.granted.is_none()
        && own.filter(was_quick).any(has_same_locker)
}
