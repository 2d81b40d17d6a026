//! Tokens rise, in the record's order and as callers see them. Nothing is an excuse.

use std::collections::{BTreeMap, BTreeSet};

use super::facts::{Facts, Guard};
use super::records::Claim;
use super::{Property, Violation};

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let mut found = Vec::new();
    let issued = (!facts.history.can_forget).then(|| in_the_records(facts, &mut found));
    let issued = issued.filter(|_| facts.history.has_every_write);
    let mut guards: Vec<&Guard<'_>> = facts.guards.values().collect();
    guards.sort_by_key(|guard| guard.granted());
    // For each lock, when the highest token that any caller had rose, and to what.
    let mut known: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for guard in guards {
        let (name, token, who) = (
            &*guard.grant.name,
            guard.grant.upgraded_to.unwrap_or(guard.grant.token),
            facts.name_of(guard.client),
        );
        let rises = known.entry(name).or_default();
        let before = rises.partition_point(|(at, _)| Some(*at) < guard.grant.asked);
        let mut report = |detail| found.push(Property::Fencing.violated(guard.granted(), detail));
        if let Some((_, earlier)) = rises[..before].last().filter(|(_, earlier)| *earlier >= token)
        {
            report(format!("{who} gets token {token} of {name:?} after {earlier} was handed out"));
        }
        if issued.as_ref().is_some_and(|issued| !issued.contains(&(name, token))) {
            report(format!("{who} gets token {token} of {name:?}, which no record ever granted"));
        }
        if rises.last().is_none_or(|(_, highest)| token > *highest) {
            rises.push((guard.granted(), token));
        }
    }
    found
}

/// Returns every lock's every token.
fn in_the_records<'a>(
    facts: &'a Facts<'_>,
    found: &mut Vec<Violation>,
) -> BTreeSet<(&'a str, u64)> {
    let mut issued = BTreeSet::new();
    for (name, log) in &facts.logs {
        let mut highest = None;
        for (before, write) in log.changes() {
            for claim in &write.claims {
                let latest = |claim: &Claim<'_>| claim.upgraded_to.or(claim.token);
                let is_new = |token: &u64| before.claim(&claim.id).and_then(latest) != Some(*token);
                let Some(token) = latest(claim).filter(is_new) else { continue };
                if let Some(earlier) = highest.filter(|earlier| *earlier >= token) {
                    let who = &claim.owner;
                    let detail = format!("{name:?} grants {who} token {token} after {earlier}");
                    found.push(Property::Fencing.violated(write.at, detail));
                }
                highest = highest.max(Some(token));
                issued.insert((&**name, token));
            }
        }
    }
    issued
}
