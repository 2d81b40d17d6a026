//! A model of redis-reservation 0.4.0: `SET NX EX`, a heartbeat of GET and EXPIRE, and DEL.

use super::{Mend, Mends, Record};
use crate::recipe::{Failed, Grant, Io, Recipe, Seconds};

const TOKENS: &str = "tokens";

pub(crate) struct RedisReservation {
    pub(crate) mends: Mends,
    /// Each client's `lock_ttl`. Its heartbeat comes every third of that.
    pub(crate) ttl: fn(client: &str) -> Seconds,
}

impl RedisReservation {
    pub(crate) fn new(mends: Mends) -> Self {
        Self { mends, ttl: |_| 30 }
    }

    /// Whether the reservation is still ours. The library does not act on EXPIRE's result.
    async fn ensure(&self, io: &Io<Record>, ttl: Seconds) -> Result<bool, Failed> {
        let own = Record::owned_by(io.client());
        if self.mends.contains(&Mend::AtomicRenewal) {
            return io.expire(io.lock(), ttl).if_value(own).await;
        }
        if io.get(io.lock()).await?.is_none_or(|found| found.value != own) {
            return Ok(false);
        }
        io.expire(io.lock(), ttl).await?;
        Ok(true)
    }
}

impl Recipe for RedisReservation {
    type Value = Record;

    async fn acquire(&self, io: &Io<Record>) -> Result<Option<Grant>, Failed> {
        // Only logged, and errors are ignored.
        let _ = io.get(io.lock()).await;
        let set = io.set(io.lock(), Record::owned_by(io.client()));
        if !set.if_absent().ttl((self.ttl)(io.client())).await? {
            return Ok(None);
        }
        if !self.mends.contains(&Mend::Token) {
            return Ok(Some(Grant::new()));
        }
        let last = io.get(TOKENS).await?;
        let token = last.as_ref().and_then(|last| last.value.token).unwrap_or(0) + 1;
        let next = Record { token: Some(token), ..Record::default() };
        let counted = io.set(TOKENS, next).if_unchanged(last.as_ref()).await?;
        Ok(counted.then(|| Grant::new().token(token)))
    }

    async fn keep_alive(&self, io: &Io<Record>) -> Result<(), Failed> {
        let ttl = (self.ttl)(io.client());
        loop {
            io.sleep(ttl / 3).await;
            if self.ensure(io, ttl).await != Ok(true) {
                // The library throws from its timer, which ends the process.
                io.lose();
                return Ok(());
            }
        }
    }

    async fn release(&self, io: &Io<Record>) -> Result<(), Failed> {
        match self.mends.contains(&Mend::ConditionalDelete) {
            true => io.delete(io.lock()).if_value(Record::owned_by(io.client())).await?,
            false => io.delete(io.lock()).await?,
        };
        Ok(())
    }
}
