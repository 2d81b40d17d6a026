use leasehold_protocol::{Admin, AdminOp, Forced};

use super::Locker;
use super::settings::parse_id;
use crate::admin::ClaimInfo;
use crate::types::{Error, parse_name, require};

const MAX_REASON_BYTES: usize = 512;

/// A request to take a lock away from its holders. [`Locker::force`] makes one, and
/// [`run`](Self::run) sends it.
///
/// By default the holders are *revoked*: they are told who asked, and can no longer renew their
/// leases. The lock is free once they release it, and at the latest when their leases run out. So
/// two holders never overlap, and no guarantee is given up.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), leasehold::Error> {
/// # let locks = leasehold::Locker::connect("memory://").await?;
/// let guard = locks.lock("deploy").acquire().await?;
/// locks.force("deploy").reason("stuck since 3 a.m.").run().await?;
///
/// guard.revoked().await;
/// assert_eq!(guard.forced().unwrap().reason.unwrap(), "stuck since 3 a.m.");
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is released until this is run"]
pub struct Force {
    locker: Locker,
    name: String,
    id: Option<String>,
    reason: Option<String>,
    breaks: bool,
}

impl Force {
    pub(super) fn new(locker: Locker, name: &str, id: Option<&str>) -> Self {
        Self {
            locker,
            name: name.to_owned(),
            id: id.map(str::to_owned),
            reason: None,
            breaks: false,
        }
    }

    /// Affects only the holder or waiter with this id. If that is a waiter, its call fails with
    /// [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled).
    pub fn id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Says why, in one line of up to 512 bytes. The holder is told, and the lock's history records
    /// it.
    pub fn reason(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    /// Breaks the lock: removes the holders at once, as [`Locker::break_lock`] does.
    ///
    /// **This gives up mutual exclusion**, since a removed holder may still be working when the
    /// next one starts.
    pub fn now(self) -> Self {
        Self { breaks: true, ..self }
    }

    /// Carries out the forced release. Returns the holders or the waiter that it applied to, as it
    /// found them.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled or fails, it may still take effect, but never on the holders' successors.
    pub async fn run(self) -> Result<Vec<ClaimInfo>, Error> {
        let reason = self.reason.as_deref().map(str::trim).filter(|reason| !reason.is_empty());
        require!(
            reason.is_none_or(|it| it.len() <= MAX_REASON_BYTES && !it.contains(char::is_control)),
            "a reason must be one line of at most {MAX_REASON_BYTES} bytes, with no control characters"
        );
        let id = self.id.as_deref().map(parse_id).transpose()?;
        let operation = if self.breaks { AdminOp::Break(id) } else { AdminOp::Revoke(id) };
        self.locker.client.force(self.locker.signed(&self.name, operation, reason)?).await
    }
}

impl Locker {
    /// An operation that says who is behind it.
    pub(super) fn signed(
        &self,
        name: &str,
        operation: AdminOp,
        reason: Option<&str>,
    ) -> Result<Admin, Error> {
        let label = self.defaults.terms.label.as_deref();
        let by = label.map(|label| format!("{}@{}", label.owner, label.host)).unwrap_or_default();
        let forced = Some(Forced { by: by.into(), reason: reason.map(Into::into) });
        Ok(Admin { forced, ..Admin::new(parse_name(name)?, operation) })
    }
}
