use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{Grant, ReleaseReason, Timing};

use super::detached::DetachedLease;
use super::lease::Lease;
use super::options::Options;
use super::settings::checked_lease;
use crate::runtime::Ticket;
use crate::runtime::host::race;
use crate::types::{Error, Lost, LostReason};

/// A held lock. Its lease (TTL) is renewed in the background until the guard is released or
/// dropped.
///
/// A guard can lose its lock, for example if the store cannot be reached for a whole lease.
/// [`lost`](Lease::lost) waits for that, and [`check`](Lease::check) tests for it. A guard has
/// these and all the other methods of its [`Lease`].
///
/// Dropping it releases the lock in the background, so call [`Locker::close`](crate::Locker::close)
/// before the runtime stops. If the process forks, the child's copy of the guard is not valid, and
/// dropping that copy releases nothing.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), leasehold::Error> {
/// # let locks = leasehold::Locker::connect("memory://").await?;
/// let first = locks.lock("deploy").acquire().await?;
/// let token = first.token();
/// first.abandon();
///
/// let second = locks.lock("deploy").acquire().await?;
/// assert!(second.token() > token && second.after_unclean());
/// second.release().await?;
/// # Ok(())
/// # }
/// ```
#[must_use = "dropping a guard releases its lock"]
pub struct Guard {
    pub(super) lease: Lease,
    pub(super) ticket: Ticket,
    pub(super) has_handle: bool,
}

impl Guard {
    pub(super) fn new(
        mut ticket: Ticket,
        grants: Vec<Grant>,
        period: Option<Arc<str>>,
        has_handle: bool,
    ) -> Self {
        ticket.on_drop = Some(ReleaseReason::Release);
        let (cell, host) = (Arc::clone(&ticket.cell), Arc::clone(&ticket.client.context.host));
        let client = Arc::downgrade(&ticket.client);
        let lease = Lease { grants: grants.into(), period, generation: 0, cell, host, client };
        Self { lease, ticket, has_handle }
    }

    /// A view of this guard that other tasks can use to read its token and learn of its loss.
    pub fn lease(&self) -> Lease {
        self.lease.clone()
    }

    /// Releases the lock, and waits until the store confirms it.
    ///
    /// Fails with [`ErrorKind::Lost`](crate::ErrorKind::Lost) if the lease had been lost, which
    /// means that your work may have overlapped another holder's. It also fails if the store does
    /// not answer within the connect timeout, and the release then goes on in the background.
    ///
    /// If the release reaches the store only after the lease would have run out, and finds that
    /// this holder has been removed, no loss is reported. By then others were entitled to evict it.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the release goes on in the background.
    #[doc(alias = "unlock")]
    pub async fn release(self) -> Result<(), Error> {
        self.require_same_process()?;
        self.ticket.release(ReleaseReason::Release).await.map(drop)
    }

    /// Like [`release`](Self::release), and also gives the work's exit status for the lock's
    /// history.
    ///
    /// For a job that runs once a [`period`](Lease::period), a status of zero records that the
    /// period has succeeded. A plain release does not record that.
    ///
    /// The lock is kept until the result is recorded. If the store does not accept the write within
    /// a lease, this fails, and the period may be run again.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the recording and the release go on in the background.
    pub async fn finish(self, exit_status: i32) -> Result<(), Error> {
        self.set_exit_status(exit_status);
        self.release().await
    }

    /// Gives the exit status for whichever way the guard then ends. Not part of the stable API.
    #[doc(hidden)]
    pub fn set_exit_status(&self, exit_status: i32) {
        if !self.lease.host.has_forked() {
            self.ticket.report_exit(exit_status);
        }
    }

    /// Releases the lock in the background, and tells the next holder that the work was cut short.
    pub fn abandon(mut self) {
        self.ticket.on_drop = Some(ReleaseReason::Abandon);
    }

    /// Renews the lease now, and waits until the store confirms it or the lease is lost.
    ///
    /// Guards renew themselves, so you need this only with `manual_renewal`. If the holder has been
    /// revoked (asked to leave), it may not renew, and this fails at once.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the renewal goes on in the background.
    #[doc(alias = "extend", alias = "refresh")]
    pub async fn renew(&self) -> Result<(), Error> {
        self.renew_with(None).await
    }

    /// Like [`renew`](Self::renew), and also changes the length of the lease from now on.
    ///
    /// The new lease is renewed every third of its length. A shorter lease applies from the moment
    /// that the request is sent. If you set a `margin` when you took the lock, it is kept, and a
    /// lease that is too short for that margin is refused.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the renewal goes on in the background.
    pub async fn renew_for(&self, lease: Duration) -> Result<(), Error> {
        let terms = &self.lease.grants[0].terms;
        let margin = terms.keeps_margin.then_some(terms.timing.margin);
        let options = Options { lease: Some(lease), margin, ..Options::default() };
        self.renew_with(Some(options.timing(terms.max_drift, self.ticket.client.context.limits)?))
            .await
    }

    async fn renew_with(&self, timing: Option<Timing>) -> Result<(), Error> {
        self.check()?;
        let number = self.ticket.ask_to_renew(timing);
        let confirmed = self.ticket.cell.wait(move |contents| match contents.revoked.clone() {
            _ if contents.renewed >= number => Some(Ok(())),
            revoked => revoked.map(|name| {
                Err(Lost::new(name, LostReason::Revoked).through(contents.forced.clone()))
            }),
        });
        Ok(race(async { Err(self.lost().await) }, confirmed).await?)
    }

    /// Turns this guard into a [`DetachedLease`]: the lock stays taken for `lease`, with no process
    /// to renew it. Any process that has its id can then renew, resume or release it.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, the lock is released in the background.
    pub async fn detach(self, lease: Duration) -> Result<DetachedLease, Error> {
        self.require_same_process()?;
        let lease = checked_lease(lease, self.ticket.client.context.limits)?;
        let answer = self.ticket.release(ReleaseReason::Detach(lease)).await?;
        DetachedLease::of(self.lease.name(), answer)
    }

    fn require_same_process(&self) -> Result<(), Error> {
        if self.lease.host.has_forked() { Ok(self.check().map(drop)?) } else { Ok(()) }
    }
}

impl Deref for Guard {
    type Target = Lease;

    fn deref(&self) -> &Lease {
        &self.lease
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Guard").field(&self.lease).finish()
    }
}
