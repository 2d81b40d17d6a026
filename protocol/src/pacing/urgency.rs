//! What a machine's claims need, and how soon.

use std::time::Duration;

use crate::lock::{ClaimState, LocalClaim};
use crate::{Claim, Core, Intent, Mode};

/// Whether this client waits for the record to change.
pub(super) fn is_waiting(core: &Core) -> bool {
    core.claims.iter().any(|local| local.is_waiting() || local.is_upgrading())
        || !core.preemptors.is_empty()
        || core.admin.as_ref().is_some_and(|admin| admin.watches())
}

/// Whether a caller waits no longer than it takes to find out if the lock is free.
pub(super) fn is_on_last_look(core: &Core) -> bool {
    let mut states = core.claims.iter().map(|local| &local.state);
    states.any(|state| matches!(state, ClaimState::Waiting(it) if it.intent == Intent::Once))
}

/// Whether it holds exclusively, and every claim in the record is its own.
pub(super) fn has_lock_to_itself(core: &Core) -> bool {
    let excludes = |local: &LocalClaim| matches!(&local.state, ClaimState::Holding(grant) if grant.mode == Mode::Exclusive);
    core.claims.iter().any(excludes) && claims_of_others(core) == Some(0)
}

/// How many of the record's claims are other clients', if there is a record in view.
pub(super) fn claims_of_others(core: &Core) -> Option<usize> {
    core.record()?.claims.len().checked_sub(core.claims.iter().filter(|local| local.listed).count())
}

fn is_local(core: &Core, claim: &Claim) -> bool {
    core.claims.iter().any(|local| local.id == claim.id)
}

pub(super) fn is_only_holder(core: &Core) -> bool {
    core.record().is_some_and(|record| {
        record.holders().next().is_some() && record.holders().all(|claim| is_local(core, claim))
    })
}

/// The waiters that must each have the lock to themselves before any claim of this client's does.
/// None unless all its claims are plain waiters in the queue.
pub(super) fn turns_ahead(core: &Core) -> impl Iterator<Item = &Claim> {
    let queued = |local: &LocalClaim| {
        local.listed
            && matches!(&local.state, ClaimState::Waiting(waiter) if waiter.intent == Intent::Wait)
    };
    let record =
        core.record().filter(|_| !core.claims.is_empty() && core.claims.iter().all(queued));
    let claims = record.into_iter().flat_map(|record| &record.claims);
    let ahead = claims.take_while(|claim| !is_local(core, claim));
    ahead.filter(|claim| !claim.holds() && claim.mode == Mode::Exclusive)
}

/// Whether all its claims wait outside the record, for want of a place there.
pub(super) fn is_shut_out(core: &Core) -> bool {
    core.claims.iter().all(LocalClaim::is_outside) && core.lacks_places(1)
}

pub(super) fn renewal_due_in(core: &Core, local: &LocalClaim) -> Option<Duration> {
    let safe_lease = local.terms.safe_lease();
    let interval = match &local.state {
        _ if !local.may_renew() => return None,
        ClaimState::Holding(grant) if grant.asked_for.is_some() => return Some(Duration::ZERO),
        ClaimState::Waiting(_) => {
            // A waiter needs half its lease in hand to accept a grant.
            let usual = local.terms.timing.renew_every.min(safe_lease / 2);
            let queued = core.record().and_then(|record| local.find(record, core.writer));
            if core.distrusts_reads() && queued.is_some_and(|it| it.holds() && !it.revoked) {
                return Some(Duration::ZERO);
            }
            let queued = queued.filter(|claim| !claim.holds() && !claim.round_trip.is_zero());
            queued.map_or(usual, |claim| {
                claim.renewal_interval(core.write_interval).min(safe_lease / 3 * 2)
            })
        }
        _ => local.terms.timing.renew_every,
    };
    Some(interval.saturating_sub(safe_lease.saturating_sub(local.lease.left())))
}

/// How long until a holder's renewal is due. Nothing that a waiter needs may hold that up.
pub(crate) fn holder_renews_in(core: &Core) -> Option<Duration> {
    let holders = core.claims.iter().filter(|local| matches!(local.state, ClaimState::Holding(_)));
    holders.filter_map(|local| renewal_due_in(core, local)).min()
}

/// How long until the first guard that renewal could save is lost.
pub(super) fn time_to_renew(core: &Core) -> Option<Duration> {
    let holders = core
        .claims
        .iter()
        .filter(|local| matches!(local.state, ClaimState::Holding(_)) && local.may_renew());
    holders.map(|local| local.lease.left().saturating_sub(local.terms.timing.margin)).min()
}

pub(super) fn shortest_lease(core: &Core) -> Duration {
    core.claims.iter().map(|local| local.terms.timing.lease).min().unwrap_or(Duration::MAX)
}
