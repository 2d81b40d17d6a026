use leasehold_protocol::HandleId;

use super::lock::{Goal, Lock};
use super::locker::Locker;

/// Makes locks reentrant, and detects deadlocks. [`Locker::handle`] makes one.
///
/// All calls through a handle and its clones count as one holder, as all calls from one thread do
/// for a reentrant mutex.
///
/// - **Reentrancy.** Taking a lock that the handle already holds returns at once with the same
///   token, and the settings of the first call stay in force. The lock is released with the last of
///   its guards.
/// - **Deadlock detection.** If handles wait for each other's locks, even in different processes,
///   the waiter with the lowest priority in the cycle fails with
///   [`ErrorKind::Deadlock`](crate::ErrorKind::Deadlock).
///
/// Calls made directly on a [`Locker`] have neither feature, so two tasks never share a lock by
/// accident.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), leasehold::Error> {
/// let handle = leasehold::Locker::connect("memory://").await?.handle();
/// let outer = handle.lock("ledger").acquire().await?;
/// let inner = handle.lock("ledger").acquire().await?;
/// assert_eq!(inner.token(), outer.token());
/// inner.release().await?;
/// assert!(outer.is_valid());
/// # Ok(())
/// # }
/// ```
#[doc(alias = "reentrant", alias = "ReentrantLock", alias = "recursive")]
#[derive(Clone, Debug)]
pub struct Handle {
    pub(super) locker: Locker,
    pub(super) id: HandleId,
}

impl Handle {
    /// Like [`Locker::lock`], with this handle as the holder.
    pub fn lock(&self, name: impl AsRef<str>) -> Lock {
        self.lock_all([name])
    }

    /// Like [`Locker::lock_all`], with this handle as the holder.
    pub fn lock_all(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Lock {
        Lock::new(self.locker.clone(), names, Goal::All(Some(self.id)))
    }
}
