//! The fixture that every scenario is written against.

use std::sync::Arc;
use std::time::Duration;

use leasehold::host::Skewed;
use leasehold::store::Store;
use leasehold::{Builder, Guard, Lock, Locker};
use leasehold_testkit::PATIENCE;
use tokio::task::JoinHandle;

use crate::common::{eventually, open};

/// A lease that no test outlasts, so that a claim left behind fails the test and load cannot.
pub(super) const LONG_LEASE: Duration = Duration::from_secs(3600);

/// A namespace in a running store. Scenarios share it, each under lock names of its own.
#[derive(Clone, Debug)]
pub(super) struct Site {
    pub(super) url: String,
    store: Arc<dyn Store>,
}

impl Site {
    /// Also takes a first lock, so that the store is probed once and not by every scenario.
    pub(super) async fn open(url: &str) -> Self {
        let site = Self { url: url.to_owned(), store: open(url).await };
        take(site.locker().lock("first")).await.release().await.unwrap();
        site
    }

    /// A client that shares nothing with any other but its connections.
    pub(super) fn locker(&self) -> Locker {
        patient().build(Arc::clone(&self.store)).unwrap()
    }

    pub(super) fn lockers<const N: usize>(&self) -> [Locker; N] {
        [(); N].map(|()| self.locker())
    }

    /// A client whose wall clock is this many hours ahead.
    pub(super) fn locker_ahead_by(&self, hours: i64) -> Locker {
        let host = Skewed::new(1.0).unwrap();
        host.set_wall_offset(hours * 3_600_000);
        patient().host(Arc::new(host)).build(Arc::clone(&self.store)).unwrap()
    }

    /// A renewal interval that is short, and leaves room in the record for a waiter.
    pub(super) fn quick_beat(&self) -> Duration {
        Duration::from_secs(1).max(self.store.limits().write_interval * 4)
    }

    pub(super) fn is_rate_limited(&self) -> bool {
        !self.store.limits().write_interval.is_zero()
    }

    /// Starts `lock`'s wait, and returns once its claim is in the record of `name`.
    pub(super) async fn enqueue(&self, name: &str, lock: Lock) -> JoinHandle<Guard> {
        let observer = self.locker();
        let waiters = async || observer.status(name).await.unwrap().waiters.len();
        let before = waiters().await;
        let waiting = tokio::spawn(take(lock));
        eventually("the claim is queued", async || {
            assert!(!waiting.is_finished(), "a claim on {name} did not wait");
            (waiters().await > before).then_some(())
        })
        .await;
        waiting
    }
}

/// Settings under which a loaded machine costs time and nothing else.
pub(super) fn patient() -> Builder {
    Locker::builder().lease(LONG_LEASE).connect_timeout(PATIENCE).timeout(PATIENCE)
}

#[track_caller]
pub(super) fn take(lock: Lock) -> impl Future<Output = Guard> {
    let caller = std::panic::Location::caller();
    async move { lock.acquire().await.unwrap_or_else(|error| panic!("{caller}: {error}")) }
}

pub(super) async fn is_busy(lock: Lock) -> bool {
    lock.try_acquire().await.unwrap().is_none()
}

/// Waits until the record of `name` has no claims, without evicting any.
pub(super) async fn assert_empties(locker: &Locker, name: &str) {
    eventually(&format!("{name} has no claims"), async || {
        let status = locker.status(name).await.unwrap();
        (status.holders.is_empty() && status.waiters.is_empty()).then_some(())
    })
    .await;
}
