//! One `Locker`'s waiting calls for a lock are served by priority and then by arrival, whether they
//! wait in the record or outside it.

use std::time::Duration;

use super::disturbances::Disturbances;
use super::facts::{CallSpan, Facts};
use super::records::{Claim, Form, Log};
use super::timeouts::soonest_deadline;
use super::{Property, Violation};
use crate::history::Pace;

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let Some(pace) = facts.history.pace else { return Vec::new() };
    let mut found = Vec::new();
    for (name, log) in &facts.logs {
        let queues = |span: &&CallSpan<'_>| {
            span.call.queues_locally
                && span.call.names.iter().min().is_some_and(|it| **it == **name)
        };
        let queued: Vec<_> = facts.calls.values().filter(queues).collect();
        for (guard, winner) in facts.guards_of_calls().filter(|(_, span)| queues(span)) {
            let tenancy = log.tenancy(guard.grant.token).filter(|_| *guard.grant.name == **name);
            let Some(granted) = tenancy.map(|tenancy| tenancy.start) else { continue };
            let mut others = queued.iter().filter(|other| other.client == winner.client);
            if let Some(passed) = others.find(|it| is_passed(facts, pace, log, granted, winner, it))
            {
                let (who, winner, passed) =
                    (facts.name_of(winner.client), &winner.call.text, &passed.call.text);
                let detail =
                    format!("{who}'s call `{winner}` is granted ahead of its call `{passed}`");
                found.push(Property::LocalOrder.violated(log.writes[granted].at, detail));
            }
        }
    }
    found
}

/// Whether `other` should have gone before `winner`, which the write at `granted` made a holder.
fn is_passed(
    facts: &Facts<'_>,
    pace: Pace,
    log: &Log<'_>,
    granted: usize,
    winner: &CallSpan<'_>,
    other: &CallSpan<'_>,
) -> bool {
    let (grant, came_first) = (&log.writes[granted], other.call.number < winner.call.number);
    let is_higher = other.call.priority > winner.call.priority;
    // A call whose time is up takes its last look out of turn.
    let waits = |span: &CallSpan<'_>| {
        (span.began..span.answered()).contains(&grant.at)
            && grant.at < soonest_deadline(facts, span)
    };
    if !(is_higher || came_first && other.call.priority == winner.call.priority)
        || !waits(other)
        || !waits(winner)
    {
        return false;
    }
    let first = log.index_at(other.began);
    if log.writes[first..=granted]
        .iter()
        .any(|write| write.claim_of(other.call.number).is_some_and(|claim| claim.token.is_some()))
    {
        return false;
    }
    // Admin operations and calls with a chosen id write apart from their `Locker`'s queue.
    let writer = grant.claim_of(winner.call.number).map(|claim| claim.writer);
    let is_renewed = |claim: &Claim<'_>| {
        log.writes[granted - 1].claim(&claim.id).is_none_or(|old| !old.has_heartbeat_of(claim))
    };
    let by_the_queue = grant.claims.iter().any(|it| Some(it.writer) == writer && is_renewed(it));
    // Any client may grant from the record, so a call needs time to get there, or back there.
    let had_time = |since: Duration| {
        let disturbances = Disturbances::of(facts, other.client, &[log.key], pace.recovery());
        by_the_queue && grant.sent > since
            || disturbances.undisturbed_for(since, |_| pace.slack()) < grant.at
    };
    let thrown_out = (first..granted).rfind(|index| is_thrown_out(facts, pace, log, *index, other));
    match thrown_out.map(|index| &log.writes[index + 1..=granted]) {
        None => came_first || had_time(other.began),
        Some(since) if is_higher => had_time(since[0].at),
        // It joins again at the back.
        Some(since) => since
            .iter()
            .any(|it| it.claim_of(other.call.number).is_some() && it.sent < winner.began),
    }
}

/// Whether the write after the one at `index` evicts or displaces the call's claim. A `Locker` that
/// only moves a claim back to its local queue must keep its turn.
fn is_thrown_out(
    facts: &Facts<'_>,
    pace: Pace,
    log: &Log<'_>,
    index: usize,
    span: &CallSpan<'_>,
) -> bool {
    let (before, write) = (&log.writes[index], &log.writes[index + 1]);
    let Some(claim) =
        before.claim_of(span.call.number).filter(|_| write.claim_of(span.call.number).is_none())
    else {
        return false;
    };
    let displaces = |it: &Claim<'_>| {
        before.claim(&it.id).is_none() && (it.takeover || it.priority > claim.priority)
    };
    write.client != Some(span.client)
        || before.form == Form::Damaged
        || facts.may_evict(log, index, claim)
        || pace.may_lack_room(before, write, claim) && write.claims.iter().any(displaces)
}
