//! The part of a store in which a benchmark runs.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use leasehold::store::{Failure, Store, StoreError};
use leasehold::{Locker, stores};

use crate::meter::{Meter, Metered};
use crate::{Error, Requests};

/// How long a request that no `Locker` is timing may take.
const PATIENCE: Duration = Duration::from_secs(10);
/// How often such a request is sent before its failure ends the run.
pub(crate) const ATTEMPTS: u32 = 4;
const CONCURRENT_DELETES: usize = 64;

/// The keys of one store under a random prefix. They include a floor, so no real lock's record or
/// token is ever touched.
pub struct Site {
    pub(crate) url: String,
    pub(crate) store: Arc<Metered>,
    /// What tables call it; at first, the URL without its credentials and options.
    pub label: String,
}

impl Site {
    /// Checks `url`, and makes no request.
    pub async fn open(url: &str) -> Result<Self, Error> {
        let prefix = format!("bench-{:08x}.", rand::random::<u32>());
        let store = Metered { store: stores::open(url).await?, prefix, meter: Arc::default() };
        Ok(Self { url: url.trim().to_owned(), store: Arc::new(store), label: without_secrets(url) })
    }

    /// The URL's scheme, in lower case.
    pub fn scheme(&self) -> String {
        self.url.split(':').next().unwrap_or_default().to_ascii_lowercase()
    }

    /// Where its keys are, as the store's own tools would name them.
    pub fn place(&self) -> String {
        self.store.locate("*")
    }

    /// The requests made here so far.
    pub fn requests(&self) -> Requests {
        self.store.meter.reading()
    }

    pub(crate) fn meter(&self) -> Arc<Meter> {
        Arc::clone(&self.store.meter)
    }

    /// A `Locker` that remembers nothing and has connections of its own, as a new process would.
    pub async fn locker(&self) -> Result<Locker, Error> {
        Ok(Locker::builder().build(self.connect().await?)?)
    }

    /// The same keys, over connections of their own.
    pub async fn connect(&self) -> Result<Arc<dyn Store>, Error> {
        if self.scheme() == "memory" {
            return Ok(self.shared());
        }
        let (store, prefix) = (stores::open(&self.url).await?, self.store.prefix.clone());
        Ok(Arc::new(Metered { store, prefix, meter: self.meter() }))
    }

    /// The same keys, over this site's connections.
    pub fn shared(&self) -> Arc<dyn Store> {
        self.store.clone()
    }

    /// Deletes every key. These names are never used again, so no token has to outlive them.
    pub async fn clean(&self) -> Result<(), Error> {
        let mut cursor = None;
        loop {
            let page = persist(|| self.store.list("", cursor.as_deref())).await?;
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
        if let Some(object) = self.store.read(key).await? {
            self.store.delete(key, &object.version).await?;
        }
        Ok(())
    }
}

impl fmt::Debug for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Site").field(&self.place()).finish()
    }
}

/// Repeats a request that is safe to repeat, a few times.
pub(crate) async fn persist<T, F>(request: impl Fn() -> F) -> Result<T, StoreError>
where
    F: Future<Output = Result<T, StoreError>>,
{
    for _ in 1..ATTEMPTS {
        match in_time(request()).await {
            Err(error) if error.failure() != Failure::Rejected => {}
            result => return result,
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    in_time(request()).await
}

pub(crate) async fn in_time<T>(
    request: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let silent = |_| Err(StoreError::new(Failure::Unknown, "the store is not answering"));
    tokio::time::timeout(PATIENCE, request).await.unwrap_or_else(silent)
}

/// `url` has been opened, so a `?` in it can only begin its options.
fn without_secrets(url: &str) -> String {
    let url = url.trim().split('?').next().unwrap_or_default();
    match url.split_once("://") {
        Some((scheme, rest)) if !rest.starts_with('/') => {
            format!("{scheme}://{}", rest.rsplit('@').next().unwrap_or_default())
        }
        _ => url.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_label_has_no_credentials_or_options() {
        for (url, label) in [
            ("redis://me:p@ss@host:1/0?sentinel_password=x", "redis://host:1/0"),
            (" s3://key:secret@bucket/prefix\n", "s3://bucket/prefix"),
            ("file:///home/a@b", "file:///home/a@b"),
            ("local", "local"),
        ] {
            assert_eq!(super::without_secrets(url), label);
        }
    }
}
