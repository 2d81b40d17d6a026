//! What a machine's claims need, and how soon.

use std::time::Duration;

use crate::machine::{Own, Stage};
use crate::{Claim, Core, Intent, Mode};

/// Whether this client waits for the record to change.
pub(super) fn is_waiting(core: &Core) -> bool {
    core.own.iter().any(|own| matches!(own.stage, Stage::Seeking(_)))
        || core.mission.as_ref().is_some_and(|mission| mission.watches())
}

/// Whether it holds exclusively, and every claim in the record is its own.
pub(super) fn has_lock_to_itself(core: &Core) -> bool {
    let excludes =
        |own: &Own| matches!(own.stage, Stage::Holding(_)) && own.terms.mode == Mode::Exclusive;
    core.own.iter().any(excludes) && claims_of_others(core) == Some(0)
}

/// How many of the record's claims are other clients', if there is a record in view.
pub(super) fn claims_of_others(core: &Core) -> Option<usize> {
    core.record()?.claims.len().checked_sub(core.own.iter().filter(|own| own.listed).count())
}

fn is_own(core: &Core, claim: &Claim) -> bool {
    core.own.iter().any(|own| own.id == claim.id)
}

pub(super) fn is_only_holder(core: &Core) -> bool {
    core.record().is_some_and(|record| {
        record.holders().next().is_some() && record.holders().all(|claim| is_own(core, claim))
    })
}

/// The waiters that must each have the lock to themselves before any claim of this client's does.
/// None unless all its claims are plain waiters in the queue.
pub(super) fn turns_ahead(core: &Core) -> impl Iterator<Item = &Claim> {
    let queued = |own: &Own| {
        own.listed && matches!(&own.stage, Stage::Seeking(seek) if seek.intent == Intent::Wait)
    };
    let record = core.record().filter(|_| !core.own.is_empty() && core.own.iter().all(queued));
    let claims = record.into_iter().flat_map(|record| &record.claims);
    let ahead = claims.take_while(|claim| !is_own(core, claim));
    ahead.filter(|claim| !claim.holds() && claim.mode == Mode::Exclusive)
}

pub(super) fn beat_due_in(own: &Own) -> Option<Duration> {
    let safe_lease = own.terms.safe_lease();
    let interval = match &own.stage {
        _ if !own.may_beat() => return None,
        Stage::Holding(grant) if grant.asked_for.is_some() => return Some(Duration::ZERO),
        // A waiter needs half its lease in hand to accept a grant.
        Stage::Seeking(_) => own.terms.timing.renew_every.min(safe_lease / 2),
        _ => own.terms.timing.renew_every,
    };
    Some(interval.saturating_sub(safe_lease.saturating_sub(own.lease.left())))
}

/// How long until the first guard that renewal could save is lost.
pub(super) fn time_to_renew(core: &Core) -> Option<Duration> {
    let holders =
        core.own.iter().filter(|own| matches!(own.stage, Stage::Holding(_)) && own.may_beat());
    holders.map(|own| own.lease.left().saturating_sub(own.terms.timing.margin)).min()
}

pub(super) fn shortest_lease(core: &Core) -> Duration {
    core.own.iter().map(|own| own.terms.timing.lease).min().unwrap_or(Duration::MAX)
}
