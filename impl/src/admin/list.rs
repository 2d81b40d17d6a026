//! Finding the locks whose names begin with a prefix.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use leasehold_protocol::{Name, Record, Unreadable};

use super::status::Status;
use crate::runtime::Context;
use crate::store::Object;
use crate::types::{Error, ErrorKind};

/// How many records are read or deleted at once.
pub(super) const CONCURRENT_REQUESTS: usize = 32;

/// What [`Locker::list`](crate::Locker::list) found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// The locks, sorted by name. Free ones are here until they are cleaned up.
    pub locks: Vec<Status>,
    /// One error for each record that could not be read or understood.
    pub unreadable: Vec<Error>,
}

/// A record that a listing has found.
pub(super) struct Entry {
    pub(super) name: Name,
    pub(super) record: Record,
    pub(super) object: Object,
}

/// The key of a record that cannot be read or understood, and why not.
pub(super) type BadEntry = (String, Error);

/// The records whose names begin with a prefix, a page at a time.
pub(super) struct Pages<'a> {
    context: &'a Context,
    prefix: &'a str,
    /// `None` after the last page.
    cursor: Option<Option<String>>,
    /// A store may list a key twice.
    seen: BTreeSet<String>,
}

impl Context {
    pub(crate) async fn list(&self, prefix: &str) -> Result<Listing, Error> {
        let (mut listing, mut pages) = (Listing::default(), Pages::new(self, prefix));
        while let Some(entries) = pages.next().await? {
            for entry in entries {
                match entry {
                    Ok(entry) => {
                        listing.locks.push(Status::new(self, &entry.name, Some(&entry.record)))
                    }
                    Err((_, error)) => listing.unreadable.push(error),
                }
            }
        }
        listing.locks.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(listing)
    }

    /// The outer error is the store's as a whole. One record that cannot be read stops no listing.
    async fn read_listed(&self, key: String) -> Result<Option<Result<Entry, BadEntry>>, Error> {
        let object = match self.read(&key).await {
            Ok(Some(object)) => object,
            Ok(None) => return Ok(None),
            Err(error) if error.kind() != ErrorKind::Misconfigured => return Err(error),
            Err(error) => {
                let error = error.about(format_args!("cannot read {}", self.store.locate(&key)));
                return Ok(Some(Err((key, error))));
            }
        };
        let why = match Record::decode(&object.body) {
            Ok((name, record)) if name.key() == key => {
                return Ok(Some(Ok(Entry { name, record, object })));
            }
            Ok(_) => Unreadable::another_locks(),
            Err(why) => why,
        };
        let error = self.unreadable(&key, why);
        Ok(Some(Err((key, error))))
    }
}

impl<'a> Pages<'a> {
    pub(super) fn new(context: &'a Context, prefix: &'a str) -> Self {
        Self { context, prefix, cursor: Some(None), seen: BTreeSet::new() }
    }

    pub(super) async fn next(&mut self) -> Result<Option<Vec<Result<Entry, BadEntry>>>, Error> {
        let Some(cursor) = self.cursor.take() else { return Ok(None) };
        let (context, key_prefix) = (self.context, Name::key_prefix(self.prefix));
        let page = context.request(|| context.store.list(&key_prefix, cursor.as_deref())).await?;
        self.cursor = page.next.map(Some);
        let mut keys = page.keys;
        keys.retain(|key| self.seen.insert(key.clone()));
        let reads = stream::iter(keys).map(|key| context.read_listed(key));
        let found: Vec<_> = reads.buffered(CONCURRENT_REQUESTS).try_collect().await?;
        // Other names can have keys that begin alike.
        let wanted = |entry: &Result<Entry, _>| {
            entry.as_ref().map_or(true, |entry| entry.name.as_str().starts_with(self.prefix))
        };
        Ok(Some(found.into_iter().flatten().filter(wanted).collect()))
    }
}
