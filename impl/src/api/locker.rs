use std::fmt;
use std::sync::Arc;

use leasehold_protocol::{HandleId, Terms};

use super::lock::Goal;
use super::options::Options;
use super::{Builder, Election, Handle, Lock};
use crate::runtime::host::Identity;
use crate::runtime::{Client, Context, Events};
use crate::store::Store;
use crate::types::Error;

/// The client that takes locks in one store, such as a Redis server or an S3 bucket.
///
/// It is cheap to clone, and one is enough for a whole process. After a fork, the child needs one
/// of its own. The [front page](crate#words) explains the words that its methods use.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), leasehold::Error> {
/// let locks = leasehold::Locker::connect("memory://").await?;
/// let guard = locks.lock("deploy").acquire().await?;
/// assert!(locks.lock("deploy").try_acquire().await?.is_none());
/// guard.release().await?;
/// # Ok(())
/// # }
/// ```
#[doc(alias = "client")]
#[derive(Clone)]
pub struct Locker {
    pub(super) client: Arc<Client>,
    pub(super) defaults: Arc<Defaults>,
}

pub(super) struct Defaults {
    pub(super) options: Options,
    pub(super) identity: Identity,
    /// Those of every call that changes no option.
    pub(super) terms: Arc<Terms>,
}

impl Locker {
    /// Opens the store that `url` names, with default settings. No request is made yet.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn connect(url: &str) -> Result<Self, Error> {
        Self::builder().connect(url).await
    }

    /// Uses a store that is already open, with default settings. Call it inside a tokio runtime.
    pub fn new(store: impl Store) -> Result<Self, Error> {
        Self::builder().build(Arc::new(store))
    }

    /// Starts making a `Locker` with settings of its own.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(super) fn context(&self) -> &Context {
        &self.client.context
    }

    /// Names a lock, and returns a request for it. Nothing is locked until you acquire or await
    /// that request. A name is any text of 1 to 512 bytes.
    #[doc(alias = "get_lock")]
    pub fn lock(&self, name: impl AsRef<str>) -> Lock {
        self.lock_all([name])
    }

    /// Like [`lock`](Self::lock), for up to 64 locks that are held together under one guard.
    ///
    /// They are taken in sorted order, so two such calls cannot deadlock. Each lock has its own
    /// token, and if one is lost, all are. `hold_at_least` and `hold_at_most` count from when the
    /// call has them all.
    ///
    /// If an earlier lock is lost while the call still waits for a later one, the call starts
    /// again. It fails with [`ErrorKind::Lost`](crate::ErrorKind::Lost) the third time that this
    /// happens, or at once if it has no time left to wait. Giving up a lock to a caller that
    /// preempts it does not count as one of those times.
    #[doc(alias = "MultiLock")]
    pub fn lock_all(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Lock {
        Lock::new(self.clone(), names, Goal::All(None))
    }

    /// Like [`lock`](Self::lock), for whichever of up to 256 locks is free first, such as one slot
    /// of a pool.
    ///
    /// [`Lease::name`](crate::Lease::name) tells you which lock you got, and
    /// [`Lock::acquire_up_to`] takes more than one.
    ///
    /// If every lock is taken, it queues for each. It watches all their holders at once, so finding
    /// out which have died takes one lease, however many there are. An error on one lock fails the
    /// call only if none of the others is free.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), leasehold::Error> {
    /// # let locks = leasehold::Locker::connect("memory://").await?;
    /// let first = locks.lock_any(["gpu-0", "gpu-1"]).acquire().await?;
    /// let second = locks.lock_any(["gpu-0", "gpu-1"]).acquire().await?;
    /// assert_ne!(first.name(), second.name());
    /// # Ok(())
    /// # }
    /// ```
    #[doc(alias = "pool")]
    pub fn lock_any(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Lock {
        Lock::new(self.clone(), names, Goal::Any)
    }

    /// Makes a [`Handle`], through which locks are reentrant and deadlocks are detected.
    pub fn handle(&self) -> Handle {
        Handle { locker: self.clone(), id: HandleId(self.client.next_number()) }
    }

    /// A leader election, in which whoever holds the lock of this name leads.
    pub fn election(&self, name: impl Into<String>) -> Election {
        Election { locker: self.clone(), name: name.into() }
    }

    /// The trouble with the store, if any, that is holding up this `Locker`'s calls and guards for
    /// the lock `name`. It makes no request.
    ///
    /// The store may not be answering, may refuse writes or be too slow for the lease, or grants
    /// may be paused after it restarted. A call that waits for a lock keeps waiting through all of
    /// these, so use this to tell your user why the wait is long. It is `None` again as soon as the
    /// store works, or nothing is waiting on it.
    pub fn store_error(&self, name: &str) -> Option<Error> {
        self.context().require_same_process().ok()?;
        self.context().store_error(name)
    }

    /// The longest lease, and the longest `hold_at_least`, that the store allows. It is `None`
    /// unless the store was opened with a `max_lease`.
    pub fn max_lease(&self) -> Option<std::time::Duration> {
        self.context().limits.max_lease
    }

    /// The lock that a call last gave up on, as that call saw it. Not part of the stable API.
    #[doc(hidden)]
    pub fn last_obstacle(&self) -> Option<crate::Status> {
        self.context().obstacle_status()
    }

    /// Subscribes to what happens to this `Locker`'s guards from now on.
    pub fn events(&self) -> Events {
        self.context().events.subscribe()
    }

    /// Shuts down: ends every wait for a lock, refuses new ones, and finishes the releases that are
    /// under way.
    ///
    /// Call it before the runtime stops. Otherwise the lock of a guard that was just dropped stays
    /// taken until its lease runs out.
    ///
    /// Guards that are still alive stay valid, since their work may still be running. If the store
    /// does not answer, this gives up after the connect timeout.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the `Locker` is closed all the same, and the releases go on.
    #[doc(alias = "shutdown")]
    pub async fn close(&self) {
        self.client.close().await;
    }
}

impl fmt::Debug for Locker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Locker")
            .field("store", &self.context().store.locate(""))
            .finish_non_exhaustive()
    }
}
