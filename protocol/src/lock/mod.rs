//! One client on one record: the machine that makes every safety decision.

mod admin;
mod claim;
mod convert;
mod draft;
mod epoch;
mod lease;
mod message;
mod reply;
mod request;
mod terms;
mod waiter;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use admin::AdminState;
pub use admin::{AdminOp, Outcome};
pub(crate) use claim::{ClaimState, LocalClaim};
use epoch::Settling;
pub use message::{
    Decline, Event, Intent, Loss, ReleaseReason, Reply, Request, Snapshot, Validity,
};
pub use terms::{DEFAULT_MAX_SKEW, Terms, Timing};
use watch::Watches;

use crate::record::Capacity;
use crate::{
    ClaimId, ConfirmedFloor, Epoch, Forced, Heartbeat, MAX_RECORD_BYTES, Mode, Record, Reservation,
    Token, WallTime, Writer,
};

/// One client's dealings with one lock, for any number of claims.
///
/// A driver feeds it time with [`advance`](Self::advance), asks it for a [`Request`], sends that,
/// and feeds it the [`Reply`]. One request is outstanding at a time. Any method may be called at any
/// time: if the moment is wrong, nothing happens. After each call the driver must pass on the
/// [`events`](Self::events) and [`guards`](Self::guards), before it sends anything.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Core {
    pub(crate) writer: Writer,
    /// The least time between two writes that the store accepts.
    pub(crate) write_interval: Duration,
    /// The largest record that the store holds.
    max_bytes: usize,
    /// How long this client's requests take, which its claims tell others (rule 8).
    pub(crate) round_trip: Duration,
    pub(crate) wall: WallTime,
    /// The highest count of any heartbeat of this writer's that has landed or still could.
    heartbeats: u64,
    pub(crate) view: View,
    /// It has sent no request yet.
    pub(crate) is_unused: bool,
    /// A write of unknown outcome expects the version last delivered, so it can still land.
    in_doubt: bool,
    /// The floor, as read after the present view was seen, or as a create will be conditional on.
    floor: Option<Token>,
    /// The epoch of the last view, if the store can forget.
    pub(crate) epoch: Option<Epoch>,
    settling: Settling,
    outstanding: Option<Request>,
    pub(crate) watches: Watches,
    pub(crate) claims: Vec<LocalClaim>,
    /// The priorities and modes of the calls that preempt while they still queue locally.
    pub(crate) preemptors: Vec<(i32, Mode)>,
    /// What it is to write for a client that has knocked.
    pub(crate) reserving: Option<Reservation>,
    pub(crate) admin: Option<Box<AdminState>>,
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
            max_bytes: MAX_RECORD_BYTES,
            round_trip: Duration::ZERO,
            wall,
            heartbeats: 0,
            view: View::Unknown,
            is_unused: true,
            in_doubt: false,
            floor: None,
            epoch: None,
            settling: Settling::Done,
            outstanding: None,
            watches: Watches::default(),
            claims: Vec::new(),
            preemptors: Vec::new(),
            reserving: None,
            admin: None,
            events: Vec::new(),
        }
    }

    /// A machine that runs one admin operation, and ends it with [`Event::Concluded`].
    pub fn for_admin(operation: AdminOp, writer: Writer, wall: WallTime) -> Self {
        let admin = Some(Box::new(AdminState::new(operation)));
        Self { admin, ..Self::new(writer, Duration::ZERO, wall) }
    }

    /// Says who is behind an admin operation, for the claims that it ends.
    pub fn sign(&mut self, forced: Option<Forced>) {
        if let Some(admin) = &mut self.admin {
            admin.forced = forced;
        }
    }

    /// `elapsed` has passed on the monotonic clock, and the wall clock now reads `wall`.
    pub fn advance(&mut self, elapsed: Duration, wall: WallTime) {
        self.wall = wall;
        self.watches.advance(elapsed);
        for local in &mut self.claims {
            local.advance(elapsed, wall, &mut self.events);
        }
        if let Some(admin) = &mut self.admin {
            admin.lease.advance(elapsed, wall);
        }
    }

    /// Makes a claim. `id` must not be that of another claim still in this machine.
    pub fn enter(&mut self, id: ClaimId, terms: Arc<Terms>, intent: Intent) {
        // Most locks only ever have one.
        self.claims.reserve_exact(usize::from(self.claims.is_empty()));
        self.claims.push(LocalClaim::new(id, terms, intent));
    }

    /// Bets that there is no record, which spares the first read. The bet is a create, and a wrong one
    /// is refused. Returns whether it is made, which it can be only before any other request.
    ///
    /// Given a `floor` that was read at any time, that create grants at once. The driver must then send
    /// every create of a checked record on condition that the floor has not changed since (rule 5).
    pub fn guess_absent(&mut self, floor: Option<Token>) -> bool {
        let is_unused = self.is_unused && self.view == View::Unknown && self.admin.is_none();
        if is_unused {
            (self.view, self.floor) = (View::Absent, floor);
        }
        is_unused
    }

    /// Whether its next write is to release a guard and grant the lock to another of its own claims.
    pub(crate) fn hands_over_to_itself(&self) -> bool {
        let leaves = |id: &ClaimId| {
            self.claim(id).is_some_and(|it| matches!(it.state, ClaimState::Leaving { .. }))
        };
        matches!(
            self.record().map(|record| &record.claims[..]),
            Some([holder, next, ..]) if leaves(&holder.id) && self.claim(&next.id).is_some_and(LocalClaim::is_waiting)
        )
    }

    /// Tells it that the store holds no record larger than this.
    pub fn set_max_bytes(&mut self, max_bytes: usize) {
        self.max_bytes = max_bytes;
    }

    fn capacity(&self) -> Capacity {
        Capacity { write_interval: self.write_interval, max_bytes: self.max_bytes }
    }

    /// Tells it how long its requests take.
    pub fn set_round_trip(&mut self, round_trip: Duration) {
        self.round_trip = round_trip;
    }

    /// Has its next write keep the one after that for another client (rule 8).
    pub fn reserve(&mut self, reservation: Reservation) {
        self.reserving = Some(reservation);
    }

    /// Turns an idle machine into one that deletes its record, if that is still free.
    pub(crate) fn sweep(&mut self) {
        self.admin.insert(Box::new(AdminState::new(AdminOp::Sweep))).keeps_news = true;
    }

    /// Ends a claim, and with it its guard. [`Event::Left`] or [`Event::Detached`] follows.
    pub fn leave(&mut self, id: &ClaimId, reason: ReleaseReason) {
        if let Some(local) = find(&mut self.claims, id) {
            local.leave(reason);
            // One that is in the record needs a write first.
            if !local.listed {
                self.finish_leaving(false);
            }
        }
    }

    /// The caller has a detached claim's id, so from now on it is like anyone else's claim.
    pub fn hand_over(&mut self, id: &ClaimId) {
        self.claims.retain(|local| local.id != *id || local.state != ClaimState::Detached);
        if let Some(record) = self.record().cloned() {
            self.watch_others(&record);
        }
    }

    /// A guard counts as lost for a reason of the driver's, so its claim must not be renewed again.
    /// [`Event::Lost`] follows, unless the guard was over already.
    pub fn lose(&mut self, id: &ClaimId, loss: Loss) {
        if let Some(local) = find(&mut self.claims, id)
            && let (ClaimState::Holding(_), Some(safe_for)) = (&local.state, local.safe_for())
        {
            self.events.push(Event::Lost(id.clone(), loss));
            local.state = ClaimState::Lost(safe_for.min(local.terms.timing.margin));
            local.expire(&mut self.events);
        }
    }

    /// Changes the terms of a claim, but not its mode, rank or lease. A holder's minimum and maximum
    /// holds count from now, and a waiter's next write lists the locks that it now holds.
    pub fn set_terms(&mut self, id: &ClaimId, terms: Arc<Terms>) {
        if let Some(local) = find(&mut self.claims, id) {
            local.set_terms(terms);
        }
    }

    /// Revokes holders on behalf of calls that have no claim yet, by their priorities and modes.
    pub fn preempt_for(&mut self, calls: impl Iterator<Item = (i32, Mode)>) {
        self.preemptors.clear();
        self.preemptors.extend(calls);
    }

    /// A claim's time is up: it is declined unless one more look finds the lock free.
    pub fn stop_waiting(&mut self, id: &ClaimId) {
        if let Some(LocalClaim { state: ClaimState::Waiting(waiter), .. }) =
            find(&mut self.claims, id)
            && waiter.intent != Intent::Resume
        {
            *waiter = waiter.on_last_look();
        }
    }

    /// Makes a claim one of several that a caller would take any of. While it is `held_back` it only
    /// watches, and stays out of the record.
    pub(crate) fn set_candidate(&mut self, id: &ClaimId, held_back: bool) {
        if let Some(ClaimState::Waiting(waiter)) =
            find(&mut self.claims, id).map(|it| &mut it.state)
        {
            waiter.candidate.get_or_insert_default().held_back = held_back;
        }
    }

    /// Asks for a holder's renewal, perhaps with another lease. [`Event::Renewed`] follows.
    pub fn ask_to_renew(&mut self, id: &ClaimId, timing: Option<Timing>) {
        let next_heartbeat = self.next_heartbeat().count;
        if let Some(local) = find(&mut self.claims, id)
            && let ClaimState::Holding(grant) = &mut local.state
        {
            grant.asked_for = Some(next_heartbeat);
            timing.into_iter().for_each(|timing| local.change_lease(timing));
        }
    }

    /// No work was done under this claim's guard, so if it has run out, that is no unclean end.
    pub(crate) fn mark_unused(&mut self, id: &ClaimId) {
        if let Some(ClaimState::Leaving { reason: reason @ ReleaseReason::Abandon, .. }) =
            find(&mut self.claims, id).map(|local| &mut local.state)
        {
            *reason = ReleaseReason::Withdraw;
        }
    }

    /// Its caller has let go of a valid guard, and the claim is kept only for the driver's own work.
    pub(crate) fn mark_let_go(&mut self, id: &ClaimId, reason: ReleaseReason) {
        find(&mut self.claims, id).into_iter().for_each(|local| local.mark_let_go(reason));
    }

    /// No caller will see this claim's guard, so if detaching it fails, it is withdrawn and not released.
    pub(crate) fn mark_unseen(&mut self, id: &ClaimId) {
        find(&mut self.claims, id).into_iter().for_each(|local| local.unseen = true);
    }

    /// The driver has found that a claim's password matches that of the holder with this token.
    pub fn knows_password(&mut self, id: &ClaimId, holder: Token) {
        if let Some(LocalClaim { state: ClaimState::Waiting(waiter), .. }) =
            find(&mut self.claims, id)
            && let Some(known) = &mut waiter.passwords_known
            && !known.contains(&holder)
        {
            known.push(holder);
        }
    }

    /// Lets a sweep that found the record free go on to delete it.
    pub fn confirm_floor(&mut self, floor: ConfirmedFloor) {
        if let Some(admin) = &mut self.admin {
            admin.confirm_floor(floor);
        }
    }

    /// Stops trying to remove the claims that are leaving, because the store will never allow it.
    /// Others then evict them. Returns their ids.
    pub fn give_up_leaving(&mut self) -> Vec<ClaimId> {
        let leaving =
            self.claims.extract_if(.., |local| matches!(local.state, ClaimState::Leaving { .. }));
        let ids: Vec<_> = leaving.map(|local| local.id).collect();
        if !ids.is_empty() && self.outstanding.is_none() {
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
        self.claims.iter().filter_map(|local| Some((&local.id, local.validity()?)))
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
        self.claims.is_empty()
            && self.outstanding.is_none()
            && self.reserving.is_none()
            && self.admin.as_ref().is_none_or(|admin| admin.concluded)
    }

    pub(crate) fn claim(&self, id: &ClaimId) -> Option<&LocalClaim> {
        self.claims.iter().find(|local| local.id == *id)
    }

    /// How many writes with a heartbeat have landed or still could.
    pub fn heartbeats(&self) -> u64 {
        self.heartbeats
    }

    fn next_heartbeat(&self) -> Heartbeat {
        Heartbeat { writer: self.writer, count: self.heartbeats.saturating_add(1) }
    }
}

fn find<'a>(claims: &'a mut [LocalClaim], id: &ClaimId) -> Option<&'a mut LocalClaim> {
    claims.iter_mut().find(|local| local.id == *id)
}
