//! What befell each client's process and clocks.

use std::ops::Range;
use std::time::Duration;

use super::disturbances::TICK;
use crate::Fault;
use crate::history::{Event, History, Pace};

/// Clocks and records round times to within this.
pub(super) const ROUNDING: Duration = Duration::from_millis(2);

/// Every fault, with its time and its client, or `None` for all.
pub(crate) struct Hosts(Vec<(Duration, Option<usize>, Fault)>);

impl Hosts {
    pub(super) fn of(history: &History) -> Self {
        let faults = history.entries.iter().filter_map(|entry| match entry.event {
            Event::Fault(fault) => Some((entry.at, entry.client, fault)),
            _ => None,
        });
        Self(faults.collect())
    }

    /// The least true time in which the client's monotonic clock can advance by `time` within `during`.
    pub(super) fn shortest(
        &self,
        client: usize,
        time: Duration,
        during: Range<Duration>,
    ) -> Duration {
        let mut fastest = 0;
        for (at, fault) in self.faults(client).filter(|(at, _)| *at <= during.end) {
            if let Fault::Drift(rate) = fault {
                fastest = if at < during.start { rate } else { rate.max(fastest) };
            }
        }
        time.div_f64(1.0 + f64::from(fastest) / 1e6).saturating_sub(ROUNDING)
    }

    pub(super) fn clock_stepped(&self, client: usize, during: Range<Duration>) -> bool {
        self.befell(client, during, |it| matches!(it, Fault::ClockForward(_) | Fault::ClockBack(_)))
    }

    pub(super) fn crashed(&self, client: usize, during: Range<Duration>) -> bool {
        self.befell(client, during, |it| matches!(it, Fault::Crash(_)))
    }

    /// The times at which the client's tasks or timers did not run.
    pub(super) fn stops(&self, client: usize) -> impl Iterator<Item = Range<Duration>> {
        self.faults(client).filter_map(|(at, fault)| match fault {
            Fault::Crash(time) | Fault::Pause(time) => Some(at..at + time),
            Fault::Suspend(time) => Some(at..at + time + TICK),
            _ => None,
        })
    }

    /// The times at which the client's requests and replies vanished.
    pub(super) fn partitions(&self, client: usize) -> impl Iterator<Item = Range<Duration>> {
        self.faults(client).filter_map(|(at, fault)| match fault {
            Fault::Partition(time) => Some(at..at + time),
            _ => None,
        })
    }

    /// Whether the store treated the client in a way that retrying cannot mend.
    pub(super) fn was_rejected(&self, client: usize, during: Range<Duration>, pace: Pace) -> bool {
        self.faults(client).any(|(at, fault)| {
            matches!(fault, Fault::Denial(time) | Fault::FalseConflicts(time)
                if at <= during.end && during.start <= at + time + pace.slack())
        })
    }

    pub(super) fn all_faults(&self) -> &[(Duration, Option<usize>, Fault)] {
        &self.0
    }

    fn befell(&self, client: usize, during: Range<Duration>, is: fn(Fault) -> bool) -> bool {
        self.faults(client)
            .any(|(at, fault)| is(fault) && (during.start..=during.end).contains(&at))
    }

    fn faults(&self, client: usize) -> impl Iterator<Item = (Duration, Fault)> {
        let own = self.0.iter().filter(move |(_, who, _)| who.is_none_or(|who| who == client));
        own.map(|(at, _, fault)| (*at, *fault))
    }
}
