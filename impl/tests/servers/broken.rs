//! The conformance suite and the probe, against stores with one flaw each.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use leasehold::store::conformance::{self, Failed, Report};
use leasehold::store::{
    Bytes, Deleted, Failure, Limits, Object, Page, Store, StoreError, Version, Written, async_trait,
};
use leasehold::stores::MemoryStore;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flaw {
    IgnoresConditions,
    ChecksThenWrites,
    TrimsBodies,
    RefusesUnchangedBodies,
    MisreportsRefusals,
    ListsOnePage,
    ListsByPattern,
    DeletesAnyVersion,
    RecreatesMissingKeys,
    OneWriteASecond,
}

#[derive(Debug)]
pub(crate) struct Flawed {
    flaw: Flaw,
    inner: MemoryStore,
    last_writes: Mutex<BTreeMap<String, Instant>>,
}

impl Flawed {
    pub(crate) fn new(flaw: Flaw) -> Self {
        Self { flaw, inner: MemoryStore::new(), last_writes: Mutex::default() }
    }

    fn throttle(&self, key: &str) -> Result<(), StoreError> {
        let mut last_writes = self.last_writes.lock().unwrap();
        if last_writes.get(key).is_some_and(|last| last.elapsed() < self.limits().write_interval) {
            return Err(StoreError::new(Failure::NotApplied, "slow down"));
        }
        last_writes.insert(key.to_owned(), Instant::now());
        Ok(())
    }

    async fn overwrite(&self, key: &str, body: Bytes) -> Result<Written, StoreError> {
        let version = self.read(key).await?.map(|object| object.version);
        self.inner.write(key, body, version.as_ref()).await
    }
}

#[async_trait]
impl Store for Flawed {
    async fn read(&self, key: &str) -> Result<Option<Object>, StoreError> {
        self.inner.read(key).await
    }

    async fn write(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
    ) -> Result<Written, StoreError> {
        self.throttle(key)?;
        let current = self.read(key).await?;
        let matches = current.as_ref().map(|object| &object.version) == expected;
        match self.flaw {
            Flaw::IgnoresConditions => self.overwrite(key, body).await,
            Flaw::RecreatesMissingKeys if current.is_none() => self.overwrite(key, body).await,
            Flaw::ChecksThenWrites if matches => {
                tokio::task::yield_now().await;
                self.overwrite(key, body).await
            }
            Flaw::TrimsBodies => {
                self.inner.write(key, body.slice_ref(body.trim_ascii()), expected).await
            }
            Flaw::RefusesUnchangedBodies if current.is_some_and(|object| object.body == body) => {
                Ok(Written::Refused)
            }
            Flaw::MisreportsRefusals if !matches => Ok(Written::RefusedWith(None)),
            _ => self.inner.write(key, body, expected).await,
        }
    }

    async fn delete(&self, key: &str, expected: &Version) -> Result<Deleted, StoreError> {
        self.throttle(key)?;
        match self.read(key).await? {
            Some(current) if self.flaw == Flaw::DeletesAnyVersion => {
                self.inner.delete(key, &current.version).await
            }
            _ => self.inner.delete(key, expected).await,
        }
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        match self.flaw {
            Flaw::ListsOnePage => Ok(Page::new(self.inner.list(prefix, cursor).await?.keys, None)),
            Flaw::ListsByPattern => self.inner.list(prefix.trim_end_matches('.'), cursor).await,
            _ => self.inner.list(prefix, cursor).await,
        }
    }

    fn locate(&self, key: &str) -> String {
        self.inner.locate(key)
    }

    fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        limits.write_interval = Duration::from_secs((self.flaw == Flaw::OneWriteASecond).into());
        limits
    }
}

/// Also asserts that the suite leaves nothing behind.
async fn run(flaw: Flaw) -> Result<Report, Failed> {
    let store = Flawed::new(flaw);
    let outcome = conformance::run(&store).await;
    assert_eq!(store.inner.list("", None).await.unwrap(), Page::default(), "{flaw:?}");
    outcome
}

#[tokio::test(start_paused = true)]
async fn each_flaw_fails_its_check() {
    for (flaw, check) in [
        (Flaw::IgnoresConditions, "conditions"),
        (Flaw::ChecksThenWrites, "racing writers"),
        (Flaw::TrimsBodies, "bodies"),
        (Flaw::RefusesUnchangedBodies, "identical bodies"),
        (Flaw::MisreportsRefusals, "stale versions"),
        (Flaw::ListsOnePage, "paged listing"),
        (Flaw::ListsByPattern, "awkward names"),
    ] {
        assert_eq!(run(flaw).await.map_err(|failed| failed.check()), Err(check), "{flaw:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn unsafe_deletes_pass_and_are_reported() {
    for flaw in [Flaw::DeletesAnyVersion, Flaw::RecreatesMissingKeys] {
        assert!(!run(flaw).await.unwrap().safe_deletes, "{flaw:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_is_kept_to() {
    assert!(run(Flaw::OneWriteASecond).await.unwrap().safe_deletes);
}
