//! How long a request may take, and when one that failed or lost its race is sent again.

use std::time::Duration;

use super::health::Health;
use super::knocking::KNOCKER_POLL;
use super::polling::CROWD_POLL;
use super::urgency::{is_on_last_look, is_shut_out, shortest_lease, time_to_renew};
use super::{Pacer, ReadDue, Sent};
use crate::{Backoff, Core, Reply};

/// The first delay before a failed request is sent again.
const FIRST_RETRY: Duration = Duration::from_millis(20);
/// The longest such delay, unless the claims poll less often still.
const LAST_RETRY: Duration = Duration::from_secs(1);
/// A record with more claims than this has a crowd.
const A_FEW: usize = 6;
/// No request is given less time than this, and no retry comes sooner.
const INSTANT: Duration = Duration::from_millis(5);

impl Pacer {
    /// Only a refusal promises that the version has changed. A write that is lost promises nothing.
    pub(super) fn count_contradictions(&mut self, reply: &Reply) {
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

    pub(super) fn plan_retry(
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
            Sent::Write | Sent::Guess if outage.failures.is_power_of_two() => {
                self.read = ReadDue::BeforeWriting
            }
            Sent::Write | Sent::Guess | Sent::Floor => {}
        }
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

    /// After a lost race a client that is in the record goes again at once, and newcomers leave it room.
    pub(super) fn contention_delay(
        &self,
        core: &Core,
        claims: usize,
        now: Duration,
        dice: u64,
    ) -> Duration {
        let is_listed = core.claims.iter().any(|local| local.listed);
        let Health { latency, contradictions, .. } = self.health;
        if contradictions > 0 {
            let delay = self.retry_delay(core, dice).saturating_mul(contradictions);
            time_to_renew(core).map_or(delay, |left| delay.min(left / 8).max(INSTANT))
        } else if is_listed || self.refusals == 0 || is_shut_out(core) || is_on_last_look(core) {
            Duration::ZERO
        } else if self.knocking.must_persist(now) {
            KNOCKER_POLL.min(latency.saturating_mul(self.refusals)).saturating_sub(latency)
        } else {
            // A crowd only stops colliding once it has spread out, and a long queue can spare it.
            let initial = latency.saturating_mul(4 * (claims.clamp(1, 32) as u32 + 1));
            let max = (shortest_lease(core) / 16).min(self.poll(core).max.max(CROWD_POLL));
            // A few rivals may be no crowd, and a few more losses show whether to knock.
            let max =
                if claims <= A_FEW && self.refusals < 8 { max.min(CROWD_POLL / 5) } else { max };
            Backoff { initial, max, jitter_percent: 100 }.delay(self.refusals - 1, dice)
        }
    }

    /// A stalled request must not use up the time in which another could still renew.
    pub(super) fn timeout(&self, core: &Core) -> Duration {
        let patience = match time_to_renew(core) {
            Some(left) => left / 3,
            None => (shortest_lease(core) / 3)
                .saturating_mul(2u32.saturating_pow(self.health.failures())),
        };
        patience.max(self.health.latency * 2).max(INSTANT).min(self.request_timeout)
    }
}
