//! A try is never stuck behind claims that look dead: it watches them, and takes the lock if they are.

use std::time::SystemTime;

use super::facts::{CallSpan, Facts};
use super::hosts::ROUNDING;
use super::records::{Claim, Form};
use super::timeouts::soonest_deadline;
use super::{Property, Violation};
use crate::history::{CallKind, Outcome};

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let stuck = facts.calls.values().filter(|span| is_stuck(facts, span) == Some(true));
    let report = |span: &CallSpan<'_>| {
        let (who, name) = (facts.name_of(span.client), &span.call.names[0]);
        let detail = format!("{who} finds {name:?} busy, although no claim on it looks alive");
        Property::Progress.violated(span.ended(), detail)
    };
    stuck.map(report).collect()
}

fn is_stuck(facts: &Facts<'_>, span: &CallSpan<'_>) -> Option<bool> {
    let (call, (ended, Outcome::Busy)) = (span.call, span.finished?) else { return None };
    let (CallKind::Try, [name]) = (call.kind, &call.names[..]) else { return None };
    let log = facts.logs.get(&**name)?;
    let (index, walls) =
        (log.index_at(span.began), [call.wall?, call.wall? + (ended - span.began)]);
    let record = &log.writes[index];
    // A client needs no clock to know that its own calls are alive.
    let is_own = |other: &CallSpan<'_>| {
        other.client == span.client
            && other.call.number != call.number
            && other.is_on(name)
            && other.began <= ended
            && span.began <= other.ended()
    };
    Some(
        index == log.index_at(ended)
            && record.form != Form::Damaged
            && ended < soonest_deadline(facts, span)
            && record.claims.iter().all(|claim| walls.iter().all(|wall| looks_dead(claim, *wall)))
            && !facts.hosts.clock_stepped(span.client, span.began..ended)
            && !facts.calls.values().any(is_own),
    )
}

/// A stamp more than a lease in the future counts even if the claim declares a skew.
pub(super) fn looks_dead(claim: &Claim<'_>, wall: SystemTime) -> bool {
    let (lease, skew) = (claim.lease() + ROUNDING, claim.max_skew().unwrap_or_default());
    claim.stamp().is_some_and(|stamp| wall > stamp + lease + skew || stamp > wall + lease)
}
