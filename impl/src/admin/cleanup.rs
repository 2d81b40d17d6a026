//! Removing free records and dead claims.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, future, stream};
use leasehold_protocol::{Admin, AdminOp, Answer, Name, Outcome};

use super::list::{CONCURRENT_REQUESTS, Entry, Pages};
use crate::runtime::Client;
use crate::types::{Error, parse_name};

/// Deletes the records that unused locks leave in the store.
/// [`Locker::cleanup`](crate::Locker::cleanup) and [`Locker::delete`](crate::Locker::delete) make
/// one, and [`run`](Self::run) carries it out.
///
/// It never removes a live holder or waiter, and fencing tokens keep rising after it. If one looks
/// dead, the cleanup first watches it for a whole lease to make sure, unless it had set `max_skew`.
/// All of them are watched at the same time.
#[derive(Clone, Debug)]
#[must_use = "nothing is cleaned until this is run"]
pub struct Cleanup {
    client: Arc<Client>,
    scope: Scope,
    older_than: Duration,
    dry_run: bool,
}

#[derive(Clone, Debug)]
enum Scope {
    Prefix(String),
    Name(String),
}

/// What a [`Cleanup`] did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CleanupReport {
    /// How many records it looked at.
    pub total: usize,
    /// How many of those were old enough, and had no live holder or waiter.
    pub stale: usize,
    /// How many of those it deleted. A dry run deletes none.
    pub cleaned: usize,
    /// The records that it would not or could not delete. After a dry run, those that a real run
    /// would delete are not listed.
    pub kept: Vec<Kept>,
}

/// A record that a [`Cleanup`] left.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Kept {
    /// The lock's name, or the key of a record that cannot be read or understood.
    pub name: String,
    /// Why it was kept.
    pub reason: KeptBecause,
}

/// Why a record was [`Kept`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum KeptBecause {
    /// It has a live holder or waiter.
    InUse,
    /// It was written more recently than `older_than` allows.
    TooRecent,
    /// The lock is free, but this store cannot delete safely: a delete could remove the record just
    /// after somebody else has taken the lock.
    UnsafeDeletes,
    /// It cannot be read or understood.
    Unreadable(Error),
}

impl Cleanup {
    pub(crate) fn of_prefix(client: Arc<Client>, prefix: &str) -> Self {
        Self {
            client,
            scope: Scope::Prefix(prefix.to_owned()),
            older_than: Duration::ZERO,
            dry_run: false,
        }
    }

    pub(crate) fn of_name(client: Arc<Client>, name: &str) -> Self {
        Self { scope: Scope::Name(name.to_owned()), ..Self::of_prefix(client, "") }
    }

    /// Leaves alone the records that were written more recently than this.
    pub fn older_than(mut self, age: Duration) -> Self {
        self.older_than = age;
        self
    }

    /// Only counts, and changes nothing. Holders and waiters that look dead are counted as dead,
    /// without being watched.
    pub fn dry_run(mut self) -> Self {
        self.dry_run = true;
        self
    }

    /// Runs the cleanup.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel: some records are then cleaned and the rest as they were.
    pub async fn run(self) -> Result<CleanupReport, Error> {
        let (context, mut report) = (&self.client.context, CleanupReport::default());
        match &self.scope {
            Scope::Name(name) => {
                let name = parse_name(name)?;
                if let Some((record, object)) = context.read_record(&name).await? {
                    self.clean(vec![Entry { name, record, object }], &mut report).await?;
                }
            }
            Scope::Prefix(prefix) => {
                let mut pages = Pages::new(context, prefix);
                while let Some(entries) = pages.next().await? {
                    let mut batch = Vec::new();
                    for entry in entries {
                        match entry {
                            Ok(entry) => batch.push(entry),
                            Err((key, error)) => {
                                report.total += 1;
                                report.keep(
                                    context.store.locate(&key),
                                    KeptBecause::Unreadable(error),
                                );
                            }
                        }
                    }
                    self.clean(batch, &mut report).await?;
                }
            }
        }
        Ok(report)
    }

    async fn clean(&self, mut batch: Vec<Entry>, report: &mut CleanupReport) -> Result<(), Error> {
        report.total += batch.len();
        let wall = self.client.context.host.now().wall.into();
        batch.retain(|Entry { name, record, .. }| {
            let reason = match record.is_older_than(self.older_than, wall) {
                false if record.claims.is_empty() => KeptBecause::TooRecent,
                true if !self.dry_run
                    || record.claims.iter().all(|claim| claim.looks_dead(wall)) =>
                {
                    return true;
                }
                _ => KeptBecause::InUse,
            };
            report.keep(name, reason);
            false
        });
        if self.dry_run {
            return self.rehearse(&batch, report).await;
        }
        let (mut free, claimed): (Vec<_>, Vec<_>) =
            batch.into_iter().partition(|it| it.record.claims.is_empty());
        // The highest token goes first, so that one raise of the floor serves them all.
        free.sort_by_key(|entry| Reverse(entry.record.token));
        let free = stream::iter(free).map(|entry| self.sweep(entry)).buffered(CONCURRENT_REQUESTS);
        let claimed = future::try_join_all(claimed.into_iter().map(|entry| self.sweep(entry)));
        let (claimed, free) = future::try_join(claimed, free.try_collect::<Vec<_>>()).await?;
        for (name, answer) in claimed.into_iter().chain(free) {
            match answer {
                Answer::Concluded(Outcome::Absent) => report.total -= 1,
                Answer::Concluded(Outcome::Deleted) => {
                    (report.stale, report.cleaned) = (report.stale + 1, report.cleaned + 1);
                }
                Answer::Concluded(Outcome::UnsafeDeletes) => {
                    report.stale += 1;
                    report.keep(name, KeptBecause::UnsafeDeletes);
                }
                _ => report.keep(name, KeptBecause::InUse),
            }
        }
        Ok(())
    }

    /// Evicts the claims that prove dead, and deletes the record if that frees it.
    async fn sweep(&self, Entry { name, object, .. }: Entry) -> Result<(Name, Answer), Error> {
        let seen = Some(object.into_protocol());
        let admin = Admin { seen, ..Admin::new(name.clone(), AdminOp::Sweep) };
        Ok((name, self.client.administer(admin).await?))
    }

    async fn rehearse(&self, stale: &[Entry], report: &mut CleanupReport) -> Result<(), Error> {
        report.stale += stale.len();
        if self.client.context.read_floor().await?.is_some_and(|floor| !floor.safe_deletes) {
            stale.iter().for_each(|entry| report.keep(&entry.name, KeptBecause::UnsafeDeletes));
        }
        Ok(())
    }
}

impl CleanupReport {
    fn keep(&mut self, name: impl ToString, reason: KeptBecause) {
        self.kept.push(Kept { name: name.to_string(), reason });
    }
}

impl fmt::Display for KeptBecause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InUse => f.write_str("it is in use"),
            Self::TooRecent => f.write_str("it was used too recently"),
            Self::UnsafeDeletes => {
                f.write_str("this store cannot delete safely, so free records stay")
            }
            Self::Unreadable(error) => error.fmt(f),
        }
    }
}

/// Cleans up at intervals, until the `Locker` is closed or gone.
pub(crate) fn start_in_background(client: &Arc<Client>, interval: Duration, older_than: Duration) {
    let (host, locker) = (Arc::clone(&client.context.host), Arc::downgrade(client));
    client.context.host.spawn(Box::pin(async move {
        loop {
            host.sleep(interval).await;
            let Some(client) = locker.upgrade().filter(|client| !client.is_closed()) else {
                return;
            };
            match Cleanup::of_prefix(client, "").older_than(older_than).run().await {
                Ok(report) => tracing::debug!(report.total, report.cleaned, "cleaned up"),
                Err(error) => tracing::warn!(%error, "a cleanup failed, and will be tried again"),
            }
        }
    }));
}
