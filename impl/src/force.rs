//! What an operator does to a lock that somebody else holds, or whose record is damaged.

use leasehold_protocol::{Errand, FLOOR_KEY, Floor, Name, Outcome, Record};

use crate::context::Context;
use crate::error::parse_name;
use crate::settings::parse_id;
use crate::store::{Object, Written};
use crate::{ClaimInfo, Error, ErrorKind, Locker, errand};

/// What [`Locker::repair`] overwrote. Both are false if nothing was damaged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Repaired {
    /// The lock's record.
    pub record: bool,
    /// The namespace's floor, which keeps tokens rising across deletes.
    pub floor: bool,
}

impl Locker {
    /// Revokes a lock's holders, or only the one with this id, and returns them. They are told and cannot
    /// renew, so the lock is free once they leave, and at the latest when their leases run out. Every
    /// guarantee holds.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, the holders may still be revoked, but never their successors.
    pub async fn force_release(
        &self,
        name: &str,
        id: Option<&str>,
    ) -> Result<Vec<ClaimInfo>, Error> {
        self.force(name, Errand::Revoke(id.map(parse_id).transpose()?)).await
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
        self.force(name, Errand::Break(id.map(parse_id).transpose()?)).await
    }

    async fn force(&self, name: &str, errand: Errand) -> Result<Vec<ClaimInfo>, Error> {
        let Outcome::Forced(holders) =
            errand::run(&self.context, parse_name(name)?, errand).await?
        else {
            return Ok(Vec::new());
        };
        let wall = self.context.host.now().wall.into();
        Ok(holders.iter().map(|claim| ClaimInfo::new(claim, wall)).collect())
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
        let (context, name) = (&*self.context, parse_name(name)?);
        let key = name.key();
        let floor = context.repair(FLOOR_KEY, |object| context.mended_floor(object)).await?;
        let record = context
            .repair(&key, |object| async { Ok(context.mended_record(&name, &key, object)) })
            .await?;
        Ok(Repaired { record, floor })
    }
}

impl Context {
    /// Replaces what `key` holds with what `mend` makes of it, for as long as that is anything.
    async fn repair<F>(&self, key: &str, mend: impl Fn(Object) -> F) -> Result<bool, Error>
    where
        F: Future<Output = Result<Option<Vec<u8>>, Error>>,
    {
        let found_damage = std::sync::atomic::AtomicBool::new(false);
        let attempt = || async {
            let Some(object) = self.store.read(key).await? else { return Ok(()) };
            let version = object.version.clone();
            let Some(body) = mend(object).await? else { return Ok(()) };
            found_damage.store(true, std::sync::atomic::Ordering::Relaxed);
            match self.store.write(key, body.into(), Some(&version)).await? {
                Written::Applied(_) => Ok(()),
                _ => Err(Error::new(ErrorKind::Unavailable, "the record keeps changing")),
            }
        };
        self.persist(self.probe_timeout(), attempt).await?;
        Ok(found_damage.into_inner())
    }

    fn mended_record(&self, name: &Name, key: &str, object: Object) -> Option<Vec<u8>> {
        self.decode(name, key, &object).err()?;
        Some(
            Record::repaired(&object.body, self.host.now().wall.into())
                .encode(name, self.host.random()),
        )
    }

    async fn mended_floor(&self, object: Object) -> Result<Option<Vec<u8>>, Error> {
        if Floor::decode(&object.body).is_ok() {
            return Ok(None);
        }
        let safe_deletes = self.require_conditions().await?.safe_deletes;
        Ok(Some(
            Floor::repaired(&object.body, safe_deletes, self.host.now().wall.into())
                .encode(self.host.random()),
        ))
    }
}
