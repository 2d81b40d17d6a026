//! A minimum or maximum hold counts from the moment that the caller gets its guard, and is neither
//! shorter nor longer than the caller said.

use std::time::Duration;

use leasehold::{ErrorKind, LostReason};

use super::facts::{CallSpan, Facts, Guard};
use super::hosts::ROUNDING;
use super::records::{Form, Tenure};
use super::{Property, Violation};

type Verdict = Option<(Duration, &'static str)>;

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let judge = |(guard, span): (&Guard<'_>, &CallSpan<'_>)| {
        let (at, what) = at_most(facts, guard, span).or_else(|| at_least(facts, guard, span))?;
        let detail =
            format!("{}'s hold of {:?} {what}", facts.name_of(span.client), guard.grant.name);
        Some(Property::HoldLimit.violated(at, detail))
    };
    facts.guards_of_calls().filter(|(guard, _)| !guard.grant.detached).filter_map(judge).collect()
}

fn at_most(facts: &Facts<'_>, guard: &Guard<'_>, span: &CallSpan<'_>) -> Verdict {
    let (from, until, most) = (span.granted?, guard.valid_until(), span.call.hold_at_most);
    if let Some(most) = most
        .filter(|most| until > guard.granted() && until.min(facts.end()) > from + *most + ROUNDING)
    {
        return Some((from + most, "outlasts its maximum"));
    }
    let (_, LostReason::HeldTooLong) = guard.ended? else { return None };
    let is_early =
        most.is_none_or(|most| until < from + facts.hosts.shortest(span.client, most, from..until));
    let by_wall =
        span.call.max_skew.is_some() && facts.hosts.clock_stepped(span.client, from..until);
    (is_early && !by_wall).then_some((until, "is ended before its maximum"))
}

/// Others keep a minimum hold by what the record says, so that is where its end is read.
fn at_least(facts: &Facts<'_>, guard: &Guard<'_>, span: &CallSpan<'_>) -> Verdict {
    let (from, least, token) = (span.granted?, span.call.hold_at_least, guard.grant.token);
    let is_superseded = || {
        let mut later = facts.guards.range(guard.grant.guard + 1..).map(|(_, it)| it.grant);
        later.any(|it| it.converted && it.call == guard.grant.call)
    };
    let is_judged = !least.is_zero() && !facts.history.can_forget && !is_superseded();
    let log = facts.logs.get(&*guard.grant.name).filter(|_| is_judged)?;
    let tenancy = log.tenancy(token)?;
    let claims =
        tenancy.clone().filter_map(|index| Some((index, log.writes[index].holder(token)?)));
    let soonest = |until| from + facts.hosts.shortest(span.client, least, from..until);
    let was_cut_short = span.abandoned || guard.ended?.1 != LostReason::Released;
    let removal = log.writes.get(tenancy.end).filter(|_| {
        facts.broken_at(guard.grant).is_none() && log.writes[tenancy.end - 1].form == Form::Sound
    });

    let Some((index, claim)) = claims.clone().find(|(_, it)| it.tenure == Tenure::Lingering) else {
        // A holder that could not tell the store of its release has died, as far as others know.
        let removal = removal.filter(|write| write.client == Some(span.client))?;
        // A success that its client cannot record in time counts as cut short.
        let is_unrecorded = span.succeeded.is_some()
            && (span.error() == Some(ErrorKind::Unavailable)
                || facts.may_run_out_recording(guard, span, removal.sent));
        let is_short = removal.at < soonest(removal.at)
            && !was_cut_short
            && !is_unrecorded
            && !claims.clone().any(|(_, claim)| claim.revoked)
            && !facts.hosts.crashed(span.client, from..removal.sent)
            && !facts.hosts.clock_stepped(span.client, from..removal.sent);
        return is_short.then_some((removal.at, "is released before its minimum"));
    };
    let written = &log.writes[index];
    let (end, skew) = (written.sent + claim.lease(), claim.max_skew().unwrap_or_default());
    let is_steady = !facts.hosts.clock_stepped(span.client, from..written.sent);
    if was_cut_short {
        Some((written.at, "is kept for its minimum, although its work was cut short"))
    } else if skew > span.call.max_skew.unwrap_or_default() + ROUNDING {
        Some((written.at, "is kept beyond its minimum, for a skew that it did not declare"))
    } else if is_steady && end > from + least + ROUNDING {
        Some((written.at, "is kept beyond its minimum"))
    } else if is_steady && end < soonest(written.sent) {
        Some((written.at, "is kept for less than its minimum"))
    } else {
        let removal = removal?;
        (!facts.may_evict(log, tenancy.end - 1, claim))
            .then_some((removal.at, "is evicted before its minimum is over"))
    }
}
