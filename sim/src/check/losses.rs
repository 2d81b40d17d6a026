//! A running holder keeps its lease if the store is reachable for long enough to renew it.

use std::time::Duration;

use leasehold::LostReason;

use super::disturbances::Disturbances;
use super::facts::{Facts, Guard};
use super::records::{Claim, Form};
use super::{Property, Violation};
use crate::Fault;
use crate::history::{Event, Pace};

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let Some(pace) = facts.history.pace else { return Vec::new() };
    let judge = |guard: &Guard<'_>| {
        let (at, reason) = guard.ended?;
        let call = facts.calls.get(&guard.grant.call?)?.call;
        // A guard of several locks does not say which of them it lost.
        let why = match reason {
            _ if call.names.len() > 1 || guard.grant.detached => return None,
            LostReason::Removed
                if facts.broken_at(guard.grant).is_none() && !is_misrouted(facts, guard, at) =>
            {
                "its claim is removed while it is valid"
            }
            LostReason::Expired if !call.manual_renewal && could_renew(facts, pace, guard)? => {
                "it had time to renew it"
            }
            _ => return None,
        };
        let detail = format!("{} loses {:?}: {why}", facts.name_of(guard.client), guard.grant.name);
        Some(Property::NoNeedlessLoss.violated(at, detail))
    };
    let early = (!facts.history.can_forget).then(|| lapsed_before_the_guard(facts, pace));
    facts.guards.values().filter_map(judge).chain(early.into_iter().flatten()).collect()
}

/// An old primary hears of no renewal, so others who reach it too may have evicted the holder there.
fn is_misrouted(facts: &Facts<'_>, guard: &Guard<'_>, at: Duration) -> bool {
    facts.history.entries.iter().any(|entry| {
        matches!(entry.event, Event::Fault(Fault::Misroute(time)) if entry.at <= at && guard.granted() <= entry.at + time)
            && entry.client.is_none_or(|client| Some(client) == guard.client)
    })
}

/// A call for several locks has its earlier ones renewed while it waits for the later ones, even if
/// its caller is to renew the guard by hand.
fn lapsed_before_the_guard(facts: &Facts<'_>, pace: Pace) -> Vec<Violation> {
    let mut found = Vec::new();
    for (name, log) in &facts.logs {
        let same = |one: &Claim<'_>, other: &Claim<'_>| {
            one.has_heartbeat_of(other) && (one.token, one.revoked) == (other.token, other.revoked)
        };
        for stay in log.stays(same).filter(|it| it.claim.token.is_some() && !it.claim.revoked) {
            let claim = stay.claim;
            let Some(span) = facts.call_of(claim).filter(|it| it.call.names.len() > 1) else {
                continue;
            };
            let renewed = log.heartbeat(stay.start, claim).sent;
            let due =
                stay.from.max(renewed + claim.renew_every()) + claim.lease() / 3 + trips(pace);
            let keys = facts.keys_of(span.call);
            if due < stay.until.min(span.answered()).min(facts.end())
                && !Disturbances::of(facts, span.client, &keys, pace.recovery()).touch(renewed..due)
            {
                let detail = format!(
                    "{} does not renew {name:?} while it waits for another lock",
                    claim.owner
                );
                found.push(Property::NoNeedlessLoss.violated(due, detail));
            }
        }
    }
    found
}

fn trips(pace: Pace) -> Duration {
    pace.latency * 6 + pace.write_interval * 2 + Duration::from_millis(10)
}

/// An undisturbed stretch is long enough if it takes half of the time that is left, in which a request
/// that went astray must be given up, and then a few round trips.
fn could_renew(facts: &Facts<'_>, pace: Pace, guard: &Guard<'_>) -> Option<bool> {
    let (log, end) = (facts.logs.get(&*guard.grant.name)?, guard.valid_until());
    let mut writes = log.writes[..log.writes.partition_point(|write| write.at < end)].iter();
    // A holder that the store has forgotten can put its claim back.
    let write =
        writes.rfind(|it| !facts.history.can_forget || it.holder(guard.grant.token).is_some())?;
    let claim = write.holder(guard.grant.token).filter(|claim| !claim.revoked)?;
    let disturbances = Disturbances::of(facts, guard.client?, &[log.key], Duration::ZERO);

    let needed = |start| guard.promised.saturating_sub(start) / 2 + trips(pace);
    let due = guard.renewed + claim.renew_every();
    Some(write.form == Form::Sound && disturbances.undisturbed_for(due, needed) < end)
}
