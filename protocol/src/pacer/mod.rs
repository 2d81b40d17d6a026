//! When to read, beat and retry. Nothing here can break a safety guarantee: the model checks
//! [`Core`] under every pacing.

mod backoff;
mod urgency;

use std::time::Duration;

pub use backoff::Backoff;
use urgency::{
    beat_due_in, claims_of_others, has_lock_to_itself, is_only_holder, is_waiting, shortest_lease,
    time_to_renew, turns_ahead,
};

use crate::machine::{Stage, View};
use crate::{Core, Reply, Request, Token};

/// The first delay before a failed request is sent again.
const FIRST_RETRY: Duration = Duration::from_millis(20);
/// The longest such delay, unless the claims poll less often still.
const LAST_RETRY: Duration = Duration::from_secs(1);
/// No request is given less time than this, and no retry comes sooner.
const INSTANT: Duration = Duration::from_millis(5);
/// This many claims are a crowd.
const CROWD: u32 = 64;
/// How often a store may refuse a write and then show the very version that the write expected.
const MAX_CONTRADICTIONS: u32 = 8;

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
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pacer {
    write_interval: Duration,
    request_timeout: Duration,
    /// How often an errand looks at the record.
    backoff: Backoff,
    sent: Option<(Request, Duration)>,
    /// The shorter of the last two round trips, since any one of them may include a pause.
    latency: Duration,
    last_round_trip: Duration,
    /// The first of the requests that have failed in a row, and when it was sent.
    trouble: Option<(Request, Duration)>,
    failures: u32,
    refusals: u32,
    contradictions: u32,
    polls: u32,
    last_token: Token,
    viewed_at: Duration,
    poll_at: Duration,
    retry_at: Duration,
    write_at: Duration,
    must_read: bool,
    /// It has stood back after a lost race, so the view that came with the refusal is stale.
    stood_back: bool,
    /// How many more hints can pass before it could be this client's turn.
    hints_to_skip: u32,
    /// The next hint is most likely only that of this client's own write.
    expects_echo: bool,
}

impl Pacer {
    /// A pacer for a store that takes one write per `write_interval`.
    pub fn new(write_interval: Duration, request_timeout: Duration, backoff: Backoff) -> Self {
        Self {
            write_interval,
            request_timeout,
            backoff,
            sent: None,
            latency: Duration::ZERO,
            last_round_trip: Duration::MAX,
            trouble: None,
            failures: 0,
            refusals: 0,
            contradictions: 0,
            polls: 0,
            last_token: Token::default(),
            viewed_at: Duration::ZERO,
            poll_at: Duration::ZERO,
            retry_at: Duration::ZERO,
            write_at: Duration::ZERO,
            must_read: false,
            stood_back: false,
            hints_to_skip: 0,
            expects_echo: false,
        }
    }

    /// The store says that the record may have changed. Returns whether there is now a read to make.
    pub fn hint(&mut self, core: &Core) -> bool {
        if self.hints_to_skip > 0 && turns_ahead(core).next().is_some() {
            self.hints_to_skip -= 1;
            self.expects_echo = false;
            return false;
        }
        // A holder that skips a real hint learns of its revocation at its next beat. A waiter would
        // lose a whole poll, unless it is this client that it waits for.
        let waits_for_others = is_waiting(core) && !is_only_holder(core);
        self.must_read |= !std::mem::take(&mut self.expects_echo) || waits_for_others;
        self.must_read
    }

    /// Hints have begun, so none is owed for an earlier write, and the first stands for them all.
    pub fn subscribed(&mut self) {
        (self.expects_echo, self.hints_to_skip) = (false, 0);
    }

    /// A caller is waiting for one last answer, so any backoff ends now.
    pub fn hurry(&mut self) {
        self.retry_at = Duration::ZERO;
    }

    /// Since when the store has owed this client an answer, if it does.
    pub fn silent_since(&self) -> Option<Duration> {
        self.trouble.as_ref().or(self.sent.as_ref()).map(|(_, sent_at)| *sent_at)
    }

    /// Whether the latest requests failed.
    pub fn is_failing(&self) -> bool {
        self.trouble.is_some()
    }

    /// Whether the last answer took so long that a waiter could not have accepted a grant from it. Such
    /// a store is as good as silent.
    pub fn is_too_slow_for(&self, core: &Core) -> bool {
        let mut seekers = core.own.iter().filter(|own| matches!(own.stage, Stage::Seeking(_)));
        seekers.any(|own| self.latency > own.terms.safe_lease() / 2)
    }

    /// Whether the store keeps refusing writes on the version that it then shows.
    pub fn store_contradicts_itself(&self) -> bool {
        self.contradictions >= MAX_CONTRADICTIONS
    }

    /// What to do now. Not to be asked while a request is outstanding.
    pub fn next(&mut self, core: &mut Core, now: Duration) -> Pace {
        if core.is_idle() {
            self.recover();
            (self.polls, self.refusals, self.contradictions) = (0, 0, 0);
            (self.retry_at, self.must_read, self.stood_back) = (now, false, false);
            return Pace::Idle;
        }
        if now < self.retry_at {
            return Pace::Wait(self.retry_at - now);
        }
        let beat_in = core.own.iter().filter_map(beat_due_in).min();
        let Some(request) = self.choose(core, now, beat_in == Some(Duration::ZERO)) else {
            if now >= self.write_at {
                self.recover();
            }
            let waiting = is_waiting(core);
            let wakes = [
                beat_in,
                self.write_at.checked_sub(now),
                self.poll_at.checked_sub(now).filter(|_| waiting),
                core.watches.next_due(core.wall).filter(|_| waiting),
            ];
            let soonest = wakes.into_iter().flatten().filter(|wait| !wait.is_zero()).min();
            return soonest.map_or(Pace::Idle, Pace::Wait);
        };
        match request {
            Request::Read => (self.must_read, self.stood_back) = (false, false),
            Request::Write(_) => self.expects_echo = true,
            Request::ReadFloor | Request::Delete => {}
        }
        self.sent = Some((request.clone(), now));
        let timeout = self.timeout(core, &request);
        Pace::Send(request, timeout)
    }

    fn choose(&self, core: &mut Core, now: Duration, renew: bool) -> Option<Request> {
        let poll_due = is_waiting(core) && now >= self.poll_at;
        let unlooked =
            core.own.iter().any(|own| matches!(&own.stage, Stage::Seeking(seek) if !seek.fresh));
        // An old view of other clients' claims is most likely stale, and a refused write costs more
        // than a read. An old view with nobody else in it is worth the bet.
        let old = now - self.viewed_at > self.poll(core).max.max(self.latency * 4);
        let others = claims_of_others(core).is_some_and(|claims| claims > 0);
        if core.view == View::Unknown || self.stood_back || (old && others && unlooked) {
            return core.read();
        }
        core.read_floor()
            .or_else(|| {
                (now >= self.write_at).then(|| core.delete().or_else(|| core.write(renew)))?
            })
            .or_else(|| (self.must_read || poll_due || unlooked).then(|| core.read())?)
    }

    /// Passes `reply` to `core`, and plans by it. `dice` is a random number.
    pub fn receive(&mut self, core: &mut Core, reply: Reply, now: Duration, dice: u64) {
        let Some((request, sent_at)) = self.sent.take() else { return };
        let failed = matches!(reply, Reply::NotApplied | Reply::Unknown);
        let snapshot = match &reply {
            Reply::Read(snapshot) | Reply::Refused(Some(snapshot)) => Some(snapshot),
            _ => None,
        };
        let refused = matches!(reply, Reply::Refused(_));
        let awaited_a_change = refused || (self.refusals > 0 && core.view == View::Unknown);
        match snapshot {
            Some(snapshot) if snapshot.changed => self.contradictions = 0,
            Some(_) if awaited_a_change => self.contradictions += 1,
            _ => {}
        }
        let viewed = snapshot.is_some() || reply == Reply::Applied;
        if reply == Reply::Applied {
            (self.refusals, self.contradictions) = (0, 0);
            self.write_at = now + self.write_interval;
        } else if matches!(request, Request::Write(_)) {
            self.expects_echo = false;
        }
        core.receive(reply);

        if failed {
            self.must_read |= request == Request::Read;
            self.retry_at = now + self.retry_delay(core, dice);
            self.failures = self.failures.saturating_add(1);
            self.trouble.get_or_insert((request, sent_at));
            return;
        }
        if request != Request::ReadFloor {
            let round_trip = now - sent_at;
            self.latency = round_trip.min(std::mem::replace(&mut self.last_round_trip, round_trip));
        }
        if matches!(request, Request::Write(_)) && self.is_too_slow_for(core) {
            self.trouble.get_or_insert((request, sent_at));
        } else if request != Request::Read || matches!(self.trouble, Some((Request::Read, _))) {
            // A store can answer reads while it fails every write, so a read mends only a failed read.
            self.recover();
        }
        if refused {
            self.retry_at = now + self.contention_delay(core, dice);
            self.stood_back = self.retry_at > now;
            self.refusals = self.refusals.saturating_add(1);
        }
        if viewed {
            self.plan_poll(core, now, dice);
        }
    }

    fn recover(&mut self) {
        (self.trouble, self.failures) = (None, 0);
    }

    /// Polls grow apart while nothing happens, and start over when the queue moves. A waiter far from
    /// the front looks less often, or each handover would cost a read for everyone in the queue.
    fn plan_poll(&mut self, core: &Core, now: Duration, dice: u64) {
        let token = core.record().map_or(self.last_token, |record| record.token);
        if std::mem::replace(&mut self.last_token, token) != token {
            self.polls = 0;
        }
        self.viewed_at = now;
        // Each turn takes a write. Only half are counted on, since hints can merge or be lost.
        self.hints_to_skip = turns_ahead(core).count().div_ceil(2) as u32;
        let poll = self.poll(core);
        let distant = Backoff { initial: poll.initial.saturating_mul(self.hints_to_skip), ..poll };
        // Behind its own guard, only a break could let a waiter in, so it starts at the longest poll.
        let round = if has_lock_to_itself(core) { u32::MAX } else { self.polls };
        let delay = poll.delay(round, dice).max(distant.delay(0, dice));
        let crowded = self.crowd_delay(core, 2 * self.hints_to_skip);
        self.poll_at = now + delay.max(crowded).max(Duration::from_millis(1));
        self.polls = self.polls.saturating_add(1);
    }

    fn poll(&self, core: &Core) -> Backoff {
        let seekers = core.own.iter().filter(|own| matches!(own.stage, Stage::Seeking(_)));
        seekers
            .map(|own| own.terms.backoff)
            .min_by_key(|backoff| backoff.max)
            .unwrap_or(self.backoff)
    }

    /// Retries come closer together as a lease nears its end, so that one falls after any outage that
    /// leaves time to renew.
    fn retry_delay(&self, core: &Core, dice: u64) -> Duration {
        let usual = Backoff {
            initial: FIRST_RETRY,
            max: self.poll(core).max.max(LAST_RETRY),
            jitter_percent: 50,
        };
        let delay = usual.delay(self.failures, dice);
        match time_to_renew(core) {
            Some(left) => delay.min(left / 8).max(INSTANT),
            None => (delay + self.write_interval).min(shortest_lease(core) / 8).max(INSTANT),
        }
    }

    /// After a lost race a holder goes again at once, and everyone else leaves it room.
    fn contention_delay(&self, core: &Core, dice: u64) -> Duration {
        let holds = core.record().is_none_or(|record| record.holders().count() > 0)
            && core.own.iter().any(|own| own.listed && !matches!(own.stage, Stage::Seeking(_)));
        if self.contradictions > 0 {
            self.retry_delay(core, dice).saturating_mul(self.contradictions)
        } else if holds || self.refusals == 0 {
            Duration::ZERO
        } else {
            let usual = (shortest_lease(core) / 16).min(self.poll(core).max);
            let claims = core.record().map_or(0, |record| record.claims.len() as u32);
            let max = usual.max(self.crowd_delay(core, claims));
            Backoff { initial: self.latency, max, jitter_percent: 100 }.delay(self.refusals, dice)
        }
    }

    /// In a long queue every request carries a large record, and looks at the usual pace would leave the
    /// store no time for handovers. So each client leaves time for a few requests of all the others.
    fn crowd_delay(&self, core: &Core, others: u32) -> Duration {
        let requests = if others < CROWD { 0 } else { others.saturating_mul(4) };
        self.latency.saturating_mul(requests).min(shortest_lease(core) / 4)
    }

    /// A stalled request must not use up the time in which another could still renew.
    fn timeout(&self, core: &Core, request: &Request) -> Duration {
        if *request == Request::ReadFloor {
            // The first reader of a namespace also probes it, in a dozen requests, most to one key.
            let trips = (self.latency * 24).min(self.request_timeout * 6);
            return self.request_timeout + self.write_interval * 8 + trips;
        }
        let patience = match time_to_renew(core) {
            Some(left) => left / 3,
            None => (shortest_lease(core) / 3).saturating_mul(2u32.saturating_pow(self.failures)),
        };
        patience.max(self.latency * 2).max(INSTANT).min(self.request_timeout)
    }
}
