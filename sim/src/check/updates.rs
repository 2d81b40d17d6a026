//! No write to a resource goes over a write that its author had not read.

use std::collections::BTreeMap;

use super::facts::Facts;
use super::{Property, Violation};
use crate::history::Event;

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    // The index of each resource's latest write, and which of those each visit knows.
    let (mut latest, mut known) = (BTreeMap::new(), BTreeMap::new());
    let (entries, mut found) = (&facts.history.entries, Vec::new());
    for (index, entry) in entries.iter().enumerate() {
        let Event::Accessed(access) = &entry.event else { continue };
        if !access.accepted {
            continue;
        }
        let current: Option<usize> = latest.get(&access.resource).copied();
        let knows_now = if access.write { Some(index) } else { current };
        let knew = known.insert((&access.resource, access.visit), knows_now);
        if !access.write {
            continue;
        }
        latest.insert(&access.resource, index);
        if let Some(unseen) = current.filter(|_| knew.is_some_and(|knew| knew != current)) {
            let (who, whose) = (facts.name_of(entry.client), facts.name_of(entries[unseen].client));
            let detail = format!("{who} overwrites {whose}'s update of {:?}", access.resource);
            found.push(Property::NoLostUpdate.violated(entry.at, detail));
        }
    }
    found
}
