//! A namespace within another, for tools that must leave a user's locks and floor alone.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{sleep, timeout};

use crate::store::{
    Bytes, Change, Deleted, Failure, Hints, Limits, Object, Page, Shortcuts, Store, StoreError,
    Version, Written, async_trait,
};

const ATTEMPTS: u32 = 4;
const PATIENCE: Duration = Duration::from_secs(10);
const CONCURRENT_DELETES: usize = 64;

/// The keys of a store that begin with a prefix. Not part of the stable API.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Prefixed {
    store: Arc<dyn Store>,
    prefix: String,
}

impl Prefixed {
    /// `prefix` is made of a key's characters, and short enough to leave room for the longest.
    pub fn new(store: Arc<dyn Store>, prefix: &str) -> Self {
        Self { store, prefix: prefix.to_owned() }
    }

    /// Deletes every key, the floor included, so the prefix must never be used again.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, some keys are left.
    pub async fn clear(&self) -> Result<(), StoreError> {
        self.remove_listed().await?;
        // A create that was on its way when its client stopped may have landed behind the listing.
        self.remove_listed().await
    }

    async fn remove_listed(&self) -> Result<(), StoreError> {
        let mut cursor = None;
        loop {
            let page = persist(|| self.list("", cursor.as_deref())).await?;
            let keys = stream::iter(&page.keys).map(Ok);
            keys.try_for_each_concurrent(CONCURRENT_DELETES, |key| persist(|| self.remove(key)))
                .await?;
            cursor = page.next;
            if cursor.is_none() {
                return Ok(());
            }
        }
    }

    async fn remove(&self, key: &str) -> Result<(), StoreError> {
        // A write of a client that is gone may still land in between.
        while let Some(object) = self.read(key).await? {
            if self.delete(key, &object.version).await? == Deleted::Applied {
                break;
            }
        }
        Ok(())
    }

    fn outer(&self, key: &str) -> String {
        [&self.prefix, key].concat()
    }
}

async fn persist<T, F>(request: impl Fn() -> F) -> Result<T, StoreError>
where
    F: Future<Output = Result<T, StoreError>>,
{
    let silent = |_| Err(StoreError::new(Failure::Unknown, "the store is not answering"));
    let attempt = async || timeout(PATIENCE, request()).await.unwrap_or_else(silent);
    for _ in 1..ATTEMPTS {
        match attempt().await {
            Err(error) if error.failure() != Failure::Rejected => {}
            result => return result,
        }
        sleep(Duration::from_secs(1)).await;
    }
    attempt().await
}

#[async_trait]
impl Store for Prefixed {
    async fn read(&self, key: &str) -> Result<Option<Object>, StoreError> {
        self.store.read(&self.outer(key)).await
    }

    async fn read_in_epoch(&self, key: &str) -> Result<Result<Object, Version>, StoreError> {
        self.store.read_in_epoch(&self.outer(key)).await
    }

    async fn write(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
    ) -> Result<Written, StoreError> {
        self.store.write(&self.outer(key), body, expected).await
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
        self.store.write_for(&self.outer(key), body, expected, listeners).await
    }

    async fn write_many(&self, mut changes: Vec<Change>) -> Vec<Result<Written, StoreError>> {
        changes.iter_mut().for_each(|change| change.key = self.outer(&change.key).into());
        self.store.write_many(changes).await
    }

    fn watch_as(&self, key: &str, listener: u64) -> Option<Hints> {
        self.store.watch_as(&self.outer(key), listener)
    }

    async fn create_guarded(
        &self,
        key: &str,
        body: Bytes,
        (guard, version): (&str, &Version),
    ) -> Result<Written, StoreError> {
        self.store.create_guarded(&self.outer(key), body, (&self.outer(guard), version)).await
    }

    async fn delete(&self, key: &str, expected: &Version) -> Result<Deleted, StoreError> {
        self.store.delete(&self.outer(key), expected).await
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        let Page { keys, next } = self.store.list(&self.outer(prefix), cursor).await?;
        let keys = keys.iter().filter_map(|key| key.strip_prefix(&self.prefix));
        Ok(Page { keys: keys.map(str::to_owned).collect(), next })
    }

    fn locate(&self, key: &str) -> String {
        self.store.locate(&self.outer(key))
    }

    fn server(&self) -> Option<String> {
        self.store.server()
    }

    fn limits(&self) -> Limits {
        self.store.limits()
    }

    fn watch(&self, key: &str) -> Option<Hints> {
        self.store.watch(&self.outer(key))
    }
}
