//! The modelled store, and the resource that the lock protects.

use std::collections::BTreeMap;

use super::{Seconds, Value};

pub(super) type Key = &'static str;

/// Names one write. It never repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Version(pub(super) u32);

/// What a key holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Entry<V> {
    /// The value last written.
    pub value: V,
    /// The version of that write.
    pub version: Version,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Request<V> {
    Get {
        key: Key,
        from_replica: bool,
    },
    Write {
        key: Key,
        edit: Edit<V>,
        only_if: Condition<V>,
        ttl: Option<Seconds>,
    },
    /// Reads the resource's counter, or writes `count` to it.
    Counter {
        token: Option<u32>,
        count: Option<u32>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Edit<V> {
    Set(V),
    Delete,
    Expire,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Condition<V> {
    Always,
    Absent,
    Version(Version),
    Value(V),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Answer<V> {
    Found(Option<Entry<V>>),
    Stored { key: Key, entry: Entry<V> },
    Count(u32),
    Applied,
    Refused,
    Failed,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Slot<V> {
    pub(super) entry: Entry<V>,
    pub(super) writer: usize,
    pub(super) expires: Option<Seconds>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Store<V> {
    pub(super) keys: BTreeMap<Key, Slot<V>>,
    /// An earlier copy of the keys, if the check has a replica that lags.
    pub(super) replica: Option<BTreeMap<Key, Slot<V>>>,
    pub(super) counter: Counter,
    writes: u32,
}

/// The resource. It refuses any token below the highest that it has seen.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Counter {
    pub(super) count: u32,
    pub(super) updates: u32,
    pub(super) highest_token: u32,
}

impl<V: Value> Store<V> {
    pub(super) fn new(replicated: bool) -> Self {
        let replica = replicated.then(BTreeMap::new);
        Self { keys: BTreeMap::new(), replica, counter: Counter::default(), writes: 0 }
    }

    pub(super) fn apply(&mut self, request: &Request<V>, client: usize, now: Seconds) -> Answer<V> {
        match request {
            Request::Get { key, from_replica } => {
                let keys = self.replica.as_ref().filter(|_| *from_replica).unwrap_or(&self.keys);
                Answer::Found(keys.get(key).map(|slot| slot.entry.clone()))
            }
            Request::Write { key, only_if, .. } if !only_if.admits(self.entry(key)) => {
                Answer::Refused
            }
            Request::Write { key, edit, ttl, .. } => {
                self.edit(key, edit, client, ttl.map(|ttl| now.saturating_add(ttl)))
            }
            Request::Counter { token, count } => self.counter.apply(*token, *count),
        }
    }

    fn edit(
        &mut self,
        key: Key,
        edit: &Edit<V>,
        writer: usize,
        expires: Option<Seconds>,
    ) -> Answer<V> {
        let found = match edit {
            Edit::Set(value) => {
                self.writes += 1;
                let entry = Entry { value: value.clone(), version: Version(self.writes) };
                self.keys.insert(key, Slot { entry: entry.clone(), writer, expires });
                return Answer::Stored { key, entry };
            }
            Edit::Delete => self.keys.remove(key).is_some(),
            Edit::Expire => self.keys.get_mut(key).map(|slot| slot.expires = expires).is_some(),
        };
        if found { Answer::Applied } else { Answer::Refused }
    }

    pub(super) fn entry(&self, key: Key) -> Option<&Entry<V>> {
        self.keys.get(key).map(|slot| &slot.entry)
    }

    pub(super) fn expire(&mut self, now: Seconds) {
        for keys in [&mut self.keys].into_iter().chain(&mut self.replica) {
            keys.retain(|_, slot| slot.expires.is_none_or(|expires| now < expires));
        }
    }

    pub(super) fn replica_lags(&self) -> bool {
        self.replica.as_ref().is_some_and(|replica| *replica != self.keys)
    }
}

impl<V: Value> Condition<V> {
    fn admits(&self, current: Option<&Entry<V>>) -> bool {
        match self {
            Self::Always => true,
            Self::Absent => current.is_none(),
            Self::Version(version) => current.is_some_and(|entry| entry.version == *version),
            Self::Value(value) => current.is_some_and(|entry| entry.value == *value),
        }
    }
}

impl Counter {
    fn apply<V>(&mut self, token: Option<u32>, count: Option<u32>) -> Answer<V> {
        if token.is_some_and(|token| token < self.highest_token) {
            return Answer::Refused;
        }
        self.highest_token = token.unwrap_or(self.highest_token);
        let Some(count) = count else { return Answer::Count(self.count) };
        self.count = count;
        self.updates += 1;
        Answer::Applied
    }
}

impl<V> Request<V> {
    pub(super) fn is_write(&self) -> bool {
        matches!(self, Self::Write { .. } | Self::Counter { count: Some(_), .. })
    }
}
