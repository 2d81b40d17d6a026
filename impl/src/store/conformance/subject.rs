//! The store under test, with the pacing, retries and bookkeeping that every check needs.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::{TryStreamExt, stream};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::store::{Bytes, Deleted, Failure, Object, Store, StoreError, Version, Written};

/// How long one request may take, with its repeats.
const PATIENCE: Duration = Duration::from_secs(120);
const MAX_PAGES: usize = 100_000;

/// The error is what went wrong, in words.
pub(super) type Checked<T = ()> = Result<T, String>;

pub(super) struct Subject<'a> {
    pub(super) store: &'a dyn Store,
    prefix: String,
    bodies: AtomicU64,
    /// The version to delete at the end, for each key that exists.
    live: Mutex<BTreeMap<String, Version>>,
    /// When each key may be written again.
    rested: Mutex<BTreeMap<String, Instant>>,
}

impl<'a> Subject<'a> {
    pub(super) fn new(store: &'a dyn Store) -> Self {
        Self {
            store,
            prefix: format!("conformance-{:016x}-", nonce()),
            bodies: AtomicU64::new(0),
            live: Mutex::default(),
            rested: Mutex::default(),
        }
    }

    pub(super) fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// A body that has never been written.
    pub(super) fn body(&self) -> Bytes {
        let serial = self.bodies.fetch_add(1, Ordering::Relaxed);
        format!(r#"{{"write":"{}{serial}"}}"#, self.prefix).into()
    }

    pub(super) async fn read(&self, key: &str) -> Checked<Option<Object>> {
        self.repeat(key, || self.store.read(key)).await
    }

    pub(super) async fn write(
        &self,
        key: &str,
        body: &Bytes,
        expected: Option<&Version>,
    ) -> Checked<Written> {
        let written = self.paced(key, || self.store.write(key, body.clone(), expected)).await?;
        if let Written::Applied(version) = &written {
            locked(&self.live).insert(key.to_owned(), version.clone());
        }
        Ok(written)
    }

    pub(super) async fn delete(&self, key: &str, expected: &Version) -> Checked<Deleted> {
        let deleted = self.paced(key, || self.store.delete(key, expected)).await?;
        if deleted == Deleted::Applied {
            locked(&self.live).remove(key);
        }
        Ok(deleted)
    }

    /// The keys on every page.
    pub(super) async fn list(&self, prefix: &str) -> Checked<BTreeSet<String>> {
        let (mut keys, mut cursor) = (BTreeSet::new(), None::<String>);
        for _ in 0..MAX_PAGES {
            let page = self.repeat(prefix, || self.store.list(prefix, cursor.as_deref())).await?;
            keys.extend(page.keys);
            let Some(next) = page.next else { return Ok(keys) };
            cursor = Some(next);
        }
        Err(format!("the listing had not ended after {MAX_PAGES} pages"))
    }

    pub(super) async fn clean(&self) -> Checked {
        let live = locked(&self.live).clone();
        for_each(live, |(key, version)| async move { self.delete(&key, &version).await.map(drop) })
            .await?;
        match self.list(&self.prefix).await?.first() {
            Some(key) => Err(format!("{key} is still listed after its delete")),
            None => Ok(()),
        }
    }

    async fn paced<T, F>(&self, key: &str, request: impl Fn() -> F) -> Checked<T>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let rested = locked(&self.rested).get(key).copied();
        if let Some(rested) = rested.filter(|rested| *rested > Instant::now()) {
            sleep_until(rested).await;
        }
        let outcome = self.repeat(key, request).await;
        let rested = Instant::now() + self.store.limits().write_interval;
        locked(&self.rested).insert(key.to_owned(), rested);
        outcome
    }

    /// Sends `request` again for as long as the store says that it was not applied.
    pub(super) async fn repeat<T, F>(&self, what: &str, request: impl Fn() -> F) -> Checked<T>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let mut last = format!("no answer within {PATIENCE:?}");
        let attempts = async {
            loop {
                match request().await {
                    Err(error) if error.failure() == Failure::NotApplied => {
                        last = error.to_string()
                    }
                    outcome => return outcome.map_err(|error| format!("{what}: {error}")),
                }
                sleep(self.store.limits().write_interval.max(Duration::from_millis(50))).await;
            }
        };
        timeout(PATIENCE, attempts).await.unwrap_or_else(|_| Err(format!("{what}: {last}")))
    }
}

/// Runs `work` on the items, several at a time.
pub(super) async fn for_each<T, F: Future<Output = Checked>>(
    items: impl IntoIterator<Item = T>,
    work: impl FnMut(T) -> F,
) -> Checked {
    let items: Vec<Checked<T>> = items.into_iter().map(Ok).collect();
    stream::iter(items).try_for_each_concurrent(16, work).await
}

pub(super) fn nonce() -> u64 {
    RandomState::new().hash_one(())
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
