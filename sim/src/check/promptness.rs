//! News reaches a client that nothing disturbs: at once on a store that notifies, and otherwise at its next
//! poll or renewal.

use std::time::Duration;

use super::disturbances::Disturbances;
use super::facts::{CallSpan, Facts};
use super::records::{Form, Log, Write};
use super::{Property, Violation};
use crate::history::{CallKind, Pace};
use crate::shown::Shown;

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let Some(pace) = facts.history.pace else { return Vec::new() };
    let judge = |span: &CallSpan<'_>| {
        let (_, log) = facts.only_lock(span)?;
        let grant = late_grant(pace, log, span).map(|due| (due, "its grant"));
        let (due, what) =
            grant.or_else(|| Some((late_revocation(pace, log, span)?, "its revocation")))?;
        let is_undisturbed = !Disturbances::of(facts, span.client, &[log.key], pace.recovery())
            .touch(span.began..due)
            && log.during(span.began..due).iter().all(|state| state.form != Form::Damaged);
        let detail = format!("{} is slow to hear of {what}", span.describe(facts));
        (is_undisturbed && due < facts.end()).then(|| Property::Promptness.violated(due, detail))
    };
    facts.calls.values().filter_map(judge).collect()
}

/// When a waiter that was next in turn should have had its guard, if it had not.
fn late_grant(pace: Pace, log: &Log<'_>, span: &CallSpan<'_>) -> Option<Duration> {
    let call = span.call;
    let is_simple = call.kind == CallKind::Acquire
        && call.queues_locally
        && !call.records_history
        && !span.detached;
    let states = log.during(span.began..span.granted.filter(|_| is_simple)?);
    let granted = states
        .iter()
        .rposition(|it| it.claim_of(span.call.number).is_none_or(|it| it.token.is_none()))?
        + 1;
    let (before, grant) = (&states[granted - 1], states.get(granted)?);
    // A grant that is revoked unseen is given back.
    if states[granted..].iter().any(|it| it.claim_of(call.number).is_some_and(|it| it.revoked)) {
        return None;
    }
    // With less than half its lease left, it must first renew.
    let claim = before.claim_of(span.call.number)?;
    let renewed = log.heartbeat(log.index_at(before.at), claim).sent;
    // Further back it skips hints, so it must have seen that it is next.
    let is_next = |state: &Write<'_>| {
        state.claims.iter().find(|it| it.token.is_none()).is_some_and(|it| it.id == claim.id)
    };
    let mut lately = states[..granted].iter().rev().take_while(|state| is_next(state));
    let knows = |first: &Write<'_>| {
        let has_just_joined =
            log.during(first.sent..first.sent)[0].claim_of(span.call.number).is_none()
                && first.client == Some(span.client);
        first.at + pace.latency * 6 + if has_just_joined { Duration::ZERO } else { pace.poll }
            < grant.at
    };
    let wait = if pace.hints && lately.any(knows) { Duration::ZERO } else { pace.poll };
    let due = grant.at + wait + pace.latency * 4;
    (due < renewed + claim.lease() * 2 / 5 && Some(due) < span.granted).then_some(due)
}

/// When a holder should have known that it is revoked, if it did not.
fn late_revocation(pace: Pace, log: &Log<'_>, span: &CallSpan<'_>) -> Option<Duration> {
    let unaware = |(_, shown): &&(_, &Shown)| matches!(shown, Shown::Guard { revoked: false, .. });
    let (asked, _) = *span.shown.iter().find(unaware).filter(|_| !span.call.manual_renewal)?;
    let states = log.during(span.granted?..asked);
    let (at, claim) = states
        .iter()
        .find_map(|it| Some((it.at, it.claim_of(span.call.number).filter(|it| it.revoked)?)))?;
    let is_told = pace.hints
        && at > span.granted? + Duration::from_millis(600) + pace.latency * 6
        && states.len() > 1;
    let has_written = states
        .iter()
        .any(|it| it.client == Some(span.client) && it.at + pace.latency * 6 > at && it.at <= at);
    let wait =
        if is_told && !has_written { Duration::ZERO } else { claim.renew_every() + pace.slack() };
    Some(at + wait + pace.latency * 4).filter(|due| *due < asked)
}
