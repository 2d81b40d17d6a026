//! Interning, which is what makes the search fast: a state holds small ids in place of machines and
//! records, and since the protocol is pure, each distinct step of it has to be run only once.

use std::cell::Cell;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use dashmap::DashMap;
use foldhash::fast::RandomState;
use thread_local::ThreadLocal;

/// How many results of a [`Memo`] each thread keeps to itself.
const RECENT: usize = 1 << 12;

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
pub(super) struct Memo<K: Send, V: Send> {
    all: DashMap<K, V, RandomState>,
    /// Even reading `all` takes a lock, whose cache line the cores then pass back and forth.
    /// Depth-first search mostly asks what it has just asked, so this spares most of that.
    recent: ThreadLocal<Box<[Slot<K, V>]>>,
}

/// The latest result among those whose keys hash to it.
type Slot<K, V> = Cell<Option<(K, V)>>;

impl<K: Copy + Eq + Hash + Send, V: Copy + Send> Memo<K, V> {
    pub(super) fn new() -> Self {
        Self { all: DashMap::default(), recent: ThreadLocal::new() }
    }

    pub(super) fn get(&self, key: K, compute: impl FnOnce() -> V) -> V {
        let slots = self.recent.get_or(|| vec![Cell::new(None); RECENT].into());
        let slot = &slots[self.all.hasher().hash_one(key) as usize % RECENT];
        if let Some((_, value)) = slot.get().filter(|(known, _)| *known == key) {
            return value;
        }
        let known = self.all.get(&key).map(|known| *known);
        let value = known.unwrap_or_else(|| {
            let value = compute();
            // If two threads race, both must go on with one result.
            *self.all.entry(key).or_insert(value)
        });
        slot.set(Some((key, value)));
        value
    }
}
