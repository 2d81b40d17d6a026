//! A lock's history has its last twenty recorded holds, each as it really went.

use std::time::Duration;

use leasehold::{ErrorKind, HoldOutcome, LostReason};

use super::disturbances::Disturbances;
use super::facts::{CallSpan, Facts, Guard};
use super::records::{Claim, Log, Tenure};
use super::{Property, Violation};
use crate::scenario::{Key, Verb};
use crate::shown::{Hold, Shown};

const HOLDS_KEPT: usize = 20;
/// The size of a hold with the longest tag.
const MOST_BYTES: usize = 4_600;

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let mut found = Vec::new();
    for look in facts.calls.values() {
        let history = look.shown.iter().find(|(_, shown)| matches!(shown, Shown::History(_)));
        let Some((at, Shown::History(holds))) = history else { continue };
        let lock = facts.only_lock(look).filter(|(name, _)| !facts.is_purged(name));
        let Some((name, log)) = lock else { continue };
        let invented = || holds.iter().find_map(|hold| invention(facts, name, log, hold));
        let recorded = facts.guards_of_calls().filter(|(guard, span)| {
            *guard.grant.name == *name
                && span.call.records_history
                && guard.granted() < look.began
                && span.verb().is_some_and(|verb| verb != Verb::Resumes)
        });
        // The oldest also go if the store has no room for them.
        let is_full =
            holds.len() == HOLDS_KEPT || facts.max_body() < (holds.len() + 2) * MOST_BYTES;
        let mut wrong = recorded.filter_map(|(guard, span)| {
            let token = guard.grant.token;
            match holds.iter().find(|hold| hold.token == token) {
                Some(hold) => misreport(facts, (guard, span), hold, (look.began, *at)),
                None if is_full && holds.iter().all(|it| it.token > token) => None,
                None => Some("lacks a hold"),
            }
        });
        let is_in_order = holds.len() <= HOLDS_KEPT && holds.is_sorted_by(|a, b| a.token > b.token);
        let what =
            (!is_in_order).then_some("is out of order").or_else(invented).or_else(|| wrong.next());
        found.extend(what.map(|what| {
            Property::History.violated(*at, format!("the history of {name:?} {what}"))
        }));
    }
    found
}

/// What an entry says that the records never showed.
fn invention(facts: &Facts<'_>, name: &str, log: &Log<'_>, hold: &Hold) -> Option<&'static str> {
    let mut claims = log.writes.iter().filter_map(|write| write.holder(hold.token)).peekable();
    // A guard of several locks is revoked as a whole.
    let may_be_revoked = |claim: &Claim<'_>| {
        claim.revoked || facts.call_of(claim).is_some_and(|it| it.call.names.len() > 1)
    };
    let is_broken = || facts.was_broken(name, hold.token);
    match hold.outcome {
        _ if claims.peek().is_none() => Some("has a hold that never was"),
        Some(HoldOutcome::Revoked) if !claims.any(may_be_revoked) => Some("makes up a revocation"),
        _ if hold.forced && !is_broken() && facts.was_forced(name, hold.token) == Some(false) => {
            Some("makes up a forced release")
        }
        _ => None,
    }
}

/// What an entry gets wrong of a hold that a caller had. The history was read within `look`.
fn misreport(
    facts: &Facts<'_>,
    (guard, span): (&Guard<'_>, &CallSpan<'_>),
    hold: &Hold,
    look: (Duration, Duration),
) -> Option<&'static str> {
    let (name, token) = (&*guard.grant.name, guard.grant.token);
    let log = facts.logs.get(name)?;
    let is_undisputed = !facts.was_broken(name, token)
        && !log.writes.iter().any(|write| write.holder(token).is_some_and(|claim| claim.revoked));
    let was_told = |forced: bool| {
        span.shown.iter().any(|(_, it)| matches!(it, Shown::Guard { revoked: true, forced: told } if *told || !forced))
    };
    let has_released = span.is_done()
        && span.ended() < look.0
        && span.call.names.len() == 1
        && !span.has(Key::Dropping)
        && span.verb() != Some(Verb::Runs)
        && !guard.grant.detached
        && guard.ended.is_some_and(|(_, why)| why == LostReason::Released);
    let is_gone = log.during(look.0..look.1).iter().all(|state| state.holder(token).is_none());
    if hold.period.as_deref() != span.call.period.as_ref().map(|(period, _)| &**period) {
        Some("has a hold in the wrong period")
    } else if is_gone && hold.outcome.is_none() {
        Some("says that a hold goes on after its end")
    } else if !hold.has_end && end_is_recorded(facts, log, guard, look.0) {
        Some("lacks the end of a hold")
    } else if is_undisputed
        && guard.valid_until() > look.1
        && matches!(hold.outcome, Some(HoldOutcome::Released | HoldOutcome::Broken))
        && !guard.grant.detached
    {
        Some("says that a hold is over while it goes on")
    } else if !has_released {
        None
    } else if !hold.has_end || (hold.exit_status == Some(0)) != span.succeeded.is_some() {
        Some("lacks the end of a hold")
    } else if is_undisputed && hold.outcome != Some(HoldOutcome::Released)
        || was_told(false) && hold.outcome == Some(HoldOutcome::Released)
        || was_told(true) && !hold.forced
    {
        Some("is wrong about how a hold ended")
    } else {
        None
    }
}

/// Whether somebody else has had to record the end of a hold by then: the next recorded holder, or whoever
/// released it by its id.
fn end_is_recorded(facts: &Facts<'_>, log: &Log<'_>, guard: &Guard<'_>, by: Duration) -> bool {
    let (name, token) = (&*guard.grant.name, guard.grant.token);
    let Some(held) = log.tenancy(token) else { return false };
    let (last, Some(removal)) = (&log.writes[held.end - 1], log.writes.get(held.end)) else {
        return false;
    };
    let follows = |(next, span): (&Guard<'_>, &CallSpan<'_>)| {
        *next.grant.name == *name
            && span.call.records_history
            && span.verb().is_some_and(|verb| verb.holds() && verb != Verb::Resumes)
            && guard.granted() < removal.at
            && next.granted() < by
            && log.tenancy(next.grant.token).is_some_and(|it| it.start >= held.end)
    };
    let releases = |span: &CallSpan<'_>| {
        last.holder(token).is_some_and(|it| {
            it.tenure == Tenure::Detached && span.call.releases.as_deref() == Some(&it.id)
        }) && span.may_have_sent(removal)
            && (span.is_done() || span.error() == Some(ErrorKind::Lost))
            && span.ended() < by
            && !facts
                .rivals(span, name, span.began..span.ended())
                .any(|it| it.client == span.client)
            && !Disturbances::of(facts, span.client, &[], Duration::ZERO)
                .touch(span.began..span.ended())
    };
    facts.guards_of_calls().any(follows) || facts.calls.values().any(releases)
}
