//! A waiter that is queued and keeps its lease keeps its turn.

use std::collections::BTreeMap;

use super::facts::Facts;
use super::records::{Claim, Form, Log, Stay};
use super::{Property, Violation};

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let mut found = Vec::new();
    for (name, log) in facts.logs.iter().filter(|_| facts.history.has_every_write) {
        overtakings(facts, name, log, &mut found);
        for stay in
            log.stays(Claim::has_heartbeat_of).filter(|stay| is_thrown_out(facts, log, stay))
        {
            let detail =
                format!("{}'s live claim is taken out of {name:?}'s queue", stay.claim.owner);
            found.push(Property::Order.violated(stay.until, detail));
        }
    }
    found
}

fn rank(claim: &Claim<'_>) -> (bool, i32) {
    (claim.takeover, claim.priority)
}

/// Arrivals are taken from the log, and not from the order of a record's claims.
fn overtakings(facts: &Facts<'_>, name: &str, log: &Log<'_>, found: &mut Vec<Violation>) {
    let mut arrivals: BTreeMap<&str, usize> = BTreeMap::new();
    for (index, (before, write)) in log.changes().enumerate() {
        let mut report = |detail| found.push(Property::Order.violated(write.at, detail));
        let mut granted = Vec::new();
        for claim in &write.claims {
            let earlier = before.claim(&claim.id);
            if claim.token.is_some() && earlier.is_none_or(|it| it.token != claim.token) {
                granted.push(claim);
            }
            let goes_on = earlier.is_some_and(|it| match it.token {
                Some(_) => it.token == claim.token,
                None => (it.writer, it.takeover) == (claim.writer, claim.takeover),
            });
            if !goes_on {
                arrivals.insert(&claim.id, index);
                if facts.call_of(claim).is_some_and(|span| span.call.priority != claim.priority) {
                    report(format!("{} queues for {name:?} with the wrong priority", claim.owner));
                }
            }
        }
        let turn = |claim: &Claim<'_>| (std::cmp::Reverse(rank(claim)), arrivals[&*claim.id]);
        for claim in granted {
            let mut waiters = write.claims.iter().filter(|other| other.token.is_none());
            if let Some(passed) = waiters.find(|other| turn(other) < turn(claim)) {
                report(format!("{} is granted {name:?} ahead of {}", claim.owner, passed.owner));
            }
        }
    }
}

/// Whether somebody else removed a waiter whose heartbeat no clock could have found old. Where there is no
/// room for both, a higher rank may displace it.
fn is_thrown_out(facts: &Facts<'_>, log: &Log<'_>, stay: &Stay<'_>) -> bool {
    let claim = stay.claim;
    let Some(write) = log.writes.get(stay.end).filter(|it| it.form == Form::Sound) else {
        return false;
    };
    let before = &log.writes[stay.end - 1];
    let limited = facts.history.pace.is_none_or(|pace| pace.may_lack_room(before, write, claim));
    before.claim(&claim.id).is_some_and(|last| last.token.is_none())
        && claim.max_skew().is_none()
        && stay.until - stay.from < claim.lease() / 2
        && write.claim(&claim.id).is_none()
        && facts.name_of(write.client) != claim.owner
        && !(limited && write.claims.iter().any(|other| rank(other) > rank(claim)))
}
