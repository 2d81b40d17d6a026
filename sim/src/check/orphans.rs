//! A claim that its caller has let go of is withdrawn, if the store is reachable and the process runs.

use std::time::Duration;

use super::disturbances::Disturbances;
use super::facts::{CallSpan, Facts};
use super::records::{Claim, Log, Stay, Tenure};
use super::{Property, Violation};

use crate::history::{CallKind, Pace};

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let Some(pace) = facts.history.pace else { return Vec::new() };
    let mut found = Vec::new();
    for (name, log) in &facts.logs {
        for stay in log.stays(|one, other| (one.writer, one.tenure) == (other.writer, other.tenure))
        {
            let Some(span) = facts.call_of(stay.claim) else { continue };
            let over = over_at(facts, pace, span);
            let verdict = if let Some(at) = renewed_after_the_end(log, &stay, over) {
                Some((at, "keeps renewing"))
            } else if let Some(at) = outlives_close(facts, pace, log, &stay, span) {
                Some((at, "is done closing, and yet has"))
            } else {
                left_behind(facts, pace, log, &stay, (span, over))
                    .map(|at| (at, "does not withdraw"))
            };
            found.extend(verdict.map(|(at, what)| {
                let who = facts.name_of(span.client);
                let detail = format!("{who} {what} a claim on {name:?} whose call is over");
                Property::NoOrphan.violated(at, detail)
            }));
        }
    }
    found
}

/// From when a call has no use for its claims. A hold keeps them until its end is in the history.
fn over_at(facts: &Facts<'_>, pace: Pace, span: &CallSpan<'_>) -> Duration {
    if !span.call.records_history || span.finished.is_none() {
        return span.ended();
    }
    let keys = facts.keys_of(span.call);
    let disturbances = Disturbances::of(facts, span.client, &keys, pace.recovery());
    disturbances.undisturbed_for(span.ended(), |_| pace.slack())
}

fn renewed_after_the_end(log: &Log<'_>, stay: &Stay<'_>, over: Duration) -> Option<Duration> {
    let id = &stay.claim.id;
    let mut pairs = log.writes[stay.start - 1..stay.end].windows(2);
    let renewal = pairs.find(|pair| {
        pair[1].sent > over
            && stay.claim.tenure == Tenure::Attached
            && !pair[0]
                .claim(id)
                .zip(pair[1].claim(id))
                .is_some_and(|(a, b)| Claim::has_heartbeat_of(a, b))
    });
    renewal.map(|pair| pair[1].at)
}

/// When the `close` returned that should have waited for the claim to go. Only a guard that its
/// caller still has may outlive it.
fn outlives_close(
    facts: &Facts<'_>,
    pace: Pace,
    log: &Log<'_>,
    stay: &Stay<'_>,
    span: &CallSpan<'_>,
) -> Option<Duration> {
    let mut later = facts.calls.range(span.call.number..).map(|(_, later)| later);
    let close = later.find(|it| (it.call.kind, it.client) == (CallKind::Close, span.client))?;
    let (closed, _) = close.finished?;
    let is_left = (stay.from..stay.until).contains(&closed)
        && stay.claim.tenure == Tenure::Attached
        && (span.granted.is_none() || span.let_go() < close.began && !span.detached)
        && !log.is_late_create(stay)
        && !facts.hosts.crashed(span.client, span.began..closed);
    // Losing a race for the record is no reason to stop closing.
    let disturbances = || Disturbances::of(facts, span.client, &[], pace.recovery());
    (is_left && !disturbances().touch(close.began..closed)).then_some(closed)
}

/// When the claim should have been gone at the latest, if it was still there.
fn left_behind(
    facts: &Facts<'_>,
    pace: Pace,
    log: &Log<'_>,
    stay: &Stay<'_>,
    (span, over): (&CallSpan<'_>, Duration),
) -> Option<Duration> {
    let (from, until) = (stay.from.max(over), stay.until.min(facts.end()));
    let is_meant_to_stay = match stay.claim.tenure {
        Tenure::Attached => false,
        // Once somebody has renewed it by its id, it is theirs.
        Tenure::Detached => span.detached || log.was_renewed_by_id(stay),
        Tenure::Lingering => true,
    };
    if is_meant_to_stay || until.saturating_sub(from) <= pace.slack() || log.is_late_create(stay) {
        return None;
    }
    let disturbances = Disturbances::of(facts, span.client, &[log.key], pace.recovery());
    let writes = &log.writes[stay.start..stay.end];
    // It gives way to a renewal for five of the round trips that its claim declares, which a pause inflates.
    let others = writes.iter().flat_map(|write| &write.claims);
    let declared = others.map(Claim::round_trip).max().unwrap_or_default();
    // Where writes are rationed, it leaves a holder that is late four chances of two intervals each.
    let is_late = |holder: &Claim<'_>| {
        holder.owner != stay.claim.owner
            && writes
                .iter()
                .all(|it| it.claim(&holder.id).is_some_and(|it| it.has_heartbeat_of(holder)))
    };
    let chances =
        if writes[0].holders().any(is_late) { pace.write_interval * 4 } else { Duration::ZERO };
    let allowed = pace.slack() + declared.saturating_sub(pace.latency) * 5 + chances;
    let disturbances = disturbances.and_reservations(log, pace);
    let due = disturbances.undisturbed_for(from, |_| allowed);
    let crashed = facts.hosts.crashed(span.client, span.began..due);
    // Closing bears a silent store only for so long.
    let gave_up = facts.calls.values().any(|close| {
        (close.call.kind, close.client) == (CallKind::Close, span.client)
            && (span.began..=due).contains(&close.ended())
            && disturbances.touch(close.began..close.ended())
    });
    let is_rejected = facts.hosts.was_rejected(span.client, span.began..due, pace);
    (due < until && !crashed && !gave_up && !is_rejected).then_some(due)
}
