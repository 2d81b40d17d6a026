//! An upgrade holds new readers back, is granted once it is alone, and is told of a deadlock only beside
//! another upgrade. That it excludes all other holders, with a higher token, is judged with all other grants.

use leasehold::ErrorKind;

use super::disturbances::Disturbances;
use super::facts::Facts;
use super::records::Claim;
use super::{Property, Violation};
use crate::history::{Event, Outcome};

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let Some(pace) = facts.history.pace else { return Vec::new() };
    let mut found = Vec::new();
    let mut report = |at, client: Option<usize>, what: &str| {
        found.push(Property::Upgrade.violated(at, format!("{} {what}", facts.name_of(client))));
    };
    for (before, write) in facts.logs.values().flat_map(|log| log.changes()) {
        let is_new =
            |claim: &Claim<'_>| before.claim(&claim.id).is_none_or(|it| it.token.is_none());
        if write.holders().any(|it| it.upgrading && !it.revoked) && write.holders().any(is_new) {
            report(write.at, write.client, "lets a reader in ahead of an upgrade");
        }
    }
    for entry in &facts.history.entries {
        let Event::Upgraded { call, asked, outcome } = entry.event else { continue };
        let Some(span) = facts.calls.get(&call) else { continue };
        let Some(log) = facts.logs.get(&*span.call.names[0]) else { continue };
        let during = &log.writes[log.index_at(asked)..=log.index_at(entry.at)];
        let is_other = |claim: &Claim<'_>| claim.call() != Some(call);
        let has_rival =
            during.iter().flat_map(|it| it.holders()).any(|it| it.upgrading && is_other(it));
        if outcome == Outcome::Failed(ErrorKind::Deadlock) && !has_rival {
            report(
                entry.at,
                entry.client,
                "is told of a deadlock, although nobody else is upgrading",
            );
        }
        let alone_from = during.iter().rev().take_while(|it| !it.holders().any(is_other)).last();
        if let Some(from) =
            alone_from.map(|it| it.at.max(asked)).filter(|it| entry.at - *it > pace.slack())
        {
            let disturbances = Disturbances::of(facts, span.client, &[log.key], pace.recovery());
            let due = disturbances.undisturbed_for(from, |_| pace.slack());
            if due < entry.at && during.iter().all(|it| it.form == super::records::Form::Sound) {
                report(due, entry.client, "is still upgrading, although it is the only holder");
            }
        }
    }
    found
}
