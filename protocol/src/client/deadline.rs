//! Until when a guard is valid. Its owner reads this against the clock, with no help from the endpoint.

use std::time::Duration;

use crate::{Loss, Name, Now, Validity, WallTime};

/// When a guard is lost, unless it is renewed first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Deadline {
    /// On the monotonic clock.
    pub monotonic: Duration,
    /// On the wall clock, if the guard trusts that and it gets there first (rule 3).
    pub wall: Option<WallTime>,
    /// For this much longer, no guard that conflicts with it can be valid.
    pub margin: Duration,
    /// What will have happened then.
    pub lapse: Lapse,
}

/// Which lock a guard has lost, and why.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lapse {
    /// The lock.
    pub name: Name,
    /// Why.
    pub loss: Loss,
}

impl Deadline {
    pub(super) fn new(name: &Name, validity: Validity, now: Now) -> Self {
        let left = validity.safe_for.saturating_sub(validity.margin);
        Self {
            monotonic: now.monotonic + left,
            wall: validity.trusts_wall.then(|| now.wall.plus(left)),
            margin: validity.margin,
            lapse: Lapse { name: name.clone(), loss: validity.ends_by },
        }
    }

    /// How long the guard stays valid; zero if it is lost.
    pub fn remaining(&self, now: Now) -> Duration {
        self.left(now, Duration::ZERO)
    }

    /// How long it is until somebody else could be granted the lock.
    pub fn safe_for(&self, now: Now) -> Duration {
        self.left(now, self.margin)
    }

    fn left(&self, now: Now, extra: Duration) -> Duration {
        let by_wall = self.wall.map_or(Duration::MAX, |wall| now.wall.until(wall.plus(extra)));
        (self.monotonic + extra).saturating_sub(now.monotonic).min(by_wall)
    }

    /// The deadline of a guard that has both locks, since losing one loses all.
    pub(super) fn and(self, other: Self) -> Self {
        let wall = self.wall.into_iter().chain(other.wall).min();
        let margin = self.margin.min(other.margin);
        Self { wall, margin, ..if other.monotonic < self.monotonic { other } else { self } }
    }
}
