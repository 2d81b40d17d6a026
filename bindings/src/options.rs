//! Settings, as the packages pass them on.

use std::time::Duration;

use leasehold::{Builder, Lock, Locker, Schedule};
use serde::Deserialize;

use crate::reply::Failure;

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Seconds(Duration);

impl TryFrom<f64> for Seconds {
    type Error = String;

    fn try_from(seconds: f64) -> Result<Self, String> {
        Duration::try_from_secs_f64(seconds)
            .map(Self)
            .map_err(|_| format!("{seconds} is not a length of time"))
    }
}

impl From<Seconds> for Duration {
    fn from(seconds: Seconds) -> Self {
        seconds.0
    }
}

/// A struct of optional settings, each passed to the method of the same name.
macro_rules! settings {
    (
        $name:ident for $target:ty { $($setting:ident: $type:ty,)* }
        flags { $($flag:ident,)* }
        others { $($other:ident: $other_type:ty,)* }
    ) => {
        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub(crate) struct $name {
            $($setting: Option<$type>,)*
            $($flag: Option<bool>,)*
            $($other: Option<$other_type>,)*
        }

        impl $name {
            fn apply_plain(&mut self, mut target: $target) -> $target {
                $(if let Some(value) = self.$setting.take() {
                    target = target.$setting(Setting::value(value));
                })*
                $(if self.$flag == Some(true) {
                    target = target.$flag();
                })*
                target
            }
        }
    };
}

trait Setting: Sized {
    type Value: From<Self>;

    fn value(self) -> Self::Value {
        self.into()
    }
}

impl Setting for Seconds {
    type Value = Duration;
}
impl Setting for String {
    type Value = Self;
}
impl Setting for f64 {
    type Value = Self;
}
impl Setting for i32 {
    type Value = Self;
}
impl Setting for u32 {
    type Value = Self;
}

settings!(LockerOptions for Builder {
    lease: Seconds, timeout: Seconds, renew_every: Seconds, margin: Seconds, poll: Seconds,
    max_skew: Seconds, max_drift: f64, attempts: u32, priority: i32, owner: String, tag: String,
    connect_timeout: Seconds, request_timeout: Seconds,
} flags { ephemeral, history, } others {});

settings!(LockOptions for Lock {
    lease: Seconds, timeout: Seconds, renew_every: Seconds, margin: Seconds, poll: Seconds,
    max_skew: Seconds, max_drift: f64, attempts: u32, priority: i32, owner: String, tag: String,
    hold_at_least: Seconds, hold_at_most: Seconds, password: String, id: String, once: String,
} flags { ephemeral, history, shared, preempt, no_retry, } others {
    limit: u32, permits: u32, once_per: Seconds, starting: Seconds, tz: String,
});

impl LockerOptions {
    pub(crate) fn builder(mut self) -> Builder {
        self.apply_plain(Locker::builder())
    }
}

impl LockOptions {
    pub(crate) fn apply(mut self, lock: Lock) -> Result<Lock, Failure> {
        let mut lock = self.apply_plain(lock);
        match (self.limit, self.permits) {
            (Some(limit), permits) => lock = lock.permits(permits.unwrap_or(1), limit),
            (None, Some(_)) => return Err(Failure::invalid("`permits` needs a `limit`")),
            (None, None) => {}
        }
        let Some(period) = self.once_per else {
            return match self.starting.is_some() || self.tz.is_some() {
                true => Err(Failure::invalid("`starting` and `tz` need a period")),
                false => Ok(lock),
            };
        };
        let schedule =
            Schedule::every(period.0)?.starting(self.starting.map_or(Duration::ZERO, Into::into));
        Ok(lock.once_per(&schedule.in_zone(self.tz.as_deref().unwrap_or("UTC"))?))
    }
}
