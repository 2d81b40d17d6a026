//! The interface between locks and the database or object store that keeps them.
//!
//! A lock needs only to read a key, and to write it if nobody else has written it since: one
//! linearizable compare-and-swap register per key.
//!
//! The stores that ship with leasehold are in [`stores`](crate::stores). Implement [`Store`] to
//! add your own.

#[cfg(feature = "conformance")]
pub mod conformance;
mod error;
mod finding;
pub(crate) mod probe;

use std::fmt::Debug;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

pub use async_trait::async_trait;
pub use bytes::Bytes;
pub use error::{Failure, StoreError};
pub use finding::{Finding, Severity};
use futures_util::future::join_all;
use leasehold_protocol::Recovery;

/// The largest body that a store is asked to hold.
pub(crate) const MAX_BODY: usize = leasehold_protocol::MAX_RECORD_BYTES;
/// The least that [`Limits::max_body`] may be, which has room for the longest name and tag.
pub(crate) const LEAST_MAX_BODY: usize = 64 << 10;
/// The shortest lease, and so the least that [`Limits::max_lease`] may be.
pub(crate) const MIN_LEASE: Duration = Duration::from_millis(100);

/// A set of keys that can be read, and changed by compare-and-swap. Implement it to keep locks in a
/// store of your own.
///
/// A store knows nothing of leases, and sets no TTL. It must be linearizable for each key, so a
/// read sees every write that finished before the read began. It must not retry writes: if the
/// first attempt was applied, the retry is refused, and the client would be told that its write had
/// failed.
///
/// Keys are 1 to 128 bytes of `a-z`, `0-9`, `.`, `_` and `-`, and begin with a letter. Bodies are
/// UTF-8 JSON of at most [`Limits::max_body`] bytes. No body is written twice, so a hash of the
/// body can serve as its version.
///
/// # Cancel safety
///
/// The client drops any request that takes too long, and treats its outcome as unknown. Later
/// requests must not queue for ever behind a dropped one. Connecting and fetching credentials should
/// go on after the request that began them is dropped, or a slow one never finishes.
#[doc(alias = "backend")]
#[async_trait]
pub trait Store: Debug + Send + Sync + 'static {
    /// Reads a key. Return `None` only if the server says that this key is absent. If in doubt,
    /// return an error.
    ///
    /// If the entry exists and a write could replace it, but it cannot be read, return an
    /// [`Object::unreadable`].
    async fn read(&self, key: &str) -> Result<Option<Object>, StoreError>;

    /// Writes a key if it still has the `expected` version, or, given `None`, if it is absent.
    async fn write(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
    ) -> Result<Written, StoreError>;

    /// Deletes a key if it still has the `expected` version.
    async fn delete(&self, key: &str, expected: &Version) -> Result<Deleted, StoreError>;

    /// Lists one page of the keys that begin with `prefix`, in any order.
    ///
    /// `cursor` is the previous page's [`Page::next`]. A key may appear more than once.
    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError>;

    /// Where `key` lives, as the store's own tools would name it. Never contains a secret.
    fn locate(&self, key: &str) -> String;

    /// The server's address, if [`locate`](Self::locate) leaves it out. Never contains a secret.
    fn server(&self) -> Option<String> {
        None
    }

    /// How fast this store may be used, and how much a key holds.
    fn limits(&self) -> Limits {
        Limits::default()
    }

    /// Subscribes to notifications, called *hints*, that `key` may have changed. They wake a waiter
    /// before its next poll. Return `None` if this store has none.
    ///
    /// A hint only causes a read, so hints may be lost or spurious. Yield one whenever the
    /// subscription begins or resumes, since changes before that went unseen. Dropping the stream
    /// ends the subscription.
    fn watch(&self, key: &str) -> Option<Hints> {
        let _ = key;
        None
    }

    /// Which of the hidden methods below this store has. None is part of the stable API.
    #[doc(hidden)]
    fn shortcuts(&self) -> Shortcuts {
        Shortcuts::default()
    }

    /// [`write`](Self::write), whose hint is only for these listeners and for those who
    /// [`watch`](Self::watch) the whole key. Given `None`, it needs no hint.
    #[doc(hidden)]
    async fn write_for(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
        listeners: Option<&[u64]>,
    ) -> Result<Written, StoreError> {
        let _ = listeners;
        self.write(key, body, expected).await
    }

    /// [`write_for`](Self::write_for) several times at once, with an outcome for each, in order.
    #[doc(hidden)]
    async fn write_many(&self, changes: Vec<Change>) -> Vec<Result<Written, StoreError>> {
        join_all(changes.iter().map(|Change { key, body, expected, listeners }| {
            self.write_for(key, body.clone(), Some(expected), listeners.as_deref())
        }))
        .await
    }

    /// [`watch`](Self::watch), less the hints that are only for other listeners.
    #[doc(hidden)]
    fn watch_as(&self, key: &str, listener: u64) -> Option<Hints> {
        let _ = listener;
        self.watch(key)
    }

    /// Creates `key` if it is absent and, at the same instant, the key in `guard` has that version.
    /// Its hint is for no listener. A refusal is [`Written::RefusedWith`] what `key` holds, and a plain
    /// [`Written::Refused`] says that the server cannot do this after all.
    #[doc(hidden)]
    async fn create_guarded(
        &self,
        key: &str,
        body: Bytes,
        guard: (&str, &Version),
    ) -> Result<Written, StoreError> {
        let _ = (key, body, guard);
        Ok(Written::Refused)
    }

    /// [`read`](Self::read), on a store with a [`Limits::max_lease`]. Each of its versions begins with
    /// an epoch, and an absent key has one too, on which a write can be conditional.
    #[doc(hidden)]
    async fn read_in_epoch(&self, key: &str) -> Result<Result<Object, Version>, StoreError> {
        let _ = key;
        let why =
            "a store with a max_lease cannot be wrapped in another, or written outside leasehold";
        Err(StoreError::new(Failure::Rejected, why))
    }

    /// Examines the server's settings for anything that puts a guarantee at risk.
    async fn diagnose(&self) -> Vec<Finding> {
        Vec::new()
    }
}

/// What a store can do beyond compare-and-swap, to save requests.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shortcuts {
    /// It has [`Store::write_for`] and [`Store::watch_as`].
    pub addressed_hints: bool,
    /// It has [`Store::create_guarded`].
    pub guarded_creates: bool,
    /// [`Store::write_many`] is cheaper than its writes would be alone.
    pub batches: bool,
}

/// One write of [`Store::write_many`], with the arguments of [`Store::write_for`].
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct Change {
    pub key: Arc<str>,
    pub body: Bytes,
    pub expected: Version,
    pub listeners: Option<Vec<u64>>,
}

/// Lets the tasks that are ready run first, so that their writes can be sent together.
///
/// Unlike tokio's `yield_now`, this does not also wait for a poll of the sockets. It yields twice, since
/// a task that another task wakes runs next, and a caller may be standing in for this one.
pub(crate) async fn let_others_run() {
    let mut yields = 0..2;
    std::future::poll_fn(|context| {
        if yields.next().is_none() {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// The stream that [`Store::watch`] returns.
pub type Hints = futures_util::stream::BoxStream<'static, ()>;

/// Identifies one write to one key, as an ETag does. It is opaque, and never repeats for a
/// different body.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version(Arc<str>);

impl Version {
    /// Wraps the store's own version, such as an ETag or a generation.
    pub fn new(version: impl Into<String>) -> Self {
        Self::from_text(&version.into())
    }

    pub(crate) fn from_text(version: &str) -> Self {
        Self(version.into())
    }

    /// The text given to [`Version::new`].
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Version {
    pub(crate) fn from_protocol(version: leasehold_protocol::Version) -> Self {
        Self(version.0)
    }

    pub(crate) fn into_protocol(self) -> leasehold_protocol::Version {
        leasehold_protocol::Version(self.0)
    }
}

/// What a key holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Object {
    /// The bytes last written.
    pub body: Bytes,
    /// The version of that write.
    pub version: Version,
}

impl Object {
    /// The bytes that were written as `version`.
    pub fn new(body: impl Into<Bytes>, version: Version) -> Self {
        Self { body: body.into(), version }
    }

    /// An entry whose content cannot be read. It counts as a damaged record, which `repair` overwrites
    /// with a write on `version`.
    ///
    /// Its body is `why` as a JSON string, so that the error about the record gives the reason.
    pub fn unreadable(why: &str, version: Version) -> Self {
        let why = why.replace(|c: char| c.is_control() || matches!(c, '"' | '\\'), " ");
        Self::new(format!("\"{why}\""), version)
    }
}

/// The definite outcome of a write.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Written {
    /// The body is stored, under this version.
    Applied(Version),
    /// The key did not have the expected version. The write was not applied and never will be.
    Refused,
    /// Like `Refused`, and also gives what the key held at that instant, which saves the client a
    /// read.
    RefusedWith(Option<Object>),
}

/// The definite outcome of a delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Deleted {
    /// That version is gone.
    Applied,
    /// The key was absent or had another version.
    Refused,
}

/// One page of a listing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Page {
    /// Keys as they were given to [`Store::write`]. A page may be empty and still have a `next`.
    pub keys: Vec<String>,
    /// The cursor of the following page, if there is one.
    pub next: Option<String>,
}

impl Page {
    /// A page of `keys`, which is the last unless it has a `next` cursor.
    pub fn new(keys: Vec<String>, next: Option<String>) -> Self {
        Self { keys, next }
    }
}

/// How fast a store may be used, and how much a key holds. Neither time may be above a day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The least time between two writes to one key; zero, the default, if there is no limit.
    pub write_interval: Duration,
    /// How often a waiter reads the record unless told otherwise; one second by default.
    pub poll: Duration,
    /// The most bytes that one key holds, from 64 KiB up to the default of 4 MiB. When a lock's
    /// record has no room for another holder or waiter, calls fail as
    /// [`QueueFull`](crate::ErrorKind::QueueFull).
    pub max_body: usize,
    /// The longest lease that is allowed, on a Redis store that is set up to keep locks safe
    /// through restarts. A store of your own leaves this `None`.
    pub max_lease: Option<Duration>,
    /// With `max_lease`, how many replicas have a write before it is acknowledged.
    #[doc(hidden)]
    pub min_replicas: u16,
}

impl Limits {
    pub(crate) fn recovery(&self) -> Option<Recovery> {
        Some(Recovery { max_lease: self.max_lease?, min_replicas: self.min_replicas })
    }

    pub(crate) fn max_body_in_words(&self) -> String {
        match self.max_body >> 10 {
            kib if kib % 1024 == 0 => format!("{} MiB", kib / 1024),
            kib => format!("{kib} KiB"),
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            write_interval: Duration::ZERO,
            poll: Duration::from_secs(1),
            max_body: MAX_BODY,
            max_lease: None,
            min_replicas: 0,
        }
    }
}
