//! When a client holds a write back, so that a slower client's write can land (rule 8).
//!
//! A write succeeds only on the latest version, so every write that lands was weighed against the
//! claims and the reservation that the record really had.

use std::time::Duration;

use super::urgency::cannot_wait;
use crate::lock::ClaimState;
use crate::{Claim, Core, Reservation};

/// The time for a write that is on its way to fail, and for a read and another write to follow it.
pub(super) fn time_to_land(round_trip: Duration, write_interval: Duration) -> Duration {
    round_trip.saturating_mul(5).saturating_add(write_interval * 2)
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct GiveWay {
    /// Renewals can fall due one after another, so a write waits only for those that were due at first.
    limit: Option<Duration>,
    /// The reservation in the record, and when this client stops waiting for it.
    reservation: Option<(Reservation, Duration)>,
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
        let reserved = self.reserved_until(core, now);
        let renewals = now + awaited_renewals(core, renew, latency);
        if reserved.max(renewals) <= now || cannot_wait(core) || !core.would_write(renew) {
            self.limit = None;
            return None;
        }
        let limit = self.limit.filter(|_| renewals > now).unwrap_or(renewals);
        self.limit = (renewals > now).then_some(limit);
        Some(reserved.max(renewals.min(limit)))
    }

    pub(super) fn wrote(&mut self) {
        *self = Self::default();
    }

    /// Older clients keep a reservation in the record when they write, so each is waited for only once.
    fn reserved_until(&mut self, core: &Core, now: Duration) -> Duration {
        let Some(record) = core.record() else { return now };
        let theirs = record.reservation.filter(|it| it.writer != core.writer);
        if self.reservation.map(|(reservation, _)| reservation) != theirs {
            let longest = super::shortest_lease(core).min(Duration::from_secs(60)) / 2;
            self.reservation = theirs.map(|it| (it, now + it.time.min(longest)));
        }
        self.reservation.map_or(now, |(_, until)| until)
    }
}

/// For how much longer others' renewals are due that a write from here could defeat.
fn awaited_renewals(core: &Core, renew: bool, latency: Duration) -> Duration {
    let Some(record) = core.record() else { return Duration::ZERO };
    let renews_a_guard =
        renew && core.claims.iter().any(|it| matches!(it.state, ClaimState::Holding(_)));
    // Two clients never wait for each other: of two holders or two waiters, only the nearer waits.
    let is_at_risk = |claim: &&Claim| match claim.holds() && !renews_a_guard {
        true => claim.round_trip * 2 >= latency || !core.write_interval.is_zero(),
        false => claim.round_trip >= latency * 2,
    };
    let others = record.claims.iter().filter(|claim| {
        !claim.round_trip.is_zero() && claim.renews() && claim.heartbeat.writer != core.writer
    });
    let waits = others.filter(is_at_risk).flat_map(|claim| {
        // One that was granted late has to renew at once.
        let due = claim.renewal_interval().max(claim.stamp.until(claim.since).min(claim.lease));
        let over = due + time_to_land(claim.round_trip, core.write_interval);
        // Wall clocks may be wrong, and a watch may have begun late, so either will do.
        let watched = core.watches.left(&claim.id).map(|left| claim.lease.saturating_sub(left));
        let ages = watched.into_iter().chain([claim.stamp.until(core.wall)]);
        ages.filter(move |age| *age + latency >= due).map(move |age| over.saturating_sub(age))
    });
    waits.max().unwrap_or_default()
}
