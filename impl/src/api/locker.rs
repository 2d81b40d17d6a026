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

/// Takes locks in one store. It is cheap to clone, and one serves a whole process. After a fork, the
/// child needs one of its own.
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

    /// Starts a call for one lock. A name is any text of 1 to 512 bytes.
    pub fn lock(&self, name: impl AsRef<str>) -> Lock {
        self.lock_all([name])
    }

    /// Starts a call for up to 64 locks under one guard. They are taken in sorted order, so two such
    /// calls cannot deadlock. Each has its own token, and losing one loses all.
    ///
    /// The minimum and maximum holds count from when the call has them all.
    ///
    /// If an earlier lock is lost before the last is granted, the call starts again. It fails with
    /// [`ErrorKind::Lost`](crate::ErrorKind::Lost) the third time, or at once if it may wait no longer.
    /// Making way for a preemption does not count as one of those times.
    pub fn lock_all(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Lock {
        Lock::new(self.clone(), names, Goal::All(None))
    }

    /// Starts a call for whichever of up to 256 locks is free first. [`Lease::name`](crate::Lease::name) tells
    /// which it got, and [`Lock::acquire_up_to`] takes more than one.
    ///
    /// It watches all their holders at once, so any number of dead ones cost one lease. If every lock is
    /// taken, it queues for each. An error on one lock fails the call only if none of the others is free.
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
    pub fn lock_any(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Lock {
        Lock::new(self.clone(), names, Goal::Any)
    }

    /// Makes a new holder, for reentrancy and deadlock detection.
    pub fn handle(&self) -> Handle {
        Handle { locker: self.clone(), id: HandleId(self.client.next_number()) }
    }

    /// The election that the lock of this name decides.
    pub fn election(&self, name: impl Into<String>) -> Election {
        Election { locker: self.clone(), name: name.into() }
    }

    /// What is keeping this `Locker`'s calls and guards for a lock from getting anywhere, if the store
    /// is: it does not answer, it refuses writes, it is too slow for the lease, or grants are paused after
    /// a restart. It makes no request.
    ///
    /// A wait for a lock outlasts such trouble, so ask this to tell the user why the wait is long. It is
    /// `None` again as soon as the store works, or nothing is waiting on it.
    pub fn store_error(&self, name: &str) -> Option<Error> {
        self.context().require_same_process().ok()?;
        self.context().store_error(name)
    }

    /// The longest lease and minimum hold that the store allows, if it has a `max_lease`.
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

    /// Ends every wait for a grant, refuses new ones, and finishes the releases that are under way. Call it before
    /// the runtime stops, or the lock of a guard that was just dropped stays taken for a lease.
    ///
    /// Guards that are still alive stay valid, since their work may still be running. A silent store
    /// is borne for the connect timeout.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the `Locker` is closed all the same, and the releases go on.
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
