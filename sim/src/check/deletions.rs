//! A record is deleted only by a cleanup, or as an ephemeral lock's that has no news for the next holder.

use super::facts::{CallSpan, Facts};
use super::records::Form;
use super::{Property, Violation};
use crate::scenario::{Key, Verb};

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let mut found = Vec::new();
    for (name, log) in &facts.logs {
        for (before, delete) in log.changes().filter(|(_, write)| write.form == Form::Deleted) {
            let Some(client) = delete.client.filter(|it| *it >= facts.history.cleaners) else {
                continue;
            };
            let is_cause = |span: &CallSpan<'_>| match span.verb() {
                Some(verb @ (Verb::Cleans | Verb::Deletes)) => {
                    (verb == Verb::Cleans || span.is_on(name)) && !span.has(Key::DryRun)
                }
                // The step's further locks are ephemeral too.
                _ => span.has(Key::Ephemeral) && !before.unclean,
            };
            let mut own =
                facts.calls.values().filter(|it| it.client == client && it.began <= delete.sent);
            // A record of an earlier epoch has no holders.
            if !own.any(is_cause) || !before.claims.is_empty() && !facts.history.can_forget {
                let detail = format!(
                    "{} deletes the record of {name:?} without cause",
                    facts.name_of(client)
                );
                found.push(Property::Deletion.violated(delete.at, detail));
            }
        }
    }
    found
}
