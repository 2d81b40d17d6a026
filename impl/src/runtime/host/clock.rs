//! A monotonic clock that counts suspend. On Linux and macOS, `Instant` does not.

use std::time::Duration;

/// Reads the clock, which all processes of the machine share.
///
/// NTP corrects the time by running `CLOCK_BOOTTIME` fast or slow, chrony by up to 8.3%. It never
/// touches `CLOCK_MONOTONIC_RAW`, but that stops in a suspend. So this adds the time spent suspended
/// to the raw clock.
#[cfg(any(target_os = "linux", target_os = "android"))]
pub fn monotonic() -> Duration {
    use rustix::time::clock_gettime;

    static CLOCK: linux::Clock = linux::Clock::new();
    CLOCK.read(|id| Duration::try_from(clock_gettime(id)).unwrap_or_default())
}

/// Reads the clock, which all processes of the machine share.
#[cfg(all(unix, not(any(target_os = "linux", target_os = "android"))))]
pub fn monotonic() -> Duration {
    use rustix::time::{ClockId, clock_gettime};

    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default()
}

/// Reads the clock.
#[cfg(not(unix))]
pub fn monotonic() -> Duration {
    use std::sync::LazyLock;
    use std::time::Instant;

    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

#[cfg(any(target_os = "linux", target_os = "android"))]
mod linux {
    use std::sync::atomic::{AtomicI64, Ordering};
    use std::time::Duration;

    use rustix::time::ClockId;

    pub(super) struct Clock {
        /// The highest measure so far of the nanoseconds spent suspended. A time namespace can make it
        /// negative.
        suspended: AtomicI64,
    }

    impl Clock {
        pub(super) const fn new() -> Self {
            Self { suspended: AtomicI64::new(i64::MIN) }
        }

        pub(super) fn read(&self, mut read: impl FnMut(ClockId) -> Duration) -> Duration {
            let mut nanos = |id| read(id).as_nanos() as i64;
            // The two are slewed alike, and differ only by suspend. Read in this order, a delay between
            // them makes the difference too small and never too large, so the highest is the truest.
            let measured = nanos(ClockId::Boottime) - nanos(ClockId::Monotonic);
            let mut suspended = self.suspended.load(Ordering::Relaxed);
            if measured > suspended {
                suspended = self.suspended.fetch_max(measured, Ordering::Relaxed).max(measured);
            }
            Duration::from_nanos((nanos(ClockId::MonotonicRaw) + suspended).max(0) as u64)
        }
    }

    #[cfg(test)]
    mod tests {
        use super::*;

        /// The kernel's clocks while NTP runs them 8% slow, with `gap` ms passing after each reading.
        fn read(clock: &Clock, mut awake: u64, suspended: u64, gap: u64) -> u128 {
            let kernel = |id| {
                let millis = match id {
                    ClockId::MonotonicRaw => awake,
                    ClockId::Monotonic => awake * 92 / 100,
                    _ => awake * 92 / 100 + suspended,
                };
                awake += gap;
                Duration::from_millis(millis)
            };
            clock.read(kernel).as_millis()
        }

        #[test]
        fn it_counts_suspend_and_ignores_slewing() {
            let clock = Clock::new();
            assert_eq!(read(&clock, 1000, 0, 0), 1000);
            assert_eq!(read(&clock, 31_000, 0, 0), 31_000);
            assert_eq!(read(&clock, 31_000, 5000, 0), 36_000);
            assert_eq!(read(&Clock::new(), 31_000, 5000, 0), 36_000, "another process agrees");
        }

        #[test]
        fn a_reading_that_is_interrupted_lies_within_its_call() {
            let clock = Clock::new();
            assert!((6000..=6200).contains(&read(&clock, 1000, 5000, 100)));
            assert_eq!(read(&clock, 2000, 5000, 0), 7000);
            assert_eq!(read(&clock, 3000, 5000, 100), 8200);
        }
    }
}
