//! The machine that makes every safety decision.

mod draft;
mod errand;
mod lease;
mod message;
mod own;
mod reply;
mod request;
mod seek;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use errand::Mission;
pub use errand::{Errand, Outcome};
pub use message::{Decline, Event, Intent, Loss, Parting, Reply, Request, Snapshot, Validity};
pub(crate) use own::{Own, Stage};
use watch::Watches;

use crate::{Beat, ClaimId, ConfirmedFloor, Record, Terms, Timing, Token, WallTime, Writer};

/// One client's dealings with one lock, for any number of claims.
///
/// A driver feeds it time with [`advance`](Self::advance), asks it for a [`Request`], sends that,
/// and feeds it the [`Reply`]. One request is outstanding at a time. Any method may be called at any
/// time: if the moment is wrong, nothing happens. After each call the driver must pass on the
/// [`events`](Self::events) and [`guards`](Self::guards), before it sends anything.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Core {
    writer: Writer,
    /// The least time between two writes that the store accepts.
    pub(crate) write_interval: Duration,
    pub(crate) wall: WallTime,
    /// The highest count of any beat of this writer's that has landed or still could.
    beats: u64,
    pub(crate) view: View,
    /// A write of unknown outcome expects the version last delivered, so it can still land.
    in_doubt: bool,
    /// The floor, as read after the present view was seen.
    floor: Option<Token>,
    outstanding: Option<Request>,
    pub(crate) watches: Watches,
    pub(crate) own: Vec<Own>,
    pub(crate) mission: Option<Box<Mission>>,
    events: Vec<Event>,
}

/// What a write would be conditional on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum View {
    /// Nothing has been read, or what was read is known or feared to be stale.
    Unknown,
    Absent,
    Present(Arc<Record>),
}

impl Core {
    /// A machine that has seen nothing. No other may ever have the same `writer`.
    pub fn new(writer: Writer, write_interval: Duration, wall: WallTime) -> Self {
        Self {
            writer,
            write_interval,
            wall,
            beats: 0,
            view: View::Unknown,
            in_doubt: false,
            floor: None,
            outstanding: None,
            watches: Watches::default(),
            own: Vec::new(),
            mission: None,
            events: Vec::new(),
        }
    }

    /// A machine that runs one errand, and ends it with [`Event::Concluded`].
    pub fn for_errand(errand: Errand, writer: Writer, wall: WallTime) -> Self {
        let mission = Some(Box::new(Mission::new(errand)));
        Self { mission, ..Self::new(writer, Duration::ZERO, wall) }
    }

    /// `elapsed` has passed on the monotonic clock, and the wall clock now reads `wall`.
    pub fn advance(&mut self, elapsed: Duration, wall: WallTime) {
        self.wall = wall;
        self.watches.advance(elapsed);
        for own in &mut self.own {
            own.advance(elapsed, wall, &mut self.events);
        }
        if let Some(mission) = &mut self.mission {
            mission.lease.advance(elapsed, wall);
        }
    }

    /// Makes a claim. `id` must not be that of another claim still in this machine.
    pub fn enter(&mut self, id: ClaimId, terms: Arc<Terms>, intent: Intent) {
        self.own.push(Own::new(id, terms, intent));
    }

    /// Ends a claim, and with it its guard. [`Event::Left`] or [`Event::Detached`] follows.
    pub fn leave(&mut self, id: &ClaimId, parting: Parting) {
        if let Some(own) = find(&mut self.own, id) {
            own.leave(parting);
            // One that is in the record needs a write first.
            if !own.listed {
                self.finish_leaving(false);
            }
        }
    }

    /// The caller has a detached claim's id, so from now on it is like anyone else's claim.
    pub fn hand_over(&mut self, id: &ClaimId) {
        self.own.retain(|own| own.id != *id || own.stage != Stage::Detached);
        if let Some(record) = self.record().cloned() {
            self.watch_others(&record);
        }
    }

    /// A guard counts as lost for a reason of the driver's, so its claim must not be renewed again.
    pub fn lose(&mut self, id: &ClaimId) {
        if let Some(own) = find(&mut self.own, id)
            && let (Stage::Holding(_), Some(safe_for)) = (&own.stage, own.safe_for())
        {
            own.stage = Stage::Lost(safe_for.min(own.terms.timing.margin));
            own.expire(&mut self.events);
        }
    }

    /// A claim's time is up: it is declined unless one more look finds the lock free.
    pub fn stop_waiting(&mut self, id: &ClaimId) {
        if let Some(Own { stage: Stage::Seeking(seek), .. }) = find(&mut self.own, id)
            && seek.intent != Intent::Resume
        {
            *seek = seek::Seek::new(Intent::Once);
        }
    }

    /// Asks for a holder's renewal, perhaps with another lease. [`Event::Renewed`] follows.
    pub fn ask_to_renew(&mut self, id: &ClaimId, timing: Option<Timing>) {
        let next_beat = self.next_beat().count;
        if let Some(Own { stage: Stage::Holding(grant), terms, .. }) = find(&mut self.own, id) {
            grant.asked_for = Some(next_beat);
            if let Some(timing) = timing {
                // The guard's owner plans around its margin, so that never grows under it.
                let margin = timing.margin.min(terms.timing.margin);
                Arc::make_mut(terms).timing = Timing { margin, ..timing };
            }
        }
    }

    /// The driver has found that a claim's password matches that of the holder with this token.
    pub fn knows_password(&mut self, id: &ClaimId, holder: Token) {
        if let Some(Own { stage: Stage::Seeking(seek), .. }) = find(&mut self.own, id)
            && let Some(known) = &mut seek.passwords_known
            && !known.contains(&holder)
        {
            known.push(holder);
        }
    }

    /// Lets a sweep that found the record free go on to delete it.
    pub fn confirm_floor(&mut self, floor: ConfirmedFloor) {
        if let Some(mission) = &mut self.mission {
            mission.confirm_floor(floor);
        }
    }

    /// Stops trying to remove the claims that are leaving, because the store will never allow it.
    /// Others then evict them. Returns their ids.
    pub fn forsake_leaving(&mut self) -> Vec<ClaimId> {
        let leaving = self.own.extract_if(.., |own| matches!(own.stage, Stage::Leaving { .. }));
        let ids = leaving.map(|own| own.id).collect();
        if self.outstanding.is_none() {
            self.view = View::Unknown;
        }
        ids
    }

    /// What has happened since the last call.
    pub fn events(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    /// Whether [`events`](Self::events) has anything to tell.
    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    /// Each claim that has a guard, and how long that lasts.
    pub fn guards(&self) -> impl Iterator<Item = (&ClaimId, Validity)> {
        self.own.iter().filter_map(|own| {
            let (margin, trusts_wall) = (own.terms.timing.margin, own.terms.max_skew.is_some());
            Some((
                &own.id,
                Validity { safe_for: own.safe_for()?, margin, trusts_wall, ends_by: own.ends_by() },
            ))
        })
    }

    /// How long until time alone loses a guard or ends its margin.
    pub fn next_expiry(&self) -> Option<Duration> {
        let due = |Validity { safe_for, margin, .. }| {
            if safe_for > margin { safe_for - margin } else { safe_for }
        };
        self.guards().map(|(_, validity)| due(validity)).min()
    }

    /// The record as last seen, unless it is absent or known to be stale.
    pub fn record(&self) -> Option<&Arc<Record>> {
        match &self.view {
            View::Present(record) => Some(record),
            View::Unknown | View::Absent => None,
        }
    }

    /// Whether there is nothing left to do.
    pub fn is_idle(&self) -> bool {
        self.own.is_empty()
            && self.outstanding.is_none()
            && self.mission.as_ref().is_none_or(|mission| mission.concluded)
    }

    /// How many writes with a beat have landed or still could.
    pub fn beats(&self) -> u64 {
        self.beats
    }

    fn next_beat(&self) -> Beat {
        Beat { writer: self.writer, count: self.beats.saturating_add(1) }
    }
}

fn find<'a>(own: &'a mut [Own], id: &ClaimId) -> Option<&'a mut Own> {
    own.iter_mut().find(|own| own.id == *id)
}
