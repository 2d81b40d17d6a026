//! A waiter that an operator has cancelled gets no guard afterwards, and no other is told that it was.

use std::time::Duration;

use leasehold::ErrorKind;

use super::facts::Facts;
use super::records::Form;
use super::{Property, Violation};
use crate::history::CallKind;

const NOTICE: Duration = Duration::from_secs(3600);

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let mut found = Vec::new();
    let mut report = |at, client: usize, what: &str| {
        found
            .push(Property::Cancellation.violated(at, format!("{} {what}", facts.name_of(client))));
    };
    let mut revoked = Vec::new();
    for log in facts.logs.values() {
        for stay in
            log.stays(|one, other| one.revoked == other.revoked).filter(|it| it.claim.revoked)
        {
            revoked.extend(stay.claim.call());
            let Some(span) = facts.call_of(stay.claim).filter(|_| stay.claim.token.is_none())
            else {
                continue;
            };
            // The notice goes with its record, or an hour later by some writer's wall clock.
            let mut since = log.writes[stay.start..].iter().take_while(|it| {
                it.form == Form::Sound && it.is_within(NOTICE, &log.writes[stay.start])
            });
            let queues_again = since.any(|write| {
                write.claims.iter().any(|it| {
                    it.call() == stay.claim.call() && !it.revoked && it.writer == stay.claim.writer
                }) && write.client == Some(span.client)
            });
            if queues_again {
                report(stay.from, span.client, "queues again after its wait is cancelled");
            }
        }
    }
    for span in facts
        .calls
        .values()
        .filter(|it| it.call.kind == CallKind::Acquire && it.error() == Some(ErrorKind::Cancelled))
    {
        if !revoked.contains(&span.call.number) {
            report(span.ended(), span.client, "is told of a cancellation that there was not");
        }
    }
    found
}
