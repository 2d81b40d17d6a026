//! The three locks that teams most often build, from their published algorithms.

use super::Record;
use crate::recipe::{Failed, Grant, Io, Recipe, Seconds, Write};

/// Which algorithm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    /// `SET NX` with a TTL on one Redis key, and a watchdog that renews it while it is still ours.
    Watchdog,
    /// The same key on several Redis servers at once, held while a majority have it.
    Redlock,
    /// A row with an owner, an expiry and a token, taken by an `UPDATE` once it has expired.
    LeaseRow,
}

/// An algorithm, and the choices that a team makes in building it.
#[derive(Clone, Copy, Debug)]
pub struct Design {
    /// Which algorithm.
    pub algorithm: Algorithm,
    /// How many servers have a copy of the lock.
    pub nodes: usize,
    /// The TTL, or how far ahead the row's expiry is set.
    pub lease: Seconds,
    /// How often the holder renews, if it does.
    pub renew_every: Option<Seconds>,
    /// If set, the holder stops this long before its own clock says that the lease is over.
    pub margin: Option<Seconds>,
    /// A release does not check the owner.
    pub blind_release: bool,
    /// A row's expiry is set and judged by the client's clock, and not by the server's.
    pub client_clock: bool,
}

impl Design {
    /// The algorithm as it is usually given, with this lease.
    pub fn published(algorithm: Algorithm, lease: Seconds) -> Self {
        let is_redlock = algorithm == Algorithm::Redlock;
        Self {
            algorithm,
            nodes: if is_redlock { 3 } else { 1 },
            lease,
            renew_every: (algorithm == Algorithm::Watchdog).then_some((lease / 3).max(1)),
            // Redlock allows for clocks that drift by 1%.
            margin: is_redlock.then_some(lease.div_ceil(100)),
            blind_release: false,
            client_clock: false,
        }
    }

    fn deadline(&self, sent: Seconds) -> Option<Seconds> {
        Some(sent.saturating_add(self.lease.saturating_sub(self.margin?)))
    }

    /// Whether a majority of the nodes applied the write. An error if the silent ones would decide.
    async fn on_majority<'a>(
        &self,
        io: &'a Io<Record>,
        write: impl Fn() -> Write<'a, Record>,
    ) -> Result<bool, Failed> {
        if self.nodes == 1 {
            return write().await;
        }
        let answers = io.all((0..self.nodes).map(|node| write().on(node))).await;
        let most = |among: &[Result<bool, Failed>]| {
            answers.iter().filter(|it| among.contains(it)).count() > self.nodes / 2
        };
        match most(&[Ok(true)]) {
            false if most(&[Ok(true), Err(Failed)]) => Err(Failed),
            won => Ok(won),
        }
    }

    /// `UPDATE ... SET owner = me, expires = now + lease WHERE may(row, now)`.
    fn extend_row<'a>(
        &self,
        io: &'a Io<Record>,
        new_tokens: u32,
        may: impl Fn(&Record, Seconds) -> bool + Send + Sync + 'static,
    ) -> Write<'a, Record> {
        let (me, lease, own_time) =
            (io.client(), self.lease, self.client_clock.then(|| io.wall_clock()));
        io.update(io.lock(), move |row, server_time| {
            let (row, now) = (row.cloned().unwrap_or_default(), own_time.unwrap_or(server_time));
            let token = Some(row.token.unwrap_or(0) + new_tokens);
            may(&row, now).then(|| Record {
                expires: Some(now.saturating_add(lease)),
                token,
                ..Record::owned_by(me)
            })
        })
    }

    async fn take(&self, io: &Io<Record>) -> Result<Option<Grant>, Failed> {
        if self.algorithm == Algorithm::LeaseRow {
            let is_over = |row: &Record, now| row.expires.is_none_or(|expires| expires <= now);
            let row = self.extend_row(io, 1, is_over).returning().await?;
            return Ok(row.and_then(|row| row.token).map(|token| Grant::new().token(token)));
        }
        let set = || io.set(io.lock(), Record::owned_by(io.client())).if_absent().ttl(self.lease);
        Ok(self.on_majority(io, set).await?.then(Grant::new))
    }

    async fn renew(&self, io: &Io<Record>) -> Result<bool, Failed> {
        let me = io.client();
        if self.algorithm == Algorithm::LeaseRow {
            return self.extend_row(io, 0, move |row, _| row.is_owned_by(me)).await;
        }
        self.on_majority(io, || io.expire(io.lock(), self.lease).if_value(Record::owned_by(me)))
            .await
    }
}

impl Recipe for Design {
    type Value = Record;

    async fn acquire(&self, io: &Io<Record>) -> Result<Option<Grant>, Failed> {
        let deadline = self.deadline(io.monotonic());
        let taken = self.take(io).await;
        let in_time = deadline.is_none_or(|deadline| io.monotonic() < deadline);
        if let (Ok(Some(grant)), true) = (taken, in_time) {
            return Ok(Some(deadline.map_or(grant, |deadline| grant.until(deadline))));
        }
        if self.algorithm == Algorithm::Redlock {
            self.release(io).await?;
        }
        Ok(None)
    }

    async fn keep_alive(&self, io: &Io<Record>) -> Result<(), Failed> {
        while let Some(interval) = self.renew_every {
            io.sleep(interval).await;
            let deadline = self.deadline(io.monotonic());
            match self.renew(io).await {
                Ok(true) => deadline.into_iter().for_each(|deadline| io.extend(deadline)),
                Ok(false) => {
                    io.lose();
                    break;
                }
                Err(Failed) => io.note("will try again"),
            }
        }
        Ok(())
    }

    async fn release(&self, io: &Io<Record>) -> Result<(), Failed> {
        let (me, blind) = (io.client(), self.blind_release);
        let free = || match self.algorithm {
            Algorithm::LeaseRow => io.update(io.lock(), move |row, _| {
                let row = row.filter(|row| blind || row.is_owned_by(me))?;
                Some(Record { token: row.token, ..Record::default() })
            }),
            _ if blind => io.delete(io.lock()),
            _ => io.delete(io.lock()).if_value(Record::owned_by(me)),
        };
        self.on_majority(io, free).await.map(drop)
    }

    fn is_free(&self, row: &Record) -> bool {
        row.owner.is_none()
    }

    fn nodes(&self) -> usize {
        self.nodes
    }
}
