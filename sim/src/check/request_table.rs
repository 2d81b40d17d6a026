//! In a run with no faults, a call that is alone makes the requests that the manual's table lists, and no more.

use std::time::Duration;

use leasehold::{ErrorKind, Mode};

use super::economy::{HALF_A_SECOND, remembers};
use super::facts::{CallSpan, Facts};
use super::records::Form;
use super::requests::Request;
use super::{Property, Violation};
use crate::Character;
use crate::history::{CallKind, Event, RequestKind};
use crate::scenario::{Key, Verb};

const FLOOR: &str = "floor.json";
/// The reads and writes that each option adds.
const EXTRAS: [(Key, (usize, usize)); 4] = [
    (Key::Once, (1, 0)),
    (Key::Checkpointing, (2, 2)),
    (Key::Upgrading, (0, 1)),
    (Key::Downgrading, (0, 1)),
];
/// The table has no row for these.
const UNLISTED: [Key; 7] = [
    Key::Detaching,
    Key::Then,
    Key::Manual,
    Key::RenewFor,
    Key::Dropping,
    Key::Timeout,
    Key::Attempts,
];

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let history = facts.history;
    let is_quiet = facts.hosts.all_faults().is_empty() && history.cleaners == 0;
    let Some((store, pace)) = history.store.zip(history.pace).filter(|_| is_quiet) else {
        return Vec::new();
    };
    let floor_writes = history
        .entries
        .iter()
        .filter(|it| matches!(&it.event, Event::Stored { key, .. } if **key == *FLOOR));
    let floor_writes: Vec<_> = floor_writes.map(|it| it.at).collect();
    let judge = |span: &CallSpan<'_>| {
        let (ended, _) = span.finished?;
        let floor_written = *floor_writes.iter().rfind(|at| **at < span.began)?;
        let since = span.began.saturating_sub(pace.slack() + HALF_A_SECOND);
        if facts.calls_during(since..ended).nth(1).is_some()
            || facts.replaces_locker(span.client, Duration::ZERO..ended)
        {
            return None;
        }
        let all = facts.requests(span.client, ended);
        let (before, sent) = all.split_at(all.partition_point(|it| it.sent < span.began));
        let count = |kind| sent.iter().filter(|it| it.kind == kind && !it.is_knock()).count();
        let probes = |sent: &[Request<'_>]| sent.iter().any(Request::is_probe);
        let what = if probes(sent) {
            (store.safe_deletes || probes(before)).then_some("probes a store that is known")?
        } else {
            let knows_floor =
                before.iter().any(|it| it.key == FLOOR && it.delivered > Some(floor_written));
            let (reads, writes) = allowance(facts, store, span, knows_floor)?;
            (count(RequestKind::Read) > reads || count(RequestKind::Write) > writes)
                .then_some("makes more requests than the table says")?
        };
        Some(Property::Economy.violated(ended, format!("{} {what}", span.describe(facts))))
    };
    facts.calls.values().filter_map(judge).collect()
}

fn locks(span: &CallSpan<'_>) -> bool {
    matches!(span.verb(), Some(Verb::Acquires | Verb::Tries)) && span.call.names.len() == 1
}

/// The most reads and writes of a call, if the table has a row for it.
fn allowance(
    facts: &Facts<'_>,
    store: Character,
    span: &CallSpan<'_>,
    knows_floor: bool,
) -> Option<(usize, usize)> {
    if !locks(span) || UNLISTED.iter().any(|key| span.has(*key)) || !store.write_interval.is_zero()
    {
        return None;
    }
    if span.error() == Some(ErrorKind::AlreadyDone) {
        return Some((1, 0));
    }
    // A longer hold renews, or subscribes.
    let longest = if store.hints { HALF_A_SECOND * 3 / 4 } else { Duration::MAX };
    if !span.is_done() || span.ended() - span.began >= longest.min(span.call.lease / 4) {
        return None;
    }
    let extras = EXTRAS.iter().filter(|(key, _)| span.has(*key)).map(|(key, cost)| match key {
        // A reader moves no fence, and puts nothing.
        Key::Checkpointing if span.call.mode != Mode::Exclusive && !span.has(Key::Upgrading) => {
            (1, 0)
        }
        _ => *cost,
    });
    let costs = extras.chain(span.call.records_history.then_some((2, 2)));
    Some(
        costs.fold(cycle(facts, store, span, knows_floor)?, |sum, it| (sum.0 + it.0, sum.1 + it.1)),
    )
}

/// What it takes to lock and unlock a lock that is free.
fn cycle(
    facts: &Facts<'_>,
    store: Character,
    span: &CallSpan<'_>,
    knows_floor: bool,
) -> Option<(usize, usize)> {
    let (_, log) = facts.only_lock(span)?;
    let record = log
        .writes
        .get(log.index_at(span.began))
        .filter(|it| it.claims.is_empty() && it.reserved.is_none())?;
    let earlier = |span: &CallSpan<'_>| {
        let client = span.client;
        facts
            .calls
            .range(..span.call.number)
            .map(|(_, it)| it)
            .filter(move |it| it.client == client)
    };
    let is_new = |span: &CallSpan<'_>| {
        let Some((name, log)) = facts.only_lock(span).filter(|_| locks(span) && span.is_done())
        else {
            return false;
        };
        log.writes[log.index_at(span.began)].form == Form::Deleted
            && !earlier(span).any(|it| it.is_on(name))
    };
    let is_run = earlier(span).rev().take(2).filter(|it| is_new(it)).count() == 2;
    Some(match record.form {
        Form::Sound if remembers(facts, record, log, span) => (0, 2),
        // A view that it remembers, or a guess that the name is new, may be wrong.
        Form::Sound if record.is_checked && earlier(span).all(|it| it.error().is_none()) => (1, 3),
        _ if !is_new(span) => return None,
        _ if store.guarded_creates && knows_floor => (0, 2),
        _ if store.guarded_creates => (2, 4),
        _ if is_run && span.call.kind == CallKind::Acquire => (1, 3),
        _ => (2, 3),
    })
}
