//! What happened in a run, in true time, for [`History::check`] to judge.
//!
//! The simulator writes one for each run. A real run can write one too, if all its processes share
//! a clock. [`Event::Granted`], [`Event::Valid`] and [`Event::Ended`] are enough to judge Exclusion
//! and Fencing, and each other kind of event lets more be judged.
//!
//! ```
//! use std::time::Duration;
//! use leasehold_sim::Property;
//! use leasehold_sim::history::{Event, Grant, History};
//!
//! let mut history = History::default();
//! for (name, token) in [("A", 1), ("B", 2)] {
//!     let (client, at) = (history.client(name), Duration::from_secs(token));
//!     let grant = Grant::new(token, "deploy", token, at + Duration::from_secs(30));
//!     history.push(at, Some(client), Event::Granted(Box::new(grant)));
//! }
//! assert_eq!(history.check()[0].property, Property::Exclusion);
//! ```

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use leasehold::store::Bytes;
use leasehold::{ErrorKind, LostReason, Mode};

use crate::scenario::Op;
use crate::shown::Shown;
use crate::{Character, Fault, Mishap, Violation};

/// The client of a scenario that repairs and takes every lock, once all faults are over.
pub(crate) const HEALER: &str = "healer";

/// The events of one run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct History {
    /// The clients' names.
    pub clients: Vec<String>,
    /// In the order of their times. Those of one instant are in the order in which they happened.
    pub entries: Vec<Entry>,
    /// Every write that took effect is here as [`Event::Stored`], with no gaps. Order, and whether
    /// each guard's token was really granted, are judged only then.
    pub has_every_write: bool,
    /// The store may lose writes, and clients may wait that out. Its records then prove nothing, so
    /// only what callers see is judged.
    pub can_forget: bool,
    /// What calls are promised, from Progress to the errors that they get, is judged only with these,
    /// and with every request, call and disturbance among the entries.
    pub pace: Option<Pace>,
    /// The simulated store, if this is a scenario's history.
    pub(crate) store: Option<Character>,
    /// When every call had been over for a while, if a subscription was still open then.
    pub(crate) idle_subscription: Option<Duration>,
    /// So many of the first clients clean up in the background.
    pub(crate) cleaners: usize,
}

/// How long things take while nothing is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pace {
    /// The longest round trip to the store.
    pub latency: Duration,
    /// The store tells waiters of changes.
    pub hints: bool,
    /// The longest that a waiter goes between two reads.
    pub poll: Duration,
    /// The least time between two writes to a key.
    pub write_interval: Duration,
    /// The longest that a client waits for one request.
    pub request_timeout: Duration,
}

/// One event, with its time and its client.
#[derive(Clone, Debug, Hash)]
#[non_exhaustive]
pub struct Entry {
    /// True time since the run began.
    pub at: Duration,
    /// An index into [`History::clients`], or `None` for everyone or no one.
    pub client: Option<usize>,
    /// What happened.
    pub event: Event,
}

/// Something that a caller saw, that the store did, or that went wrong.
#[derive(Clone, Debug, Hash)]
#[non_exhaustive]
pub enum Event {
    /// A caller began a call.
    Called(Box<Call>),
    /// The call with this number is over, and its caller has let go of all that it was given.
    Finished(u64, Outcome),
    /// A caller is about to release or drop its guard, whether or not that is still valid.
    LetGo {
        /// Its [`Call::number`].
        call: u64,
        /// It tells the library that its work was cut short.
        abandons: bool,
    },
    /// A caller got a guard or a detached lease.
    Granted(Box<Grant>),
    /// A guard now says that it is valid until another time, whether later or sooner.
    Valid {
        /// Its [`Grant::guard`].
        guard: u64,
        /// In true time.
        until: Duration,
    },
    /// The guard with this number was found lost, or is about to be released. Without this, a guard
    /// counts as valid for as long as it last said.
    Ended(u64, LostReason),
    /// A write or delete took effect. Those of one key are in the store's order.
    Stored {
        /// The key, as it was given to the store.
        key: Arc<str>,
        /// `None` for a delete.
        body: Option<Bytes>,
        /// When the request was sent.
        sent: Duration,
    },
    /// A request was sent.
    Sent {
        /// Its number.
        request: u64,
        /// What it asks.
        kind: RequestKind,
        /// Its key, or the prefix of a listing.
        key: Arc<str>,
        /// What befalls it, if anything.
        mishap: Option<Mishap>,
    },
    /// The request with this number reached the store.
    Served(u64, Answer),
    /// The reply to the request with this number reached a client that still waited for it.
    Delivered(u64),
    /// A fault was injected.
    Fault(Fault),
    /// Until this time, the client cannot be expected to get anything done.
    Disturbed(Duration),
    /// A request reached the resource that a lock protects.
    Accessed(Box<Access>),
    /// The caller of the call with this number says that its period has succeeded, and is about to let go.
    Succeeded(u64),
    /// The caller of the call with this number has had the answer to an upgrade.
    Upgraded {
        /// Its [`Call::number`].
        call: u64,
        /// When it asked.
        asked: Duration,
        /// What it was told.
        outcome: Outcome,
    },
    /// A caller has had the answer to a read or a write of a lock's value.
    ValueUsed {
        /// The lock.
        name: Arc<str>,
        /// When it asked.
        asked: Duration,
        /// The calls whose updates it has read or written.
        updates: Vec<u64>,
        /// The call that has added its own, if it is a write.
        by: Option<u64>,
    },
    /// The library has shown something to the caller of the call with this number.
    #[doc(hidden)]
    Shown(u64, Box<Shown>),
}

/// A call of the library.
#[derive(Clone, Debug, Hash)]
#[non_exhaustive]
pub struct Call {
    /// Unique in the run. Its claims have this number as their tag.
    pub number: u64,
    /// What it is.
    pub kind: CallKind,
    /// Its locks.
    pub names: Vec<Arc<str>>,
    /// The priority that it asks for.
    pub priority: i32,
    /// Its guard is renewed only when the caller asks.
    pub manual_renewal: bool,
    /// Whom it can share its locks with.
    pub mode: Mode,
    /// It revokes the holders of a lower priority that are in its way.
    pub preempt: bool,
    /// It revokes a holder with the same password.
    pub password: Option<Arc<str>>,
    /// It takes its turn among its `Locker`'s calls for the first of its locks in sorted order.
    pub queues_locally: bool,
    /// It takes any of its locks, up to this many, and not all.
    pub most: Option<usize>,
    /// The period that it runs for, and whether that is retried after a failure.
    pub period: Option<(Arc<str>, bool)>,
    /// It writes to the lock's history before its caller has a guard, and before it lets go.
    pub records_history: bool,
    /// The id that it releases, which cancels a call that has yet to get that lease.
    pub releases: Option<Arc<str>>,
    /// How long it waits.
    pub timeout: Option<Duration>,
    /// It may give up before its timeout, after a number of attempts.
    pub limits_attempts: bool,
    /// The lease that it asks for.
    pub lease: Duration,
    /// The least margin that its guard ever has.
    pub margin: Duration,
    /// Its minimum hold.
    pub hold_at_least: Duration,
    /// Its maximum hold.
    pub hold_at_most: Option<Duration>,
    /// How far it trusts wall clocks, if it does.
    pub max_skew: Option<Duration>,
    /// What its caller's wall clock read when it began, if known.
    pub wall: Option<SystemTime>,
    /// A few words for a timeline.
    pub text: String,
    /// The step that made it, if it is one of a scenario's.
    pub(crate) step: Option<Op>,
}

/// What the checker needs to know of a [`Call`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CallKind {
    /// It queues for its locks.
    Acquire,
    /// It takes its locks only if they are free.
    Try,
    /// It waits for a lock to be free, and does not take it.
    Wait,
    /// It revokes the holders.
    Force,
    /// It may remove holders whose guards are valid.
    Break,
    /// It closes the client's `Locker`.
    Close,
    /// Anything else.
    Other,
}

/// How a [`Call`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// It did what it was for.
    Done,
    /// A `try` found the lock taken.
    Busy,
    /// It returned an error.
    Failed(ErrorKind),
    /// Its future was dropped.
    Dropped,
}

/// One lock of a guard, or a detached lease.
#[derive(Clone, Debug, Hash)]
#[non_exhaustive]
pub struct Grant {
    /// Unique in the run.
    pub guard: u64,
    /// The lock.
    pub name: Arc<str>,
    /// Its fencing token.
    pub token: u64,
    /// An upgrade has since replaced that with this one.
    pub upgraded_to: Option<u64>,
    /// It carries on the hold of an earlier guard, in another mode.
    pub converted: bool,
    /// Until when it says that it is valid, in true time.
    pub until: Duration,
    /// Whom it can share the lock with; nobody by default.
    pub mode: Mode,
    /// When the call that got it began, if known. Its token must be above all that callers had by
    /// then. Leave it out for a lease that was resumed or renewed, which keeps its token.
    pub asked: Option<Duration>,
    /// The [`Call::number`] of that call, if it is in the history.
    pub call: Option<u64>,
    /// It is a detached lease, which several processes may rely on as one holder.
    pub detached: bool,
    /// What its caller was told of the holder before it, if known. A guard of several locks has one
    /// answer for all of them.
    pub after_unclean: Option<bool>,
}

/// What a request asks of the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RequestKind {
    /// Reads a key.
    Read,
    /// Creates or replaces a key.
    Write,
    /// Deletes a key.
    Delete,
    /// Lists a page of keys.
    List,
}

/// What the store made of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Answer {
    /// It was carried out.
    Done,
    /// Its version was wrong.
    Refused,
    /// It came too soon after another write to the key.
    TooSoon,
    /// It met an outage or throttling.
    Failed,
}

/// A read or write of a resource.
#[derive(Clone, Debug, Hash)]
pub struct Access {
    /// The resource.
    pub resource: Arc<str>,
    /// The same for a read and the write that is based on it.
    pub visit: u64,
    /// The token that it carried, if any.
    pub token: Option<u64>,
    /// Whether it is a write.
    pub write: bool,
    /// Whether the resource carried it out.
    pub accepted: bool,
}

impl History {
    /// Adds a client, and returns its index.
    pub fn client(&mut self, name: impl Into<String>) -> usize {
        self.clients.push(name.into());
        self.clients.len() - 1
    }

    /// Adds an event. Sort [`entries`](Self::entries) stably by time if they come out of order.
    pub fn push(&mut self, at: Duration, client: Option<usize>, event: Event) {
        self.entries.push(Entry { at, client, event });
    }

    /// The first violation of each property, the gravest property first.
    pub fn check(&self) -> Vec<Violation> {
        crate::check::judge(self)
    }

    /// A hash of every entry.
    pub fn digest(&self) -> u64 {
        let mut hasher = rustc_hash::FxHasher::default();
        self.entries.hash(&mut hasher);
        hasher.finish()
    }

    pub(crate) fn name_of(&self, client: Option<usize>) -> &str {
        client.and_then(|client| self.clients.get(client)).map_or("somebody", String::as_str)
    }
}

impl Call {
    /// An exclusive call of priority 0 with no limits, whose guard is renewed for it.
    pub fn new(number: u64, kind: CallKind, names: Vec<Arc<str>>, text: impl Into<String>) -> Self {
        Self {
            number,
            kind,
            names,
            priority: 0,
            manual_renewal: false,
            mode: Mode::Exclusive,
            preempt: false,
            password: None,
            queues_locally: false,
            most: None,
            period: None,
            records_history: false,
            releases: None,
            timeout: None,
            limits_attempts: false,
            lease: Duration::from_secs(30),
            margin: Duration::ZERO,
            hold_at_least: Duration::ZERO,
            hold_at_most: None,
            max_skew: None,
            wall: None,
            text: text.into(),
            step: None,
        }
    }
}

impl Grant {
    /// An exclusive guard.
    pub fn new(guard: u64, name: impl Into<Arc<str>>, token: u64, until: Duration) -> Self {
        let (name, mode) = (name.into(), Mode::Exclusive);
        Self {
            guard,
            name,
            token,
            upgraded_to: None,
            converted: false,
            until,
            mode,
            asked: None,
            call: None,
            detached: false,
            after_unclean: None,
        }
    }
}
