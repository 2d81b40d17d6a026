use std::collections::BTreeMap;
use std::fmt;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::url::{OpenError, StoreUrl};
use super::watchers::Watchers;
use crate::store::{
    Bytes, Deleted, Finding, Hints, Object, Page, Store, StoreError, Version, Written, async_trait,
};

const PAGE_SIZE: usize = 1000;

/// A store in this process's memory, for tests. Clones share their records.
#[derive(Clone, Default)]
pub struct MemoryStore {
    state: Arc<Mutex<State>>,
    watchers: Arc<Watchers>,
}

#[derive(Default)]
struct State {
    objects: BTreeMap<String, Object>,
    writes: u64,
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    pub(super) fn from_url(url: &StoreUrl<'_>) -> Result<Self, OpenError> {
        url.options(&[])?;
        if !url.host.is_empty() || !url.path()?.is_empty() {
            return Err(OpenError::new("memory:// takes no name: each one is a new, empty store"));
        }
        Ok(Self::new())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn read(&self, key: &str) -> Result<Option<Object>, StoreError> {
        Ok(self.state().objects.get(key).cloned())
    }

    async fn write(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
    ) -> Result<Written, StoreError> {
        let mut state = self.state();
        let current = state.objects.get(key);
        if current.map(|object| &object.version) != expected {
            return Ok(Written::RefusedWith(current.cloned()));
        }
        state.writes += 1;
        let version = Version::new(state.writes.to_string());
        state.objects.insert(key.to_owned(), Object::new(body, version.clone()));
        self.watchers.hint(key);
        Ok(Written::Applied(version))
    }

    async fn delete(&self, key: &str, expected: &Version) -> Result<Deleted, StoreError> {
        let mut state = self.state();
        if state.objects.get(key).is_none_or(|object| object.version != *expected) {
            return Ok(Deleted::Refused);
        }
        state.objects.remove(key);
        self.watchers.hint(key);
        Ok(Deleted::Applied)
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        let state = self.state();
        let start = cursor.map_or(Included(prefix), Excluded);
        let keys = state.objects.range::<str, _>((start, Unbounded)).map(|(key, _)| key);
        let keys: Vec<_> =
            keys.take_while(|key| key.starts_with(prefix)).take(PAGE_SIZE).cloned().collect();
        let next = keys.get(PAGE_SIZE - 1).cloned();
        Ok(Page::new(keys, next))
    }

    fn locate(&self, key: &str) -> String {
        format!("memory://{key}")
    }

    fn watch(&self, key: &str) -> Option<Hints> {
        Some(self.watchers.watch(key, None))
    }

    async fn diagnose(&self) -> Vec<Finding> {
        vec![Finding::note("persistence", "records live in this process, and no other sees them")]
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore").finish_non_exhaustive()
    }
}
