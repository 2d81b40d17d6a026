use std::fmt;
use std::sync::Arc;

use tokio::sync::oneshot;

use crate::context::Context;
use crate::driver::Command;
use crate::host::Identity;
use crate::options::Options;
use crate::store::Store;
use crate::{Builder, Error, Events, Lock};

/// Takes locks in one store. It is cheap to clone, and one serves a whole process.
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
    pub(crate) context: Arc<Context>,
    pub(crate) defaults: Arc<Defaults>,
}

pub(crate) struct Defaults {
    pub(crate) options: Options,
    pub(crate) identity: Identity,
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

    pub(crate) fn assemble(context: Arc<Context>, options: Options, identity: Identity) -> Self {
        Self { context, defaults: Arc::new(Defaults { options, identity }) }
    }

    /// Starts a call for one lock. A name is any text of 1 to 512 bytes.
    pub fn lock(&self, name: impl AsRef<str>) -> Lock {
        self.lock_all([name])
    }

    /// Starts a call for up to 64 locks under one guard. They are taken in sorted order, so two such
    /// calls cannot deadlock. Each has its own token, and losing one loses all.
    ///
    /// If an earlier lock is lost before the last is granted, the call starts again. It fails with
    /// [`ErrorKind::Lost`](crate::ErrorKind::Lost) the third time, or at once if it may wait no longer.
    pub fn lock_all(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Lock {
        Lock::new(self.clone(), names, None)
    }

    /// Subscribes to what happens to this `Locker`'s guards from now on.
    pub fn events(&self) -> Events {
        self.context.events.subscribe()
    }

    /// Ends every wait for a grant, refuses new ones, and finishes the releases that are under way. Call it before
    /// the runtime stops, or the lock of a guard that was just dropped stays taken for a lease.
    ///
    /// Guards that are still alive stay valid, since their work may still be running. A silent store
    /// is borne for the connect timeout.
    ///
    /// A [`lock_all`](Self::lock_all) that was waiting gives up the locks that it already had only as it
    /// returns, which may be after this does. Await that call, and then close again.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the `Locker` is closed all the same, and the releases go on.
    pub async fn close(&self) {
        let closing = self.context.drivers.close().into_iter().map(|mailbox| {
            let (closer, closed) = oneshot::channel();
            mailbox.post(Command::Close(closer));
            closed
        });
        for closed in closing.collect::<Vec<_>>() {
            // The driver answers by dropping the sender.
            let _ = closed.await;
        }
    }
}

impl fmt::Debug for Locker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Locker")
            .field("store", &self.context.store.locate(""))
            .finish_non_exhaustive()
    }
}
