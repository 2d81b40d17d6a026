//! When a client holds a write back, so that a slower client's write can land (rule 8).
//!
//! A write succeeds only on the latest version, so every write that lands was weighed against the
//! claims and the reservation that the record really had.

use std::time::Duration;

use super::joining::has_no_other_business;
use super::urgency::{is_on_last_look, shortest_lease};
use crate::lock::{ClaimState, LocalClaim};
use crate::rare::Unused;
use crate::{Claim, Core, Record, Reservation};

/// No reservation is waited for longer than this, or than half a lease.
const LONGEST_RESERVATION: Duration = Duration::from_secs(30);

/// A link is slow if a lease is shorter than this many of its round trips.
const SLOW_LINK: u32 = 75;
const SHORT_QUEUE: usize = 3;

/// The time for a write that is on its way to fail, and for a read and another write to follow it.
pub(super) fn time_to_land(round_trip: Duration, write_interval: Duration) -> Duration {
    round_trip.saturating_mul(5).saturating_add(write_interval * 2)
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct GiveWay {
    /// Waiters' renewals can fall due one after another, so a write waits only for the first of them.
    limit: Option<Duration>,
    /// Since when the write has waited.
    since: Option<Duration>,
    /// The reservation in the record, and when this client stops waiting for it.
    reservation: Option<(Reservation, Duration)>,
}

/// What is at stake for a client. It gives way to those above it, and to equals that are much farther.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stake {
    Nothing,
    /// A waiter's renewal is due, or a holder has a release to make, which the whole queue waits for.
    Place,
    /// A holder's renewal is due.
    Lease,
}

impl Unused for GiveWay {
    const UNUSED: &Self = &Self { limit: None, since: None, reservation: None };
}

impl GiveWay {
    /// Until when the write that is due must wait, if there is one and it must.
    pub(super) fn until(
        &mut self,
        core: &Core,
        renew: bool,
        now: Duration,
        latency: Duration,
    ) -> Option<Duration> {
        let record = core.record()?;
        let is_own = |claim: &&Claim| claim.heartbeat.writer == core.writer;
        let mut reserved = self.reserved_until(core, record, now);
        let own = record.claims.iter().filter(is_own).filter(|claim| claim.renews());
        let due_in = |claim: &Claim| due_at(claim).saturating_sub(claim.stamp.until(core.wall));
        let stake = |claim: &Claim| match renew || due_in(claim) <= latency {
            true => Stake::of(claim),
            false if claim.holds() => Stake::Place,
            false => Stake::Nothing,
        };
        let stake = own.clone().map(stake).max().unwrap_or(Stake::Nothing);
        if let Some(due_in) = own.map(due_in).min() {
            reserved = reserved.min(now + due_in.saturating_sub(latency));
        }
        let waited = now - self.since.unwrap_or(now);
        let [holders, waiters] = [Stake::Lease, Stake::Place].map(|theirs| {
            let others = record.claims.iter().filter(|it| !is_own(it) && Stake::of(it) == theirs);
            let at_risk = others.filter(|it| is_at_risk(it, stake, core, latency));
            now + at_risk
                .map(|claim| awaited_for(claim, core, latency, waited))
                .max()
                .unwrap_or_default()
        });
        let holders = holders.max(now + backlog_awaited_for(core, record, latency));
        if reserved.max(holders).max(waiters) <= now
            || cannot_wait(core, record)
            || !core.would_write(renew)
        {
            (self.limit, self.since) = (None, None);
            return None;
        }
        self.since.get_or_insert(now);
        self.limit = (waiters > now).then(|| self.limit.unwrap_or(waiters));
        Some(reserved.max(holders).max(waiters.min(self.limit.unwrap_or(now))))
    }

    /// Older clients keep a reservation in the record when they write, so each is waited for only once.
    fn reserved_until(&mut self, core: &Core, record: &Record, now: Duration) -> Duration {
        let theirs = record.reservation.filter(|it| it.writer != core.writer);
        if self.reservation.map(|(reservation, _)| reservation) != theirs {
            let longest = LONGEST_RESERVATION.min(shortest_lease(core) / 2);
            self.reservation = theirs.map(|it| (it, now + it.time.min(longest)));
        }
        self.reservation.map_or(now, |(_, until)| until)
    }
}

impl Stake {
    fn of(claim: &Claim) -> Self {
        if claim.holds() { Self::Lease } else { Self::Place }
    }
}

/// Whether a guard has less than half its lease left to renew in, or one of the next in turn has less than a
/// quarter, or a caller's time is up.
fn cannot_wait(core: &Core, record: &Record) -> bool {
    let is_next = |local: &LocalClaim| {
        let next = record.waiters().take(SHORT_QUEUE);
        record.holders().chain(next).any(|claim| claim.id == local.id)
    };
    is_on_last_look(core)
        || core.claims.iter().any(|local| {
            let (left, lease) = (local.lease.left(), local.terms.safe_lease());
            match &local.state {
                ClaimState::Holding(_) => local.may_renew() && left < lease / 2,
                ClaimState::Waiting(_) => left < lease / 4 && is_next(local),
                _ => false,
            }
        })
}

/// Whether this client's writes could keep defeating the renewal of `claim`, and should not.
fn is_at_risk(claim: &Claim, stake: Stake, core: &Core, latency: Duration) -> bool {
    let is_above = Stake::of(claim) > stake;
    let can_lose = claim.round_trip * 2 >= latency || !core.write_interval.is_zero();
    let is_farther = Stake::of(claim) == stake && claim.round_trip >= latency * 2;
    !claim.round_trip.is_zero() && claim.renews() && ((is_above && can_lose) || is_farther)
}

/// For how much longer a newcomer stays out of a queue that is too slow to keep up with its renewals.
/// It has no turn to lose there, and every claim that joins makes that worse.
fn backlog_awaited_for(core: &Core, record: &Record, latency: Duration) -> Duration {
    let only_joins = |local: &LocalClaim| {
        local.is_outside() && has_no_other_business(local) && local.terms.holding().is_empty()
    };
    if record.claims.len() <= SHORT_QUEUE
        || core.admin.is_some()
        || !core.claims.iter().all(only_joins)
    {
        return Duration::ZERO;
    }
    let slow =
        record.claims.iter().filter(|it| it.renews() && it.round_trip * SLOW_LINK > it.lease);
    let waits = slow.map(|claim| {
        let watched = core.watches.left(&claim.id).unwrap_or_default();
        let left = watched.min(claim.lease.saturating_sub(claim.stamp.until(core.wall)));
        if claim.lease - left + latency >= due_at(claim) { left } else { Duration::ZERO }
    });
    waits.max().unwrap_or_default()
}

/// The age at which a heartbeat is renewed. A waiter that is granted later than that renews at once.
fn due_at(claim: &Claim) -> Duration {
    claim.renewal_interval().max(claim.stamp.until(claim.since).min(claim.lease))
}

/// For how much longer the renewal of `claim` is waited for. Its client may be dead, so that is for a few
/// round trips when it falls due, and again when two thirds of the lease are gone.
fn awaited_for(claim: &Claim, core: &Core, latency: Duration, waited: Duration) -> Duration {
    let window = time_to_land(claim.round_trip.min(claim.lease / 10), core.write_interval);
    // Wall clocks may be wrong, and a watch may have begun late, so either will do. Once this client
    // has waited through a renewal its watch is right, and a wrong clock must not hold it back for ever.
    let left = core.watches.left(&claim.id).filter(|left| !left.is_zero());
    let heeds_stamp = claim.stamp <= core.wall && waited < claim.renewal_interval();
    let stamped = heeds_stamp.then(|| claim.stamp.until(core.wall));
    let ages = left.map(|left| claim.lease.saturating_sub(left)).into_iter().chain(stamped);
    let waits = ages.flat_map(|age| {
        let opened = [due_at(claim), claim.lease / 3 * 2].into_iter();
        opened
            .filter(move |at| age + latency >= *at)
            .map(move |at| (at + window).saturating_sub(age))
    });
    waits.max().unwrap_or_default()
}
