//! No period succeeds twice, unless its runner died, lost the lock, or was told that its success could not be
//! recorded. One with no retry runs once whatever happens. A period is skipped only after such a run.

use leasehold::ErrorKind;

use super::facts::{CallSpan, Facts};
use super::{Property, Violation};
use crate::history::Outcome;

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let runs: Vec<_> = facts.calls.values().filter(|span| span.call.period.is_some()).collect();
    let judge = |span: &&CallSpan<'_>| {
        let (period, retries) = span.call.period.as_ref()?;
        let mut others = runs.iter().filter(|other| {
            other.call.number != span.call.number
                && other.call.names.iter().min() == span.call.names.iter().min()
                && other.call.period.as_ref().is_some_and(|(other, _)| other == period)
        });
        let is_last = |other: &CallSpan<'_>| {
            !retries || other.call.period.as_ref().is_some_and(|(_, it)| !it)
        };
        let (at, what) = if let Some(at) = span.granted {
            let forbids = |other: &&&CallSpan<'_>| {
                other.granted.is_some_and(|it| it < at) && is_last(other)
                    || kept_its_lock(facts, other, span)
            };
            let last = others.find(forbids).filter(|it| !facts.is_purged(&it.call.names[0]))?;
            (at, format!("runs again after {}", facts.name_of(last.client)))
        } else {
            let at = span.ended();
            let excuses = |it: &&CallSpan<'_>| {
                it.began <= at && is_last(it) || it.succeeded.is_some_and(|it| it <= at)
            };
            (span.error()? == ErrorKind::AlreadyDone && !others.any(excuses)).then_some(())?;
            (at, "is skipped, although it has not been run".to_owned())
        };
        let detail = format!("{}'s period {period} {what}", facts.name_of(span.client));
        Some(Property::OncePerPeriod.violated(at, detail))
    };
    runs.iter().filter_map(judge).collect()
}

/// Whether `first` succeeded, and had the lock until its own client let go of it, before `next` was granted.
fn kept_its_lock(facts: &Facts<'_>, first: &CallSpan<'_>, next: &CallSpan<'_>) -> bool {
    let (Some(succeeded), Some(granted)) = (first.succeeded, next.granted) else { return false };
    let is_confirmed = matches!(first.finished, Some((at, Outcome::Done)) if at < next.began);
    let mut guards =
        facts.guards_of_calls().filter(|(_, span)| span.call.number == first.call.number);
    let was_released = guards.all(|(guard, _)| {
        let Some(log) = facts.logs.get(&*guard.grant.name) else { return false };
        let removal = log.tenancy(guard.grant.token).and_then(|held| log.writes.get(held.end));
        removal.is_some_and(|it| {
            it.client == Some(first.client)
                && succeeded <= it.sent
                && !facts.may_run_out_recording(guard, first, it.sent)
        }) && facts.broken_at(guard.grant).is_none()
    });
    let was_told = first.error() == Some(ErrorKind::Unavailable)
        && first.ended() >= succeeded + first.call.lease / 2;
    is_confirmed || (succeeded < granted && was_released && !was_told)
}
