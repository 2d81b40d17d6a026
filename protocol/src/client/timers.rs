//! All of an endpoint's timers, soonest first.

use std::collections::BTreeSet;
use std::time::Duration;

use super::message::CallId;
use super::wire::SessionId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Timer {
    Session(SessionId),
    Floor,
    Sweep,
    Call(CallId),
}

/// Each is its time in nanoseconds, then its kind, then its id. Several move with every request, and
/// plain numbers are quick to compare.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Timers(BTreeSet<u128>);

const ID_BITS: u32 = 62;

impl Timers {
    /// Moves a timer from the time in `slot` to `at`.
    pub(super) fn set(&mut self, timer: Timer, slot: &mut Option<Duration>, at: Option<Duration>) {
        if *slot != at {
            if let Some(old) = std::mem::replace(slot, at) {
                self.0.remove(&key(old, timer));
            }
            self.0.extend(at.map(|at| key(at, timer)));
        }
    }

    pub(super) fn next(&self) -> Option<Duration> {
        self.0.first().map(|key| Duration::from_nanos((key >> 64) as u64))
    }

    pub(super) fn take_due(&mut self, now: Duration) -> Option<Timer> {
        self.next().filter(|at| *at <= now)?;
        let key = self.0.pop_first()? as u64;
        let id = key % (1 << ID_BITS);
        Some(match key >> ID_BITS {
            0 => Timer::Session(SessionId(id)),
            1 => Timer::Floor,
            2 => Timer::Sweep,
            _ => Timer::Call(CallId(id)),
        })
    }
}

fn key(at: Duration, timer: Timer) -> u128 {
    let (kind, id) = match timer {
        Timer::Session(SessionId(id)) => (0, id),
        Timer::Floor => (1, 0),
        Timer::Sweep => (2, 0),
        Timer::Call(CallId(id)) => (3, id),
    };
    at.as_nanos().min(u64::MAX.into()) << 64 | u128::from(kind << ID_BITS | id)
}
