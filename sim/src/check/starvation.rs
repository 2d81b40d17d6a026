//! With no faults, and round trips under a tenth of the lease, contention starves nobody. A lost race
//! is no excuse here.

use std::collections::BTreeSet;
use std::time::Duration;

use leasehold::{LostReason, Mode};

use super::facts::{CallSpan, Facts};
use super::records::{Claim, Form, Log, Tenure, Write};
use super::{Property, Violation};
use crate::history::{CallKind, Pace};

/// Order covers this many waiters, where the store has room.
const WAITERS_IN_ORDER: usize = 16;
/// More rivals than this are a crowd. It joins one write at a time, so only some of it must get a place.
const A_FEW: usize = 5;
/// On a store that notifies, a client this near with only a few rivals gets its place within [`PROMPTLY`].
const EVERYDAY_LATENCY: Duration = Duration::from_millis(100);
const PROMPTLY: Duration = Duration::from_secs(2);

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let has_fault = !facts.hosts.all_faults().is_empty();
    let Some(pace) = facts.history.pace.filter(|_| !has_fault) else { return Vec::new() };
    let is_in_reach = |span: &CallSpan<'_>| {
        pace.latency * 10 < span.call.lease && pace.latency < pace.request_timeout
    };
    let calls_on = |name| facts.calls.values().filter(move |span| span.is_on(name));
    let covered = facts.logs.iter().filter(|(name, log)| {
        calls_on(name).all(is_in_reach) && log.writes.iter().all(|it| it.form != Form::Damaged)
    });
    let names: BTreeSet<&str> = covered.clone().map(|(name, _)| &**name).collect();
    let mut found = Vec::new();
    for (name, log) in covered {
        let calls: Vec<_> = calls_on(name).collect();
        let mut report = |at, what: String| {
            found.push(Property::NoStarvation.violated(at, format!("on {name:?}, {what}")));
        };
        lost_leases(facts, name, &names, &mut report);
        evictions(facts, name, log, &mut report);
        for span in calls.iter().filter(|span| waits_alone(span, &calls)) {
            if let Some(at) = kept_out(facts, pace, log, span, &calls) {
                report(at, format!("{} gets no place in the queue", facts.name_of(span.client)));
            }
        }
        if calls.iter().all(|span| is_plain(span)) {
            slow_drains(facts, pace, &calls, &mut report);
        }
    }
    found
}

/// A guard of several locks is lost with any of them, so the promise must cover them all.
fn lost_leases(
    facts: &Facts<'_>,
    name: &str,
    covered: &BTreeSet<&str>,
    report: &mut impl FnMut(Duration, String),
) {
    for (guard, span) in facts.guards_of_calls().filter(|(guard, _)| !guard.grant.detached) {
        if let Some((at, LostReason::Expired)) = guard.ended
            && *guard.grant.name == *name
            && !span.call.manual_renewal
            && (span.call.most.is_some()
                || span.call.names.iter().all(|it| covered.contains(&**it)))
        {
            report(at, format!("{} loses its lease", facts.name_of(guard.client)));
        }
    }
}

/// A holder whose client is alive is evicted, so its release or its first renewal was starved. The next
/// holder is then told of an unclean end, although nobody died.
fn evictions(
    facts: &Facts<'_>,
    name: &str,
    log: &Log<'_>,
    report: &mut impl FnMut(Duration, String),
) {
    for (before, write) in log.changes() {
        let is_evicted = |claim: &&Claim<'_>| {
            write.claim(&claim.id).is_none()
                && facts.name_of(write.client) != claim.owner
                && claim.tenure == Tenure::Attached
                && !claim.revoked
                && claim.token.is_some_and(|token| !facts.was_broken(name, token))
                && facts.call_of(claim).is_some_and(|span| !span.call.manual_renewal)
        };
        for claim in before.holders().filter(is_evicted) {
            report(write.at, format!("{} is evicted, although it is alive", claim.owner));
        }
    }
}

/// Whether it queues for this one lock, with no other call of its client's to queue behind locally.
fn waits_alone(span: &CallSpan<'_>, calls: &[&CallSpan<'_>]) -> bool {
    let overlaps = |other: &&&CallSpan<'_>| {
        other.client == span.client && other.began < span.answered() && span.began < other.ended()
    };
    span.call.queues_locally
        && span.call.names.len() == 1
        && calls.iter().filter(overlaps).count() == 1
}

/// When the call should have been in the record at the latest, if it was not.
fn kept_out(
    facts: &Facts<'_>,
    pace: Pace,
    log: &Log<'_>,
    span: &CallSpan<'_>,
    calls: &[&CallSpan<'_>],
) -> Option<Duration> {
    let is_prompt = pace.hints && pace.latency <= EVERYDAY_LATENCY && pace.write_interval.is_zero();
    // Nobody has a place until the store has been probed and the record is made.
    let until = span.answered().min(facts.end());
    let sent = facts.requests(span.client, until);
    let probed = sent.iter().filter(|it| it.is_probe()).filter_map(|it| it.delivered);
    let began = probed.fold(span.began.max(log.writes.get(1)?.at), Duration::max);
    let rivals = calls.iter().filter(|other| other.began < until && began < other.ended());
    let is_crowd = rivals.map(|other| other.client).collect::<BTreeSet<_>>().len() > A_FEW + 1;
    let allowed =
        if is_prompt && !is_crowd { PROMPTLY.min(span.call.lease) } else { span.call.lease };
    let mut since = began;
    for index in log.index_at(began)..=log.index_at(until.max(began)) {
        let (write, next) = (&log.writes[index], log.writes.get(index + 1));
        let ends = next.map_or(until, |next| next.at.min(until));
        // A place may go to one who has waited for it as long.
        let mut joined =
            write.claims.iter().filter(|it| log.writes[index - 1].claim(&it.id).is_none());
        if joined.any(|claim| is_crowd || facts.call_of(claim).is_some_and(|it| it.began <= since))
        {
            since = since.max(write.at);
        }
        if write.claims.iter().any(|claim| claim.call() == Some(span.call.number)) {
            return None;
        } else if !has_room(pace, write, span) {
            since = ends;
        } else if ends > since + allowed {
            return Some(since + allowed);
        }
    }
    None
}

impl Pace {
    /// How many waiters on this lease the store has room for at least. Slow links leave room for fewer.
    fn places(&self, lease: Duration) -> usize {
        match self.latency * 75 <= lease {
            true => WAITERS_IN_ORDER,
            false => (lease.div_duration_f64(self.latency * 8) as usize).max(2),
        }
    }

    /// Whether those who join with `write` may leave no place for `waiter`, which is in `before`.
    pub(super) fn may_lack_room(
        &self,
        before: &Write<'_>,
        write: &Write<'_>,
        waiter: &Claim<'_>,
    ) -> bool {
        let waiters = before.claims.iter().filter(|claim| claim.token.is_none());
        let ahead = waiters.take_while(|it| it.id != waiter.id).count();
        let passes = |it: &&Claim<'_>| {
            before.claim(&it.id).is_none()
                && (it.takeover, it.priority) > (waiter.takeover, waiter.priority)
        };
        let passing = write.claims.iter().filter(passes).count().max(1);
        let leases =
            before.claims.iter().chain(write.claims.iter().filter(passes)).map(Claim::lease);
        let lease = leases.min().unwrap_or_default();
        // A delayed reply makes a link look slow for a while, and the room goes by what claims declare.
        let declared = before.claims.iter().chain(&write.claims).map(Claim::round_trip);
        let pace = Self { latency: declared.fold(self.latency, Duration::max), ..*self };
        !self.write_interval.is_zero() || ahead + passing >= pace.places(lease)
    }
}

fn has_room(pace: Pace, write: &Write<'_>, span: &CallSpan<'_>) -> bool {
    let waiters = write.claims.iter().filter(|claim| claim.token.is_none()).count();
    let leases = write.claims.iter().map(Claim::lease).chain([span.call.lease]);
    let writes: f64 = leases.clone().map(|it| pace.write_interval.div_duration_f64(it / 3)).sum();
    waiters < pace.places(leases.min().unwrap_or_default()) && writes <= 0.5
}

fn is_plain(span: &CallSpan<'_>) -> bool {
    let call = span.call;
    call.kind == CallKind::Acquire
        && call.queues_locally
        && (call.mode, call.names.len()) == (Mode::Exclusive, 1)
        && call.hold_at_least.is_zero()
        && !span.detached
        && span.granted.is_some()
}

/// While anyone waits, the lock goes unused for at most five round trips a grant, beyond a poll or the
/// two writes that each client must make.
fn slow_drains(
    facts: &Facts<'_>,
    pace: Pace,
    calls: &[&CallSpan<'_>],
    report: &mut impl FnMut(Duration, String),
) {
    let each = pace.latency * 5 + pace.poll + pace.write_interval * 2;
    let mut rest = calls;
    while let Some(first) = rest.first() {
        // The calls that follow each other with no break are one crowd.
        let mut end = first.began;
        let joins = |span: &&&CallSpan<'_>| {
            let joins = span.began <= end;
            end = if joins { end.max(span.let_go().min(facts.end())) } else { end };
            joins
        };
        let crowd;
        (crowd, rest) = rest.split_at(rest.iter().take_while(joins).count());
        let held: Duration = crowd.iter().map(|it| it.let_go().min(end) - it.answered()).sum();
        let probe = if first.began < pace.recovery() { pace.recovery() } else { Duration::ZERO };
        let (unused, count) = ((end - first.began).saturating_sub(held), crowd.len());
        if unused > each * count as u32 + pace.slack() + probe {
            report(end, format!("{count} calls take {unused:.3?} beyond their holds"));
        }
    }
}
