use std::sync::Arc;
use std::time::Duration;

use leasehold::Locker;
use leasehold::store::{
    Bytes, Deleted, Failure, Limits, Object, Page, Store, StoreError, Version, Written, async_trait,
};
use leasehold::stores::MemoryStore;

pub(crate) const NAME: &str = "job";
/// Far longer than any test, so that a lock that comes free was released and did not run out.
pub(crate) const LEASE: Duration = Duration::from_secs(3600);
/// How long to wait for what must happen.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) fn builder() -> leasehold::Builder {
    Locker::builder().lease(LEASE).timeout(PATIENCE)
}

pub(crate) fn locker(store: &MemoryStore) -> Locker {
    builder().build(Arc::new(store.clone())).unwrap()
}

/// How a [`Broken`] store answers.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Defect {
    /// It refuses every write to a key that begins like this, and reads show no reason.
    Refuses(&'static str),
    /// It has no permission to write.
    ReadOnly,
    /// It applies every write, whatever its condition.
    Unconditional,
    /// It asks never to be polled.
    NeverPolled,
    /// It panics if a request runs anywhere but on the thread of a blocking `Locker`.
    BoundToItsThread,
}

#[derive(Debug)]
pub(crate) struct Broken(pub(crate) MemoryStore, pub(crate) Defect);

#[async_trait]
impl Store for Broken {
    async fn read(&self, key: &str) -> Result<Option<Object>, StoreError> {
        self.0.read(key).await
    }

    async fn write(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
    ) -> Result<Written, StoreError> {
        match self.1 {
            Defect::Refuses(prefix) if key.starts_with(prefix) => Ok(Written::Refused),
            Defect::BoundToItsThread => {
                assert_eq!(std::thread::current().name(), Some("leasehold"));
                self.0.write(key, body, expected).await
            }
            Defect::Refuses(_) | Defect::NeverPolled => self.0.write(key, body, expected).await,
            Defect::ReadOnly => Err(StoreError::new(Failure::Rejected, "access denied")),
            Defect::Unconditional => {
                let current = self.0.read(key).await?.map(|object| object.version);
                self.0.write(key, body, current.as_ref()).await
            }
        }
    }

    async fn delete(&self, key: &str, expected: &Version) -> Result<Deleted, StoreError> {
        self.0.delete(key, expected).await
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        self.0.list(prefix, cursor).await
    }

    fn locate(&self, key: &str) -> String {
        self.0.locate(key)
    }

    fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        if let Defect::NeverPolled = self.1 {
            limits.poll = Duration::MAX;
        }
        limits
    }
}
