use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut};

use rustc_hash::FxHashMap;

/// A map by the endpoint's own ids, which every step looks several things up in.
#[derive(Clone, Debug)]
pub(super) struct Table<K, V>(FxHashMap<K, Box<V>>);

impl<K: Copy + Ord, V> Table<K, V> {
    /// In the order of the ids, so that equal tables behave alike.
    pub(super) fn sorted(&self) -> Vec<(K, &V)> {
        let mut entries: Vec<_> = self.0.iter().map(|(id, value)| (*id, &**value)).collect();
        entries.sort_by_key(|(id, _)| *id);
        entries
    }
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K, V> Deref for Table<K, V> {
    type Target = FxHashMap<K, Box<V>>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K, V> DerefMut for Table<K, V> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<K: Eq + Hash, V: PartialEq> PartialEq for Table<K, V> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<K: Eq + Hash, V: Eq> Eq for Table<K, V> {}

impl<K: Copy + Ord + Hash, V: Hash> Hash for Table<K, V> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.sorted().hash(hasher);
    }
}
