//! No library's recipe, but a common first try at fencing: a counter in the lock's own record.

use super::{Mend, Mends, Record};
use crate::recipe::{Failed, Grant, Io, Recipe};

pub(crate) struct Counter(pub(crate) Mends);

impl Recipe for Counter {
    type Value = Record;

    async fn acquire(&self, io: &Io<Record>) -> Result<Option<Grant>, Failed> {
        let found = io.get(io.lock()).await?;
        if found.as_ref().is_some_and(|found| !self.is_free(&found.value)) {
            return Ok(None);
        }
        let token = found.as_ref().and_then(|found| found.value.token).unwrap_or(0) + 1;
        let record = Record { token: Some(token), ..Record::owned_by(io.client()) };
        let won = io.set(io.lock(), record).if_unchanged(found.as_ref()).await?;
        Ok(won.then(|| Grant::new().token(token)))
    }

    async fn release(&self, io: &Io<Record>) -> Result<(), Failed> {
        let Some(own) = io.last_written() else { return Ok(()) };
        let release = match self.0.contains(&Mend::KeepRecord) {
            true => io.set(io.lock(), Record { owner: None, ..own.value }),
            false => io.delete(io.lock()),
        };
        release.if_version(own.version).await?;
        Ok(())
    }

    fn is_free(&self, record: &Record) -> bool {
        record.owner.is_none()
    }
}
