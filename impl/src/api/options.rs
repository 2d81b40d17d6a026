//! The settings that a `Locker` gives to all its locks and that each call can change, and their setters.

use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::Hold;

use crate::runtime::Password;
use crate::types::{Mode, Schedule};

/// Settings as they were given. [`super::settings`] checks them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) lease: Option<Duration>,
    pub(crate) renew_every: Option<Duration>,
    pub(crate) margin: Option<Duration>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) attempts: Option<u32>,
    pub(crate) backoff: Option<(Duration, Duration)>,
    pub(crate) jitter: Option<f64>,
    pub(crate) max_drift: Option<f64>,
    pub(crate) max_skew: Option<Duration>,
    pub(crate) owner: Option<Arc<str>>,
    pub(crate) tag: Option<Arc<str>>,
    pub(crate) priority: i32,
    pub(crate) preempt: bool,
    pub(crate) password: Option<Password>,
    pub(crate) mode: Mode,
    pub(crate) hold_at_least: Duration,
    pub(crate) hold_at_most: Option<Duration>,
    pub(crate) manual_renewal: bool,
    pub(crate) ephemeral: bool,
    pub(crate) id: Option<Arc<str>>,
    pub(crate) holding: Vec<Hold>,
    pub(crate) history: bool,
    pub(crate) once: Option<Once>,
    pub(crate) no_retry: bool,
}

/// The period that a call is for.
#[derive(Clone, Debug)]
pub(crate) enum Once {
    Named(Arc<str>),
    /// The one in which the call begins.
    Current(Schedule),
}

/// Defines setters on a builder whose `fn options(&mut self)` gives its [`Options`].
macro_rules! setters {
    ($($(#[$doc:meta])* fn $name:ident($options:ident $(, $arg:ident: $type:ty)*) $body:block)*) => {$(
        $(#[$doc])*
        pub fn $name(mut self $(, $arg: $type)*) -> Self {
            let $options = self.options();
            $body
            self
        }
    )*};
}

/// The settings that a `Locker` can give to all its locks.
macro_rules! shared_setters {
    () => {
        $crate::api::options::setters! {
            /// The lock's TTL: how long it stays taken without a renewal, and so how long a holder
            /// that dies blocks it.
            ///
            /// It is renewed in the background, so it does not limit how long you can hold the
            /// lock. It can be from 100 ms to 365 days. The default is 30 s, or the store's
            /// `max_lease` if that is shorter.
            #[doc(alias = "ttl", alias = "expiry", alias = "lease_time")]
            fn lease(options, lease: std::time::Duration) { options.lease = Some(lease); }

            /// How often the lease is renewed in the background, as by a watchdog. The default is a
            /// third of the lease, so every 10 s for a lease of 30 s.
            #[doc(alias = "watchdog", alias = "heartbeat", alias = "keepalive")]
            fn renew_every(options, interval: std::time::Duration) { options.renew_every = Some(interval); }

            /// A guard reports "lost" this long before its lease really ends, so that its work has time
            /// to stop; a twentieth of the lease by default.
            fn margin(options, margin: std::time::Duration) { options.margin = Some(margin); }

            /// How long to wait for the lock before failing as `TimedOut`; for ever by default.
            ///
            /// When the time is up, the call checks the lock once more, for up to about a second,
            /// to tell a lock that is held from a store that is not answering. With a timeout of
            /// zero it makes only that check.
            #[doc(alias = "wait_time")]
            fn timeout(options, timeout: std::time::Duration) { options.timeout = Some(timeout); }

            /// Limits the wait by a number of attempts. The call gives up after the time that this
            /// many reads of the lock would take, with the pauses of `backoff` between them.
            #[doc(alias = "retries")]
            fn attempts(options, attempts: u32) { options.attempts = Some(attempts); }

            /// How often a waiter reads the lock: first after `initial`, and then with the pause
            /// doubling each time, up to `max`.
            ///
            /// The default depends on the store. A store that sends notifications of changes wakes
            /// a waiter sooner.
            fn backoff(options, initial: std::time::Duration, max: std::time::Duration) { options.backoff = Some((initial, max)); }

            /// Makes a waiter read the lock at this fixed interval, in place of a `backoff`.
            fn poll(options, interval: std::time::Duration) { options.backoff = Some((interval, interval)); }

            /// Shortens each pause between a waiter's reads by a random amount, up to this fraction
            /// of it. It can be from 0 to 1, and is 0.25 by default.
            fn jitter(options, fraction: f64) { options.jitter = Some(fraction); }

            /// How much faster one client's clock may run than another's, from 0 to 0.5. The
            /// default is 0.01, which is 1%. If clocks drift by more than this, two holders can
            /// overlap.
            fn max_drift(options, fraction: f64) { options.max_drift = Some(fraction); }

            /// Promises that the clients' wall clocks show the same time of day, to within this
            /// much.
            ///
            /// Others can then evict a dead holder as soon as its lease and this skew have passed,
            /// without first watching it for a whole lease. But if the clocks differ by more, two
            /// holders can overlap. By default wall clocks are not trusted, except by detached
            /// leases, which allow one second.
            fn max_skew(options, skew: std::time::Duration) { options.max_skew = Some(skew); }

            /// Who is taking the lock, as its status shows it: up to 256 bytes, and the user's name
            /// by default. It is only a label, so two calls with the same owner still exclude each
            /// other.
            fn owner(options, owner: impl AsRef<str>) { options.owner = Some(owner.as_ref().into()); }

            /// Free text of up to 4,096 bytes, which anyone who looks at the lock can read.
            fn tag(options, tag: impl AsRef<str>) { options.tag = Some(tag.as_ref().into()); }

            /// Deletes the lock's record from the store soon after the release, unless somebody
            /// else wants the lock.
            ///
            /// Use it for names that are locked only once, such as one for each order, whose
            /// records would otherwise stay until a cleanup. If the hold ends uncleanly, as in a
            /// crash, the record stays so that the next holder is told.
            fn ephemeral(options) { options.ephemeral = true; }

            /// Records each hold for [`Locker::history`](crate::Locker::history). That costs a read and a write
            /// before the guard is handed out, and again before the lock is released. It cannot be used through
            /// a [`Handle`](crate::Handle).
            fn history(options) { options.history = true; }

            /// This call's priority in the queue; 0 by default. The lock is fair: waiters get it by
            /// priority, highest first, and then in order of arrival.
            #[doc(alias = "fair", alias = "fifo")]
            fn priority(options, priority: i32) { options.priority = priority; }
        }
    };
}

/// The settings that only one call can have.
macro_rules! call_setters {
    () => {
        $crate::api::options::setters! {
            /// Asks holders with a lower `priority` to leave.
            ///
            /// They are *revoked*: they are told, and can no longer renew. This call gets the lock
            /// when they release it or their leases run out.
            fn preempt(options) { options.preempt = true; }

            /// Takes the lock over from a holder that gave the same password, and lets a later call
            /// take it over from this one.
            ///
            /// That holder is *revoked*: it is told to leave, and can no longer renew. This call
            /// goes to the front of the queue. If the passwords differ, it waits as usual. A
            /// password guards against mistakes, not against anyone who can write to the store.
            #[doc(alias = "takeover")]
            fn password(options, password: impl AsRef<str>) {
                options.password = Some($crate::runtime::Password::new(password.as_ref()));
            }

            /// Takes the lock as a reader, which makes it a read-write lock.
            ///
            /// Readers hold it together, and a call without `shared` is a writer. Readers that
            /// arrive after a waiting writer queue behind it.
            #[doc(alias = "rwlock", alias = "read_lock", alias = "ReadWriteLock")]
            fn shared(options) { options.mode = $crate::Mode::Shared; }

            /// Uses the lock as a semaphore of `limit` permits, and takes `count` of them. If
            /// callers give different limits, the smallest applies.
            #[doc(alias = "semaphore")]
            fn permits(options, count: u32, limit: u32) { options.mode = $crate::Mode::Permits { count, limit }; }

            /// Keeps the lock taken for at least this long after it is granted, even if you release
            /// it sooner. This is called the *minimum hold*.
            ///
            /// The release does not wait for that time, and the process may exit. If the work is
            /// cut short, as by `abandon`, the lock is freed at once.
            fn hold_at_least(options, time: std::time::Duration) { options.hold_at_least = time; }

            /// Limits how long the lock is held, so that a hung holder cannot block others for
            /// ever. The guard reports "lost" this long after the lock is granted. This is called
            /// the *maximum hold*.
            fn hold_at_most(options, time: std::time::Duration) { options.hold_at_most = Some(time); }

            /// Turns off renewal in the background (the watchdog). The lease then runs out unless
            /// you call `renew` on the guard.
            fn manual_renewal(options) { options.manual_renewal = true; }

            /// Runs a job once in each period of a schedule, such as once a day, however many hosts
            /// try it.
            ///
            /// If a run has already succeeded in the period in which this call begins, the call
            /// fails with [`ErrorKind::AlreadyDone`](crate::ErrorKind::AlreadyDone). To record a
            /// success, use [`run_once`](crate::Lock::run_once), or call
            /// [`finish`](crate::Guard::finish) with status zero. This setting also turns on
            /// [`history`](Self::history).
            #[doc(alias = "cron")]
            fn once_per(options, schedule: &$crate::Schedule) {
                options.once = Some($crate::api::options::Once::Current(schedule.clone()));
            }

            /// Like [`once_per`](Self::once_per), for a period that you name yourself, such as
            /// `2026-06`. The name has 1 to 64 bytes. A lock remembers the last 256 periods that
            /// were run.
            fn once(options, period: impl AsRef<str>) {
                options.once = Some($crate::api::options::Once::Named(period.as_ref().into()));
            }

            /// With `once` or `once_per`, starts the job at most once in a period, even if that run
            /// fails or dies. By default the next caller would run it again.
            fn no_retry(options) { options.no_retry = true; }

            /// Chooses the id of a detached lease, which is otherwise random. It has 1 to 128
            /// bytes.
            ///
            /// Taking the lock again with the same id renews and returns the same lease, so a
            /// script can safely be repeated.
            fn id(options, id: impl AsRef<str>) { options.id = Some(id.as_ref().into()); }
        }
    };
}

pub(crate) use {call_setters, setters, shared_setters};
