//! A preemptor or a takeover gets the holders in its way revoked, and nobody is revoked without cause.

use std::time::Duration;

use super::disturbances::Disturbances;
use super::exclusion::conflict;
use super::facts::{CallSpan, Facts};
use super::records::{Claim, Form, Log, Tenure, Write};
use super::{Property, Violation};
use crate::history::{Call, CallKind, Pace};
use crate::scenario::Verb;

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let Some(pace) = facts.history.pace else { return Vec::new() };
    let mut found = Vec::new();
    for (name, log) in &facts.logs {
        let calls: Vec<_> = facts.calls.values().filter(|span| span.is_on(name)).collect();
        for span in calls
            .iter()
            .filter(|it| it.call.kind == CallKind::Acquire && (it.call.preempt || takes_over(it)))
        {
            found.extend(ignored(facts, pace, name, log, span).map(|at| {
                let who = facts.name_of(span.client);
                let detail =
                    format!("{who} may revoke the holders in its way on {name:?}, and does not");
                Property::Preemption.violated(at, detail)
            }));
        }
        for (before, write) in log.changes() {
            let is_revoked = |claim: &&Claim<'_>| {
                write.holders().any(|now| now.token == claim.token && now.revoked)
            };
            for victim in unrevoked(before).filter(is_revoked) {
                let mut senders = calls.iter().filter(|span| span.may_have_sent(write));
                if !senders.any(|span| may_revoke(facts, span.call, (before, write), victim)) {
                    let (who, whom) = (facts.name_of(write.client), &victim.owner);
                    let detail = format!("{who} revokes {whom}'s hold of {name:?} without cause");
                    found.push(Property::Preemption.violated(write.at, detail));
                }
            }
        }
    }
    found
}

/// A call with an id may find that the holder is its own lease.
fn takes_over(span: &CallSpan<'_>) -> bool {
    span.call.password.is_some() && span.verb().is_some_and(Verb::holds)
}

fn unrevoked<'a>(write: &'a Write<'a>) -> impl Iterator<Item = &'a Claim<'a>> + Clone {
    write.holders().filter(|claim| !claim.revoked)
}

fn blocks<'a>(holders: impl Iterator<Item = &'a Claim<'a>>, call: &Call) -> bool {
    conflict(holders.map(Claim::mode).chain([call.mode]))
}

fn may_revoke(
    facts: &Facts<'_>,
    call: &Call,
    (before, write): (&Write<'_>, &Write<'_>),
    victim: &Claim<'_>,
) -> bool {
    let outranks = call.preempt && call.priority > victim.priority;
    // A lease that is taken again with no password keeps the one that it had.
    let gave_it = |span: &CallSpan<'_>| {
        span.call.password == call.password
            && (victim.call() == Some(span.call.number) || span.id() == Some(&victim.id))
    };
    let knows_password = call.password.is_some() && facts.calls.values().any(gave_it);
    // The same write may have made it exclusive.
    let upgraded = victim
        .token
        .and_then(|token| write.holder(token))
        .filter(|it| it.upgraded_to != victim.upgraded_to);
    match call.kind {
        CallKind::Force => true,
        CallKind::Acquire => {
            (outranks || knows_password)
                && (blocks(unrevoked(before), call) || blocks(upgraded.into_iter(), call))
        }
        _ => victim.tenure == Tenure::Attached && call.releases.as_deref() == Some(&victim.id),
    }
}

/// When the holders should have been revoked at the latest, if the call was still behind them.
fn ignored(
    facts: &Facts<'_>,
    pace: Pace,
    name: &str,
    log: &Log<'_>,
    span: &CallSpan<'_>,
) -> Option<Duration> {
    let (call, until) = (span.call, span.answered().min(facts.end()));
    let is_first = call.names.iter().all(|other| **other >= *name);
    let mut had_it = false;
    // While the call waits for this lock and should revoke somebody, the tokens in its way.
    let mut in_the_way = |write: &Write<'_>| {
        let own = write.claims.iter().find(|claim| claim.call() == Some(call.number));
        had_it |= own.is_some_and(|own| own.token.is_some());
        // A call for several locks that is not in this record may be waiting for another.
        let waits =
            own.map_or(is_first && (call.names.len() == 1 || !had_it), |own| own.token.is_none());
        let stays = |claim: &&Claim<'_>| {
            // A call that has been revoked itself takes nothing over, or two could go on for ever.
            let knows_password = takes_over(span)
                && !had_it
                && facts.call_of(claim).is_some_and(|it| it.call.password == call.password);
            !knows_password && (!call.preempt || claim.priority >= call.priority)
        };
        // Revoking a minimum hold would not shorten it.
        let at_work = unrevoked(write).filter(|it| stays(it) || it.tenure != Tenure::Lingering);
        let should = waits
            && write.form == Form::Sound
            && blocks(at_work.clone(), call)
            && !blocks(at_work.clone().filter(stays), call);
        should.then(|| at_work.map(|claim| claim.token).collect::<Vec<_>>())
    };
    let writes = &log.writes[log.index_at(span.began)..=log.index_at(until)];
    let mut states: Vec<_> =
        writes.iter().map(|it| (it.at.max(span.began), in_the_way(it))).collect();
    states.dedup_by(|later, earlier| later.1 == earlier.1);
    states.push((until, None));
    states.windows(2).filter(|it| it[0].1.is_some() && it[1].0 - it[0].0 > pace.slack()).find_map(
        |it| {
            let disturbances = Disturbances::of(facts, span.client, &[log.key], pace.recovery())
                .and_reservations(log, pace);
            Some(disturbances.undisturbed_for(it[0].0, |_| pace.slack()))
                .filter(|due| *due < it[1].0)
        },
    )
}
