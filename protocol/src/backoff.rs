use std::time::Duration;

/// Delays that double from `initial` up to `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Backoff {
    /// The first delay.
    pub initial: Duration,
    /// The longest delay.
    pub max: Duration,
    /// Up to this many percent is taken off each delay at random. It never adds.
    pub jitter_percent: u8,
}

impl Backoff {
    /// Four doublings up to `max`, with a quarter of jitter.
    pub fn up_to(max: Duration) -> Self {
        Self { initial: max / 16, max, jitter_percent: 25 }
    }

    /// The time from the first of this many attempts to the last, without jitter.
    pub fn span_of(&self, attempts: u32) -> Duration {
        let delays = attempts.saturating_sub(1);
        let growing = delays.min(u32::BITS);
        let level = self.max.saturating_mul(delays - growing);
        (0..growing).map(|round| self.delay(round, 0)).fold(level, Duration::saturating_add)
    }

    /// The delay after this many earlier ones. `dice` is a random number.
    pub fn delay(&self, round: u32, dice: u64) -> Duration {
        let full = self.initial.saturating_mul(2u32.saturating_pow(round)).min(self.max);
        let per_myriad = u32::from(self.jitter_percent.min(100)) * (dice % 101) as u32;
        full - full / 10_000 * per_myriad
    }
}
