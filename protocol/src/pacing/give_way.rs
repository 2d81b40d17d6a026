//! When a client holds a write back, so that a more urgent one can land (rule 8).
//!
//! A write succeeds only on the latest version, so every write that lands was weighed against the
//! claims and the reservation that the record really had.

use std::cmp::Ordering;
use std::time::Duration;

use super::joining::only_joins;
use super::urgency::{is_on_last_look, shortest_lease};
use crate::lock::ClaimState;
use crate::rare::Unused;
use crate::{Claim, Core, Record, Reservation, WallTime};

/// No reservation is waited for longer than this, or than half a lease.
const LONGEST_RESERVATION: Duration = Duration::from_secs(30);
/// This many waiters keep a lock busy.
const ENOUGH_WAITERS: usize = 2;

/// The time for a write that is on its way to fail, and for a read and another write to follow it.
pub(super) fn time_to_land(round_trip: Duration, write_interval: Duration) -> Duration {
    round_trip.saturating_mul(5).saturating_add(write_interval * 2)
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct GiveWay {
    /// Waiters' renewals can fall due one after another, so most writes wait only for the first of them.
    limit: Option<Duration>,
    /// Since when the write has waited.
    since: Option<Duration>,
    /// The reservation in the record, and when this client stops waiting for it.
    reservation: Option<(Reservation, Duration)>,
    /// The stamp of the latest write, and when this client first saw it.
    last_write: Option<(WallTime, Duration)>,
}

/// What is at stake in a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stake {
    Nothing,
    /// A release, where renewals have no time to race with it.
    Release,
    /// A renewal, or else a release, which the whole queue waits for.
    Renewal,
    /// A holder's renewal. If time is tight, only one that is late.
    Lease,
}

/// The write that this client would make.
struct Pending<'a> {
    core: &'a Core,
    record: &'a Record,
    latency: Duration,
    renews: bool,
    /// Some claim has a slow link, so writes take turns where they would otherwise race.
    is_tight: bool,
    /// Several have, so not every renewal may land in time. A holder's then comes before a waiter's place.
    is_strained: bool,
    /// How long it has been held back.
    waited: Duration,
    /// How long nobody has written.
    quiet_for: Duration,
}

impl Unused for GiveWay {
    const UNUSED: &Self = &Self { limit: None, since: None, reservation: None, last_write: None };
}

impl GiveWay {
    /// Until when the write that is due must wait, if there is one and it must.
    pub(super) fn until(
        &mut self,
        core: &Core,
        renews: bool,
        now: Duration,
        latency: Duration,
    ) -> Option<Duration> {
        // Nobody is granted an unchecked record until somebody writes.
        let record = core.record().filter(|record| record.checked)?;
        self.last_write.take_if(|(stamp, _)| *stamp != record.updated);
        let quiet_for = now - self.last_write.get_or_insert((record.updated, now)).1;
        let reserved = self.reserved_for(core, record, now);
        if !core.may_edit(renews) {
            (self.limit, self.since) = (None, None);
            return None;
        }
        let waited = now - self.since.unwrap_or(now);
        let slow = record.claims.iter().filter(|claim| claim.renews() && claim.is_slow()).count();
        let (is_tight, is_strained) = (slow > 0, slow > 1);
        let pending =
            Pending { core, record, latency, renews, is_tight, is_strained, waited, quiet_for };

        let reserved = reserved.min(pending.late_in());
        let stake = pending.stake();
        let holders = pending.awaits_renewals(stake, record.holders());
        let mut waiters = pending.awaits_renewals(stake, record.waiters());
        let takes_its_turn = is_tight && (renews || only_joins(core));
        let is_limited = !takes_its_turn && !waiters.is_zero();
        let limit = is_limited.then(|| self.limit.unwrap_or(now + waiters));
        if let Some(at) = limit {
            waiters = waiters.min(at.saturating_sub(now));
        }

        let wait = reserved.max(waiters).max(pending.awaits_release());
        let keeps_place = !is_strained || pending.is_next();
        let wait = wait.min(pending.can_wait(true)).max(holders.min(pending.can_wait(keeps_place)));
        if (wait.is_zero() && !is_limited) || !core.would_write(renews) {
            (self.limit, self.since) = (None, None);
            return None;
        }
        (self.limit, self.since) = (limit, self.since.or(Some(now)));
        Some(now + wait)
    }

    /// Older clients keep a reservation in the record when they write, so each is waited for only once.
    fn reserved_for(&mut self, core: &Core, record: &Record, now: Duration) -> Duration {
        // Its client has long since gone. A clock that is this far out costs only fairness.
        let is_stale = record.is_older_than(LONGEST_RESERVATION * 2, core.wall);
        let theirs = record.reservation.filter(|it| it.writer != core.writer && !is_stale);
        if self.reservation.map(|(reservation, _)| reservation) != theirs {
            let longest = LONGEST_RESERVATION.min(shortest_lease(core) / 2);
            self.reservation = theirs.map(|it| (it, now + it.time.min(longest)));
        }
        self.reservation.map_or(Duration::ZERO, |(_, until)| until.saturating_sub(now))
    }
}

impl Pending<'_> {
    fn is_own(&self, claim: &Claim) -> bool {
        claim.heartbeat.writer == self.core.writer
    }

    fn own_claims(&self) -> impl Iterator<Item = &Claim> {
        self.record.claims.iter().filter(|claim| self.is_own(claim) && claim.renews())
    }

    /// The first waiter may be granted at any moment. If it were then evicted, the next holder would be told
    /// of an unclean end.
    fn is_next(&self) -> bool {
        self.record.waiters().next().is_some_and(|first| self.is_own(first))
    }

    fn is_reserved(&self) -> bool {
        self.record.reservation.is_some_and(|it| it.writer == self.core.writer)
    }

    /// The age at which a heartbeat is renewed. A waiter that is granted later than that renews at once.
    fn due_at(&self, claim: &Claim) -> Duration {
        let granted_at = claim.stamp.until(claim.since).min(claim.lease);
        claim.renewal_interval(self.core.write_interval).max(granted_at)
    }

    fn late_at(&self, claim: &Claim) -> Duration {
        self.due_at(claim).max(claim.lease / 2)
    }

    /// The age of a heartbeat when a write that is sent now would land, by wall clocks.
    fn age(&self, claim: &Claim) -> Duration {
        claim.stamp.until(self.core.wall) + self.latency
    }

    /// For how long this client has watched a heartbeat of somebody else's, up to its lease.
    fn watched(&self, claim: &Claim) -> Option<Duration> {
        self.core.watches.left(&claim.id).map(|left| claim.lease.saturating_sub(left))
    }

    /// How long until the renewal of one of its own claims is late.
    fn late_in(&self) -> Duration {
        let times = self.own_claims().map(|it| self.late_at(it).saturating_sub(self.age(it)));
        times.min().unwrap_or(Duration::MAX)
    }

    fn stake(&self) -> Stake {
        let stake = |claim| match self.renews || self.age(claim) >= self.due_at(claim) {
            true => self.stake_of_renewal(claim),
            false if claim.holds() && self.is_tight => Stake::Release,
            false if claim.holds() => Stake::Renewal,
            false => Stake::Nothing,
        };
        self.own_claims().map(stake).max().unwrap_or(Stake::Nothing)
    }

    fn stake_of_renewal(&self, claim: &Claim) -> Stake {
        let is_late = || {
            let watched = self.watched(claim).unwrap_or_default() + self.latency;
            self.age(claim).max(watched) >= claim.lease / 2
        };
        if claim.holds() && (!self.is_tight || is_late()) { Stake::Lease } else { Stake::Renewal }
    }

    /// For how much longer it can be held back. A guard keeps half its lease to renew in, and a waiter
    /// that `keeps_place` the time to land a write.
    fn can_wait(&self, keeps_place: bool) -> Duration {
        if is_on_last_look(self.core) {
            return Duration::ZERO;
        }
        let renewed = self.core.claims.iter().filter(|local| local.may_renew());
        let renewed = renewed.filter(|local| keeps_place || !local.is_waiting());
        let spare = renewed.map(|local| {
            let lease = local.terms.safe_lease();
            let needed = match local.state {
                ClaimState::Holding(_) => lease / 2,
                _ => time_to_land(self.latency, self.core.write_interval).max(lease / 8),
            };
            local.lease.left().saturating_sub(needed)
        });
        spare.min().unwrap_or(Duration::MAX)
    }

    /// Where writes are rationed, a join that lengthens the queue would take the turn of a release.
    fn awaits_release(&self) -> Duration {
        let (core, mut waiters) = (self.core, self.record.waiters());
        let goes_first =
            |first: &Claim| core.claims.iter().any(|local| local.terms.priority > first.priority);
        let can_wait = !core.write_interval.is_zero()
            && waiters.clone().count() >= ENOUGH_WAITERS
            && only_joins(core)
            && !waiters.next().is_some_and(goes_first)
            && !self.is_reserved();
        let window = core.write_interval * 2;
        // A slow poll may first show a write when the release has already had its chance.
        let is_recent = self.record.updated.until(core.wall) < window;
        if can_wait && is_recent { window.saturating_sub(self.quiet_for) } else { Duration::ZERO }
    }

    fn awaits_renewals<'c>(
        &self,
        stake: Stake,
        claims: impl Iterator<Item = &'c Claim>,
    ) -> Duration {
        let others =
            claims.filter(|it| !self.is_own(it) && it.renews() && !it.round_trip.is_zero());
        let awaited = others.filter(|it| self.yields_to(it, stake) && !self.is_given_up(it));
        awaited.map(|it| self.awaits_renewal(it)).max().unwrap_or_default()
    }

    /// Once a holder may be evicted, the lock stands unused, so no claim that has run out is waited for. The
    /// exception has only just been granted: it may be alive, and evicting it would tell of an unclean end.
    fn is_given_up(&self, claim: &Claim) -> bool {
        let is_dead = |it: &Claim| self.core.watches.dead(self.core.wall).any(|id| *id == it.id);
        let is_just_granted =
            || claim.holds() && claim.since.until(self.core.wall) < self.time_to_renew(claim);
        is_dead(claim) && self.record.holders().any(is_dead) && !is_just_granted()
    }

    fn time_to_renew(&self, claim: &Claim) -> Duration {
        time_to_land(claim.round_trip.min(claim.lease / 10), self.core.write_interval)
    }

    /// Whether it could defeat the renewal of `claim`, and should not. Among equal stakes a client that is
    /// twice as far goes first, and otherwise, if time is tight, the lease that ends first.
    fn yields_to(&self, claim: &Claim, stake: Stake) -> bool {
        let can_lose = claim.round_trip * 2 >= self.latency;
        let ends_first = || {
            self.is_tight && self.own_claims().all(|it| claim.wall_deadline() < it.wall_deadline())
        };
        match self.stake_of_renewal(claim).cmp(&stake) {
            _ if self.can_slip_in_before(claim) => false,
            Ordering::Greater => can_lose || !self.core.write_interval.is_zero(),
            Ordering::Equal => claim.round_trip >= self.latency * 2 || can_lose && ends_first(),
            Ordering::Less => false,
        }
    }

    /// Just after a write, a far client has to look again anyway. So a late renewal from nearby costs it
    /// little then, and would cost it a whole attempt later.
    fn can_slip_in_before(&self, claim: &Claim) -> bool {
        let since_write = self.record.updated.until(self.core.wall).max(self.quiet_for);
        self.renews
            && self.core.write_interval.is_zero()
            && self.late_in().is_zero()
            && claim.is_slow()
            && !(self.is_strained && self.stake_of_renewal(claim) == Stake::Lease)
            && (since_write + self.latency) * 2 < claim.round_trip
    }

    /// For how much longer the renewal of `claim` is waited for. Its client may be dead, so that is for a
    /// few round trips when it falls due, and again when two thirds of the lease are gone. A slow link has
    /// time for few tries, so once it is late it is also waited for after every write. Newcomers do the same
    /// for a holder that was granted with little of its lease left.
    fn awaits_renewal(&self, claim: &Claim) -> Duration {
        let Core { wall, write_interval, .. } = *self.core;
        let window = self.time_to_renew(claim);
        // Wall clocks may be wrong, and a watch may have begun late, so either will do. Once this client
        // has waited through a renewal its watch is right, and a wrong clock must not hold it back for ever.
        let heeds_stamp =
            claim.stamp <= wall && self.waited < claim.renewal_interval(write_interval);
        let (watched, stamped) =
            (self.watched(claim), heeds_stamp.then(|| claim.stamp.until(wall)));

        let is_late = |age| age + self.latency >= self.late_at(claim) && age < claim.lease + window;
        let is_granted_late =
            claim.holds() && claim.stamp.until(claim.since) >= claim.lease / 3 * 2;
        let has_few_tries = claim.is_slow() || is_granted_late && only_joins(self.core);
        let after_write = (has_few_tries && watched.into_iter().chain(stamped).any(is_late))
            .then(|| window.saturating_sub(self.quiet_for));
        let ages = watched.filter(|age| *age < claim.lease).into_iter().chain(stamped);
        let waits = ages.filter(|_| !self.is_reserved()).flat_map(|age| {
            let opened = [self.due_at(claim), claim.lease / 3 * 2].into_iter();
            opened
                .filter(move |at| age + self.latency >= *at)
                .map(move |at| (at + window).saturating_sub(age))
        });
        waits.chain(after_write).max().unwrap_or_default()
    }
}
