//! After a guard has run out, its caller has its margin to stop before anyone else has the lock.

use super::exclusion::conflict;
use super::facts::{CallSpan, Facts, Guard};
use super::{Property, Violation};

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let judge = |(guard, span): (&Guard<'_>, &CallSpan<'_>)| {
        let (grant, margin) = (guard.grant, span.call.margin);
        let out = guard.ran_out().filter(|out| !grant.detached && *out > guard.granted())?;
        let safe_until = (out
            + facts.hosts.shortest(span.client, margin, guard.renewed..out + margin))
        .min(span.let_go())
        .min(facts.broken_at(grant).unwrap_or(span.let_go()));
        let next = facts.guards.values().find(|next| {
            (out..safe_until).contains(&next.granted())
                && next.granted() < next.valid_until()
                && next.grant.name == grant.name
                && next.grant.token != grant.token
                && conflict([grant.mode, next.grant.mode])
        })?;
        // A claim that trusts wall clocks ends at once when they jump past its deadline.
        if span.call.max_skew.is_some()
            && facts.hosts.clock_stepped(span.client, guard.granted()..next.granted())
        {
            return None;
        }
        let (who, whose, gap) =
            (facts.name_of(next.client), facts.name_of(span.client), next.granted() - out);
        let name = &grant.name;
        let detail = format!("{who} has {name:?} {gap:.3?} into {whose}'s margin of {margin:?}");
        Some(Property::Margin.violated(next.granted(), detail))
    };
    facts.guards_of_calls().filter_map(judge).collect()
}
