//! Guards by number, so that no garbage collector decides when a lock is released.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use leasehold::{Guard, Lease};
use serde_json::Value;
use tokio::sync::{Mutex as AsyncMutex, OwnedMappedMutexGuard, OwnedMutexGuard};

use crate::reply::{self, Failure};

struct Hold {
    /// The number of the call that took it.
    call: u32,
    lease: Lease,
    guard: Arc<AsyncMutex<Option<Guard>>>,
}

#[derive(Default)]
pub(crate) struct Holds {
    last: AtomicU64,
    table: Mutex<HashMap<u64, Hold>>,
}

pub(crate) fn released() -> Failure {
    Failure::new("Lost", "the lock has been released")
}

impl Holds {
    fn table(&self) -> MutexGuard<'_, HashMap<u64, Hold>> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn keep(&self, call: u32, guard: Guard) -> Value {
        let hold = self.last.fetch_add(1, Ordering::Relaxed);
        let grant = reply::grant(hold, &guard);
        self.table().insert(
            hold,
            Hold { call, lease: guard.lease(), guard: Arc::new(AsyncMutex::new(Some(guard))) },
        );
        grant
    }

    pub(crate) fn lease(&self, hold: u64) -> Result<Lease, Failure> {
        self.table().get(&hold).map(|it| it.lease.clone()).ok_or_else(released)
    }

    /// Takes in a guard's new token, after an upgrade.
    pub(crate) fn refresh(&self, hold: u64, guard: &Guard) -> Value {
        self.table().entry(hold).and_modify(|it| it.lease = guard.lease());
        reply::grant(hold, guard)
    }

    pub(crate) async fn borrow(
        &self,
        hold: u64,
    ) -> Result<OwnedMappedMutexGuard<Option<Guard>, Guard>, Failure> {
        let shared =
            self.table().get(&hold).map(|it| Arc::clone(&it.guard)).ok_or_else(released)?;
        OwnedMutexGuard::try_map(shared.lock_owned().await, Option::as_mut).map_err(|_| released())
    }

    pub(crate) async fn take(&self, hold: u64) -> Option<Guard> {
        let shared = self.table().remove(&hold)?.guard;
        shared.lock().await.take()
    }

    /// Releases what a cancelled call took, in the background.
    pub(crate) fn undo(&self, call: u32) {
        self.table().retain(|_, hold| hold.call != call);
    }

    /// Releases every lock, in the background.
    pub(crate) fn clear(&self) {
        self.table().clear();
    }
}
