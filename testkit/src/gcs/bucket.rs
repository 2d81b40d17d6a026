//! The fake's objects, with their preconditions and their rate limit.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use bytes::Bytes;
use serde_json::Value;

#[derive(Debug)]
pub(super) struct Object {
    pub(super) body: Bytes,
    pub(super) generation: u64,
    pub(super) metadata: Value,
}

/// Why a write or a delete changed nothing.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Denial {
    TooSoon,
    ConditionNotMet,
    NoSuchObject,
}

#[derive(Debug)]
pub(super) struct Bucket {
    pub(super) write_interval: Duration,
    pub(super) throttled: u64,
    objects: BTreeMap<String, Object>,
    changed: HashMap<String, Instant>,
    generations: fastrand::Rng,
}

impl Default for Bucket {
    fn default() -> Self {
        Self {
            write_interval: Duration::from_secs(1),
            throttled: 0,
            objects: BTreeMap::new(),
            changed: HashMap::new(),
            generations: fastrand::Rng::with_seed(0),
        }
    }
}

impl Bucket {
    pub(super) fn get(&self, name: &str) -> Option<&Object> {
        self.objects.get(name)
    }

    /// Every name, in order.
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.objects.keys().map(String::as_str)
    }

    /// Returns the new generation. A `condition` of 0 asks that the object be absent.
    pub(super) fn insert(
        &mut self,
        name: &str,
        metadata: Value,
        body: Bytes,
        condition: Option<u64>,
    ) -> Result<u64, Denial> {
        self.admit(name, condition)?;
        Ok(self.put(name, metadata, body))
    }

    pub(super) fn put(&mut self, name: &str, metadata: Value, body: Bytes) -> u64 {
        let generation = self.generations.u64(1..1 << 63);
        self.objects.insert(name.to_owned(), Object { body, generation, metadata });
        generation
    }

    pub(super) fn delete(&mut self, name: &str, condition: Option<u64>) -> Result<(), Denial> {
        self.get(name).ok_or(Denial::NoSuchObject)?;
        self.admit(name, condition)?;
        self.objects.remove(name);
        Ok(())
    }

    /// The documentation leaves the order of the two checks open. Rate first tells a client less.
    fn admit(&mut self, name: &str, condition: Option<u64>) -> Result<(), Denial> {
        if self.changed.get(name).is_some_and(|at| at.elapsed() < self.write_interval) {
            self.throttled += 1;
            return Err(Denial::TooSoon);
        }
        let current = self.get(name).map_or(0, |object| object.generation);
        if condition.is_some_and(|generation| generation != current) {
            return Err(Denial::ConditionNotMet);
        }
        self.changed.insert(name.to_owned(), Instant::now());
        Ok(())
    }
}
