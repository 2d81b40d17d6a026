//! A call that nothing disturbs makes no more requests than the manual says, and leaves no record that it
//! was asked to delete.

use std::time::Duration;

use super::disturbances::Disturbances;
use super::facts::{CallSpan, Facts};
use super::records::{Claim, Form, Log, Tenure, Write};
use super::requests::Request;
use super::timeouts::soonest_deadline;
use super::{Property, Violation, request_table};
use crate::history::{Answer, CallKind, Outcome, Pace, RequestKind};
use crate::scenario::{Key, Verb};

/// A holder subscribes once it has held for this long, and an ephemeral record is deleted after as long.
pub(super) const HALF_A_SECOND: Duration = Duration::from_millis(500);
/// The options that cost requests of their own.
const EXTRAS: [Key; 13] = [
    Key::Detaching,
    Key::Then,
    Key::Together,
    Key::Manual,
    Key::RenewFor,
    Key::Upgrading,
    Key::Downgrading,
    Key::Checkpointing,
    Key::History,
    Key::Once,
    Key::Id,
    Key::Dropping,
    Key::Any,
];

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let Some(pace) = facts.history.pace else { return Vec::new() };
    let judge = |span: &CallSpan<'_>| {
        let (name, log) = facts.only_lock(span)?;
        let is_plain = matches!(span.verb()?, Verb::Acquires | Verb::Tries | Verb::Campaigns)
            && !EXTRAS.iter().any(|key| span.has(*key));
        let (ended, _) = span.finished.filter(|_| is_plain)?;
        let what = wastes(facts, pace, (name, log), span, ended)
            .or_else(|| litters(facts, pace, (name, log), span))?;
        let detail = format!("{} {what}", span.describe(facts));
        Some(Property::Economy.violated(ended, detail))
    };
    let idle = facts.history.idle_subscription.map(|at| {
        Property::Economy.violated(at, "a client that has no call stays subscribed".to_owned())
    });
    facts.calls.values().filter_map(judge).chain(idle).chain(request_table::check(facts)).collect()
}

/// Whether no fault and no other call of its client's can be behind the client's requests until then.
fn has_client_to_itself(
    facts: &Facts<'_>,
    pace: Pace,
    name: &str,
    span: &CallSpan<'_>,
    until: Duration,
) -> bool {
    let during = span.began.saturating_sub(pace.slack() + HALF_A_SECOND)..until;
    let cleans_up =
        facts.requests(span.client, until).iter().any(|it| it.kind == RequestKind::List);
    // A search for a deadlock reads other locks' records.
    let searches = facts.calls_during(during.clone()).any(|other| {
        other.client == span.client && (other.call.names.len() > 1 || other.has(Key::Then))
    });
    !cleans_up
        && !searches
        && !facts.hosts.clock_stepped(span.client, during.clone())
        && !facts.rivals(span, name, during.clone()).any(|other| other.client == span.client)
        && !Disturbances::of(facts, span.client, &[], pace.recovery()).touch(during)
}

fn wastes(
    facts: &Facts<'_>,
    pace: Pace,
    (name, log): (&str, &Log<'_>),
    span: &CallSpan<'_>,
    ended: Duration,
) -> Option<&'static str> {
    let all = facts.requests(span.client, ended);
    let during = &all[all.partition_point(|it| it.sent < span.began)..];
    let sent: Vec<_> = during.iter().filter(|it| it.key == log.key).collect();
    let states = log.during(span.began..ended);
    // A view that it remembered, or a guess that the name is new, may be wrong. No other request may fail.
    if sent.iter().skip(1).any(|it| is_refused(it)) || states.iter().any(|it| it.reserved.is_some())
    {
        return None;
    }
    let is_alone =
        states.iter().flat_map(|it| &it.claims).all(|it| it.call() == Some(span.call.number))
            && states[1..].iter().all(|state| state.client == Some(span.client));
    let is_turned_away = span.finished?.1 == Outcome::Busy
        && states.len() == 1
        && ended - span.began <= pace.latency * 6;
    let (is_wasteful, what) =
        if is_alone && span.granted.is_some_and(|at| at < soonest_deadline(facts, span)) {
            (
                locks_dearly(facts, pace, log, span, &sent),
                "makes more requests than a lock with no rival takes",
            )
        } else if is_turned_away {
            // A claim that declares no skew may look dead, and is then watched.
            let may_watch = states[0].claims.iter().any(|claim| claim.max_skew().is_none());
            (
                count(&sent, RequestKind::Read) > 1 && !may_watch || sent.len() > 4,
                "takes more than one look at a lock that is held",
            )
        } else {
            (polls_too_often(pace, &sent, states, span), "reads more often than its backoff allows")
        };
    (is_wasteful && has_client_to_itself(facts, pace, name, span, ended)).then_some(what)
}

fn is_refused(request: &Request<'_>) -> bool {
    request.answer != Some(Answer::Done)
}

fn count(sent: &[&Request<'_>], kind: RequestKind) -> usize {
    sent.iter().filter(|request| request.kind == kind).count()
}

/// A hold takes two writes and its renewals, and a read unless the record is remembered.
fn locks_dearly(
    facts: &Facts<'_>,
    pace: Pace,
    log: &Log<'_>,
    span: &CallSpan<'_>,
    sent: &[&Request<'_>],
) -> bool {
    let (states, length) = (log.during(span.began..span.ended()), span.ended() - span.began);
    let own = states.iter().find_map(|state| state.claims.first());
    let renewals = own.map_or(0, |it| length.div_duration_f64(it.renew_every() * 3 / 4) as usize);
    let is_unchecked = |it: &Write<'_>| {
        it.form != Form::Sound || it.claims.iter().any(|claim| claim.token.is_none())
    };
    let (is_new, guessed_wrong) =
        (states.iter().any(is_unchecked), sent.first().is_some_and(|it| is_refused(it)));
    let subscribes = pace.hints && length >= HALF_A_SECOND * 3 / 4;
    let reads =
        count(sent, RequestKind::Read).saturating_sub(usize::from(subscribes) * (2 + renewals));
    count(sent, RequestKind::Write)
        > 2 + renewals + usize::from(is_new) + usize::from(guessed_wrong)
        || reads > 1
        || reads > 0 && remembers(facts, &states[0], log, span)
}

/// Whether the call's own `Locker` released the lock in this write.
pub(super) fn remembers(
    facts: &Facts<'_>,
    last: &Write<'_>,
    log: &Log<'_>,
    span: &CallSpan<'_>,
) -> bool {
    let before =
        log.during(last.sent..last.sent)[0].holders().filter_map(|claim| facts.call_of(claim));
    let is_between =
        |other: &CallSpan<'_>| other.client == span.client && other.ended() > last.sent;
    let sweeps = |other: &CallSpan<'_>| other.client == span.client && other.has(Key::Ephemeral);
    let mut released = before.filter(|it| {
        it.client == span.client && it.call.queues_locally && it.is_done() && !it.has(Key::Dropping)
    });
    last.client == Some(span.client)
        && last.form == Form::Sound
        && released.next().is_some_and(|released| {
            !facts
                .rivals(span, &span.call.names[0], last.sent..span.began)
                .any(|it| is_between(it) && it.call.number != released.call.number)
                && !facts.rivals(span, &span.call.names[0], released.began..span.began).any(sweeps)
                && !Disturbances::of(facts, span.client, &[], Duration::ZERO)
                    .touch(last.sent..span.began)
                && !facts.replaces_locker(span.client, released.began..span.began)
        })
}

/// While the record stays as it is, a waiter's pauses double up to the poll, less a quarter of jitter.
fn polls_too_often(
    pace: Pace,
    sent: &[&Request<'_>],
    states: &[Write<'_>],
    span: &CallSpan<'_>,
) -> bool {
    let reads: Vec<_> =
        sent.iter().filter(|it| it.kind == RequestKind::Read).map(|it| it.sent).collect();
    let is_listed =
        |state: &Write<'_>| state.claims.iter().any(|it| it.call() == Some(span.call.number));
    let token = |state: &Write<'_>| state.holders().map(|claim| claim.token).last();
    let mut stills = states.chunk_by(|a, b| {
        is_listed(a) == is_listed(b)
            && a.holders().count() == b.holders().count()
            && token(a) == token(b)
    });
    span.call.kind == CallKind::Acquire
        && stills.any(|still| {
            let (from, until) =
                (still[0].at.max(span.began), still[still.len() - 1].at.max(span.began));
            let count = reads.iter().filter(|at| (from..until).contains(*at)).count();
            is_listed(&still[0])
                && count
                    > 6 + 2 * still.len()
                        + (until - from).div_duration_f64(pace.poll * 3 / 4) as usize
        })
}

fn litters(
    facts: &Facts<'_>,
    pace: Pace,
    (name, log): (&str, &Log<'_>),
    span: &CallSpan<'_>,
) -> Option<&'static str> {
    let due = span.ended() + HALF_A_SECOND + pace.slack() * 2;
    let [last] = log.during(span.ended()..due) else { return None };
    let frees = |claim: &Claim<'_>| {
        claim.call() == Some(span.call.number) && claim.tenure == Tenure::Attached
    };
    let is_left = span.has(Key::Ephemeral)
        && span.is_done()
        && facts.has_safe_deletes()
        && due < facts.end()
        && (last.form, last.client, last.unclean) == (Form::Sound, Some(span.client), false)
        && last.claims.is_empty()
        && log.during(last.sent..last.sent)[0].claims.iter().any(frees)
        && has_client_to_itself(facts, pace, name, span, due);
    is_left.then_some("leaves its ephemeral record behind")
}
