//! A new holder is told that the work before it may be half done, exactly when that is so. What the
//! records say of it is not read: it is worked out from how each holder went.

use std::collections::BTreeMap;
use std::time::Duration;

use leasehold::LostReason;
use serde_json::Value;

use super::facts::{CallSpan, Facts, Guard};
use super::hosts::ROUNDING;
use super::records::{Claim, Form, Log, Tenure};
use super::{Property, Violation};
use crate::history::{CallKind, Event};
use crate::scenario::Key;

/// How the work before a grant ended. Of several ends, the greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum End {
    Clean,
    /// Only the client that removed the holder knows.
    Either,
    Unclean,
}

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    if facts.history.pace.is_none() {
        return Vec::new();
    }
    let logs = facts.logs.iter();
    let due: BTreeMap<_, _> = logs.map(|(name, log)| (&**name, news(facts, name, log))).collect();
    // For each guard, one of its locks, and the news of them all. A choice has a guard for each.
    let mut calls: BTreeMap<(u64, Option<u64>), (&Guard<'_>, End)> = BTreeMap::new();
    for (guard, span) in facts.guards_of_calls().filter(|(guard, _)| !guard.grant.converted) {
        let grant = guard.grant;
        let Some(&(call, end)) = due.get(&*grant.name).and_then(|due| due.get(&grant.token)) else {
            continue;
        };
        // Renewing a detached lease takes the lock from nobody.
        let end = if grant.detached && call != Some(span.call.number) { End::Clean } else { end };
        calls
            .entry((span.call.number, span.call.most.map(|_| grant.guard)))
            .and_modify(|(_, all)| *all = end.max(*all))
            .or_insert((guard, end));
    }
    let judge = |(guard, end): (&Guard<'_>, End)| {
        let what = match (guard.grant.after_unclean?, end) {
            (true, End::Clean) => "is told of an unclean end that there was not",
            (false, End::Unclean) => "is not told that the work before it may be half done",
            _ => return None,
        };
        let detail =
            format!("{} gets {:?}, and {what}", facts.name_of(guard.client), guard.grant.name);
        Some(Property::AfterUnclean.violated(guard.granted(), detail))
    };
    calls.into_values().filter_map(judge).collect()
}

/// For each token, the call that it was granted to, and what that call should be told.
fn news(facts: &Facts<'_>, name: &str, log: &Log<'_>) -> BTreeMap<u64, (Option<u64>, End)> {
    let (mut due, mut pending) = (BTreeMap::new(), End::Clean);
    for (index, (before, write)) in log.changes().enumerate() {
        if write.form == Form::Deleted {
            pending = End::Clean;
        } else if before.form == Form::Damaged {
            pending = End::Unclean;
        } else {
            for claim in before.holders() {
                let Some(token) = claim.token.filter(|it| write.holder(*it).is_none()) else {
                    continue;
                };
                let untold = due.get(&token).map_or(End::Clean, |(_, end)| *end);
                pending = pending.max(end_of(facts, name, log, index, claim, untold));
            }
        }
        let granted = write.holders().filter_map(|claim| Some((claim.token?, claim.call())));
        let granted: Vec<_> =
            granted.filter(|(token, _)| before.holder(*token).is_none()).collect();
        if !granted.is_empty() {
            let end = std::mem::replace(&mut pending, End::Clean);
            due.extend(granted.into_iter().map(|(token, call)| (token, (call, end))));
        }
    }
    due
}

/// How a holder went that is in the write at `index` and not in the next. `untold` is the news that
/// it was granted with, which it passes on if its caller never saw it.
fn end_of(
    facts: &Facts<'_>,
    name: &str,
    log: &Log<'_>,
    index: usize,
    claim: &Claim<'_>,
    untold: End,
) -> End {
    let (removal, span) = (&log.writes[index + 1], facts.call_of(claim));
    let is_own = facts.name_of(removal.client) == claim.owner;
    let is_its =
        |guard: &&Guard<'_>| Some(guard.grant.token) == claim.token && *guard.grant.name == *name;
    let mut guards = facts.guards.values().filter(is_its);
    // Whoever has the id of a detached lease may have heard its news, or may release it unheard.
    let by_id = |it: &CallSpan<'_>| {
        it.call.kind == CallKind::Other && it.is_on(name) && it.may_have_sent(removal)
    };
    let is_shared = guards.clone().next().is_some()
        || claim.tenure == Tenure::Detached && facts.calls.values().any(by_id);
    let untold = if is_shared { untold.min(End::Either) } else { untold };
    let guard = guards.rfind(|guard| guard.grant.call == claim.call());
    let broken = claim.token.is_some_and(|token| facts.was_broken(name, token));
    let (age, lease) =
        (removal.sent.saturating_sub(log.heartbeat(index, claim).sent), claim.lease());
    let (least, doubtful) = match (claim.tenure, guard) {
        (Tenure::Lingering, _) => return End::Clean,
        (Tenure::Attached, _) if !is_own => return End::Unclean,
        (Tenure::Attached, Some(guard)) => {
            let released = guard
                .ended
                .is_some_and(|(at, why)| why == LostReason::Released && at <= removal.sent);
            if !released || span.is_some_and(|span| span.abandoned) {
                return End::Unclean;
            }
            // A success that its client cannot record in time counts as cut short.
            let succeeded = span.filter(|span| span.succeeded.is_some());
            let is_late =
                succeeded.is_some_and(|it| removal.sent >= guard.promised || it.error().is_some());
            if is_late && !has_success(facts, log, guard.grant.token) {
                return End::Unclean;
            }
            // A downgrade takes its guard, and one that is given up returns none.
            let downgraded_at = guard.ended.map(|(at, _)| at);
            let runs_out_unseen = span.zip(downgraded_at).is_some_and(|(span, at)| {
                span.has(Key::Downgrading)
                    && at < span.let_go()
                    && facts.may_run_out(guard, span, at..removal.sent)
            });
            let runs_out_recording =
                succeeded.is_some_and(|it| facts.may_run_out_recording(guard, it, removal.sent));
            (End::Clean, is_late || runs_out_recording || runs_out_unseen)
        }
        // Its client may have held it for a caller that waited for another lock, or was detaching.
        (Tenure::Attached, None) => {
            let may_have_run_out = span.is_some_and(|span| {
                let trusts_wall = claim.max_skew().is_some();
                age >= lease / 2
                    || trusts_wall
                        && facts.hosts.clock_stepped(span.client, span.began..removal.sent)
            });
            (untold, may_have_run_out)
        }
        // Its caller may have given up before it heard of it.
        (Tenure::Detached, None) if is_own => {
            (untold, removal.finds_overdue(claim, Duration::ZERO))
        }
        (Tenure::Detached, _) if removal.finds_overdue(claim, ROUNDING) => {
            return End::Unclean;
        }
        (Tenure::Detached, _) => (End::Clean, removal.finds_overdue(claim, Duration::ZERO)),
    };
    // A client that is also breaking or watching may have removed the claim that way first.
    if doubtful || broken || facts.may_evict(log, index, claim) {
        least.max(End::Either)
    } else {
        least
    }
}

/// Whether the lock's history has ever said that the run with this token succeeded.
fn has_success(facts: &Facts<'_>, log: &Log<'_>, token: u64) -> bool {
    facts.history.entries.iter().any(|entry| {
        let Event::Stored { key, body: Some(body), .. } = &entry.event else { return false };
        let history =
            (**key == log.history_key).then(|| serde_json::from_slice::<Value>(body).ok());
        let runs = history.flatten().and_then(|it| it["periods"].as_array().cloned());
        runs.into_iter().flatten().any(|run| run["token"] == token && run["succeeded"] == true)
    })
}
