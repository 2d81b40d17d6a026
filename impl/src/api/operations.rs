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

    /// Follows a lock as it changes.
    pub fn watch(&self, name: &str) -> Watch {
        Watch::new(self.clone(), name)
    }

    /// A lock's last 20 holds, newest first. Only those that asked for [`history`](crate::Lock::history)
    /// or ran for a period are there.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn history(&self, name: &str) -> Result<Vec<HistoryEntry>, Error> {
        self.context().history(&parse_name(name)?).await
    }

    /// Deletes a lock's value, history and finished periods, which no cleanup does. Its job can then run
    /// again in the same period, and its value no longer refuses stale holders, so stop its users first.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, some of them may be gone. It is safe to repeat.
    pub async fn purge(&self, name: &str) -> Result<(), Error> {
        let name = parse_name(name)?;
        self.client.use_side(&name, SideOp::PurgeValue).await?;
        self.client.use_side(&name, SideOp::PurgeHistory).await.map(drop)
    }

    /// [`Status::locked`].
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn is_locked(&self, name: &str) -> Result<bool, Error> {
        Ok(self.status(name).await?.locked)
    }

    /// Where a lock's record is or would be, as the store's own tools would name it.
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

    /// Waits until a lock has no holders and no waiters, without taking it. Claims that prove dead are
    /// evicted, so it returns within a lease of a holder's death. It outlasts an outage of the store,
    /// until the timeout.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn wait(&self, name: &str, timeout: Option<Duration>) -> Result<(), Error> {
        let deadline = timeout.map(|time| self.context().host.now().monotonic.saturating_add(time));
        let admin = Admin { deadline, ..Admin::new(parse_name(name)?, AdminOp::AwaitFree) };
        self.client.administer(admin).await.map(drop)
    }

    /// Renews a detached lease for `lease` from now, or for as long as last time.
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

    /// Releases a detached lease, or cancels a call that still waits for one with this id. It touches no other
    /// claim. A lease that had run out is removed all the same.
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

    /// Starts a forced release, which can be given a reason.
    pub fn force(&self, name: &str) -> Force {
        Force::new(self.clone(), name, None)
    }

    /// Revokes a lock's holders, or only the one with this id, and returns them. They are told and cannot
    /// renew, so the lock is free once they leave, and at the latest when their leases run out. Every
    /// guarantee holds. If the id is a waiter's, its call is cancelled.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, the holders may still be revoked, but never their successors.
    pub async fn force_release(
        &self,
        name: &str,
        id: Option<&str>,
    ) -> Result<Vec<ClaimInfo>, Error> {
        Force::new(self.clone(), name, id).run().await
    }

    /// Removes a lock's holders at once, or only the one with this id, and returns them.
    ///
    /// **This gives up Exclusion**: a holder goes on believing in its lease until it next hears from the
    /// store. Tokens still rise, so a resource that checks them stays safe.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, the holders may still be removed, but never their successors.
    pub async fn break_lock(&self, name: &str, id: Option<&str>) -> Result<Vec<ClaimInfo>, Error> {
        Force::new(self.clone(), name, id).now().run().await
    }

    /// Overwrites a lock's record, and the namespace's floor, if they cannot be understood. A sound record
    /// is left alone.
    ///
    /// **This gives up Exclusion** towards whoever held the lock. Later tokens are above any that can still
    /// be made out in the damaged record, above the floor, and above the wall time in microseconds. The
    /// last token of all, 2^53 − 1, is taken for part of the damage.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, the repair may still take effect. It is safe to repeat.
    pub async fn repair(&self, name: &str) -> Result<Repaired, Error> {
        self.client.repair(parse_name(name)?).await
    }

    /// Starts a cleanup of every lock whose name begins with `prefix`.
    pub fn cleanup(&self, prefix: &str) -> Cleanup {
        Cleanup::of_prefix(Arc::clone(&self.client), prefix)
    }

    /// Starts a cleanup of one lock.
    pub fn delete(&self, name: &str) -> Cleanup {
        Cleanup::of_name(Arc::clone(&self.client), name)
    }

    /// Tests the store's conditional writes and deletes on a scratch key, and examines its permissions
    /// and settings.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the scratch key may be left behind.
    pub async fn diagnose(&self) -> Result<Diagnosis, Error> {
        let (diagnosis, failure) = self.examine().await;
        failure.map_or(Ok(diagnosis), Err)
    }

    /// As [`Self::diagnose`], but if the test of writes fails, returns all else that could be learned
    /// beside that error. `conditional_writes` and `safe_deletes` are then false.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the scratch key may be left behind.
    pub async fn examine(&self) -> (Diagnosis, Option<Error>) {
        self.context().examine().await
    }
}
