use std::sync::Arc;

use super::{Guard, Lease, Lock};
use crate::runtime::host::BoxFuture;
use crate::types::Error;

/// A lock with its settings, to keep in a struct and take any number of times. [`Lock::reusable`] makes it.
///
/// It is cheap to clone. It is not reentrant: each call is a separate holder, so two tasks that
/// share it exclude each other.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), leasehold::Error> {
/// # let locks = leasehold::Locker::connect("memory://").await?;
/// use std::time::Duration;
///
/// let deploy = locks.lock("deploy").lease(Duration::from_secs(10)).reusable();
/// let guard = deploy.acquire().await?;
/// assert!(deploy.clone().try_acquire().await?.is_none());
/// guard.release().await?;
/// deploy.call().tag("hotfix").await?.release().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct NamedLock(pub(super) Arc<Lock>);

impl NamedLock {
    /// Makes one request with these settings. You can change them for that request alone.
    pub fn call(&self) -> Lock {
        Lock::clone(&self.0)
    }

    /// Waits for the lock, as [`Lock::acquire`] does.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the claim is withdrawn in the background.
    pub async fn acquire(&self) -> Result<Guard, Error> {
        self.call().acquire().await
    }

    /// Takes the lock if it is free, as [`Lock::try_acquire`] does.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the claim is withdrawn in the background.
    pub async fn try_acquire(&self) -> Result<Option<Guard>, Error> {
        self.call().try_acquire().await
    }

    /// Runs `work` under the lock, as [`Lock::with`] does.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, `work` is dropped and then the lock released.
    pub async fn with<T, F: Future<Output = T>>(
        &self,
        work: impl FnOnce(Lease) -> F,
    ) -> Result<T, Error> {
        self.call().with(work).await
    }
}

/// Awaiting a reference to it is [`acquire`](NamedLock::acquire).
impl IntoFuture for &NamedLock {
    type Output = Result<Guard, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.call().into_future()
    }
}
