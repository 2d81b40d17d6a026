//! Whether a record can take one more claim (rule 8).

use std::time::Duration;

use super::{Claim, Mode, Record};

/// The most claims that one record takes.
pub const MAX_CLAIMS: usize = 1_000;

/// The most waiters that queue in a record. The rest wait outside it, and only read.
const MAX_WAITERS: usize = 24;
/// A write fails if another lands during its round trip. So there are more than this many waiters only
/// while their renewals keep the record busy for at most this share of the time.
const BUSY_LIMITS: [(usize, f64); 2] = [(2, 0.4), (16, 0.1)];

/// Room for all of a record but its claims, with the longest name, evicted ids and notices.
const HEADER_BYTES: usize = 16 << 10;

/// A store's whole write rate for one key, in the units of [`load`].
const WRITE_RATE: u128 = 1_000_000;

/// How much a store lets one record take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Capacity {
    /// The least time between two writes.
    pub(crate) write_interval: Duration,
    pub(crate) max_bytes: usize,
}

/// The share of the write rate that a claim's heartbeats take.
fn load(claim: &Claim, write_interval: Duration) -> u128 {
    let load = write_interval.as_micros() * WRITE_RATE / claim.renew_every.as_micros().max(1);
    if claim.renews() { load } else { 0 }
}

/// The share of the time for which a waiter's renewals keep the record busy. A slow link counts about
/// double, which leaves its renewals time to wait for each other.
fn busy_share(claim: &Claim) -> f64 {
    let slow = claim.lease / 16 * 5;
    let interval = if claim.is_slow() { slow } else { claim.renewal_interval(Duration::ZERO) };
    claim.round_trip.div_duration_f64(interval.max(Duration::from_millis(1)))
}

/// Whether these waiters are too many for one record, with `more` that each take `share` besides.
fn is_crowd(waiters: &[Claim], more: usize, share: f64) -> bool {
    let count = waiters.len() + more;
    // One write renews all of a client's claims.
    let writers = waiters.iter().enumerate().filter(|(place, claim)| {
        waiters[..*place].iter().all(|other| other.heartbeat.writer != claim.heartbeat.writer)
    });
    let busy = || writers.map(|(_, claim)| busy_share(claim)).sum::<f64>() + share * more as f64;
    let limit = BUSY_LIMITS.iter().rfind(|(most, _)| count > *most);
    count > MAX_WAITERS || limit.is_some_and(|(_, limit)| busy() > *limit)
}

impl Record {
    /// A size that it stays within through any renewals, grants and revocations.
    fn size_bound(&self) -> usize {
        HEADER_BYTES + self.claims.iter().map(Claim::size_bound).sum::<usize>()
    }

    /// Whether `newcomer` would take the record past its limits of count or size.
    pub(crate) fn is_full_for(&self, newcomer: &Claim, max_bytes: usize) -> bool {
        self.claims.len() >= MAX_CLAIMS || self.size_bound() + newcomer.size_bound() > max_bytes
    }

    /// Whether it has grown so far since `before` that a later renewal or grant might not fit.
    pub(crate) fn has_outgrown(&self, before: &Self, max_bytes: usize) -> bool {
        self.size_bound() > max_bytes.max(before.size_bound())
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

    /// Whether the queue has this many places for the likes of `newcomer`. Only those who would be ahead
    /// of it count.
    ///
    /// One that holds other locks always has a place, since a deadlock can only be found from the records
    /// (rule 9). There is also one spare place, for a client that the next write is reserved for.
    pub(crate) fn has_places(&self, newcomer: &Claim, places: usize) -> bool {
        let (ahead, writer) = (&self.claims[..self.place_of(newcomer)], newcomer.heartbeat.writer);
        let waiters = &ahead[ahead.partition_point(Claim::holds)..];
        let renews_anyway = waiters.iter().any(|claim| claim.heartbeat.writer == writer);
        !is_crowd(waiters, places, if renews_anyway { 0.0 } else { busy_share(newcomer) })
            || Mode::can_share(ahead.iter().chain([newcomer]).map(Claim::blocking_mode))
            || !newcomer.holding().is_empty()
            || (self.reservation.is_some_and(|it| it.writer == writer)
                && !is_crowd(waiters, 0, 0.0))
    }

    /// Queues `newcomer` if there is room, and returns whether there was. It may displace waiters of a
    /// lower rank, which have no guard, and so lose nothing but their place.
    ///
    /// One that holds other locks joins even beyond the store's write rate. Crowding can cost a lease,
    /// but an unseen deadlock would last for ever.
    pub(crate) fn join_if_room(&mut self, newcomer: Claim, capacity: Capacity) -> bool {
        let holds_others = !newcomer.holding().is_empty();
        let room = self.room_for(&newcomer, capacity.write_interval);
        let Some(staying) = room.or(holds_others.then_some(self.claims.len())) else {
            return false;
        };
        if !self.has_places(&newcomer, 1) || self.is_full_for(&newcomer, capacity.max_bytes) {
            return false;
        }
        let rank = newcomer.rank();
        // One that holds other locks would only join again, behind later arrivals.
        self.claims.extract_if(staying.., |claim| claim.holding().is_empty()).for_each(drop);
        self.join(newcomer);
        let waiters = &self.claims[self.claims.partition_point(Claim::holds)..];
        let may_displace = |last: &Claim| last.rank() < rank && last.holding().is_empty();
        if waiters.last().is_some_and(may_displace) && is_crowd(waiters, 0, 0.0) {
            self.claims.pop();
        }
        true
    }
}
