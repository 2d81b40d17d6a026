//! A model of sema (file-based-semaphore) 0.1.0: a file created exclusively, and never renewed.
//!
//! Creating the file and writing its lines are one step here, which is kinder than the library.

use super::{Mend, Mends, Record};
use crate::recipe::{Entry, Failed, Grant, Io, Recipe, Seconds};

const STALE_AFTER: Seconds = 30;
const POLL: Seconds = 20;

pub(crate) struct Sema {
    pub(crate) mends: Mends,
    /// Whether the clients call `acquire` rather than `try_acquire`.
    pub(crate) waits: bool,
}

impl Sema {
    async fn unlink(&self, io: &Io<Record>, meant: Option<Entry<Record>>) -> Result<bool, Failed> {
        match self.mends.contains(&Mend::ConditionalDelete) {
            true => io.delete(io.lock()).if_unchanged(meant.as_ref()).await,
            false => io.delete(io.lock()).await,
        }
    }
}

impl Recipe for Sema {
    type Value = Record;

    async fn acquire(&self, io: &Io<Record>) -> Result<Option<Grant>, Failed> {
        let called = io.wall_clock();
        loop {
            let found = io.get(io.lock()).await.unwrap_or(None);
            let since = found.as_ref().and_then(|found| found.value.since);
            if since.is_some_and(|since| since + STALE_AFTER < io.wall_clock()) {
                io.note("finds it stale");
                let _ = self.unlink(io, found).await;
            }
            let fresh = self.mends.contains(&Mend::FreshTimestamp);
            let since = Some(if fresh { io.wall_clock() } else { called });
            let record = Record { since, ..Record::owned_by(io.client()) };
            let won = io.set(io.lock(), record).if_absent().await?;
            if won || !self.waits {
                return Ok(won.then(Grant::new));
            }
            io.sleep(POLL).await;
        }
    }

    async fn release(&self, io: &Io<Record>) -> Result<(), Failed> {
        self.unlink(io, io.last_written()).await?;
        Ok(())
    }
}
