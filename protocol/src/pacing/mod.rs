//! When to read, renew and retry. Nothing here can break a safety guarantee: the model checks
//! [`Core`] under every pacing.

mod health;
mod polling;
mod urgency;

use std::time::Duration;

use health::Health;
use polling::Polling;
use urgency::{claims_of_others, is_waiting, renewal_due_in, shortest_lease, time_to_renew};

use crate::lock::{ClaimState, View};
use crate::{Backoff, Core, Reply, Request};

/// The first delay before a failed request is sent again.
const FIRST_RETRY: Duration = Duration::from_millis(20);
/// The longest such delay, unless the claims poll less often still.
const LAST_RETRY: Duration = Duration::from_secs(1);
/// No request is given less time than this, and no retry comes sooner.
const INSTANT: Duration = Duration::from_millis(5);
/// This many claims are a crowd.
const CROWD: u32 = 64;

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
    read: ReadDue,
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
            read: ReadDue::No,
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
    pub fn subscribed(&mut self) {
        self.polling.subscribed();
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
        if core.is_idle() && core.floor_change().is_none() {
            (self.health.outage, self.health.contradictions) = (None, 0);
            (self.polling.round, self.refusals, self.awaits_change) = (0, 0, false);
            (self.retry_at, self.read) = (Duration::ZERO, ReadDue::No);
            return Pace::Idle;
        }
        if now < self.retry_at {
            return Pace::Wait(self.retry_at - now);
        }
        let renew_in = core.claims.iter().filter_map(renewal_due_in).min();
        let Some(request) = self.choose(core, now, renew_in == Some(Duration::ZERO)) else {
            if now >= self.write_at {
                self.health.outage = None;
            }
            let waiting = is_waiting(core);
            let wakes = [
                renew_in,
                self.write_at.checked_sub(now),
                self.polling.poll_at.checked_sub(now).filter(|_| waiting),
                core.watches.next_due(core.wall).filter(|_| waiting),
            ];
            let soonest = wakes.into_iter().flatten().filter(|wait| !wait.is_zero()).min();
            return soonest.map_or(Pace::Idle, Pace::Wait);
        };
        let sent = match request {
            Request::Read => Sent::Read,
            Request::Write(_) | Request::Delete => Sent::Write,
            Request::ReadFloor | Request::RaiseFloor(_) | Request::RepairFloor => Sent::Floor,
        };
        if sent == Sent::Read {
            self.read = ReadDue::No;
        }
        self.polling.expects_echo |= sent == Sent::Write;
        self.sent = Some((sent, now));
        Pace::Send(request, self.timeout(core))
    }

    fn choose(&self, core: &mut Core, now: Duration, renew: bool) -> Option<Request> {
        if let Some(request) = core.change_floor() {
            return Some(request);
        }
        let poll_due = is_waiting(core) && now >= self.polling.poll_at;
        let unlooked = core
            .claims
            .iter()
            .any(|local| matches!(&local.state, ClaimState::Waiting(waiter) if !waiter.fresh));
        // An old view of other clients' claims is most likely stale, and a refused write costs more
        // than a read. An old view with nobody else in it is worth the bet.
        let old = now - self.polling.viewed_at > self.poll(core).max.max(self.health.latency * 4);
        let others = claims_of_others(core).is_some_and(|claims| claims > 0);
        if core.view == View::Unknown
            || self.read == ReadDue::BeforeWriting
            || (old && others && unlooked)
        {
            return core.read();
        }
        core.read_floor()
            .or_else(|| {
                (now >= self.write_at).then(|| core.delete().or_else(|| core.write(renew)))?
            })
            .or_else(|| (self.read != ReadDue::No || poll_due || unlooked).then(|| core.read())?)
    }

    /// Passes `reply` to `core`, and plans by it. `dice` is a random number.
    pub fn receive(&mut self, core: &mut Core, reply: Reply, now: Duration, dice: u64) {
        let Some((sent, sent_at)) = self.sent.take() else { return };
        let failed = matches!(reply, Reply::NotApplied | Reply::Unknown);
        let refused = matches!(reply, Reply::Refused(_));
        let viewed = matches!(reply, Reply::Read(_) | Reply::Refused(Some(_)) | Reply::Applied);
        self.count_contradictions(&reply);
        if reply == Reply::Applied {
            (self.refusals, self.write_at) = (0, now + self.write_interval);
        } else if sent == Sent::Write {
            self.polling.expects_echo = false;
        }
        core.receive(reply);

        if failed {
            return self.plan_retry(core, (sent, sent_at), now, dice);
        }
        if sent != Sent::Floor {
            self.health.measure(now - sent_at);
        }
        if sent == Sent::Write && self.is_too_slow_for(core) {
            self.health.fail(sent_at, false);
        } else {
            self.health.succeed(sent == Sent::Read);
        }
        if refused {
            self.retry_at = now + self.contention_delay(core, dice);
            // After standing back, the view that came with the refusal is stale.
            if self.retry_at > now {
                self.read = ReadDue::BeforeWriting;
            }
            self.refusals = self.refusals.saturating_add(1);
        }
        if viewed {
            let (poll, latency) = (self.poll(core), self.health.latency);
            self.polling.plan(core, poll, now, dice, |others| crowd_delay(core, latency, others));
        }
    }

    /// Only a refusal promises that the version has changed. A write that is lost promises nothing.
    fn count_contradictions(&mut self, reply: &Reply) {
        self.awaits_change |= matches!(reply, Reply::Refused(_));
        let changed = match reply {
            Reply::Read(snapshot) | Reply::Refused(Some(snapshot)) => snapshot.changed,
            Reply::Applied => true,
            _ => return,
        };
        let was_promised = std::mem::take(&mut self.awaits_change);
        let count = &mut self.health.contradictions;
        *count = if changed { 0 } else { *count + u32::from(was_promised) };
    }

    fn plan_retry(
        &mut self,
        core: &Core,
        (sent, sent_at): (Sent, Duration),
        now: Duration,
        dice: u64,
    ) {
        self.retry_at = now + self.retry_delay(core, dice);
        let outage = self.health.fail(sent_at, sent == Sent::Read);
        outage.failures = outage.failures.saturating_add(1);
        match sent {
            Sent::Read => self.look(),
            // A read now and then tells a store that refuses writes from one that does not answer.
            Sent::Write if outage.failures.is_power_of_two() => self.read = ReadDue::BeforeWriting,
            Sent::Write | Sent::Floor => {}
        }
    }

    fn poll(&self, core: &Core) -> Backoff {
        let waiters = core.claims.iter().filter(|local| local.is_waiting());
        waiters
            .map(|local| local.terms.backoff)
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
        let delay = usual.delay(self.health.failures(), dice);
        match time_to_renew(core) {
            Some(left) => delay.min(left / 8).max(INSTANT),
            None => (delay + self.write_interval).min(shortest_lease(core) / 8).max(INSTANT),
        }
    }

    /// After a lost race a holder goes again at once, and everyone else leaves it room.
    fn contention_delay(&self, core: &Core, dice: u64) -> Duration {
        let holds = core.record().is_none_or(|record| record.holders().count() > 0)
            && core.claims.iter().any(|local| local.listed && !local.is_waiting());
        let Health { latency, contradictions, .. } = self.health;
        if contradictions > 0 {
            self.retry_delay(core, dice).saturating_mul(contradictions)
        } else if holds || self.refusals == 0 {
            Duration::ZERO
        } else {
            let usual = (shortest_lease(core) / 16).min(self.poll(core).max);
            let claims = core.record().map_or(0, |record| record.claims.len() as u32);
            let max = usual.max(crowd_delay(core, latency, claims));
            Backoff { initial: latency, max, jitter_percent: 100 }.delay(self.refusals, dice)
        }
    }

    /// A stalled request must not use up the time in which another could still renew.
    fn timeout(&self, core: &Core) -> Duration {
        let patience = match time_to_renew(core) {
            Some(left) => left / 3,
            None => (shortest_lease(core) / 3)
                .saturating_mul(2u32.saturating_pow(self.health.failures())),
        };
        patience.max(self.health.latency * 2).max(INSTANT).min(self.request_timeout)
    }
}

/// In a long queue every request carries a large record, and looks at the usual pace would leave the
/// store no time for handovers. So each client leaves time for a few requests of all the others.
fn crowd_delay(core: &Core, latency: Duration, others: u32) -> Duration {
    let requests = if others < CROWD { 0 } else { others.saturating_mul(4) };
    latency.saturating_mul(requests).min(shortest_lease(core) / 4)
}
