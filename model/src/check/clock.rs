//! How real durations map to ticks.
//!
//! The machine is fed real durations. A tick ends on the last microsecond of a guard, as measured on
//! a real `Core`, since that is when a clock error does harm if it ever does. So the bounds are
//! tight: any drift or skew past them shows, with no rounding to hide it.

use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{ClaimId, Core, Intent, Record, Reply, Snapshot, Terms, WallTime, Writer};

use super::bounds::{Bounds, MAX_CLIENTS};

const MICROSECOND: Duration = Duration::from_micros(1);

#[derive(Clone, Copy, Debug)]
pub(super) struct Ticks {
    /// A tick on the slowest monotonic clock, which is taken for true time.
    pub(super) slow: Duration,
    pub(super) fast: Duration,
    /// Wall clocks reach the last microsecond before a wall deadline at the same tick. They may gain
    /// on true time for that, as long as they do so together.
    pub(super) wall: Duration,
}

/// The clocks of one run. Sets of clients are bit masks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Clocks {
    pub(super) fast: u8,
    pub(super) ahead: u8,
    /// Counted only if wall clocks move.
    pub(super) ticks: u8,
    /// How far each wall clock has stepped, in units of [`step_length`].
    pub(super) steps: [i8; MAX_CLIENTS],
}

impl Ticks {
    pub(super) fn measure(bounds: &Bounds) -> Self {
        let max_drift = bounds.contenders().map(|it| it.terms.max_drift).max().unwrap_or_default();
        let guard = guard_length(Terms { max_drift, ..Terms::exclusive(bounds.lease) });
        let split = |time: Duration| {
            let micros = (time.saturating_sub(MICROSECOND) / bounds.ticks_per_lease).as_micros();
            Duration::from_micros(micros as u64)
        };
        Self {
            slow: split(guard),
            fast: bounds.drift.stretch(split(guard)),
            wall: split(bounds.lease),
        }
    }
}

fn guard_length(terms: Terms) -> Duration {
    let mut core = Core::new(Writer::from_random(0), Duration::ZERO, WallTime::default());
    core.enter(ClaimId::new("A"), Arc::new(terms), Intent::Wait);
    core.read();
    let free = Record { checked: true, ..Record::default() };
    core.receive(Reply::Read(Snapshot {
        record: Some(Arc::new(free)),
        changed: true,
        epoch: None,
    }));
    core.write(false);
    core.receive(Reply::Applied);
    core.guards().map(|(_, validity)| validity.safe_for).next().unwrap_or_default()
}

/// Long enough to carry any claim past its wall deadline and its `max_skew`.
pub(super) fn step_length(bounds: &Bounds) -> Duration {
    let max_skew = bounds.contenders().filter_map(|it| it.terms.max_skew).max();
    bounds.lease * 2 + max_skew.unwrap_or_default()
}

impl Clocks {
    pub(super) fn elapsed(&self, node: usize, ticks: &Ticks) -> Duration {
        if self.fast >> node & 1 == 1 { ticks.fast } else { ticks.slow }
    }

    /// A wall clock that stands still reads zero, so that it cannot help tokens to rise.
    pub(super) fn wall(&self, node: usize, bounds: &Bounds, ticks: &Ticks) -> WallTime {
        if bounds.wall_ticks.is_none() {
            return WallTime::default();
        }
        let steps = u32::from(self.steps[node].abs_diff(i8::MIN));
        let skew = bounds.skew * u32::from(self.ahead >> node & 1);
        WallTime::since_epoch(step_length(bounds) * steps + ticks.wall * self.ticks.into() + skew)
    }
}
