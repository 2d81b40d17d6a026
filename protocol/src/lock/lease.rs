//! How long a client may rely on its own claim (rule 1).

use std::time::Duration;

use crate::time::Countdown;
use crate::{Claim, Drift, WallTime};

/// The heartbeats of one claim that still have time on them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Lease {
    /// Seen in the record.
    confirmed: Option<Term>,
    /// Sent, and not yet seen.
    offered: Option<Term>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Term {
    heartbeat: u64,
    countdown: Countdown,
}

/// What a view says about the heartbeats that it shows.
#[derive(Clone, Copy)]
pub(super) struct Sight {
    /// Its version differs from that of the view before.
    pub(super) changed: bool,
    /// The store will keep what it shows, for as long as its epoch lasts.
    pub(super) confirms: bool,
}

impl Lease {
    /// How long nobody else can evict the claim.
    pub(crate) fn left(&self) -> Duration {
        self.confirmed.map_or(Duration::ZERO, |term| term.countdown.left)
    }

    /// Whether a heartbeat of this count or later has been confirmed.
    pub(super) fn has_confirmed(&self, heartbeat: u64) -> bool {
        self.confirmed.is_some_and(|term| term.heartbeat >= heartbeat)
    }

    pub(super) fn advance(&mut self, elapsed: Duration, wall: WallTime) {
        for slot in [&mut self.confirmed, &mut self.offered] {
            slot.take_if(|term| {
                term.countdown.advance(elapsed, wall);
                term.countdown.left.is_zero()
            });
        }
    }

    /// A heartbeat is being sent. Its time starts now, since others may see it at any moment from now.
    /// For the same reason, if it ends sooner than the confirmed one, that holds from now too.
    pub(super) fn offer(&mut self, claim: &Claim, max_drift: Drift) {
        let countdown = claim.countdown(max_drift);
        if let Some(confirmed) = &mut self.confirmed {
            confirmed.countdown.end_no_later_than(countdown);
        }
        self.offered = Some(Term { heartbeat: claim.heartbeat.count, countdown });
    }

    /// The write that carried this heartbeat will never land.
    pub(super) fn retract(&mut self, heartbeat: u64) {
        self.offered.take_if(|term| term.heartbeat == heartbeat);
    }

    /// A view shows the claim with this heartbeat, or not at all.
    pub(super) fn observe(&mut self, heartbeat: Option<u64>, sight: Sight) {
        let has_landed = |term: &mut Term| sight.confirms && Some(term.heartbeat) == heartbeat;
        if let Some(landed) = self.offered.take_if(has_landed) {
            self.confirmed = Some(landed);
        }
        if sight.changed {
            self.offered = None;
        }
        // An older heartbeat can come back, when a late create lands after a cleanup.
        self.confirmed.take_if(|term| Some(term.heartbeat) > heartbeat);
    }
}
