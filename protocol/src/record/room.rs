//! Whether a record can take one more claim (rule 8).

use std::time::Duration;

use super::{Claim, MAX_RECORD_BYTES, Record, Tenure};

/// The most claims that one record takes.
pub const MAX_CLAIMS: usize = 1_000;

/// Room for all of a record but its claims, with the longest name and evicted ids.
const HEADER_BYTES: usize = 16 << 10;

/// A store's whole write rate for one key, in the units of [`load`].
const WRITE_RATE: u128 = 1_000_000;

/// The share of the write rate that a claim's heartbeats take.
fn load(claim: &Claim, write_interval: Duration) -> u128 {
    if claim.revoked || claim.tenure != Tenure::Attached {
        return 0;
    }
    write_interval.as_micros() * WRITE_RATE / claim.renew_every.as_micros().max(1)
}

impl Record {
    /// Whether `newcomer` would take the record past its limits of count or size.
    pub(crate) fn is_full_for(&self, newcomer: &Claim) -> bool {
        let size: usize = self.claims.iter().chain([newcomer]).map(Claim::size_bound).sum();
        self.claims.len() >= MAX_CLAIMS || size > MAX_RECORD_BYTES - HEADER_BYTES
    }

    /// How many claims can stay if `newcomer` joins and all heartbeats together are to take at most half
    /// the write rate. Only waiters of a lower rank give way; `None` if that is not enough.
    pub(crate) fn room_for(&self, newcomer: &Claim, write_interval: Duration) -> Option<usize> {
        if write_interval.is_zero() {
            return Some(self.claims.len());
        }
        let spare = (WRITE_RATE / 2).saturating_sub(load(newcomer, write_interval));
        let mut taken: u128 = self.claims.iter().map(|claim| load(claim, write_interval)).sum();
        let mut staying = self.claims.as_slice();
        while taken > spare {
            let (last, rest) = staying.split_last()?;
            if last.holds() || last.rank() >= newcomer.rank() {
                return None;
            }
            taken -= load(last, write_interval);
            staying = rest;
        }
        Some(staying.len())
    }

    /// Queues `newcomer` if there is room. A displaced waiter has no guard, so it loses nothing but
    /// its place.
    ///
    /// One that holds other locks joins even without room, since a deadlock can only be found from
    /// the records (rule 9). Crowding can cost a lease, but an unseen deadlock would last for ever.
    pub(crate) fn join_if_room(&mut self, newcomer: Claim, write_interval: Duration) {
        let holds_others = !newcomer.holding().is_empty();
        let room = self.room_for(&newcomer, write_interval);
        if let Some(staying) = room.or(holds_others.then_some(self.claims.len()))
            && !self.is_full_for(&newcomer)
        {
            self.claims.truncate(staying);
            self.join(newcomer);
        }
    }
}
