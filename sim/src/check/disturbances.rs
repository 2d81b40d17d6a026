//! When a client could be expected to get its work on one lock done.

use std::ops::Range;
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::facts::Facts;
use super::records::Log;
use super::requests::is_probe;
use crate::Fault;
use crate::history::{Answer, Event, Pace};

/// Timers stand still in a suspend, so the client reads its clock at least this often.
pub(super) const TICK: Duration = Duration::from_secs(1);

/// The times at which a fault or a lost race kept a client back, in order of their start.
pub(super) struct Disturbances(Vec<Range<Duration>>);

impl Pace {
    /// How long an undisturbed client may take to see a change and act on it.
    pub(crate) fn slack(&self) -> Duration {
        self.poll.max(TICK) + self.latency * 12 + self.write_interval * 4
    }

    /// How long after a fault a client may still be waiting for a request that will never be answered.
    /// The longest such request is the one that probes the store.
    pub(crate) fn recovery(&self) -> Duration {
        self.request_timeout + self.write_interval * 8 + self.latency * 24 + TICK
    }
}

impl Disturbances {
    /// Each fault counts for `recovery` longer than it lasts.
    pub(super) fn of(facts: &Facts<'_>, client: usize, keys: &[&str], recovery: Duration) -> Self {
        let (mut disturbances, mut on_key) = (Vec::new(), FxHashSet::default());
        let timeout = facts.history.pace.map_or(Duration::ZERO, |pace| pace.request_timeout);
        let mut seems_slow_until = Duration::ZERO;
        for entry in facts.entries_of(client) {
            let until = match &entry.event {
                Event::Disturbed(until) => {
                    seems_slow_until = seems_slow_until.max(*until + timeout * 2);
                    *until + recovery
                }
                // A client that has just seen slow answers gives a probe up to six timeouts more.
                Event::Sent { key, .. }
                    if **key == *"floor.json" && entry.at < seems_slow_until =>
                {
                    entry.at + recovery + (timeout * 6).min(recovery * 6)
                }
                Event::Fault(Fault::Suspend(time)) => entry.at + *time + TICK,
                Event::Sent { request, key: sent_to, .. } if keys.contains(&&**sent_to) => {
                    on_key.insert(request);
                    continue;
                }
                // No lock can be granted until the store has been probed.
                Event::Sent { key, .. } if is_probe(key) => entry.at + recovery,
                Event::Served(request, Answer::Refused | Answer::TooSoon)
                    if on_key.contains(request) =>
                {
                    entry.at
                }
                _ => continue,
            };
            disturbances.push(entry.at..until);
        }
        Self(disturbances)
    }

    /// With the times for which the record asks it to hold its writes back, from when it may have seen that.
    pub(super) fn and_reservations(self, log: &Log<'_>, pace: Pace) -> Self {
        let reserved =
            log.writes.iter().filter_map(|it| Some(it.at..it.at + pace.poll + it.reserved?));
        Self::at(self.0.into_iter().chain(reserved))
    }

    pub(super) fn at(times: impl IntoIterator<Item = Range<Duration>>) -> Self {
        let mut times: Vec<_> = times.into_iter().collect();
        times.sort_by_key(|time| time.start);
        Self(times)
    }

    /// When the first undisturbed stretch from `from` on has lasted as long as `needed` says for its
    /// start.
    pub(super) fn undisturbed_for(
        &self,
        from: Duration,
        needed: impl Fn(Duration) -> Duration,
    ) -> Duration {
        let mut start = from;
        for disturbance in &self.0 {
            if disturbance.start >= start + needed(start) {
                break;
            }
            start = start.max(disturbance.end);
        }
        start + needed(start)
    }

    pub(super) fn touch(&self, time: Range<Duration>) -> bool {
        self.0
            .iter()
            .any(|disturbance| disturbance.start <= time.end && time.start <= disturbance.end)
    }
}
