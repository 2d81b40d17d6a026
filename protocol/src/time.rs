//! The two kinds of time. Lease time is a `Duration` on one process's monotonic clock, and is never
//! compared with another's. Wall time is shared, and is trusted only under `max_skew`.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// One reading of both clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Now {
    /// Never goes back, and keeps counting while the machine is suspended.
    pub monotonic: Duration,
    /// May say anything.
    pub wall: WallTime,
}

/// A reading of a wall clock, in microseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WallTime(u64);

impl WallTime {
    /// The last microsecond of the year 9999, where RFC 3339 ends.
    const LATEST: u64 = 253_402_300_799_999_999;

    /// The reading that long after 1970.
    pub fn since_epoch(time: Duration) -> Self {
        Self::default().plus(time)
    }

    /// The reading that long after this one.
    #[must_use]
    pub fn plus(self, time: Duration) -> Self {
        let micros = u64::try_from(time.as_micros()).unwrap_or(u64::MAX);
        Self(self.0.saturating_add(micros).min(Self::LATEST))
    }

    /// How long it is from this reading until `later`; zero if that has passed.
    pub fn until(self, later: Self) -> Duration {
        Duration::from_micros(later.0.saturating_sub(self.0))
    }

    pub(crate) fn micros(self) -> u64 {
        self.0
    }
}

impl From<SystemTime> for WallTime {
    fn from(time: SystemTime) -> Self {
        Self::since_epoch(time.duration_since(UNIX_EPOCH).unwrap_or_default())
    }
}

impl From<WallTime> for SystemTime {
    fn from(time: WallTime) -> Self {
        UNIX_EPOCH + Duration::from_micros(time.0)
    }
}

/// In RFC 3339.
impl fmt::Display for WallTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_micros((*self).into()).fmt(f)
    }
}

impl Serialize for WallTime {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for WallTime {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Rfc3339)
    }
}

/// Parses in place. Each claim has two of these, and a copy of either would be an allocation.
struct Rfc3339;

impl de::Visitor<'_> for Rfc3339 {
    type Value = WallTime;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a time in RFC 3339")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<WallTime, E> {
        humantime::parse_rfc3339(text).map(WallTime::from).map_err(E::custom)
    }
}

/// How much faster one monotonic clock runs than another, in parts per million.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Drift(u32);

impl Drift {
    const ONE: u128 = 1_000_000;

    /// From a fraction between 0 and 1, such as 0.01 for 1%.
    pub fn from_fraction(fraction: f64) -> Option<Self> {
        (0.0..=1.0).contains(&fraction).then(|| Self((fraction * 1e6).round() as u32))
    }

    /// As a fraction, such as 0.01 for 1%.
    pub fn fraction(self) -> f64 {
        f64::from(self.0) / 1e6
    }

    /// What the slower clock measures while the faster measures `time`, rounded down.
    pub fn shrink(self, time: Duration) -> Duration {
        micros(time.as_micros() * Self::ONE / (Self::ONE + u128::from(self.0)))
    }

    /// What the faster clock measures while the slower measures `time`, rounded down.
    pub fn stretch(self, time: Duration) -> Duration {
        micros(time.as_micros() * (Self::ONE + u128::from(self.0)) / Self::ONE)
    }
}

fn micros(count: u128) -> Duration {
    Duration::from_micros(u64::try_from(count).unwrap_or(u64::MAX))
}

/// Time running out on the monotonic clock, and perhaps at a wall deadline too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Countdown {
    pub(crate) left: Duration,
    pub(crate) wall_deadline: Option<WallTime>,
}

impl Countdown {
    /// Time once taken off never comes back, even if the wall clock steps back again.
    pub(crate) fn advance(&mut self, elapsed: Duration, wall: WallTime) {
        self.left = self.left.saturating_sub(elapsed);
        if let Some(deadline) = self.wall_deadline {
            self.left = self.left.min(wall.until(deadline));
        }
    }

    pub(crate) fn end_no_later_than(&mut self, other: Self) {
        self.left = self.left.min(other.left);
        self.wall_deadline = self.wall_deadline.into_iter().chain(other.wall_deadline).min();
    }
}
