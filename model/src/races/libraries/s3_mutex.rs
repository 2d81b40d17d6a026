//! A model of s3-mutex 1.1.0: an object with an owner and a wall-clock expiry.
//!
//! Left out: priorities, and the deadlock check, whose graph holds only this instance's own waits.
//! An ETag is modelled as a version that never repeats, which is kinder than a content hash.

use super::{Mend, Mends, Record};
use crate::recipe::{Entry, Failed, Grant, Io, Recipe, Seconds};

const LEASE: Seconds = 60;
const SKEW_TOLERANCE: Seconds = 1;
const RENEW_EVERY: Seconds = LEASE / 3;
const BACKOFF: Seconds = 1;

pub(crate) struct S3Mutex {
    pub(crate) mends: Mends,
    /// `maxRetries`.
    pub(crate) attempts: u32,
    /// Whether the clients are tasks that share one instance, and so its owner id.
    pub(crate) one_instance: bool,
}

impl S3Mutex {
    pub(crate) fn new(mends: Mends) -> Self {
        Self { mends, attempts: 1, one_instance: false }
    }

    fn owner(&self, io: &Io<Record>) -> &'static str {
        if self.one_instance && !self.mends.contains(&Mend::UniqueId) {
            "pid-7"
        } else {
            io.client()
        }
    }

    async fn attempt(&self, io: &Io<Record>) -> Result<Option<Grant>, Failed> {
        let Some(found) = io.get(io.lock()).await? else { return Ok(None) };
        if found.value.is_owned_by(self.owner(io)) {
            io.note("takes it for its own");
            return Ok(Some(Grant::new()));
        }
        if found.value.owner.is_some() && !self.has_expired(io, &found).await {
            return Ok(None);
        }
        let (now, sent) = (io.wall_clock(), io.monotonic());
        let (since, expires) = (Some(now), Some(now + LEASE));
        let record = Record { since, expires, ..Record::owned_by(self.owner(io)) };
        let won = io.set(io.lock(), record).if_version(found.version).await?;
        Ok(won.then(|| match self.mends.contains(&Mend::LocalDeadline) {
            true => Grant::new().until(sent + LEASE),
            false => Grant::new(),
        }))
    }

    async fn has_expired(&self, io: &Io<Record>, found: &Entry<Record>) -> bool {
        if self.mends.contains(&Mend::WatchForALease) {
            io.sleep(LEASE).await;
            return true;
        }
        let expired = found.value.expires.is_some_and(|at| at + SKEW_TOLERANCE < io.wall_clock());
        if expired {
            io.note("finds it expired");
        }
        expired
    }

    async fn refresh(&self, io: &Io<Record>) -> Result<bool, Failed> {
        let Some(found) = io.get(io.lock()).await? else { return Ok(false) };
        let (now, sent) = (io.wall_clock(), io.monotonic());
        if !found.value.is_owned_by(self.owner(io)) || found.value.expires < Some(now) {
            return Ok(false);
        }
        io.note("renews");
        let record = Record { expires: Some(now + LEASE), ..found.value };
        let renewed = io.set(io.lock(), record).if_version(found.version).await?;
        if renewed && self.mends.contains(&Mend::LocalDeadline) {
            io.extend(sent + LEASE);
        }
        Ok(renewed)
    }
}

impl Recipe for S3Mutex {
    type Value = Record;

    async fn acquire(&self, io: &Io<Record>) -> Result<Option<Grant>, Failed> {
        if self.mends.contains(&Mend::SortedOrder) && io.held().iter().any(|it| *it > io.lock()) {
            return Ok(None);
        }
        if !io.set(io.lock(), Record::default()).if_absent().await? {
            // A HEAD, whose result goes unused.
            io.get(io.lock()).await?;
        }
        for attempt in 1..=self.attempts {
            match self.attempt(io).await {
                Ok(Some(grant)) => return Ok(Some(grant)),
                Err(Failed) if self.mends.contains(&Mend::Withdraw) => self.release(io).await?,
                Ok(None) | Err(Failed) => {}
            }
            if attempt < self.attempts {
                io.sleep(BACKOFF).await;
            }
        }
        Ok(None)
    }

    async fn keep_alive(&self, io: &Io<Record>) -> Result<(), Failed> {
        loop {
            io.sleep(RENEW_EVERY).await;
            if self.refresh(io).await != Ok(true) && !self.mends.contains(&Mend::KeepRenewing) {
                io.note("stops renewing");
                return Ok(());
            }
        }
    }

    async fn release(&self, io: &Io<Record>) -> Result<(), Failed> {
        if self.mends.contains(&Mend::ReleaseAfterRenewal) {
            io.keep_alive_ended().await;
        }
        let Some(found) = io.get(io.lock()).await? else { return Ok(()) };
        if found.value.owner.is_none() || found.value.is_owned_by(self.owner(io)) {
            io.note("frees it");
            if !io.set(io.lock(), Record::default()).if_version(found.version).await? {
                io.note("gives up releasing");
            }
        }
        Ok(())
    }

    async fn clean_up(&self, io: &Io<Record>) -> Result<(), Failed> {
        let now = io.wall_clock();
        let Some(found) = io.get(io.lock()).await? else { return Ok(()) };
        let end = match self.mends.contains(&Mend::JudgeByExpiry) {
            true => found.value.expires,
            false => found.value.since.map(|since| since + LEASE),
        };
        if end.is_some_and(|end| end < now) {
            io.note("finds it stale");
            match self.mends.contains(&Mend::ConditionalDelete) {
                true => io.delete(io.lock()).if_version(found.version).await?,
                false => io.delete(io.lock()).await?,
            };
        }
        Ok(())
    }

    fn is_free(&self, record: &Record) -> bool {
        record.owner.is_none()
    }
}
