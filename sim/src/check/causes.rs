//! If one thing is wrong with the store, errors and `store_error` name it, and a call that cannot outlast it
//! fails at once.

use std::ops::Range;
use std::time::Duration;

use super::facts::{CallSpan, Facts};
use super::records::Form;
use super::{Property, Violation};
use crate::Fault;
use crate::history::{CallKind, Pace};
use crate::scenario::{Key, Verb};
use crate::shown::{Cause, Shown};

/// The only fault of a run.
struct OnlyFault {
    client: Option<usize>,
    during: Range<Duration>,
    cause: Cause,
}

pub(super) fn check(facts: &Facts<'_>, pace: Pace) -> Vec<Violation> {
    let is_judged = facts.history.store.is_some() && pace.write_interval.is_zero();
    let is_damaged =
        || facts.logs.values().flat_map(|it| &it.writes).any(|it| it.form == Form::Damaged);
    let fault = match facts.hosts.all_faults() {
        [] if is_judged && !is_damaged() => None,
        [only]
            if is_judged
                && !is_damaged()
                && let Some(fault) = OnlyFault::of(*only) =>
        {
            Some(fault)
        }
        _ => return Vec::new(),
    };
    let judge = |span: &CallSpan<'_>| {
        let (at, what) = match &fault {
            Some(fault) => fault.judge(facts, pace, span)?,
            None => bears_a_slow_store(facts, pace, span)?,
        };
        Some(Property::NoFalseBlame.violated(at, format!("{} {what}", span.describe(facts))))
    };
    facts.calls.values().filter_map(judge).collect()
}

impl OnlyFault {
    fn of((at, client, fault): (Duration, Option<usize>, Fault)) -> Option<Self> {
        let cause = match fault {
            Fault::Outage(_) => Cause::Down,
            Fault::Partition(_) => Cause::Silent,
            Fault::Throttle(_) => Cause::Throttled,
            Fault::Denial(_) => Cause::Denied,
            Fault::FalseConflicts(_) => Cause::Contradiction,
            _ => return None,
        };
        Some(Self { client, during: at..at + fault.length()?, cause })
    }

    fn befalls(&self, client: usize) -> bool {
        self.client.is_none_or(|only| only == client)
    }

    fn judge(
        &self,
        facts: &Facts<'_>,
        pace: Pace,
        span: &CallSpan<'_>,
    ) -> Option<(Duration, &'static str)> {
        let is_fast = pace.latency * 10
            < span.call.lease.min(pace.request_timeout).min(Duration::from_secs(1));
        if !is_fast || probes(facts, span) {
            return None;
        }
        let misled = span.shown.iter().find(|(at, shown)| match shown {
            Shown::Blamed(cause) => self.is_all_that_met(facts, span, *at) && *cause != self.cause,
            Shown::StoreError(cause) => self.is_misreported(facts, pace, span, *cause),
            _ => false,
        });
        let misled = misled.map(|(at, _)| (*at, "is not told what is wrong with the store"));
        misled.or_else(|| self.persists(facts, pace, span))
    }

    /// Whether a call that has its lock to itself lies within the fault until then.
    fn is_all_that_met(&self, facts: &Facts<'_>, span: &CallSpan<'_>, until: Duration) -> bool {
        let Some((name, log)) = facts.only_lock(span) else { return false };
        let mut rivals = facts.rivals(span, name, self.during.start..until);
        self.befalls(span.client)
            && self.during.start < span.began
            && until < self.during.end
            && log.during(self.during.start..until).iter().all(|state| state.claims.is_empty())
            && rivals.all(|it| it.verb() == Some(Verb::Inspects))
    }

    fn is_misreported(
        &self,
        facts: &Facts<'_>,
        pace: Pace,
        look: &CallSpan<'_>,
        shown: Option<Cause>,
    ) -> bool {
        let (now, notice) = (look.began, pace.request_timeout + time_to_give_up(pace));
        if now < self.during.start || now > self.during.end + notice || !self.befalls(look.client) {
            return shown.is_some();
        }
        let is_held_up = |span: &CallSpan<'_>| match span.granted.filter(|at| *at <= now) {
            None => span.began + notice < now && self.is_all_that_met(facts, span, now),
            Some(granted) => {
                let mut guards =
                    facts.guards_of_calls().filter(|(_, it)| it.call.number == span.call.number);
                granted.max(self.during.start) + span.call.lease / 3 + notice < now
                    && now < self.during.end
                    && !span.call.manual_renewal
                    && !span.has(Key::RenewFor)
                    && guards.any(|(guard, _)| !guard.grant.detached && now < guard.valid_until())
                    && facts
                        .rivals(span, &span.call.names[0], granted..now)
                        .all(|it| it.verb() == Some(Verb::Inspects))
            }
        };
        let own =
            facts.rivals(look, &look.call.names[0], now..now).filter(|it| it.client == look.client);
        shown != Some(self.cause)
            && own.filter(|it| takes_one_lock(it) && !probes(facts, it)).any(is_held_up)
    }

    /// When a call should have given up on a store that retrying cannot mend, if it had not.
    fn persists(
        &self,
        facts: &Facts<'_>,
        pace: Pace,
        span: &CallSpan<'_>,
    ) -> Option<(Duration, &'static str)> {
        let due = span.began + time_to_give_up(pace);
        let persists = matches!(self.cause, Cause::Denied | Cause::Contradiction)
            && takes_one_lock(span)
            && due < span.answered().min(facts.end())
            && self.is_all_that_met(facts, span, due);
        persists.then_some((due, "goes on asking a store that will never let it write"))
    }
}

/// Eight refusals with their reads and their pauses show that a store contradicts itself.
fn time_to_give_up(pace: Pace) -> Duration {
    Duration::from_secs(5) + pace.latency * 24
}

fn takes_one_lock(span: &CallSpan<'_>) -> bool {
    span.call.names.len() == 1 && span.call.queues_locally
}

/// A first use has more ways to fail.
fn probes(facts: &Facts<'_>, span: &CallSpan<'_>) -> bool {
    let sent = facts.requests(span.client, span.ended());
    sent.iter().any(|it| it.sent >= span.began && it.is_probe())
}

/// A wait on a store that has never answered within half its lease fails after a few round trips, and says why.
fn bears_a_slow_store(
    facts: &Facts<'_>,
    pace: Pace,
    span: &CallSpan<'_>,
) -> Option<(Duration, &'static str)> {
    let due = span.began + pace.latency * 12;
    let is_hopeless = span.call.kind == CallKind::Acquire
        && takes_one_lock(span)
        && span.call.timeout.is_none()
        && span.call.lease < pace.latency
        && pace.latency * 2 < pace.request_timeout
        && !span.has(Key::CancelAfter)
        && !span.has(Key::CancelAt)
        && !facts.replaces_locker(span.client, span.began..due)
        && facts
            .requests(span.client, due)
            .iter()
            .all(|it| it.delivered.is_none_or(|at| at - it.sent > span.call.lease / 2));
    let is_told = |(at, shown): &(Duration, &Shown)| {
        *at <= due && matches!(shown, Shown::Blamed(Cause::TooSlow))
    };
    (is_hopeless && !span.shown.iter().any(is_told))
        .then_some((due, "is not told that the store is too slow for its lease"))
}
