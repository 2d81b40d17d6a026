//! What a [`Locker`] does to locks that it does not take.

use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{Admin, AdminOp, Answer, Outcome, SideOp};

use super::detached::DetachedLease;
use super::force::Force;
use super::locker::Locker;
use super::settings::{checked_lease, parse_id};
use super::watch::Watch;
use crate::admin::{ClaimInfo, Cleanup, Diagnosis, HistoryEntry, Listing, Repaired, Status};
use crate::types::{Error, parse_name};

impl Locker {
    /// Who holds a lock and who waits for it, in one read.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn status(&self, name: &str) -> Result<Status, Error> {
        self.context().status(&parse_name(name)?).await
    }

    /// Follows a lock's holders and waiters as they change, without taking it.
    pub fn watch(&self, name: &str) -> Watch {
        Watch::new(self.clone(), name)
    }

    /// The last 20 times that a lock was held, newest first. A hold is recorded only if it was
    /// taken with [`history`](crate::Lock::history), `once` or `once_per`.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn history(&self, name: &str) -> Result<Vec<HistoryEntry>, Error> {
        self.context().history(&parse_name(name)?).await
    }

    /// Deletes what is stored beside a lock: its value, its history, and the list of periods that
    /// have been run. A cleanup never deletes these.
    ///
    /// Stop the lock's users first. Afterwards a job can run again in the same period, and the
    /// value no longer refuses writes from earlier holders.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, some of them may be gone. It is safe to repeat.
    pub async fn purge(&self, name: &str) -> Result<(), Error> {
        let name = parse_name(name)?;
        self.client.use_side(&name, SideOp::PurgeValue).await?;
        self.client.use_side(&name, SideOp::PurgeHistory).await.map(drop)
    }

    /// Whether anyone holds the lock. See [`Status::locked`] for how a dead holder counts.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn is_locked(&self, name: &str) -> Result<bool, Error> {
        Ok(self.status(name).await?.locked)
    }

    /// Where in the store a lock's record is or would be, as the store's own tools would name it.
    pub fn key(&self, name: &str) -> Result<String, Error> {
        Ok(self.context().store.locate(&parse_name(name)?.key()))
    }

    /// The status of every lock whose name begins with `prefix`.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn list(&self, prefix: &str) -> Result<Listing, Error> {
        self.context().list(prefix).await
    }

    /// Waits until a lock has no holders and no waiters, without taking it.
    ///
    /// It evicts any that stop renewing their leases, so it returns within a lease of a holder's
    /// death. It keeps waiting through an outage of the store, until the timeout.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn wait(&self, name: &str, timeout: Option<Duration>) -> Result<(), Error> {
        let deadline = timeout.map(|time| self.context().host.now().monotonic.saturating_add(time));
        let admin = Admin { deadline, ..Admin::new(parse_name(name)?, AdminOp::AwaitFree) };
        self.client.administer(admin).await.map(drop)
    }

    /// Extends a [`DetachedLease`] to `lease` from now. With `None`, it uses the same length as
    /// last time.
    ///
    /// Fails with [`ErrorKind::Lost`](crate::ErrorKind::Lost) if it has run out or been revoked, and with
    /// [`ErrorKind::NotHeld`](crate::ErrorKind::NotHeld) if the record knows no such lease.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, the renewal may still take effect. Rely only on the earlier of the
    /// old expiry and the new.
    pub async fn renew(
        &self,
        name: &str,
        id: &str,
        lease: Option<Duration>,
    ) -> Result<DetachedLease, Error> {
        let lease = lease.map(|it| checked_lease(it, self.client.context.limits)).transpose()?;
        let max_drift = self.defaults.options.drift()?;
        let renew = AdminOp::Renew { id: parse_id(id)?, lease, max_drift, label: None };
        DetachedLease::of(name, self.client.administer(Admin::new(parse_name(name)?, renew)).await?)
    }

    /// Releases the [`DetachedLease`] with this id, or cancels a call that is still waiting to take
    /// one with this id.
    ///
    /// No other holder or waiter is affected. A lease that had already run out is removed too.
    ///
    /// Fails as [`renew`](Self::renew) does, except that a revoked lease can be released.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, the release may still take effect.
    pub async fn release(&self, name: &str, id: &str) -> Result<(), Error> {
        self.release_or_cancel(name, id).await.map(drop)
    }

    /// [`Self::release`], and whether that was a cancellation. Not part of the stable API.
    #[doc(hidden)]
    pub async fn release_or_cancel(&self, name: &str, id: &str) -> Result<bool, Error> {
        let admin = self.signed(name, AdminOp::Release(parse_id(id)?), None)?;
        Ok(matches!(self.client.administer(admin).await?, Answer::Concluded(Outcome::Forced(_))))
    }

    /// Prepares a forced release, as [`force_release`](Self::force_release) makes, to which you can
    /// add a reason.
    pub fn force(&self, name: &str) -> Force {
        Force::new(self.clone(), name, None)
    }

    /// Asks a lock's holders to leave, or only the one with this id, and returns them.
    ///
    /// They are *revoked*: they are told, and can no longer renew their leases. The lock is free
    /// once they release it, and at the latest when their leases run out. So two holders never
    /// overlap, and no guarantee is given up. If the id is a waiter's, its call is cancelled.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, the holders may still be revoked, but never their successors.
    #[doc(alias = "force_unlock", alias = "revoke")]
    pub async fn force_release(
        &self,
        name: &str,
        id: Option<&str>,
    ) -> Result<Vec<ClaimInfo>, Error> {
        Force::new(self.clone(), name, id).run().await
    }

    /// Breaks a lock: removes its holders at once, or only the one with this id, and returns them.
    ///
    /// **This gives up mutual exclusion.** A removed holder believes that it has the lock until it
    /// next hears from the store, so it may still be working when the next one starts. Fencing
    /// tokens still rise, so a resource that checks them stays safe.
    /// [`force_release`](Self::force_release) is slower, but safe.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, the holders may still be removed, but never their successors.
    #[doc(alias = "force_unlock")]
    pub async fn break_lock(&self, name: &str, id: Option<&str>) -> Result<Vec<ClaimInfo>, Error> {
        Force::new(self.clone(), name, id).now().run().await
    }

    /// Makes a lock usable again after its record has been damaged, by overwriting the record. A
    /// record that is not damaged is left alone.
    ///
    /// It also overwrites the *floor* if that is damaged. The floor is the one extra record that
    /// remembers the highest token of any deleted record.
    ///
    /// **This gives up mutual exclusion**, since whoever held the lock may still be working. Later
    /// tokens are above any that can still be read from the damaged record, above the floor, and
    /// above the wall time in microseconds. If the record has the highest possible token, 2^53 − 1,
    /// that is treated as part of the damage.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, the repair may still take effect. It is safe to repeat.
    pub async fn repair(&self, name: &str) -> Result<Repaired, Error> {
        self.client.repair(parse_name(name)?).await
    }

    /// Prepares a [`Cleanup`], which deletes the records of unused locks, for every name that
    /// begins with `prefix`.
    pub fn cleanup(&self, prefix: &str) -> Cleanup {
        Cleanup::of_prefix(Arc::clone(&self.client), prefix)
    }

    /// Prepares a [`Cleanup`] of one lock, which deletes its record unless it is in use.
    pub fn delete(&self, name: &str) -> Cleanup {
        Cleanup::of_name(Arc::clone(&self.client), name)
    }

    /// Checks whether the store is safe to lock on, as `leasehold doctor` does. It tests
    /// conditional writes and deletes on a scratch key, and examines permissions and settings.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the scratch key may be left behind.
    pub async fn diagnose(&self) -> Result<Diagnosis, Error> {
        let (diagnosis, failure) = self.examine().await;
        failure.map_or(Ok(diagnosis), Err)
    }

    /// Like [`Self::diagnose`], but still reports what it can if the test of writes fails.
    ///
    /// It then returns that error along with the other findings, and `conditional_writes` and
    /// `safe_deletes` are false.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the scratch key may be left behind.
    pub async fn examine(&self) -> (Diagnosis, Option<Error>) {
        self.context().examine().await
    }
}
