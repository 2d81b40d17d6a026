//! Interning, which is what makes the search fast: a state holds small ids in place of machines and
//! records, and since the protocol is pure, each distinct step of it has to be run only once.

use std::hash::Hash;
use std::sync::Arc;

use dashmap::DashMap;
use foldhash::fast::RandomState;

/// Stands for one value in a [`Table`]. Equal values have equal ids.
pub(super) type Id = u32;

/// Distinct values `T`, each with the facts `F` worked out about it.
pub(super) struct Table<T, F> {
    ids: DashMap<Arc<T>, Id, RandomState>,
    rows: boxcar::Vec<(Arc<T>, F)>,
}

impl<T: Eq + Hash, F> Table<T, F> {
    pub(super) fn new() -> Self {
        Self { ids: DashMap::default(), rows: boxcar::Vec::new() }
    }

    pub(super) fn intern(&self, value: Arc<T>, facts: impl FnOnce(&T) -> F) -> Id {
        *self.ids.entry(Arc::clone(&value)).or_insert_with(|| {
            let facts = facts(&value);
            Id::try_from(self.rows.push((value, facts))).expect("memory runs out before ids do")
        })
    }

    pub(super) fn value(&self, id: Id) -> &Arc<T> {
        &self.rows[id as usize].0
    }

    pub(super) fn facts(&self, id: Id) -> &F {
        &self.rows[id as usize].1
    }
}

/// The results of a pure function.
pub(super) struct Memo<K, V>(DashMap<K, V, RandomState>);

impl<K: Eq + Hash, V: Copy> Memo<K, V> {
    pub(super) fn new() -> Self {
        Self(DashMap::default())
    }

    pub(super) fn get(&self, key: K, compute: impl FnOnce() -> V) -> V {
        if let Some(known) = self.0.get(&key) {
            return *known;
        }
        let value = compute();
        self.0.insert(key, value);
        value
    }
}
