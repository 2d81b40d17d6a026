use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{Parting, Timing};

use crate::detached::lost_detached;
use crate::handoff::Ending;
use crate::host::race;
use crate::lease::Part;
use crate::options::Options;
use crate::settings::{checked_lease, require};
use crate::ticket::Ticket;
use crate::{DetachedLease, Error, Lease, Lost, LostReason};

/// A held lock. It is renewed in the background until it is released or dropped.
///
/// It has every method of its [`Lease`]. Dropping it releases the lock in the background, so call
/// [`Locker::close`](crate::Locker::close) before the runtime stops.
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
    lease: Lease,
    /// Shared with the other guards of a reentrant hold. The last one out releases.
    tickets: Vec<Arc<Ticket>>,
}

impl Guard {
    /// `tickets` have all been granted, and there is at least one.
    pub(crate) fn new(tickets: Vec<Arc<Ticket>>) -> Self {
        let parts = tickets.iter().filter_map(|ticket| {
            let grant = ticket.slot.read(|state| state.answer.clone())?.ok()?;
            Some(Part {
                name: ticket.name.clone(),
                id: ticket.id.clone(),
                grant,
                slot: Arc::clone(&ticket.slot),
            })
        });
        Self { lease: Lease::new(parts.collect(), Arc::clone(&tickets[0].context.host)), tickets }
    }

    /// From now on its end is a release, and no longer a withdrawal.
    pub(crate) fn handed_out(self) -> Self {
        self.tickets.iter().for_each(|ticket| ticket.set_on_drop(Some(Parting::Release)));
        self
    }

    /// Sets what dropping does, for the locks that no other guard shares.
    pub(crate) fn set_on_drop(&self, parting: Parting) {
        for ticket in self.tickets.iter().filter(|ticket| Arc::strong_count(ticket) == 1) {
            ticket.set_on_drop(Some(parting));
        }
    }

    /// A view of this guard for other tasks.
    pub fn lease(&self) -> Lease {
        self.lease.clone()
    }

    /// Releases the lock, and waits until the store shows it.
    ///
    /// Fails with [`ErrorKind::Lost`](crate::ErrorKind::Lost) if the lease had been lost, so that the
    /// work may have overlapped another holder's. If the store is silent for the connect timeout it
    /// fails too, and the release goes on in the background. A claim that is found removed only after
    /// its lease would have run out is no loss, since others may evict it by then.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the release goes on in the background.
    pub async fn release(self) -> Result<(), Error> {
        let mut result = self.lease.check().map(drop).map_err(Error::from);
        let last_holds = self.tickets.into_iter().filter_map(Arc::into_inner);
        for release in last_holds.map(|ticket| ticket.part(Parting::Release)).collect::<Vec<_>>() {
            result = result.and(release.await.map(drop));
        }
        result
    }

    /// Releases the lock in the background, and tells the next holder that the work was cut short.
    pub fn abandon(self) {
        self.set_on_drop(Parting::Abandon);
    }

    /// Renews the lease now, and waits until the store confirms it or the lease is lost. A revoked lease
    /// cannot be renewed, and fails at once.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the renewal goes on in the background.
    pub async fn renew(&self) -> Result<(), Error> {
        self.renew_with(None).await
    }

    /// [`renew`](Self::renew), with another length of lease from now on, renewed every third of it. A
    /// shorter one applies from the moment that it is sent.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the renewal goes on in the background.
    pub async fn renew_for(&self, lease: Duration) -> Result<(), Error> {
        let first = &self.tickets[0];
        let options = Options { lease: Some(lease), ..Options::default() };
        self.renew_with(Some(options.timing(first.terms.max_drift, first.context.limits)?)).await
    }

    async fn renew_with(&self, timing: Option<Timing>) -> Result<(), Error> {
        self.check()?;
        let asked: Vec<u64> =
            self.tickets.iter().map(|ticket| ticket.ask_to_renew(timing)).collect();
        let confirmed = async {
            for (ticket, number) in self.tickets.iter().zip(asked) {
                let answer = ticket.slot.wait(move |state| {
                    (state.renewed >= number || state.revoked).then_some(state.renewed >= number)
                });
                if !answer.await {
                    return Err(Lost::new(ticket.name.clone(), LostReason::Revoked));
                }
            }
            Ok(())
        };
        Ok(race(async { Err(self.lost().await) }, confirmed).await?)
    }

    /// Leaves the lock taken for `lease` with no process to renew it. Any process that has its id can
    /// then renew, resume or release it.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, the lock is released in the background.
    pub async fn detach(mut self, lease: Duration) -> Result<DetachedLease, Error> {
        let lease = checked_lease(lease)?;
        require!(self.tickets.len() == 1, "only a single lock can be detached");
        let Some(ticket) = self.tickets.pop().and_then(Arc::into_inner) else {
            return Err(Error::invalid("a lock cannot be detached while another guard shares it"));
        };
        let (name, id) = (ticket.name.clone(), ticket.id.clone());
        match ticket.part(Parting::Detach(lease)).await? {
            Ending::Detached { until } => Ok(DetachedLease::new(
                &name,
                &id,
                self.lease.token(),
                until,
                self.lease.after_unclean(),
            )),
            Ending::Left { .. } => Err(lost_detached(&name, &id)),
        }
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
