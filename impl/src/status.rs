//! Looking at locks without taking them. Whatever a look shows may have changed by the time it returns.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, TryStreamExt, stream};
use leasehold_protocol::{self as protocol, Claim, Errand, Name, Record, Tenure, WallTime};

use crate::context::Context;
use crate::errand::Patience;
use crate::error::parse_name;
use crate::session::Session;
use crate::store::Object;
use crate::{Error, Lock, Locker, Token};

/// How many records are read or deleted at once.
pub(crate) const CONCURRENT_REQUESTS: usize = 32;

/// Who holds a lock and who waits for it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The lock.
    pub name: String,
    /// Where its record is, as the store's own tools would name it.
    pub key: String,
    /// Whether anyone holds it. An overdue holder still does, since its clock may just be wrong, unless
    /// it declared `max_skew` and that has passed too.
    pub locked: bool,
    /// The claims that have been granted.
    pub holders: Vec<ClaimInfo>,
    /// The claims that wait, in the order of their turn. Tasks that queue inside a process are not here.
    pub waiters: Vec<ClaimInfo>,
    /// Whether it has a record. A name that was never used, or was cleaned up, has none.
    pub exists: bool,
    /// The last holder went without releasing, and nobody has been granted the lock since.
    pub unclean: bool,
    /// When the record was last written, by its writer's wall clock.
    pub updated_at: Option<SystemTime>,
}

/// One holder or waiter. Its times are by its own wall clock.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClaimInfo {
    /// Names this acquisition.
    pub id: String,
    /// A label for people.
    pub owner: String,
    /// The host that it was made on.
    pub host: String,
    /// The process that made it.
    pub pid: u32,
    /// Free text.
    pub tag: Option<String>,
    /// Whom it can share the lock with.
    pub mode: Mode,
    /// Higher goes first.
    pub priority: i32,
    /// A holder's fencing token.
    pub token: Option<Token>,
    /// How long a renewal lasts.
    pub lease: Duration,
    /// When a holder was granted, or a waiter joined.
    pub since: SystemTime,
    /// When it was last renewed.
    pub renewed_at: SystemTime,
    /// When that renewal runs out.
    pub expires_at: SystemTime,
    /// Whether that has passed on this host's clock. A hint that it is dead, and no proof.
    pub overdue: bool,
    /// It has been asked to leave, and cannot renew.
    pub revoked: bool,
    /// No process stands behind it, and its id controls it.
    pub detached: bool,
    /// It has been released, and stays only for the rest of its minimum hold.
    pub lingering: bool,
    /// How far it trusts wall clocks, if at all.
    pub max_skew: Option<Duration>,
}

/// Whom a claim can share a lock with. Different modes never share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// Nobody.
    #[default]
    Exclusive,
    /// Any number of other shared claims.
    Shared,
    /// Other claims for permits, up to the limit.
    Permits {
        /// How many permits it takes.
        count: u32,
        /// How many there are.
        limit: u32,
    },
}

/// What [`Locker::list`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// The locks, sorted by name. Free ones are here until they are cleaned up.
    pub locks: Vec<Status>,
    /// One error for each record that could not be understood.
    pub unreadable: Vec<Error>,
}

impl Status {
    fn new(context: &Context, name: &Name, stored: Option<&Record>) -> Self {
        let absent = Record::default();
        let record = stored.unwrap_or(&absent);
        let wall = context.host.now().wall.into();
        Self {
            name: name.to_string(),
            key: context.store.locate(&name.key()),
            locked: record.holders().any(|claim| !claim.has_expired(wall)),
            holders: record.holders().map(|claim| ClaimInfo::new(claim, wall)).collect(),
            waiters: record.waiters().map(|claim| ClaimInfo::new(claim, wall)).collect(),
            exists: stored.is_some(),
            unclean: record.unclean,
            updated_at: stored.map(|record| record.updated.into()),
        }
    }

    /// Whether the claim with this id holds the lock, and is neither overdue nor released.
    pub fn is_held_by(&self, id: &str) -> bool {
        self.holders.iter().any(|claim| claim.id == id && !claim.overdue && !claim.lingering)
    }
}

impl ClaimInfo {
    pub(crate) fn new(claim: &Claim, wall: WallTime) -> Self {
        let label = claim.label.as_deref().cloned().unwrap_or_default();
        Self {
            id: claim.id.to_string(),
            owner: label.owner.into(),
            host: label.host.into(),
            pid: label.pid,
            tag: label.tag.map(Into::into),
            mode: Mode::from_protocol(claim.mode),
            priority: claim.priority,
            token: claim.token.map(Token::new),
            lease: claim.lease,
            since: claim.since.into(),
            renewed_at: claim.stamp.into(),
            expires_at: claim.wall_deadline().into(),
            overdue: claim.is_overdue(wall),
            revoked: claim.revoked,
            detached: claim.tenure == Tenure::Detached,
            lingering: claim.tenure == Tenure::Lingering,
            max_skew: claim.max_skew,
        }
    }
}

impl Mode {
    fn from_protocol(mode: protocol::Mode) -> Self {
        match mode {
            protocol::Mode::Exclusive => Self::Exclusive,
            protocol::Mode::Shared => Self::Shared,
            protocol::Mode::Permits { count, limit } => Self::Permits { count, limit },
        }
    }

    pub(crate) fn into_protocol(self) -> protocol::Mode {
        match self {
            Self::Exclusive => protocol::Mode::Exclusive,
            Self::Shared => protocol::Mode::Shared,
            Self::Permits { count, limit } => protocol::Mode::Permits { count, limit },
        }
    }
}

impl Locker {
    /// Who holds a lock and who waits for it, in one read.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn status(&self, name: &str) -> Result<Status, Error> {
        let name = parse_name(name)?;
        Ok(Status::new(&self.context, &name, self.context.read_record(&name).await?.as_ref()))
    }

    /// [`Status::locked`].
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn is_locked(&self, name: &str) -> Result<bool, Error> {
        Ok(self.status(name).await?.locked)
    }

    /// Where a lock's record is or would be, as the store's own tools would name it.
    pub fn key(&self, name: &str) -> Result<String, Error> {
        Ok(self.context.store.locate(&parse_name(name)?.key()))
    }

    /// The status of every lock whose name begins with `prefix`.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn list(&self, prefix: &str) -> Result<Listing, Error> {
        let mut listing = Listing::default();
        let mut pages = Pages::new(prefix);
        while let Some(objects) = pages.next(&self.context).await? {
            for (key, object) in objects {
                match self.context.decode_listed(&key, &object) {
                    Ok((name, record)) if name.as_str().starts_with(prefix) => {
                        listing.locks.push(Status::new(&self.context, &name, Some(&record)))
                    }
                    Ok(_) => {}
                    Err(error) => listing.unreadable.push(error),
                }
            }
        }
        listing.locks.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(listing)
    }

    /// Waits until a lock has no holders and no waiters, without taking it. Claims that prove dead are
    /// evicted, so it returns within a lease of a holder's death. It outlasts an outage of the store,
    /// until the timeout.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn wait(&self, name: &str, timeout: Option<Duration>) -> Result<(), Error> {
        let mut session = Session::new(&self.context, parse_name(name)?, Some(Errand::AwaitFree));
        let deadline = session.now.monotonic.saturating_add(timeout.unwrap_or(Duration::MAX));
        session.conclude(&self.context, Patience::Until(deadline)).await.map(drop)
    }
}

impl Lock {
    /// Whether [`try_acquire`](Self::try_acquire) would most likely succeed now, from one read of each
    /// lock. It takes claims that are overdue for dead, where `try_acquire` would watch them.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn could_acquire(&self) -> Result<bool, Error> {
        let context = &self.locker.context;
        let terms = self.options.terms(context.limits)?;
        for name in self.names()? {
            let record = context.read_record(name).await?.unwrap_or_default();
            if !record.looks_free_for(terms.mode, terms.priority, context.host.now().wall.into()) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// The records whose names may begin with a prefix, a page at a time.
pub(crate) struct Pages {
    key_prefix: String,
    /// `None` after the last page.
    cursor: Option<Option<String>>,
    /// A store may list a key twice.
    seen: BTreeSet<String>,
}

impl Pages {
    pub(crate) fn new(name_prefix: &str) -> Self {
        Self {
            key_prefix: Name::key_prefix(name_prefix),
            cursor: Some(None),
            seen: BTreeSet::new(),
        }
    }

    pub(crate) async fn next(
        &mut self,
        context: &Context,
    ) -> Result<Option<Vec<(String, Object)>>, Error> {
        let Some(cursor) = self.cursor.take() else { return Ok(None) };
        let page =
            context.request(|| context.store.list(&self.key_prefix, cursor.as_deref())).await?;
        self.cursor = page.next.map(Some);
        let mut keys = page.keys;
        keys.retain(|key| self.seen.insert(key.clone()));
        let reads = stream::iter(keys).map(|key| async move {
            Ok::<_, Error>(context.read(&key).await?.map(|object| (key, object)))
        });
        let found: Vec<_> = reads.buffered(CONCURRENT_REQUESTS).try_collect().await?;
        Ok(Some(found.into_iter().flatten().collect()))
    }
}
