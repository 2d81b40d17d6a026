//! When a client that cannot get a write in knocks, and when the others listen for that (rule 8).

use std::time::Duration;

use super::give_way::time_to_land;
use super::urgency::shortest_lease;
use crate::rare::Unused;
use crate::{Claim, Core, Record, Reservation, Token, Writer};

/// A client that has knocked looks at the record this often, or as fast as its link allows.
pub(super) const KNOCKER_POLL: Duration = Duration::from_millis(25);
/// A client with more heartbeats than this on one record keeps coming back to it.
const REGULAR: u64 = 4;
/// Losing this many races in a row, even to equals, is more than bad luck.
const BAD_LUCK: u32 = 12;
/// A client whose lease is fewer round trips than this knocks after its first lost race.
const NO_TIME_TO_LOSE: u32 = 25;
/// Round trips that differ by less than this may be over the same distance.
pub(super) const NOISE: Duration = Duration::from_millis(5);
/// Races that are lost for less time than this are not worth a knock.
const LOSING_FOR: Duration = Duration::from_millis(100);

/// How often the clients of a busy record listen for knocks.
fn listen_every(lease: Duration) -> Duration {
    (lease / 16).clamp(Duration::from_millis(1), Duration::from_millis(250))
}

/// This client's own need to be heard.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Knocking {
    losing: Option<Losing>,
    /// It knocks again no sooner than this.
    next_at: Duration,
    /// Its knock is stored, and until then a reservation may be on its way.
    heard_by: Duration,
    /// The holders that it has seen since it began to lose, newest first.
    holders: [Option<(Writer, Token)>; 4],
    /// One of them has come back for another turn.
    has_regulars: bool,
}

/// Races that have been lost in a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Losing {
    since: Duration,
    count: u32,
    rivals: Rivals,
}

/// The other clients in the record. If one is an equal, the record will be quiet during its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Rivals {
    Equal,
    /// They always win a race.
    Nearer,
    /// They write again as soon as they can, and so win too.
    Regular,
}

impl Unused for Knocking {
    const UNUSED: &Self = &Self {
        losing: None,
        next_at: Duration::ZERO,
        heard_by: Duration::ZERO,
        holders: [None; 4],
        has_regulars: false,
    };
}

impl Knocking {
    pub(super) fn lose(&mut self, sent_at: Duration) {
        let first = Losing { since: sent_at, count: 0, rivals: Rivals::Equal };
        let losing = self.losing.get_or_insert(first);
        losing.count = losing.count.saturating_add(1);
    }

    pub(super) fn stop_losing(&mut self) {
        self.losing = None;
    }

    pub(super) fn observe(&mut self, core: &Core, latency: Duration) {
        let Some(record) = core.record() else { return };
        self.note_holders(record);
        let Self { losing: Some(losing), has_regulars, .. } = self else { return };
        let others = record.claims.iter().filter(|it| it.heartbeat.writer != core.writer);
        let kinds = others.map(|claim| match claim {
            _ if *has_regulars || claim.heartbeat.count > REGULAR => Rivals::Regular,
            _ if claim.round_trip * 3 / 2 + NOISE <= latency => Rivals::Nearer,
            _ => Rivals::Equal,
        });
        // A winner that has been and gone by now is likely to do so again.
        losing.rivals = kinds.min().unwrap_or(losing.rivals.max(Rivals::Nearer));
    }

    fn note_holders(&mut self, record: &Record) {
        let is_back = |claim: &Claim| {
            let mut seen = self.holders.iter().flatten();
            seen.any(|(writer, token)| {
                *writer == claim.heartbeat.writer && claim.token != Some(*token)
            })
        };
        self.has_regulars |= record.claims.iter().any(is_back);
        let first = record.claims.first().and_then(|it| Some((it.heartbeat.writer, it.token?)));
        if first.is_some() && !self.holders.contains(&first) {
            self.holders.rotate_right(1);
            self.holders[0] = first;
        }
    }

    pub(super) fn awaits_reservation(&self, now: Duration) -> bool {
        now < self.heard_by
    }

    /// Whether standing back after a lost race would only delay it.
    pub(super) fn must_persist(&self, now: Duration) -> bool {
        self.awaits_reservation(now)
            || self.losing.is_some_and(|it| it.rivals == Rivals::Regular && now >= self.next_at)
    }

    /// Whether a knock that was made is still of use.
    pub(super) fn is_needed(&self, now: Duration) -> bool {
        self.losing.is_some() || self.awaits_reservation(now)
    }

    pub(super) fn is_starved(&self, core: &Core, latency: Duration, now: Duration) -> bool {
        self.losing.is_some_and(|Losing { since, count, rivals }| {
            let (lease, time) = (shortest_lease(core), now - since);
            let is_outside = core.claims.iter().all(|local| !local.listed);
            match rivals {
                _ if is_outside && latency * NO_TIME_TO_LOSE > lease => true,
                // Where writes are rationed, a reservation costs one, and chance decides a race.
                _ if is_outside && !core.write_interval.is_zero() => {
                    let is_far = rivals != Rivals::Equal && latency * 4 > core.write_interval;
                    (self.has_regulars || is_far) && time >= lease / 8
                }
                Rivals::Equal => count >= BAD_LUCK && time >= lease / 3,
                Rivals::Nearer => time >= lease / 8 || (count > 2 && time >= LOSING_FOR),
                Rivals::Regular => time >= lease / 8 || (count > 1 && time >= LOSING_FOR),
            }
        })
    }

    /// What to knock for, unless it has only just tried.
    pub(super) fn knock(
        &mut self,
        core: &Core,
        latency: Duration,
        now: Duration,
    ) -> Option<Reservation> {
        if now < self.next_at.max(self.heard_by) {
            return None;
        }
        self.next_at = now + listen_every(shortest_lease(core)) / 2 + latency * 2;
        let time = time_to_land(latency, core.write_interval) + KNOCKER_POLL * 2;
        let time = Duration::from_millis(time.as_millis() as u64);
        Some(Reservation { writer: core.writer, time })
    }

    pub(super) fn knocked(&mut self, core: &Core, reservation: Reservation, now: Duration) {
        self.heard_by = now + listen_every(shortest_lease(core)) * 2 + reservation.time;
    }
}

/// This client's share in hearing others. It costs nothing unless the record is busy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Listening {
    /// It listens again no sooner than this.
    next_at: Option<Duration>,
    pub(super) is_due: bool,
    /// Its writes wait for what it hears until then, since its process may end with its release.
    pub(super) holds_until: Duration,
    /// When it last heard the knock key.
    pub(super) heard_at: Duration,
}

impl Listening {
    /// Whether the client that knocked for this may have got in since, and would be waited for in vain.
    pub(super) fn is_stale(&self, core: &Core, knock: Reservation, now: Duration) -> bool {
        let mut claims = core.record().into_iter().flat_map(|record| &record.claims);
        now > self.heard_at + knock.time
            || claims.any(|claim| {
                claim.heartbeat.writer == knock.writer && claim.stamp.until(core.wall) < knock.time
            })
    }

    /// Whether a client has written between these two versions of a record.
    pub(super) fn has_written(writer: Writer, before: &Record, after: &Record) -> bool {
        let heartbeat = |record: &Record| {
            record.claims.iter().map(|claim| claim.heartbeat).find(|it| it.writer == writer)
        };
        heartbeat(before) != heartbeat(after)
    }

    /// The record has gone from `before` to the present view, perhaps by this client's own write.
    pub(super) fn observe(
        &mut self,
        core: &Core,
        before: &Record,
        wrote: bool,
        now: Duration,
        latency: Duration,
    ) {
        let Some((after, first)) = core.record().and_then(|it| Some((it, it.claims.first()?)))
        else {
            return;
        };
        let is_own = |claim: &Claim| claim.heartbeat.writer == core.writer;
        let is_granted = after.token != before.token && after.holders().last().is_some_and(is_own);
        let is_busy = before.updated.until(after.updated) < first.lease / 8;
        let every = listen_every(first.lease);
        let period = |record: &Record| record.updated.micros() / every.as_micros() as u64;
        // Both rules go by the record, so they pick somebody even if each client lives for one turn.
        let by_token = is_granted && after.token.is_round();
        let by_time = wrote && period(before) != period(after) && !after.claims.iter().all(is_own);
        // Long turns bring a round token too seldom.
        let is_overdue = is_granted && self.next_at.is_some_and(|at| at + first.lease / 8 <= now);
        // One who listened late in a period must not sit out the next.
        let early = if by_time { every / 2 } else { Duration::ZERO };
        if is_busy
            && (by_token || by_time || is_overdue)
            && self.next_at <= Some(now + early)
            && core.admin.is_none()
        {
            (self.is_due, self.next_at) = (true, Some(now + every));
            self.holds_until = if by_token { now + latency * 2 } else { now };
        } else if is_granted {
            self.next_at.get_or_insert(now + every);
        }
    }
}
