//! What the clients' sets are kept apart by.

use std::cmp::Reverse;

use leasehold_protocol::{Claim, Token};

use crate::check::bounds::{Bounds, MAX_CLAIMS, MAX_CLIENTS, claim_bit, node_of};
use crate::check::intern::Id;
use crate::check::state::State;
use crate::check::world::World;

/// All of a state but its clients, and a little of its past. Whatever past is kept, the search is sound.
/// This much spares it false alarms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Place {
    pub(super) shared: Id,
    /// For how many ticks each claim's heartbeat has been in the record, until no guard can last so long.
    /// That keeps a holder whose guard is valid apart from a waiter that may evict it.
    ages: [u8; MAX_CLIENTS * MAX_CLAIMS],
    /// Each client's latest heartbeat to have landed. That keeps it from starting afresh for ever.
    heartbeats: [u8; MAX_CLIENTS],
}

/// Rises along nearly every step, so that a place is mostly explored once, when all has reached it.
pub(super) type Rank = (u8, u8, Token, Reverse<usize>, Reverse<usize>, u8);

impl Place {
    pub(super) fn first(shared: Id) -> Self {
        Self { shared, ages: [0; _], heartbeats: [0; _] }
    }

    pub(super) fn ticked(mut self, world: &World, state: &State) -> Self {
        let Bounds { lease, ticks_per_lease, .. } = world.tables.bounds;
        for claim in claims(world, state) {
            let oldest = (claim.lease * ticks_per_lease).div_duration_f64(lease).ceil() as u8 + 1;
            self.ages[slot(claim)] = oldest.min(self.ages[slot(claim)] + 1);
        }
        self
    }

    /// After a step from `before` to `after`, whose shared part has the id `shared`.
    pub(super) fn moved(self, world: &World, before: &State, after: &State, shared: Id) -> Self {
        let mut next = Self { shared, ages: [0; _], ..self };
        for claim in claims(world, after) {
            let is_same = |old: &Claim| old.id == claim.id && old.heartbeat == claim.heartbeat;
            if claims(world, before).iter().any(is_same) {
                next.ages[slot(claim)] = self.ages[slot(claim)];
            }
            let latest = &mut next.heartbeats[node_of(&claim.id)];
            *latest = (claim.heartbeat.count as u8).max(*latest);
        }
        next
    }

    pub(super) fn rank(&self, world: &World, state: &State) -> Rank {
        let ticks = state.clocks.unwrap_or_default().ticks;
        (
            state.faults_used,
            self.heartbeats.iter().sum(),
            world.tables.ledgers.value(state.ledger).highest,
            Reverse(claims(world, state).len()),
            Reverse(state.late.iter().flatten().count()),
            self.ages.iter().sum::<u8>() + ticks,
        )
    }
}

fn claims<'a>(world: &'a World, state: &State) -> &'a [Claim] {
    world.tables.ledgers.value(state.ledger).claims()
}

fn slot(claim: &Claim) -> usize {
    claim_bit(&claim.id).trailing_zeros() as usize
}
