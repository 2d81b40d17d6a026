//! The same locks for programs with no async runtime. Each `Locker` has a background thread that
//! renews its leases.
//!
//! ```
//! # fn main() -> Result<(), leasehold::Error> {
//! let locks = leasehold::blocking::Locker::connect("memory://")?;
//! let guard = locks.lock("deploy").acquire()?;
//! assert!(guard.is_valid());
//! assert!(locks.status("deploy")?.locked);
//! guard.release()?;
//!
//! // Everything else is one step away.
//! let report = locks.block_on(async |locks| locks.cleanup("").run().await)?;
//! assert_eq!(report.cleaned, 1);
//! # Ok(())
//! # }
//! ```

use std::ops::Deref;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use tokio::sync::oneshot;

use super::options::{Options, call_setters, shared_setters};
use super::{Builder, DetachedLease, Lease};
use crate::admin::Status;
use crate::types::{Error, ErrorKind, Lost};

/// A blocking [`crate::Locker`]. When it and all its guards are dropped, it finishes their releases and
/// stops its thread.
#[derive(Clone, Debug)]
pub struct Locker(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    locker: crate::Locker,
    thread: RuntimeThread,
}

#[derive(Debug)]
struct RuntimeThread {
    runtime: tokio::runtime::Handle,
    /// Dropping the sender stops the thread.
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

/// A blocking [`crate::Lock`].
#[derive(Clone, Debug)]
#[must_use = "nothing is locked until this is acquired"]
pub struct Lock {
    call: crate::Lock,
    locker: Locker,
}

/// A blocking [`crate::Guard`]. It has every method of its [`Lease`].
#[derive(Debug)]
#[must_use = "dropping a guard releases its lock"]
pub struct Guard {
    // Dropped first, so that the release is under way when the locker closes.
    guard: crate::Guard,
    locker: Locker,
}

impl Locker {
    /// Opens the store that `url` names, with default settings.
    pub fn connect(url: &str) -> Result<Self, Error> {
        Self::connect_with(Builder::default(), url)
    }

    /// Opens the store that `url` names, with the settings of `builder`.
    pub fn connect_with(builder: Builder, url: &str) -> Result<Self, Error> {
        Self::start(builder.for_blocking_callers().connect(url))
    }

    /// Uses a store that is already open, with the settings of `builder`.
    pub fn with_store(
        builder: Builder,
        store: Arc<dyn crate::store::Store>,
    ) -> Result<Self, Error> {
        Self::start(async { builder.for_blocking_callers().build(store) })
    }

    fn start(connect: impl Future<Output = Result<crate::Locker, Error>>) -> Result<Self, Error> {
        let thread = RuntimeThread::start().map_err(|error| {
            Error::new(
                ErrorKind::Unavailable,
                format_args!("cannot start the thread that renews leases: {error}"),
            )
        })?;
        Ok(Self(Arc::new(Shared { locker: thread.block_on(connect)?, thread })))
    }

    /// Names a lock, and returns a request for it. See [`crate::Locker::lock`].
    pub fn lock(&self, name: impl AsRef<str>) -> Lock {
        self.wrap(self.0.locker.lock(name))
    }

    /// A request for several locks under one guard. See [`crate::Locker::lock_all`].
    pub fn lock_all(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Lock {
        self.wrap(self.0.locker.lock_all(names))
    }

    /// A request for whichever lock is free first. See [`crate::Locker::lock_any`].
    pub fn lock_any(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Lock {
        self.wrap(self.0.locker.lock_any(names))
    }

    /// Turns an async request into a blocking one. Use it for the requests of a
    /// [`Handle`](crate::Handle) or an [`Election`](crate::Election), which you get through
    /// [`as_async`](Self::as_async).
    pub fn wrap(&self, call: crate::Lock) -> Lock {
        Lock { call, locker: self.clone() }
    }

    /// The async locker behind this one.
    pub fn as_async(&self) -> &crate::Locker {
        &self.0.locker
    }

    /// Who holds a lock and who waits for it. See [`crate::Locker::status`].
    pub fn status(&self, name: &str) -> Result<Status, Error> {
        self.finish(self.0.locker.status(name))
    }

    /// Blocks until a lock is free, without taking it. See [`crate::Locker::wait`].
    pub fn wait(&self, name: &str, timeout: Option<Duration>) -> Result<(), Error> {
        self.finish(self.0.locker.wait(name, timeout))
    }

    /// Runs async code on this thread until it ends. Use it for the methods of the async locker
    /// that have no blocking version.
    pub fn block_on<T>(&self, calls: impl AsyncFnOnce(&crate::Locker) -> T) -> T {
        self.finish(calls(&self.0.locker))
    }

    fn finish<T>(&self, call: impl Future<Output = T>) -> T {
        self.0.thread.block_on(call)
    }

    fn guard(&self, guard: crate::Guard) -> Guard {
        Guard { guard, locker: self.clone() }
    }
}

impl Lock {
    shared_setters!();
    call_setters!();

    /// Blocks until it has the lock. See [`crate::Lock::acquire`].
    #[doc(alias = "lock")]
    pub fn acquire(self) -> Result<Guard, Error> {
        Ok(self.locker.guard(self.locker.finish(self.call.acquire())?))
    }

    /// Takes the lock if it is free. See [`crate::Lock::try_acquire`].
    #[doc(alias = "try_lock")]
    pub fn try_acquire(self) -> Result<Option<Guard>, Error> {
        Ok(self.locker.finish(self.call.try_acquire())?.map(|guard| self.locker.guard(guard)))
    }

    /// Runs `work` under the lock, and releases it. Blocking work cannot be cancelled, so it should
    /// [`check`](Lease::check) its lease as it goes. The call fails if the lease was lost meanwhile.
    pub fn with<T>(self, work: impl FnOnce(&Lease) -> T) -> Result<T, Error> {
        self.locker.finish(self.call.with(|lease| async move { work(&lease) }))
    }

    /// Runs `work` unless it has already succeeded in this period. See [`crate::Lock::run_once`].
    /// As in [`with`](Self::with), the work should check its lease as it goes.
    pub fn run_once<T, E: From<Error>>(
        self,
        work: impl FnOnce(&Lease) -> Result<T, E>,
    ) -> Result<Option<T>, E> {
        self.locker.finish(self.call.run_once(|lease| async move { work(&lease) }))
    }

    /// Waits for one of several locks, and takes up to `most`. See [`crate::Lock::acquire_up_to`].
    pub fn acquire_up_to(self, most: usize) -> Result<Vec<Guard>, Error> {
        let guards = self.locker.finish(self.call.acquire_up_to(most))?;
        Ok(guards.into_iter().map(|guard| self.locker.guard(guard)).collect())
    }

    /// Takes up to `most` of the locks that are free. See [`crate::Lock::try_acquire_up_to`].
    pub fn try_acquire_up_to(self, most: usize) -> Result<Vec<Guard>, Error> {
        let guards = self.locker.finish(self.call.try_acquire_up_to(most))?;
        Ok(guards.into_iter().map(|guard| self.locker.guard(guard)).collect())
    }

    /// Waits for the lock, and leaves it taken for `lease`. See [`crate::Lock::acquire_detached`].
    pub fn acquire_detached(self, lease: Duration) -> Result<DetachedLease, Error> {
        self.locker.finish(self.call.acquire_detached(lease))
    }

    /// Takes a detached lease if the lock is free. See [`crate::Lock::try_acquire_detached`].
    pub fn try_acquire_detached(self, lease: Duration) -> Result<Option<DetachedLease>, Error> {
        self.locker.finish(self.call.try_acquire_detached(lease))
    }

    /// Turns a detached lease back into a guard. See [`crate::Lock::resume`].
    pub fn resume(self, id: &str) -> Result<Guard, Error> {
        Ok(self.locker.guard(self.locker.finish(self.call.resume(id))?))
    }

    fn options(&mut self) -> &mut Options {
        self.call.options()
    }
}

impl Guard {
    /// A view of this guard for other threads. See [`crate::Guard::lease`].
    pub fn lease(&self) -> Lease {
        self.guard.lease()
    }

    /// Releases the lock. See [`crate::Guard::release`].
    #[doc(alias = "unlock")]
    pub fn release(self) -> Result<(), Error> {
        self.locker.finish(self.guard.release())
    }

    /// Releases the lock, and gives the work's exit status. See [`crate::Guard::finish`].
    pub fn finish(self, exit_status: i32) -> Result<(), Error> {
        self.locker.finish(self.guard.finish(exit_status))
    }

    /// Turns a read lock into a write lock. See [`crate::Guard::upgrade`].
    pub fn upgrade(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        self.locker.finish(self.guard.upgrade(timeout))
    }

    /// Turns a write lock into a read lock. See [`crate::Guard::downgrade`].
    pub fn downgrade(&mut self) -> Result<(), Error> {
        self.locker.finish(self.guard.downgrade())
    }

    /// Reads the value that is stored with the lock. See [`crate::Value::get`].
    pub fn get(&self) -> Result<Option<Vec<u8>>, Error> {
        self.locker.finish(self.guard.value().get())
    }

    /// Replaces the value that is stored with the lock. See [`crate::Value::put`].
    pub fn put(&self, value: impl AsRef<[u8]>) -> Result<(), Error> {
        self.locker.finish(self.guard.value().put(value))
    }

    /// Releases the lock, and marks the work as cut short. See [`crate::Guard::abandon`].
    pub fn abandon(self) {
        self.guard.abandon();
    }

    /// Renews the lease now. See [`crate::Guard::renew`].
    pub fn renew(&self) -> Result<(), Error> {
        self.locker.finish(self.guard.renew())
    }

    /// Renews the lease, and changes its length. See [`crate::Guard::renew_for`].
    pub fn renew_for(&self, lease: Duration) -> Result<(), Error> {
        self.locker.finish(self.guard.renew_for(lease))
    }

    /// Leaves the lock taken for `lease`, with nothing to renew it. See [`crate::Guard::detach`].
    pub fn detach(self, lease: Duration) -> Result<DetachedLease, Error> {
        self.locker.finish(self.guard.detach(lease))
    }

    /// Blocks until the holder is asked to leave, or the lease is lost.
    pub fn wait_revoked(&self) {
        self.locker.finish(self.guard.revoked());
    }

    /// Blocks until the lease is lost.
    pub fn wait_lost(&self) -> Lost {
        self.locker.finish(self.guard.lost())
    }
}

impl Deref for Guard {
    type Target = Lease;

    fn deref(&self) -> &Lease {
        &self.guard
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        if self.locker.context().host.has_forked() {
            // The thread and its connections are the parent's, and there is none here to wait for.
            std::mem::forget((self.thread.running.take(), self.locker.clone()));
        } else {
            self.thread.block_on(self.locker.close());
        }
    }
}

impl RuntimeThread {
    fn start() -> std::io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel::<()>());
        let thread = std::thread::Builder::new().name("leasehold".to_owned()).spawn(move || {
            let _ = runtime.block_on(stopped);
            runtime.shutdown_background();
        })?;
        Ok(Self { runtime: handle, running: Some((stop, thread)) })
    }

    /// Unlike tokio's own `block_on`, this does not panic on a thread that has a runtime.
    fn block_on<T>(&self, call: impl Future<Output = T>) -> T {
        let _runtime = self.runtime.enter();
        pollster::block_on(tokio::task::unconstrained(call))
    }
}

impl Drop for RuntimeThread {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
