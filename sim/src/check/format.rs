//! Each record is written as the format says, and has its claims on the terms that their callers set.

use std::collections::BTreeSet;

use super::facts::Facts;
use super::hosts::ROUNDING;
use super::records::{Claim, Form, Tenure};
use super::{Property, Violation};
use crate::history::Event;
use crate::scenario::{Key, Verb};

/// With one spare place, for a client that has knocked.
const MAX_WAITERS: usize = 25;

/// The end of a body to which a later release has added a field.
pub(crate) const LATER_FIELD: &[u8] = b",\"later\":1}\n";

pub(crate) fn has_later_field(body: &[u8]) -> bool {
    body.ends_with(LATER_FIELD)
}

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let mut found = lost_fields(facts);
    for (name, log) in &facts.logs {
        let mut ids = BTreeSet::new();
        if !is_key_of(name, log.key) {
            let detail = format!("the record of {name:?} has the key {}", log.key);
            found.push(Property::Format.violated(log.writes[1].at, detail));
        }
        for (before, write) in log.changes().filter(|(_, write)| write.client.is_some()) {
            let joined = write.claims.iter().filter(|claim| before.claim(&claim.id).is_none());
            let waiters = write.claims.iter().filter(|claim| claim.token.is_none());
            // Those that hold other locks join regardless.
            let is_counted = |claim: &&Claim<'_>| {
                facts
                    .call_of(claim)
                    .is_some_and(|it| it.call.queues_locally && it.call.names.len() == 1)
            };
            let what = match write.form {
                Form::Deleted => continue,
                Form::Damaged => "cannot be read",
                // Some stores' versions are hashes of the body.
                Form::Sound if !ids.insert(&write.id) => "repeats the id of an earlier write",
                Form::Sound
                    if write.claims.len() > MAX_WAITERS
                        && waiters.filter(is_counted).count() > MAX_WAITERS =>
                {
                    "has too many waiters"
                }
                Form::Sound if joined.clone().any(|claim| !has_its_terms(facts, claim)) => {
                    "has a claim on other terms than its caller's"
                }
                Form::Sound => continue,
            };
            found.push(
                Property::Format.violated(write.at, format!("the record of {name:?} {what}")),
            );
        }
    }
    found
}

/// The start of the name in lower case, and 128 bits of its hash.
fn is_key_of(name: &str, key: &str) -> bool {
    let plain = |it: char| if it.is_ascii_alphanumeric() || it == '-' { it } else { '_' };
    let slug: String = name.chars().take(64).map(plain).collect();
    let hash = key.strip_prefix(&format!("lock-{}.", slug.to_ascii_lowercase()));
    hash.and_then(|rest| rest.strip_suffix(".json")).is_some_and(|hash| hash.len() == 32)
}

fn has_its_terms(facts: &Facts<'_>, claim: &Claim<'_>) -> bool {
    let Some(span) = facts.call_of(claim) else { return false };
    let call = span.call;
    let has_own_terms = span.has(Key::Id) || span.verb() == Some(Verb::Detaches);
    claim.owner == facts.name_of(span.client)
        && claim.round_trip() <= claim.lease() / 10 + ROUNDING
        && (has_own_terms
            || claim.tenure == Tenure::Attached
                && claim.mode() == call.mode
                && claim.lease().abs_diff(call.lease) <= ROUNDING
                && claim.renew_every().abs_diff(call.lease / 3) <= ROUNDING
                && claim.max_skew().is_some() == call.max_skew.is_some())
}

/// A client writes back the fields that it does not know.
fn lost_fields(facts: &Facts<'_>) -> Vec<Violation> {
    let (mut found, mut extended) = (Vec::new(), BTreeSet::new());
    for entry in &facts.history.entries {
        let Event::Stored { key, body, .. } = &entry.event else { continue };
        match body.as_deref().map(has_later_field) {
            Some(true) if entry.client.is_some() => {}
            // Damage can leave the field in place, and a repair then drops it.
            Some(true)
                if !extended.contains(key)
                    && body.as_ref().is_some_and(|it| it.starts_with(br#"{"format":1"#)) =>
            {
                extended.insert(key);
            }
            lacks_it => {
                if extended.remove(key) && lacks_it == Some(false) && entry.client.is_some() {
                    found.push(
                        Property::Format
                            .violated(entry.at, format!("{key} loses a field of a later release")),
                    );
                }
            }
        }
    }
    found
}
