//! Finds out, on a scratch key, which conditions a store really enforces.

use std::time::Duration;

use futures_util::future::BoxFuture;

use super::{Deleted, Failure, Store, StoreError, Version, Written};

/// What a store was seen to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Probe {
    /// A second create and a stale write were refused, and the good writes applied.
    pub(crate) conditions: bool,
    /// A stale delete and a versioned write to a missing key were both refused.
    pub(crate) safe_deletes: bool,
}

/// Probes `store` in seven requests, and removes the key where the store allows it.
///
/// `pause` keeps to the store's write interval. After an error, retry with a new `nonce`: a write
/// to the old key may still land, and that key may be left behind.
pub(crate) async fn probe(
    store: &dyn Store,
    nonce: u64,
    pause: impl Fn(Duration) -> BoxFuture<'static, ()>,
) -> Result<Probe, StoreError> {
    let key = format!("probe-{nonce:016x}.json");
    let mut scratch = Scratch { store, key, pause, requests: 0, current: None };
    let probe = scratch.examine().await;
    if let Some(version) = scratch.current.clone() {
        // A key that is left behind is only litter, and must not hide the result.
        let _ = scratch.delete(&version).await;
    }
    probe
}

struct Scratch<'a, P> {
    store: &'a dyn Store,
    key: String,
    pause: P,
    requests: u32,
    /// The version to remove at the end.
    current: Option<Version>,
}

impl<P: Fn(Duration) -> BoxFuture<'static, ()>> Scratch<'_, P> {
    async fn examine(&mut self) -> Result<Probe, StoreError> {
        let broken = Ok(Probe { conditions: false, safe_deletes: false });
        let Some(stale) = self.write(None).await? else { return broken };
        let None = self.write(None).await? else { return broken };
        let Some(fresh) = self.write(Some(&stale)).await? else { return broken };
        let None = self.write(Some(&stale)).await? else { return broken };
        let safe_deletes = self.delete(&stale).await? == Some(Deleted::Refused)
            && self.delete(&fresh).await? == Some(Deleted::Applied)
            && self.write(Some(&fresh)).await?.is_none();
        Ok(Probe { conditions: true, safe_deletes })
    }

    /// The new version, or `None` if the write was refused.
    async fn write(&mut self, expected: Option<&Version>) -> Result<Option<Version>, StoreError> {
        self.pace().await;
        let body = format!(r#"{{"probe":"{}","request":{}}}"#, self.key, self.requests);
        let written = self.store.write(&self.key, body.into(), expected).await?;
        let Written::Applied(version) = written else { return Ok(None) };
        self.current = Some(version.clone());
        Ok(Some(version))
    }

    /// `None` if deleting is not permitted.
    async fn delete(&mut self, expected: &Version) -> Result<Option<Deleted>, StoreError> {
        self.pace().await;
        let deleted = match self.store.delete(&self.key, expected).await {
            Err(error) if error.failure() == Failure::Rejected => None,
            deleted => Some(deleted?),
        };
        if deleted != Some(Deleted::Refused) {
            self.current = None;
        }
        Ok(deleted)
    }

    /// Refused requests are paced too, since a store may count them against its limit.
    async fn pace(&mut self) {
        let interval = self.store.limits().write_interval;
        if self.requests > 0 && !interval.is_zero() {
            (self.pause)(interval).await;
        }
        self.requests += 1;
    }
}
