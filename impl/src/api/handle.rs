use leasehold_protocol::HandleId;

use super::lock::{Goal, Lock};
use super::locker::Locker;

/// One holder of several locks, as a thread is to a reentrant mutex. Its clones are the same holder.
///
/// - **Reentrancy.** Taking a lock that the handle already holds returns at once with the same token,
///   and the settings of the first call stand. The lock is released with the last of its guards.
/// - **Deadlock detection.** If handles wait for each other's locks, in any processes, the waiter of
///   the lowest priority in the cycle fails with [`ErrorKind::Deadlock`](crate::ErrorKind::Deadlock).
///
/// Calls made straight on a [`Locker`] have neither, so two tasks never share a lock by accident.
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
#[derive(Clone, Debug)]
pub struct Handle {
    pub(super) locker: Locker,
    pub(super) id: HandleId,
}

impl Handle {
    /// [`Locker::lock`], as this holder.
    pub fn lock(&self, name: impl AsRef<str>) -> Lock {
        self.lock_all([name])
    }

    /// [`Locker::lock_all`], as this holder.
    pub fn lock_all(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Lock {
        Lock::new(self.locker.clone(), names, Goal::All(Some(self.id)))
    }
}
