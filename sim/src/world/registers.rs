//! The store itself: one compare-and-swap register per key.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use leasehold::store::{Bytes, Deleted, Object, Page, Version, Written};
use tokio::sync::mpsc;

use crate::Character;
use crate::history::RequestKind;

pub(super) enum Operation {
    Read,
    Write(Bytes, Option<Version>, Audience),
    /// On condition that this other key has this version.
    Create(Bytes, String, Version),
    Delete(Version),
    List(Option<String>),
}

/// Who gets a hint of a write.
pub(super) enum Audience {
    Everyone,
    /// These, and those who watch the whole key.
    Listeners(Vec<u64>),
    Nobody,
}

pub(super) struct Watcher {
    pub(super) machine: usize,
    pub(super) listener: Option<u64>,
    pub(super) hint: mpsc::Sender<()>,
}

pub(super) enum Response {
    /// Or else the version of an absent key.
    Read(Result<Object, Version>),
    Written(Written),
    Deleted(Deleted),
    Listed(Page),
}

/// A write came before the key's rate allows it.
pub(super) struct TooSoon;

pub(super) struct Registers {
    pub(super) profile: Character,
    places: BTreeMap<Arc<str>, usize>,
    pub(super) all: Vec<Register>,
    writes: u64,
    /// The primary's epoch, and the old primary's if there is one.
    pub(super) epoch: u64,
    pub(super) old_epoch: Option<u64>,
}

#[derive(Default)]
pub(super) struct Register {
    pub(super) key: Arc<str>,
    pub(super) object: Option<Object>,
    /// What the old primary holds.
    pub(super) old_object: Option<Object>,
    pub(super) watchers: Vec<Watcher>,
    /// When the writes so far would be paid for, at the rate that the store sustains.
    busy_until: Duration,
}

impl Operation {
    pub(super) fn kind(&self) -> RequestKind {
        match self {
            Self::Read => RequestKind::Read,
            Self::Write(..) | Self::Create(..) => RequestKind::Write,
            Self::Delete(_) => RequestKind::Delete,
            Self::List(_) => RequestKind::List,
        }
    }

    pub(super) fn changes(&self) -> bool {
        matches!(self, Self::Write(..) | Self::Create(..) | Self::Delete(_))
    }

    pub(super) fn wakes(&self, listener: Option<u64>) -> bool {
        match self {
            Self::Write(_, _, Audience::Nobody) => false,
            Self::Write(_, _, Audience::Listeners(named)) => {
                listener.is_none_or(|listener| named.contains(&listener))
            }
            Self::Create(..) => listener.is_none(),
            _ => true,
        }
    }
}

impl Registers {
    pub(super) fn new(profile: Character) -> Self {
        Self {
            profile,
            places: BTreeMap::new(),
            all: Vec::new(),
            writes: 0,
            epoch: 1,
            old_epoch: None,
        }
    }

    /// The index of a key's register in `all`.
    pub(super) fn place(&mut self, key: &str) -> usize {
        if let Some(place) = self.places.get(key) {
            return *place;
        }
        let key: Arc<str> = key.into();
        self.places.insert(Arc::clone(&key), self.all.len());
        self.all.push(Register { key, ..Register::default() });
        self.all.len() - 1
    }

    pub(super) fn apply(
        &mut self,
        place: usize,
        operation: &Operation,
        now: Duration,
    ) -> Result<Response, TooSoon> {
        let safe_deletes = self.profile.safe_deletes;
        let object = &self.all[place].object;
        let version = object.as_ref().map(|object| &object.version);
        let absent = || self.version("absent");
        let is_absent_as =
            |expected: &Version| self.profile.max_lease.is_some() && *expected == absent();
        Ok(match operation {
            Operation::Read => Response::Read(object.clone().ok_or_else(absent)),
            Operation::List(cursor) => Response::Listed(self.page(place, cursor.as_deref())),
            Operation::Write(body, expected, _)
                if version == expected.as_ref()
                    || (version.is_none()
                        && (!safe_deletes || expected.as_ref().is_some_and(is_absent_as))) =>
            {
                self.pay(place, now)?;
                Response::Written(Written::Applied(self.put(place, body.clone())))
            }
            Operation::Create(body, guard, expected) => {
                let guard = self.places.get(&**guard).and_then(|it| self.all[*it].object.as_ref());
                if object.is_some() || guard.is_none_or(|guard| guard.version != *expected) {
                    return Ok(Response::Written(Written::RefusedWith(object.clone())));
                }
                self.pay(place, now)?;
                Response::Written(Written::Applied(self.put(place, body.clone())))
            }
            Operation::Write(..) => self.refusal(place),
            Operation::Delete(expected) if version == Some(expected) || !safe_deletes => {
                self.pay(place, now)?;
                self.all[place].object = None;
                Response::Deleted(Deleted::Applied)
            }
            Operation::Delete(_) => Response::Deleted(Deleted::Refused),
        })
    }

    pub(super) fn refusal(&self, place: usize) -> Response {
        Response::Written(match self.profile.refuses_with_record {
            true => Written::RefusedWith(self.all[place].object.clone()),
            false => Written::Refused,
        })
    }

    pub(super) fn put(&mut self, place: usize, body: Bytes) -> Version {
        self.writes += 1;
        let version = self.version(&self.writes.to_string());
        self.all[place].object = Some(Object::new(body, version.clone()));
        version
    }

    fn version(&self, within: &str) -> Version {
        match self.profile.max_lease {
            Some(_) => Version::new(format!("{:016x}/{within}", self.epoch)),
            None => Version::new(within),
        }
    }

    /// Makes the old primary the one that serves, and the other the old one. Returns whether there is one.
    pub(super) fn swap_primaries(&mut self) -> bool {
        let Some(old_epoch) = &mut self.old_epoch else { return false };
        std::mem::swap(&mut self.epoch, old_epoch);
        self.all.iter_mut().for_each(|it| std::mem::swap(&mut it.object, &mut it.old_object));
        true
    }

    /// A write may come half an interval early, as long as the rate holds on average.
    fn pay(&mut self, place: usize, now: Duration) -> Result<(), TooSoon> {
        let (interval, register) = (self.profile.write_interval, &mut self.all[place]);
        if now + interval / 2 < register.busy_until {
            return Err(TooSoon);
        }
        register.busy_until = register.busy_until.max(now) + interval;
        Ok(())
    }

    fn page(&self, prefix: usize, cursor: Option<&str>) -> Page {
        let (prefix, size) = (&*self.all[prefix].key, self.profile.page_size.max(1));
        let present = self.places.iter().filter(|(key, place)| {
            self.all[**place].object.is_some() && key.starts_with(prefix) && Some(&***key) > cursor
        });
        let keys: Vec<_> = present.take(size).map(|(key, _)| key.to_string()).collect();
        let next = keys.get(size - 1).cloned();
        Page::new(keys, next)
    }
}
