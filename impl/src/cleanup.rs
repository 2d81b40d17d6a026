//! Removing free records and dead claims.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, future, stream};
use leasehold_protocol::{Errand, Name, Outcome, Record, Token};

use crate::context::Context;
use crate::errand::Patience;
use crate::error::parse_name;
use crate::session::{Response, Session};
use crate::status::{CONCURRENT_REQUESTS, Pages};
use crate::store::Object;
use crate::{Error, Locker};

/// A cleanup that has yet to run. [`Locker::cleanup`] and [`Locker::delete`] start it.
///
/// It never removes a live claim, and tokens keep rising after it. A claim that looks dead and did not
/// declare `max_skew` is first watched for its lease; all such claims are watched at once.
#[derive(Clone, Debug)]
#[must_use = "nothing is cleaned until this is run"]
pub struct Cleanup {
    context: Arc<Context>,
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
    /// How many of those were old enough, and free or left with only dead claims.
    pub stale: usize,
    /// How many of those it deleted. A dry run deletes none.
    pub cleaned: usize,
    /// The records that it would not or could not delete. A dry run leaves out those that it would.
    pub kept: Vec<Kept>,
}

/// A record that a [`Cleanup`] left.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Kept {
    /// The lock's name, or the key of a record that cannot be understood.
    pub name: String,
    /// Why.
    pub reason: KeptBecause,
}

/// Why a record was [`Kept`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum KeptBecause {
    /// It has a live claim.
    InUse,
    /// It was written more recently than the cleanup's age.
    TooRecent,
    /// It is free, but on this store a delete could remove a successor's claim.
    UnsafeDeletes,
    /// It cannot be understood.
    Unreadable(Error),
}

impl Locker {
    /// Starts a cleanup of every lock whose name begins with `prefix`.
    pub fn cleanup(&self, prefix: &str) -> Cleanup {
        Cleanup::new(Arc::clone(&self.context), Scope::Prefix(prefix.to_owned()))
    }

    /// Starts a cleanup of one lock.
    pub fn delete(&self, name: &str) -> Cleanup {
        Cleanup::new(Arc::clone(&self.context), Scope::Name(name.to_owned()))
    }
}

impl Cleanup {
    fn new(context: Arc<Context>, scope: Scope) -> Self {
        Self { context, scope, older_than: Duration::ZERO, dry_run: false }
    }

    /// Leaves alone the records that were written more recently than this.
    pub fn older_than(mut self, age: Duration) -> Self {
        self.older_than = age;
        self
    }

    /// Only counts, and changes nothing. Claims that look dead are taken for dead without watching.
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
        let (context, mut report) = (&self.context, CleanupReport::default());
        match &self.scope {
            Scope::Name(name) => {
                let name = parse_name(name)?;
                let key = name.key();
                if let Some(object) = context.read(&key).await? {
                    let record = context.decode(&name, &key, &object)?;
                    self.clean(vec![(name, record, object)], &mut report).await?;
                }
            }
            Scope::Prefix(prefix) => {
                let mut pages = Pages::new(prefix);
                while let Some(objects) = pages.next(context).await? {
                    let mut batch = Vec::new();
                    for (key, object) in objects {
                        match context.decode_listed(&key, &object) {
                            Ok((name, record)) if name.as_str().starts_with(prefix) => {
                                batch.push((name, record, object))
                            }
                            Ok(_) => {}
                            Err(error) => {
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

    async fn clean(
        &self,
        mut batch: Vec<(Name, Record, Object)>,
        report: &mut CleanupReport,
    ) -> Result<(), Error> {
        report.total += batch.len();
        let wall = self.context.host.now().wall.into();
        batch.retain(|(name, record, _)| {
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
            return self.rehearse(batch.iter().map(|(name, ..)| name), report).await;
        }
        let mut free = Vec::new();
        for (session, outcome) in future::try_join_all(
            batch.into_iter().map(|(name, _, object)| self.sweep(name, object)),
        )
        .await?
        {
            match outcome {
                Outcome::Free(token) => free.push((session, token)),
                Outcome::Absent => report.total -= 1,
                _ => report.keep(&session.name, KeptBecause::InUse),
            }
        }
        self.delete(free, report).await
    }

    /// Evicts the claims that prove dead. `object` spares the sweep its first read.
    async fn sweep(&self, name: Name, object: Object) -> Result<(Session, Outcome), Error> {
        let mut session = Session::new(&self.context, name, Some(Errand::Sweep));
        drop(session.next(&self.context));
        session.receive(&self.context, Response::Read(Some(object)))?;
        let outcome = session.conclude(&self.context, Patience::WhileAnswered).await?;
        Ok((session, outcome))
    }

    async fn delete(
        &self,
        free: Vec<(Session, Token)>,
        report: &mut CleanupReport,
    ) -> Result<(), Error> {
        let Some(highest) = free.iter().map(|(_, token)| *token).max() else { return Ok(()) };
        report.stale += free.len();
        let Some(floor) = self.context.raise_floor(highest).await? else {
            free.iter()
                .for_each(|(session, _)| report.keep(&session.name, KeptBecause::UnsafeDeletes));
            return Ok(());
        };
        let deletes = stream::iter(free).map(|(mut session, _)| async move {
            session.core.confirm_floor(floor);
            let outcome = session.conclude(&self.context, Patience::WhileAnswered).await?;
            Ok::<_, Error>((session.name, outcome))
        });
        for (name, outcome) in deletes.buffered(CONCURRENT_REQUESTS).try_collect::<Vec<_>>().await?
        {
            match outcome {
                Outcome::Absent => report.cleaned += 1,
                _ => report.keep(name, KeptBecause::InUse),
            }
        }
        Ok(())
    }

    async fn rehearse(
        &self,
        stale: impl ExactSizeIterator<Item = &Name>,
        report: &mut CleanupReport,
    ) -> Result<(), Error> {
        report.stale += stale.len();
        let floor = self
            .context
            .persist(self.context.request_timeout, || self.context.read_floor())
            .await?;
        if floor.is_some_and(|(floor, _)| !floor.safe_deletes) {
            stale.for_each(|name| report.keep(name, KeptBecause::UnsafeDeletes));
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
pub(crate) fn start_in_background(
    context: &Arc<Context>,
    interval: Duration,
    older_than: Duration,
) {
    let (host, locker) = (Arc::clone(&context.host), Arc::downgrade(context));
    context.host.spawn(Box::pin(async move {
        loop {
            host.sleep(interval).await;
            let Some(context) = locker.upgrade().filter(|context| !context.drivers.is_closed())
            else {
                return;
            };
            match Cleanup::new(context, Scope::Prefix(String::new()))
                .older_than(older_than)
                .run()
                .await
            {
                Ok(report) => tracing::debug!(report.total, report.cleaned, "cleaned up"),
                Err(error) => tracing::warn!(%error, "a cleanup failed, and will be tried again"),
            }
        }
    }));
}
