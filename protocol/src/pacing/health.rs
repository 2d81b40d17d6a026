//! How the store has been answering one machine: how fast, and whether at all.

use std::time::Duration;

/// How often a store may refuse a write and then show the very version that the write expected.
const MAX_CONTRADICTIONS: u32 = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Health {
    /// The shorter of the last two round trips, since any one of them may include a pause.
    pub(super) latency: Duration,
    last_round_trip: Option<Duration>,
    pub(super) outage: Option<Outage>,
    pub(super) contradictions: u32,
    /// The last request was a write that a store with a write limit turned away.
    pub(super) was_throttled: bool,
}

/// Requests that have failed in a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Outage {
    /// When the first of them was sent.
    pub(super) since: Duration,
    pub(super) failures: u32,
    /// A store can answer reads while it fails every write, so a read ends no outage that has a write.
    pub(super) has_write: bool,
}

impl Health {
    pub(super) fn failures(&self) -> u32 {
        self.outage.map_or(0, |outage| outage.failures)
    }

    pub(super) fn has_answered(&self) -> bool {
        self.last_round_trip.is_some()
    }

    pub(super) fn contradicts_itself(&self) -> bool {
        self.contradictions >= MAX_CONTRADICTIONS
    }

    pub(super) fn measure(&mut self, round_trip: Duration) {
        let last = self.last_round_trip.replace(round_trip);
        self.latency = round_trip.min(last.unwrap_or(round_trip));
    }

    /// A request that was sent at this time has been no use.
    pub(super) fn fail(&mut self, sent_at: Duration, is_read: bool) -> &mut Outage {
        self.outage.get_or_insert(Outage { since: sent_at, failures: 0, has_write: !is_read })
    }

    /// Another client's write has landed in place of this one's, so that was only a lost race.
    pub(super) fn restart_outage(&mut self, now: Duration) {
        self.outage.iter_mut().for_each(|outage| outage.since = now);
    }

    pub(super) fn succeed(&mut self, is_read: bool) {
        self.outage.take_if(|outage| !(is_read && outage.has_write));
    }
}
