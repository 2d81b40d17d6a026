//! A model of GcsLock 2.0.2: an object created if absent, with a wall-clock expiry.
//!
//! The waiter and its watcher thread are one call here, since one is parked while the other runs.

use std::future::pending;

use super::{Mend, Mends, Record};
use crate::recipe::{Failed, Grant, Io, Recipe, Seconds};

const LEASE: Seconds = 60;
const REFRESH_EVERY: Seconds = 20;

pub(crate) struct GcsLock(pub(crate) Mends);

fn record(io: &Io<Record>) -> Record {
    Record { expires: Some(io.wall_clock() + LEASE), ..Record::owned_by(io.client()) }
}

impl GcsLock {
    /// The watcher: polls until the object is gone, or has expired and a delete has been tried.
    async fn watch(&self, io: &Io<Record>) -> Result<(), Failed> {
        loop {
            io.sleep(REFRESH_EVERY).await;
            let Some(found) = io.get(io.lock()).await? else { return Ok(()) };
            if self.0.contains(&Mend::WatchForALease) {
                io.sleep(LEASE).await;
            } else if found.value.expires <= Some(io.wall_clock()) {
                io.note("finds it expired");
            } else {
                continue;
            }
            let _ = io.delete(io.lock()).if_version(found.version).await;
            return Ok(());
        }
    }

    async fn refresh(&self, io: &Io<Record>) -> Result<bool, Failed> {
        let own = io.last_written();
        if io.get(io.lock()).await? != own {
            return Ok(false);
        }
        io.note("renews");
        io.set(io.lock(), record(io)).if_unchanged(own.as_ref()).await
    }
}

impl Recipe for GcsLock {
    type Value = Record;

    async fn acquire(&self, io: &Io<Record>) -> Result<Option<Grant>, Failed> {
        loop {
            let watched = match io.set(io.lock(), record(io)).if_absent().await {
                Ok(true) => return Ok(Some(Grant::new())),
                Ok(false) => self.watch(io).await.inspect_err(|_| io.note("its watcher dies")),
                // Only a refusal starts the watcher.
                Err(failed) => Err(failed),
            };
            if watched.is_err() && !self.0.contains(&Mend::KeepWatching) {
                return pending().await;
            }
        }
    }

    async fn keep_alive(&self, io: &Io<Record>) -> Result<(), Failed> {
        while self.refresh(io).await == Ok(true) || self.0.contains(&Mend::KeepRenewing) {
            io.sleep(REFRESH_EVERY).await;
        }
        io.note("stops renewing");
        Ok(())
    }

    async fn release(&self, io: &Io<Record>) -> Result<(), Failed> {
        io.keep_alive_ended().await;
        io.delete(io.lock()).if_unchanged(io.last_written().as_ref()).await?;
        Ok(())
    }
}
