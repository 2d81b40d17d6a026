//! Counts requests at the store boundary.

use std::ops::{Add, Sub};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use leasehold::store::{
    Bytes, Change, Deleted, Hints, Limits, Object, Page, Shortcuts, Store, StoreError, Version,
    Written, async_trait,
};
use serde::Serialize;

/// How many requests of each kind were sent, whatever became of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Requests {
    /// Reads of one key.
    pub reads: u64,
    /// Conditional writes.
    pub writes: u64,
    /// Conditional deletes.
    pub deletes: u64,
    /// Pages of a listing.
    pub lists: u64,
}

impl Requests {
    /// All of them.
    pub fn total(self) -> u64 {
        self.reads + self.writes + self.deletes + self.lists
    }

    fn zip(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            reads: with(self.reads, other.reads),
            writes: with(self.writes, other.writes),
            deletes: with(self.deletes, other.deletes),
            lists: with(self.lists, other.lists),
        }
    }
}

impl Add for Requests {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }
}

impl Sub for Requests {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }
}

/// The counts of any number of stores.
#[derive(Debug, Default)]
pub(crate) struct Meter {
    reads: AtomicU64,
    writes: AtomicU64,
    deletes: AtomicU64,
    lists: AtomicU64,
}

impl Meter {
    pub(crate) fn reading(&self) -> Requests {
        let [reads, writes, deletes, lists] =
            [&self.reads, &self.writes, &self.deletes, &self.lists]
                .map(|count| count.load(Ordering::Relaxed));
        Requests { reads, writes, deletes, lists }
    }
}

/// A store whose requests are counted.
#[derive(Debug)]
pub(crate) struct Metered {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) meter: Arc<Meter>,
}

#[async_trait]
impl Store for Metered {
    async fn read(&self, key: &str) -> Result<Option<Object>, StoreError> {
        self.meter.reads.fetch_add(1, Ordering::Relaxed);
        self.store.read(key).await
    }

    async fn read_in_epoch(&self, key: &str) -> Result<Result<Object, Version>, StoreError> {
        self.meter.reads.fetch_add(1, Ordering::Relaxed);
        self.store.read_in_epoch(key).await
    }

    async fn write(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
    ) -> Result<Written, StoreError> {
        self.meter.writes.fetch_add(1, Ordering::Relaxed);
        self.store.write(key, body, expected).await
    }

    async fn delete(&self, key: &str, expected: &Version) -> Result<Deleted, StoreError> {
        self.meter.deletes.fetch_add(1, Ordering::Relaxed);
        self.store.delete(key, expected).await
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        self.meter.lists.fetch_add(1, Ordering::Relaxed);
        self.store.list(prefix, cursor).await
    }

    fn locate(&self, key: &str) -> String {
        self.store.locate(key)
    }

    fn server(&self) -> Option<String> {
        self.store.server()
    }

    fn limits(&self) -> Limits {
        self.store.limits()
    }

    fn watch(&self, key: &str) -> Option<Hints> {
        self.store.watch(key)
    }

    fn shortcuts(&self) -> Shortcuts {
        self.store.shortcuts()
    }

    async fn write_for(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
        listeners: Option<&[u64]>,
    ) -> Result<Written, StoreError> {
        self.meter.writes.fetch_add(1, Ordering::Relaxed);
        self.store.write_for(key, body, expected, listeners).await
    }

    async fn write_many(&self, changes: Vec<Change>) -> Vec<Result<Written, StoreError>> {
        self.meter.writes.fetch_add(changes.len() as u64, Ordering::Relaxed);
        self.store.write_many(changes).await
    }

    fn watch_as(&self, key: &str, listener: u64) -> Option<Hints> {
        self.store.watch_as(key, listener)
    }

    async fn create_guarded(
        &self,
        key: &str,
        body: Bytes,
        guard: (&str, &Version),
    ) -> Result<Written, StoreError> {
        self.meter.writes.fetch_add(1, Ordering::Relaxed);
        self.store.create_guarded(key, body, guard).await
    }
}
