//! A holder is told how its hold ended: by its guard, by its release and by events, and all agree with the records.

use leasehold::{ErrorKind, LostReason};

use super::facts::{CallSpan, Facts, Guard};
use super::{Property, Violation};
use crate::scenario::{Key, Verb};
use crate::shown::{News, Shown};

pub(super) fn check(facts: &Facts<'_>) -> Vec<Violation> {
    let judge = |(guard, span): (&Guard<'_>, &CallSpan<'_>)| {
        let (name, log) = facts.only_lock(span)?;
        let releases = matches!(span.verb()?, Verb::Acquires | Verb::Tries | Verb::Campaigns)
            && ![Key::Dropping, Key::Detaching, Key::Then, Key::Upgrading, Key::Downgrading]
                .iter()
                .any(|key| span.has(*key));
        let (token, (at, reason)) = (guard.grant.token, guard.ended.filter(|_| releases)?);
        let is_revoked = || log.writes.iter().any(|it| it.has_revoked(token));
        let (was_lost, is_told_lost) =
            (reason != LostReason::Released, span.error() == Some(ErrorKind::Lost));
        let what = match reason {
            LostReason::Revoked if !is_revoked() => {
                "loses its guard to a revocation that there was not"
            }
            LostReason::HeldTooLong if span.call.hold_at_most.is_none() => {
                "loses its guard to a limit that it did not set"
            }
            _ if was_lost && at < span.let_go() && span.is_done() => {
                "releases a lost guard, and is not told"
            }
            _ if !was_lost
                && is_told_lost
                && !facts.was_broken(name, token)
                && span.ended() < guard.promised =>
            {
                "is told that a guard was lost, and it was not"
            }
            _ => misreported(facts, (guard, span), was_lost, is_revoked)?,
        };
        let detail = format!("{} {what}", span.describe(facts));
        Some(Property::TrueAnswer.violated(span.ended().min(facts.end()), detail))
    };
    facts.guards_of_calls().filter_map(judge).collect()
}

fn misreported(
    facts: &Facts<'_>,
    (guard, span): (&Guard<'_>, &CallSpan<'_>),
    was_lost: bool,
    is_revoked: impl Fn() -> bool,
) -> Option<&'static str> {
    let events = span.shown.iter().find_map(|(_, shown)| match shown {
        Shown::Events(events) => Some(events),
        _ => None,
    })?;
    let knew = span.shown.iter().any(|(_, it)| matches!(it, Shown::Guard { revoked: true, .. }));
    let count = |news| events.iter().filter(|it| **it == news).count();
    let is_late = facts.may_run_out_recording(guard, span, span.ended());
    let is_true = events.first() == Some(&News::Granted)
        && count(News::Granted) == 1
        && (usize::from(knew)..=usize::from(is_revoked())).contains(&count(News::Revoked))
        && (!was_lost || count(News::Lost) == 1)
        && (!span.is_done() || is_late || events.last() == Some(&News::Released));
    (!is_true).then_some("has events that do not tell how its hold went")
}
