//! A model of Lockedb at commit c8a36fb, on Redis. Its MongoDB lock is not modelled.
//!
//! After an error the library leaves its caller to time out. The model says no at once.

use super::{Mend, Mends, Record};
use crate::recipe::{Failed, Grant, Io, Recipe, Seconds};

const LEASE: Seconds = 30;

pub(crate) struct Lockedb {
    pub(crate) mends: Mends,
    pub(crate) password: fn(client: &str) -> Option<&str>,
}

impl Lockedb {
    pub(crate) fn new(mends: Mends) -> Self {
        Self { mends, password: |_| None }
    }

    fn record(&self, io: &Io<Record>) -> Record {
        let password = (self.password)(io.client()).map(Into::into);
        Record { password, ..Record::owned_by(io.client()) }
    }

    async fn attempt(&self, io: &Io<Record>) -> Result<bool, Failed> {
        let own = self.record(io);
        let found = io.get(io.lock()).await?;
        let opens = own.password.is_some()
            && found.as_ref().is_none_or(|found| found.value.password == own.password);
        let set = io.set(io.lock(), own).ttl(LEASE);
        if !opens || self.mends.contains(&Mend::NoPlainSet) {
            return set.if_absent().await;
        }
        if found.is_some() {
            io.note("has the password");
        }
        set.await
    }
}

impl Recipe for Lockedb {
    type Value = Record;

    async fn acquire(&self, io: &Io<Record>) -> Result<Option<Grant>, Failed> {
        let watch_first = self.mends.contains(&Mend::WatchFirst);
        loop {
            if watch_first {
                io.watch(io.lock());
            }
            match self.attempt(io).await {
                Ok(true) => return Ok(Some(Grant::new())),
                Ok(false) if watch_first => {}
                Ok(false) => io.watch(io.lock()),
                Err(failed) => {
                    if self.mends.contains(&Mend::Withdraw) {
                        self.release(io).await?;
                    }
                    return Err(failed);
                }
            }
            // Only a release is published. With the mend, any change is worth another try.
            while io.changed().await.is_some() && !watch_first {}
        }
    }

    /// There are no renewals. A timer releases the lock just before Redis would expire it.
    async fn keep_alive(&self, io: &Io<Record>) -> Result<(), Failed> {
        io.sleep(LEASE).await;
        self.release(io).await
    }

    async fn release(&self, io: &Io<Record>) -> Result<(), Failed> {
        io.delete(io.lock()).if_value(self.record(io)).await?;
        Ok(())
    }
}
