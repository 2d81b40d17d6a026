//! When to read, renew and retry. Nothing here can break a safety guarantee: the model checks
//! [`Core`] under every pacing.

mod give_way;
mod health;
mod joining;
mod knocking;
mod polling;
mod retry;
mod urgency;

use std::time::Duration;

use give_way::GiveWay;
use health::Health;
use joining::Joining;
use knocking::{KNOCKER_POLL, Knocking, Listening, NOISE};
use polling::Polling;
pub(crate) use urgency::holder_renews_in;
use urgency::{
    claims_of_others, is_on_last_look, is_shut_out, is_waiting, renewal_due_in, shortest_lease,
};

use crate::lock::{LocalClaim, View};
use crate::rare::Rare;
use crate::{Backoff, Core, Reply, Request, Reservation};

/// What a driver should do next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pace {
    /// Send this, and report [`Reply::Unknown`] if no answer comes in this time.
    Send(Request, Duration),
    /// Ask again after this long, or as soon as anything happens.
    Wait(Duration),
    /// There is nothing to do until a caller does something.
    Idle,
}

/// Decides when a [`Core`] sends what. Times are readings of the client's monotonic clock.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pacer {
    write_interval: Duration,
    request_timeout: Duration,
    /// How often an admin operation looks at the record.
    backoff: Backoff,
    sent: Option<(Sent, Duration)>,
    health: Health,
    polling: Polling,
    give_way: Rare<GiveWay>,
    joining: Joining,
    knocking: Rare<Knocking>,
    listening: Listening,
    read: ReadDue,
    /// The last request was a read.
    has_read: bool,
    /// How many writes in a row have lost their race.
    refusals: u32,
    /// The last of them was refused without the record, so the next read should show a change.
    awaits_change: bool,
    retry_at: Duration,
    write_at: Duration,
}

/// What sort of request is outstanding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Sent {
    Read,
    Write,
    /// A create, with no read before it.
    Guess,
    Floor,
}

/// Whether the record must be read, apart from polls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum ReadDue {
    No,
    /// A write would show as much.
    UnlessWriting,
    BeforeWriting,
}

impl Pacer {
    /// A pacer for a store that takes one write per `write_interval`.
    pub fn new(write_interval: Duration, request_timeout: Duration, backoff: Backoff) -> Self {
        Self {
            write_interval,
            request_timeout,
            backoff,
            sent: None,
            health: Health::default(),
            polling: Polling::default(),
            give_way: Rare::default(),
            joining: Joining::default(),
            knocking: Rare::default(),
            listening: Listening::default(),
            read: ReadDue::No,
            has_read: false,
            refusals: 0,
            awaits_change: false,
            retry_at: Duration::ZERO,
            write_at: Duration::ZERO,
        }
    }

    /// The store says that the record may have changed. Returns whether there is now a read to make.
    pub fn hint(&mut self, core: &Core) -> bool {
        let heeded = self.polling.heeds_hint(core);
        if heeded {
            self.look();
        }
        heeded
    }

    /// Hints have begun, so none is owed for an earlier write, and the first stands for them all.
    /// If they are `addressed`, this client gets only those that concern it.
    pub fn subscribed(&mut self, addressed: bool) {
        self.polling.subscribed(addressed);
    }

    /// What to knock for, if this client has been kept out of the record for too long (rule 8).
    pub(crate) fn knock(&mut self, core: &Core, now: Duration) -> Option<Reservation> {
        let latency = self.health.latency;
        // Those outside a full queue race for each free place, which a far client would never win.
        let is_too_far = || {
            let mut claims = core.record().into_iter().flat_map(|record| &record.claims);
            self.joining.outside_for(now) >= shortest_lease(core)
                && self.polling.round <= 1
                && is_shut_out(core)
                && claims.all(|claim| (claim.round_trip + NOISE) * 2 <= latency)
        };
        let is_kept_out = self.knocking.is_starved(core, latency, now) || is_too_far();
        is_kept_out.then(|| self.knocking.knock(core, latency, now))?
    }

    /// Its knock is stored, so it must not miss the reservation.
    pub(crate) fn knocked(&mut self, core: &Core, reservation: Reservation, now: Duration) {
        self.knocking.knocked(core, reservation, now);
        self.polling.poll_at = self.polling.poll_at.min(now + KNOCKER_POLL);
        if !self.is_failing() {
            self.retry_at = self.retry_at.min(now + KNOCKER_POLL);
        }
    }

    /// Whether a knock that this client has made is still of use to it.
    pub(crate) fn needs_knock(&self, now: Duration) -> bool {
        self.knocking.is_needed(now)
    }

    /// Whether it is this client's turn to listen for knocks. It says so once for each turn.
    pub(crate) fn listens(&mut self) -> bool {
        std::mem::take(&mut self.listening.is_due)
    }

    /// It has heard what there was to hear.
    pub(crate) fn has_listened(&mut self, now: Duration) {
        (self.listening.holds_until, self.listening.heard_at) = (Duration::ZERO, now);
    }

    /// The record is to be looked at again, without waiting for a poll.
    pub fn look(&mut self) {
        self.read = self.read.max(ReadDue::UnlessWriting);
    }

    /// A caller is waiting for one last answer, so any backoff ends now.
    pub fn hurry(&mut self) {
        self.retry_at = Duration::ZERO;
    }

    /// Since when the store has owed this client an answer, if it does.
    pub fn silent_since(&self) -> Option<Duration> {
        self.health.outage.map(|outage| outage.since).or(self.sent_at())
    }

    /// When the outstanding request was sent, if there is one.
    pub fn sent_at(&self) -> Option<Duration> {
        self.sent.map(|(_, at)| at)
    }

    /// Whether the store has ever answered a request about the record.
    pub(crate) fn has_answered(&self) -> bool {
        self.health.has_answered()
    }

    /// Whether the latest requests failed.
    pub fn is_failing(&self) -> bool {
        self.health.outage.is_some()
    }

    /// How long a round trip has been taking.
    pub fn latency(&self) -> Duration {
        self.health.latency
    }

    /// Whether the last answer took so long that a waiter could not have accepted a grant from it. Such
    /// a store is as good as silent.
    pub fn is_too_slow_for(&self, core: &Core) -> bool {
        let mut waiters = core.claims.iter().filter(|local| local.is_waiting());
        waiters.any(|local| self.health.latency > local.terms.safe_lease() / 2)
    }

    /// Whether the store keeps refusing writes on the version that it then shows.
    pub fn store_contradicts_itself(&self) -> bool {
        self.health.contradicts_itself()
    }

    /// What to do now. Not to be asked while a request is outstanding.
    pub fn next(&mut self, core: &mut Core, now: Duration) -> Pace {
        let is_reserved = core.record().is_some_and(|record| record.reservation.is_some());
        if core.reserving.is_some_and(|it| is_reserved || self.listening.is_stale(core, it, now)) {
            core.reserving = None;
        }
        if core.is_idle() && core.floor_change().is_none() {
            (self.health.outage, self.health.contradictions) = (None, 0);
            (self.polling.round, self.awaits_change, self.has_read) = (0, false, false);
            (self.retry_at, self.read) = (Duration::ZERO, ReadDue::No);
            self.start_afresh();
            return Pace::Idle;
        }
        if now < self.retry_at {
            return Pace::Wait(self.retry_at - now);
        }
        let renew_in = core.claims.iter().filter_map(|local| renewal_due_in(core, local)).min();
        let renew = renew_in == Some(Duration::ZERO);
        let (poll, latency) = (self.poll(core).max, self.health.latency);
        let is_shared = is_reserved || claims_of_others(core) > Some(0);
        if !is_shared && core.view != View::Unknown {
            self.give_way.reset();
        }
        let gives_way = is_shared.then(|| self.give_way.until(core, renew, now, latency));
        let gives_way = gives_way.flatten().filter(|at| *at > now);
        let joins_at = self.joining.until(core, renew, poll, now).filter(|at| *at > now);
        let is_listening = !renew && now < self.listening.holds_until && !is_on_last_look(core);
        let listens_until = is_listening.then_some(self.listening.holds_until);
        let write_at = self.write_at.max(gives_way.max(joins_at).max(listens_until).unwrap_or(now));
        // Its own write is what will check the record, and a poll before that would only cost it the floor.
        let is_about_to_check = now < self.write_at && core.record().is_some_and(|it| !it.checked);
        let waiting = (is_waiting(core) || gives_way.is_some()) && !is_about_to_check;
        let is_put_off = joins_at.is_some() || is_listening;
        let look = self.read != ReadDue::No
            || (waiting && now >= self.polling.poll_at)
            || (!is_put_off && core.claims.iter().any(LocalClaim::is_unsent));
        // A renewal that fell due during a reservation would defeat it.
        let write = (now >= write_at).then_some(renew || core.reserving.is_some());
        let Some(request) = self.choose(core, now, write, look) else {
            if now >= write_at {
                self.health.outage = None;
                if !self.knocking.is_unused() {
                    self.knocking.stop_losing();
                }
            }
            let wakes = [
                renew_in,
                write_at.checked_sub(now),
                self.polling.poll_at.checked_sub(now).filter(|_| waiting),
                core.watches.next_due(core.wall).filter(|_| waiting),
            ];
            let soonest = wakes.into_iter().flatten().filter(|wait| !wait.is_zero()).min();
            return soonest.map_or(Pace::Idle, Pace::Wait);
        };
        let sent = match request {
            Request::Read => Sent::Read,
            Request::Write(_) if !self.health.has_answered() => Sent::Guess,
            Request::Write(_) | Request::Delete => Sent::Write,
            Request::ReadFloor | Request::RaiseFloor(_) | Request::RepairFloor => Sent::Floor,
        };
        match sent {
            Sent::Read => self.read = ReadDue::No,
            Sent::Write | Sent::Guess => self.polling.expect_echo(true),
            Sent::Floor => {}
        }
        self.sent = Some((sent, now));
        Pace::Send(request, self.timeout(core))
    }

    /// `write` is `None` if no write may be sent now, and otherwise whether it renews.
    fn choose(
        &self,
        core: &mut Core,
        now: Duration,
        write: Option<bool>,
        look: bool,
    ) -> Option<Request> {
        if let Some(request) = core.change_floor() {
            return Some(request);
        }
        // An old view of other clients' claims is most likely stale, and a refused write costs more
        // than a read. An old view with nobody else in it is worth the bet.
        let is_stale = || {
            claims_of_others(core).is_some_and(|claims| claims > 0)
                && core.claims.iter().any(LocalClaim::is_unsent)
                && now - self.polling.viewed_at > self.poll(core).max.max(self.health.latency * 4)
        };
        if core.view == View::Unknown || self.read == ReadDue::BeforeWriting || is_stale() {
            return core.read();
        }
        let holder_renews = core.epoch.is_some() && holder_renews_in(core) == Some(Duration::ZERO);
        (if holder_renews { None } else { core.read_floor() })
            .or_else(|| write.and_then(|renew| core.delete().or_else(|| core.write(renew))))
            .or_else(|| look.then(|| core.read())?)
    }

    /// Its write has landed, or it has none to make.
    fn start_afresh(&mut self) {
        (self.refusals, self.knocking) = Default::default();
        self.joining.wrote();
        self.polling.wrote();
    }

    /// Passes `reply` to `core`, and plans by it. `dice` is a random number.
    pub fn receive(&mut self, core: &mut Core, reply: Reply, now: Duration, dice: u64) {
        let Some((sent, sent_at)) = self.sent.take() else { return };
        let (before, wrote) = (core.record().cloned(), reply == Reply::Applied);
        let was_read = std::mem::replace(&mut self.has_read, sent == Sent::Read);
        let failed = matches!(reply, Reply::NotApplied | Reply::Unknown);
        let refused = matches!(reply, Reply::Refused(_)) && sent != Sent::Guess;
        let viewed = matches!(reply, Reply::Read(_) | Reply::Refused(Some(_)) | Reply::Applied);
        // A store that limits its writes turns away the loser of a race before it looks at the version.
        let throttled = reply == Reply::NotApplied && !self.write_interval.is_zero();
        if sent != Sent::Guess {
            self.count_contradictions(&reply);
        }
        if matches!(&reply, Reply::Read(it) if it.changed) && self.health.was_throttled {
            self.health.restart_outage(now);
        }
        self.health.was_throttled = throttled && sent == Sent::Write;
        if wrote {
            self.write_at = now + self.write_interval;
            self.give_way.reset();
            self.start_afresh();
        } else if matches!(sent, Sent::Write | Sent::Guess) {
            self.polling.expect_echo(false);
            if refused || throttled {
                self.knocking.lose(sent_at);
            }
            core.reserving.take_if(|_| failed);
        }
        let only_read = sent == Sent::Read || matches!(reply, Reply::Unsettled(_));
        if let Reply::Unsettled(left) = reply {
            self.polling.poll_at = self.polling.poll_at.min(now + left);
        }
        core.receive(reply);

        if failed {
            return self.plan_retry(core, (sent, sent_at), now, dice);
        }
        if sent != Sent::Floor {
            self.health.measure(now - sent_at);
            core.set_round_trip(self.health.latency);
        }
        if matches!(sent, Sent::Write | Sent::Guess) && self.is_too_slow_for(core) {
            self.health.fail(sent_at, false);
        } else {
            self.health.succeed(only_read);
        }
        if !self.knocking.is_unused() {
            self.knocking.observe(core, self.health.latency);
        }
        if refused {
            // A view that was remembered may simply have been out of date, which is no lost race.
            self.refusals += u32::from(self.refusals == 0 && was_read);
            let claims = core.record().or(before.as_ref()).map_or(0, |record| record.claims.len());
            self.retry_at = now + self.contention_delay(core, claims, now, dice);
            // After standing back, the view that came with the refusal is stale.
            if self.retry_at > now {
                self.read = ReadDue::BeforeWriting;
            }
            self.refusals = self.refusals.saturating_add(1);
            self.polling.has_lost(self.refusals);
        }
        if viewed {
            self.polling.plan(core, self.poll(core), now, dice);
            if self.knocking.awaits_reservation(now) {
                self.polling.poll_at = self.polling.poll_at.min(now + KNOCKER_POLL);
            }
        }
        if let Some(before) = before.filter(|_| viewed) {
            if let Some((knock, after)) = core.reserving.zip(core.record())
                && Listening::has_written(knock.writer, &before, after)
            {
                core.reserving = None;
            }
            self.listening.observe(core, &before, wrote, now, self.health.latency);
        }
    }

    /// The outstanding request, which changes nothing, is no longer wanted.
    pub(crate) fn cancel(&mut self, core: &mut Core) {
        self.sent = None;
        core.receive(Reply::NotApplied);
    }

    fn poll(&self, core: &Core) -> Backoff {
        let waiters = core.claims.iter().filter(|local| local.is_waiting());
        waiters
            .map(|local| local.terms.backoff)
            .min_by_key(|backoff| backoff.max)
            .unwrap_or(self.backoff)
    }
}
