//! A guard's change between shared and exclusive.

use std::time::Duration;

use leasehold_protocol::{Grant, Mode, Token};

use super::Guard;
use crate::runtime::Ticket;
use crate::runtime::host::race;
use crate::types::{Error, require};

/// An upgrade whose caller has yet to hear of it. Dropping this takes it back.
struct Unheard<'a>(&'a Ticket);

impl Guard {
    /// Turns a read lock into a write lock: makes a shared guard exclusive, and gives it a new
    /// token.
    ///
    /// No writer gets in between, so what you have read is still true. It waits for the other
    /// readers to leave, and new readers wait behind it. A guard that is already exclusive stays as
    /// it is.
    ///
    /// If it fails, the guard stays shared. If two guards upgrade at once, the later one fails with
    /// [`ErrorKind::Deadlock`](crate::ErrorKind::Deadlock), and must be released so that the other
    /// can go on. If it succeeds, any [`Lease`](crate::Lease) that you got from this guard earlier
    /// reports itself lost, so get a new one.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), leasehold::Error> {
    /// # let locks = leasehold::Locker::connect("memory://").await?;
    /// let mut guard = locks.lock("cache").shared().acquire().await?;
    /// if guard.value().get().await?.is_none() {
    ///     guard.upgrade(None).await?;
    ///     guard.value().put("built").await?;
    ///     guard.downgrade().await?;
    /// }
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the guard stays shared.
    pub async fn upgrade(&mut self, timeout: Option<Duration>) -> Result<(), Error> {
        if self.convertible()? == Mode::Exclusive {
            return Ok(());
        }
        let deadline = timeout.map(|time| self.lease.host.now().monotonic.saturating_add(time));
        let unheard = Unheard(&self.ticket);
        let token = self.convert(Mode::Exclusive, deadline).await?;
        std::mem::forget(unheard);
        self.begin_as(Mode::Exclusive, token);
        Ok(())
    }

    /// Turns a write lock into a read lock: makes an exclusive guard shared, with the same token.
    ///
    /// No writer gets in between. Any [`Lease`](crate::Lease) that you got from this guard earlier
    /// reports itself lost, so get a new one. A guard that is already shared stays as it is.
    ///
    /// # Cancel safety
    ///
    /// The guard is shared from the first poll. If it is cancelled or fails, the store is still told in the
    /// background.
    pub async fn downgrade(&mut self) -> Result<(), Error> {
        if self.convertible()? == Mode::Shared {
            return Ok(());
        }
        self.begin_as(Mode::Shared, self.lease.grants[0].token);
        self.convert(Mode::Shared, None).await.map(drop)
    }

    /// Its mode, if that can be changed.
    fn convertible(&self) -> Result<Mode, Error> {
        let mode = self.lease.grants[0].mode;
        require!(
            self.lease.grants.len() == 1
                && !self.has_handle
                && !matches!(mode, Mode::Permits { .. }),
            "only a single lock, taken without a handle or permits, can be upgraded or downgraded"
        );
        self.check()?;
        Ok(mode)
    }

    async fn convert(&self, mode: Mode, deadline: Option<Duration>) -> Result<Token, Error> {
        let number = self.ticket.ask_to_convert(mode, deadline);
        let answer = self.ticket.cell.wait(move |contents| {
            contents.converted.take_if(|answer| answer.0 == number).map(|answer| answer.1)
        });
        race(async { Err(self.lost().await.into()) }, answer).await
    }

    fn begin_as(&mut self, mode: Mode, token: Token) {
        self.lease.grants = [Grant { mode, token, ..self.lease.grants[0].clone() }].into();
        self.lease.generation = self.ticket.cell.next_generation();
    }
}

impl Drop for Unheard<'_> {
    fn drop(&mut self) {
        if !self.0.client.context.host.has_forked() {
            self.0.ask_to_convert(Mode::Shared, None);
        }
    }
}
