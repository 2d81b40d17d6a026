//! A wait that loses a grant before its caller has it queues again, and fails as `Lost` only after several losses.

use leasehold::ErrorKind;

use super::disturbances::Disturbances;
use super::facts::{CallSpan, Facts};
use super::records::{Form, Log};
use super::timeouts::soonest_deadline;
use super::{Property, Violation};
use crate::history::CallKind;
use crate::scenario::Verb;

const MOST_LOSSES: usize = 3;

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let Some(pace) = facts.history.pace else { return Vec::new() };
    let judge = |span: &CallSpan<'_>| {
        let gives_up = span.call.kind == CallKind::Acquire
            && span.error() == Some(ErrorKind::Lost)
            && span.granted.is_none()
            && span.call.most.is_none()
            && span.ended() < soonest_deadline(facts, span);
        let verb = span.verb().filter(|_| gives_up)?;
        let during = span.began..span.ended();
        // Giving way to a preemption is no loss.
        let counts_revoked = verb == Verb::Detaches
            || span.call.password.is_some()
            || facts.hosts.clock_stepped(span.client, during.clone())
            || Disturbances::of(facts, span.client, &[], pace.recovery()).touch(during.clone());
        let logs = span.call.names.iter().filter_map(|name| Some((name, facts.logs.get(&**name)?)));
        let mut losses = 0;
        for (name, log) in logs {
            if log.during(during.clone()).iter().any(|state| state.form == Form::Damaged) {
                return None;
            }
            let is_loss = |token: &u64| {
                counts_revoked
                    || facts.was_broken(name, *token)
                    || !log.writes.iter().any(|it| it.has_revoked(*token))
            };
            losses += grants(log, span).filter(is_loss).count();
        }
        let detail = format!("{} gives up after {losses} lost grants", span.describe(facts));
        (losses < MOST_LOSSES).then(|| Property::Progress.violated(span.ended(), detail))
    };
    facts.calls.values().filter_map(judge).collect()
}

/// The tokens that a call has been granted.
fn grants<'a>(log: &'a Log<'_>, span: &'a CallSpan<'_>) -> impl Iterator<Item = u64> + 'a {
    log.changes().filter_map(|(before, write)| {
        let token = write.claim_of(span.call.number)?.token?;
        before.holder(token).is_none().then_some(token)
    })
}
