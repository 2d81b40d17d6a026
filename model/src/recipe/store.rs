//! The modelled store, and the resource that the lock protects.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use super::{Seconds, Value};

pub(super) type Key = &'static str;

/// A key on one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Place {
    pub(super) node: usize,
    pub(super) key: Key,
}

/// The client that sent a request, and the lock that its call was about.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Sender {
    pub(super) client: usize,
    pub(super) lock: Key,
}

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
        place: Place,
        from_replica: bool,
    },
    Write {
        place: Place,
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
    Update(Statement<V>),
    Delete,
    Expire,
}

type Rule<V> = dyn Fn(Option<&V>, Seconds) -> Option<V> + Send + Sync;

/// Code that a node runs in one step.
#[derive(Clone)]
pub(super) struct Statement<V> {
    /// A hash of all that the recipe knew when it made the rule, since code cannot be compared.
    pub(super) origin: u64,
    /// Wrapped so that `Io` stays `UnwindSafe`.
    pub(super) rule: Arc<AssertUnwindSafe<Box<Rule<V>>>>,
}

impl<V> PartialEq for Statement<V> {
    fn eq(&self, other: &Self) -> bool {
        self.origin == other.origin
    }
}

impl<V> Eq for Statement<V> {}

impl<V> Hash for Statement<V> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.origin.hash(state);
    }
}

impl<V> fmt::Debug for Statement<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Statement").finish_non_exhaustive()
    }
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
    pub(super) writer: Sender,
    /// By the clock of its node.
    pub(super) expires: Option<Seconds>,
}

type Keys<V> = BTreeMap<Place, Slot<V>>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Store<V> {
    pub(super) keys: Keys<V>,
    /// An earlier copy of each node's keys, if the check has replicas that lag.
    replica: Option<Keys<V>>,
    pub(super) nodes: Vec<Node>,
    /// The locks whose own names have been written as keys.
    pub(super) self_named: BTreeSet<Key>,
    pub(super) counter: Counter,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Node {
    pub(super) clock_ahead: Seconds,
    pub(super) is_cut_off: bool,
    pub(super) restarts_at: Seconds,
    /// Counted apart, so that the order of writes to different nodes makes no new state.
    writes: usize,
}

/// The resource. It refuses any token below the highest that it has seen.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Counter {
    pub(super) count: u32,
    pub(super) updates: u32,
    pub(super) highest_token: u32,
}

impl<V: Value> Store<V> {
    pub(super) fn new(nodes: usize, replicated: bool) -> Self {
        Self {
            keys: BTreeMap::new(),
            replica: replicated.then(BTreeMap::new),
            nodes: vec![Node::default(); nodes],
            self_named: BTreeSet::new(),
            counter: Counter::default(),
        }
    }

    pub(super) fn apply(&mut self, request: &Request<V>, from: Sender, now: Seconds) -> Answer<V> {
        let node = request.place().map(|place| self.nodes[place.node]).unwrap_or_default();
        if node.is_cut_off || now < node.restarts_at {
            return Answer::Failed;
        }
        match request {
            Request::Get { place, from_replica } => {
                let keys = self.replica.as_ref().filter(|_| *from_replica).unwrap_or(&self.keys);
                Answer::Found(keys.get(place).map(|slot| slot.entry.clone()))
            }
            Request::Write { place, only_if, .. } if !only_if.admits(self.entry(*place)) => {
                Answer::Refused
            }
            Request::Write { place, edit, ttl, .. } => {
                self.self_named.extend((place.key == from.lock).then_some(from.lock));
                self.edit(*place, edit, from, now.saturating_add(node.clock_ahead), *ttl)
            }
            Request::Counter { token, count } => self.counter.apply(*token, *count),
        }
    }

    fn edit(
        &mut self,
        place: Place,
        edit: &Edit<V>,
        writer: Sender,
        clock: Seconds,
        ttl: Option<Seconds>,
    ) -> Answer<V> {
        let expires = ttl.map(|ttl| clock.saturating_add(ttl));
        let applied = |found: bool| if found { Answer::Applied } else { Answer::Refused };
        let value = match edit {
            Edit::Set(value) => Some(value.clone()),
            Edit::Update(it) => (it.rule.0)(self.entry(place).map(|entry| &entry.value), clock),
            Edit::Delete => return applied(self.keys.remove(&place).is_some()),
            Edit::Expire => {
                return applied(self.keys.get_mut(&place).map(|it| it.expires = expires).is_some());
            }
        };
        let Some(value) = value else { return Answer::Refused };
        self.nodes[place.node].writes += 1;
        let number = self.nodes[place.node].writes * self.nodes.len() + place.node;
        let entry = Entry { value, version: Version(number as u32) };
        self.keys.insert(place, Slot { entry: entry.clone(), writer, expires });
        Answer::Stored { key: place.key, entry }
    }

    pub(super) fn entry(&self, place: Place) -> Option<&Entry<V>> {
        self.keys.get(&place).map(|slot| &slot.entry)
    }

    pub(super) fn expire(&mut self, now: Seconds) {
        for keys in [&mut self.keys].into_iter().chain(&mut self.replica) {
            keys.retain(|place, slot| {
                let clock = now.saturating_add(self.nodes[place.node].clock_ahead);
                slot.expires.is_none_or(|expires| clock < expires)
            });
        }
    }

    pub(super) fn replica_lags(&self, node: usize) -> bool {
        self.replica.as_ref().is_some_and(|replica| !on(replica, node).eq(on(&self.keys, node)))
    }

    pub(super) fn replicate(&mut self, node: usize) {
        self.replica.iter_mut().for_each(|replica| copy(&self.keys, replica, node));
    }

    pub(super) fn fail_over(&mut self, node: usize) {
        self.replica.iter().for_each(|replica| copy(replica, &mut self.keys, node));
    }

    pub(super) fn wipe(&mut self, node: usize) {
        copy(&Keys::new(), &mut self.keys, node);
    }
}

fn on<V>(keys: &Keys<V>, node: usize) -> impl Iterator<Item = (&Place, &Slot<V>)> {
    keys.iter().filter(move |(place, _)| place.node == node)
}

fn copy<V: Clone>(from: &Keys<V>, to: &mut Keys<V>, node: usize) {
    to.retain(|place, _| place.node != node);
    to.extend(on(from, node).map(|(place, slot)| (*place, slot.clone())));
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
    pub(super) fn place(&self) -> Option<Place> {
        match self {
            Self::Get { place, .. } | Self::Write { place, .. } => Some(*place),
            Self::Counter { .. } => None,
        }
    }

    pub(super) fn is_write(&self) -> bool {
        matches!(self, Self::Write { .. } | Self::Counter { count: Some(_), .. })
    }
}
