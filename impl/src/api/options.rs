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
            /// How long a claim lasts without a renewal: 100 ms to 365 days, and 30 s by default. A
            /// holder that dies blocks the lock for this long.
            fn lease(options, lease: std::time::Duration) { options.lease = Some(lease); }

            /// How often the lease is renewed; every third of it by default.
            fn renew_every(options, interval: std::time::Duration) { options.renew_every = Some(interval); }

            /// A guard reports "lost" this long before its lease really ends, so that its work has time
            /// to stop; a twentieth of the lease by default.
            fn margin(options, margin: std::time::Duration) { options.margin = Some(margin); }

            /// How long to wait for the lock; for ever by default. When the time is up, one last look
            /// of about a second tells a held lock from a silent store. Zero takes only that look.
            fn timeout(options, timeout: std::time::Duration) { options.timeout = Some(timeout); }

            /// Waits only for as long as this many looks at the lock take, at the backoff's pace.
            fn attempts(options, attempts: u32) { options.attempts = Some(attempts); }

            /// A waiter looks at the lock after `initial`, and then twice as long each time, up to `max`.
            /// The default suits the store. Stores that notify wake a waiter sooner.
            fn backoff(options, initial: std::time::Duration, max: std::time::Duration) { options.backoff = Some((initial, max)); }

            /// A waiter looks at the lock at this fixed interval.
            fn poll(options, interval: std::time::Duration) { options.backoff = Some((interval, interval)); }

            /// The most that is taken off each wait at random, from 0 to 1; 0.25 by default.
            fn jitter(options, fraction: f64) { options.jitter = Some(fraction); }

            /// How much the rates of the clients' clocks may differ, from 0 to 0.5; 0.01 by default.
            /// Exclusion holds only within this.
            fn max_drift(options, fraction: f64) { options.max_drift = Some(fraction); }

            /// Declares that the clients' wall clocks differ by no more than this. Others can then evict
            /// a dead claim at once instead of watching it for a lease, and Exclusion holds only within
            /// this. By default wall clocks are not trusted, except by detached leases, to one second.
            fn max_skew(options, skew: std::time::Duration) { options.max_skew = Some(skew); }

            /// A label for people, of up to 256 bytes; the user's name by default. Never an identity.
            fn owner(options, owner: impl AsRef<str>) { options.owner = Some(owner.as_ref().into()); }

            /// Free text of up to 4,096 bytes, which anyone who looks at the lock can read.
            fn tag(options, tag: impl AsRef<str>) { options.tag = Some(tag.as_ref().into()); }

            /// Deletes a lock's record soon after it is released, unless somebody else wants the lock. Use
            /// it for names that are locked once, such as one for each order, which would otherwise stay
            /// until a cleanup. A record that tells of an unclean end stays for the next holder.
            fn ephemeral(options) { options.ephemeral = true; }

            /// Records each hold for [`Locker::history`](crate::Locker::history). That costs a read and a write
            /// before the guard is handed out, and again before the lock is released. It cannot be used through
            /// a [`Handle`](crate::Handle).
            fn history(options) { options.history = true; }

            /// Waiters enter by priority, highest first, and then by arrival; 0 by default.
            fn priority(options, priority: i32) { options.priority = priority; }
        }
    };
}

/// The settings that only one call can have.
macro_rules! call_setters {
    () => {
        $crate::api::options::setters! {
            /// Revokes holders of a lower priority. They are told and cannot renew, and this claim
            /// enters when they leave or their leases run out.
            fn preempt(options) { options.preempt = true; }

            /// Takes over from a holder that has the same password, and lets a later claim do the same to
            /// this one. The holder is revoked, and the claim goes ahead of the queue; with any other
            /// password it just waits. This guards against mistakes, not against anyone who can write to
            /// the store.
            fn password(options, password: impl AsRef<str>) {
                options.password = Some($crate::runtime::Password::new(password.as_ref()));
            }

            /// Shares the lock with other shared claims. A waiting exclusive claim holds later ones back.
            fn shared(options) { options.mode = $crate::Mode::Shared; }

            /// Uses the lock as a semaphore of `limit` permits, and takes `count` of them. If claims name
            /// different limits, the smallest applies.
            fn permits(options, count: u32, limit: u32) { options.mode = $crate::Mode::Permits { count, limit }; }

            /// Keeps the lock taken until this long after the grant, however soon it is released. The
            /// release does not wait, and the process may exit. Work that is cut short frees it at once.
            fn hold_at_least(options, time: std::time::Duration) { options.hold_at_least = time; }

            /// Loses the guard this long after the grant, so that a hung holder cannot block others for ever.
            fn hold_at_most(options, time: std::time::Duration) { options.hold_at_most = Some(time); }

            /// Renews the guard only when its owner calls `renew`.
            fn manual_renewal(options) { options.manual_renewal = true; }

            /// Takes the lock only if no run has succeeded in the period in which the call begins, and
            /// otherwise fails with [`ErrorKind::AlreadyDone`](crate::ErrorKind::AlreadyDone). A run succeeds
            /// by [`run_once`](crate::Lock::run_once), or by [`finish`](crate::Guard::finish) with status zero.
            /// It also records [`history`](Self::history).
            fn once_per(options, schedule: &$crate::Schedule) {
                options.once = Some($crate::api::options::Once::Current(schedule.clone()));
            }

            /// [`once_per`](Self::once_per), for a period with a name of your own, of 1 to 64 bytes. A lock
            /// remembers the last 256 periods that were run.
            fn once(options, period: impl AsRef<str>) {
                options.once = Some($crate::api::options::Once::Named(period.as_ref().into()));
            }

            /// Runs a period at most once: a run that fails or dies is not followed by another.
            fn no_retry(options) { options.no_retry = true; }

            /// The id of a detached lease, of 1 to 128 bytes, instead of a random one. Taking it again with
            /// the same id renews and returns the same lease, so a script can safely be repeated.
            fn id(options, id: impl AsRef<str>) { options.id = Some(id.as_ref().into()); }
        }
    };
}

pub(crate) use {call_setters, setters, shared_setters};
