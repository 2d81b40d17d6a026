//! A record is deleted only by a cleanup, or as an ephemeral lock's that has no news for the next holder.

use std::time::Duration;

use super::facts::{CallSpan, Facts};
use super::hosts::ROUNDING;
use super::records::{Form, Log};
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
                    (verb == Verb::Cleans || span.is_on(name))
                        && !span.has(Key::DryRun)
                        && may_be_old_enough(facts, log, span, delete.sent)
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

/// Whether a cleanup may have seen the record as old as it asks for, by then.
fn may_be_old_enough(
    facts: &Facts<'_>,
    log: &Log<'_>,
    span: &CallSpan<'_>,
    until: Duration,
) -> bool {
    let age = span.call.step.as_ref().and_then(|step| step.time(Key::OlderThan));
    let Some((age, wall)) = age.zip(span.call.wall) else { return true };
    let latest = wall + (until - span.began) + ROUNDING;
    facts.history.can_forget
        || facts.hosts.clock_stepped(span.client, span.began..until)
        || log
            .during(span.began..until)
            .iter()
            .any(|it| it.wall().is_some_and(|it| it + age <= latest))
}
