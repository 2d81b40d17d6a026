//! A machine's two clocks, as functions of true time.

use std::time::{Duration, UNIX_EPOCH};

use leasehold::host::Now;

/// What a correct wall clock reads when a run begins: the start of 2030.
const START: Duration = Duration::from_secs(1_893_456_000);

/// The monotonic clock drifts. The wall clock keeps true time, as under NTP, apart from its steps.
#[derive(Clone, Debug)]
pub(super) struct Clock {
    /// When the rate last changed, and what the monotonic clock read then.
    anchor: (Duration, Duration),
    /// How fast it runs, as a fraction.
    fast_by: f64,
    /// What the wall clock would have read when the run began.
    wall_start: Duration,
}

impl Default for Clock {
    fn default() -> Self {
        let uptime = Duration::from_secs(1000);
        Self { anchor: (Duration::ZERO, uptime), fast_by: 0.0, wall_start: START }
    }
}

impl Clock {
    pub(super) fn read(&self, now: Duration) -> Now {
        let elapsed = now - self.anchor.0;
        let gained = Duration::from_nanos((nanos(elapsed) * self.fast_by) as u64);
        Now {
            monotonic: self.anchor.1 + elapsed + gained,
            wall: UNIX_EPOCH + self.wall_start + now,
        }
    }

    /// The true time in which the monotonic clock advances by `time`, to within a nanosecond or two.
    pub(super) fn true_span(&self, time: Duration) -> Duration {
        let gained = nanos(time) * self.fast_by / (1.0 + self.fast_by);
        time.saturating_sub(Duration::from_nanos(gained as u64))
    }

    pub(super) fn set_drift(&mut self, now: Duration, parts_per_million: u32) {
        self.anchor = (now, self.read(now).monotonic);
        self.fast_by = f64::from(parts_per_million) / 1e6;
    }

    pub(super) fn step(&mut self, forward: Duration, back: Duration) {
        self.wall_start = (self.wall_start + forward).saturating_sub(back);
    }
}

fn nanos(time: Duration) -> f64 {
    time.as_secs() as f64 * 1e9 + f64::from(time.subsec_nanos())
}
