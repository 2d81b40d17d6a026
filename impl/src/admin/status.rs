//! Looking at locks without taking them. Whatever a look shows may have changed by the time it returns.

use std::time::{Duration, SystemTime};

use leasehold_protocol::{Claim, Name, Record, Tenure, WallTime};

use crate::runtime::Context;
use crate::types::{Error, Forced, Mode, Token};

/// Who holds a lock and who waits for it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The lock's name.
    pub name: String,
    /// Where its record is, as the store's own tools would name it.
    pub key: String,
    /// Whether anyone holds it. A holder whose lease has run out by the wall clock still counts,
    /// since a clock may just be wrong. It stops counting only if it set `max_skew`, and that much
    /// more time has passed.
    pub locked: bool,
    /// Who holds it.
    pub holders: Vec<ClaimInfo>,
    /// Who waits for it, in the order of their turn. A `Locker` with many waiting tasks queues some
    /// of them in its own process, and those are not shown.
    pub waiters: Vec<ClaimInfo>,
    /// Whether it has a record. A name that was never used, or was cleaned up, has none.
    pub exists: bool,
    /// Whether the last holder went without releasing, as in a crash, and nobody has had the lock
    /// since.
    pub unclean: bool,
    /// When the record was last written, by its writer's wall clock.
    pub updated_at: Option<SystemTime>,
}

/// A *claim*: one holder of a lock, or one waiter for it. Its times are by the wall clock of its
/// own host.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClaimInfo {
    /// The id of this hold or wait.
    pub id: String,
    /// Who it is, as a label for people; the user's name by default.
    pub owner: String,
    /// The host that it was made on.
    pub host: String,
    /// The process that made it.
    pub pid: u32,
    /// The free text that it gave as its `tag`.
    pub tag: Option<String>,
    /// Whether it is exclusive, shared, or for permits of a semaphore.
    pub mode: Mode,
    /// Its priority in the queue. Higher goes first.
    pub priority: i32,
    /// A holder's fencing token.
    pub token: Option<Token>,
    /// Its lease (TTL): how long it lasts without a renewal.
    pub lease: Duration,
    /// When a holder got the lock, or a waiter joined the queue.
    pub since: SystemTime,
    /// When it was last renewed.
    pub renewed_at: SystemTime,
    /// When its lease runs out, unless it is renewed again.
    pub expires_at: SystemTime,
    /// Whether `expires_at` has passed on this host's clock. That suggests that it is dead, but
    /// does not prove it, since clocks can differ.
    pub overdue: bool,
    /// It has been asked to leave, and cannot renew.
    pub revoked: bool,
    /// Who revoked or cancelled it, and why, if an operator did.
    pub forced: Option<Forced>,
    /// It holds shared, and waits for the other holders to leave so as to become exclusive.
    pub upgrading: bool,
    /// It is a detached lease: no process renews it, and whoever has its id controls it.
    pub detached: bool,
    /// It has been released, but keeps the lock taken until its `hold_at_least` has passed.
    pub lingering: bool,
    /// The `max_skew` that it set: how much the hosts' wall clocks may differ. `None` if it does
    /// not trust them.
    pub max_skew: Option<Duration>,
}

impl Context {
    pub(crate) async fn status(&self, name: &Name) -> Result<Status, Error> {
        let stored = self.read_record(name).await?;
        Ok(Status::new(self, name, stored.as_ref().map(|(record, _)| record)))
    }

    pub(crate) fn obstacle_status(&self) -> Option<Status> {
        let (name, record) = self.last_obstacle().clone()?;
        Some(Status::new(self, &name, Some(&record)))
    }
}

impl Status {
    pub(super) fn new(context: &Context, name: &Name, stored: Option<&Record>) -> Self {
        let absent = Record::default();
        let record = stored.unwrap_or(&absent);
        let wall = context.host.now().wall.into();
        Self {
            name: name.to_string(),
            key: context.store.locate(&name.key()),
            locked: record.holders().any(|claim| !claim.has_expired(wall)),
            holders: record.holders().map(|claim| ClaimInfo::new(claim, stored, wall)).collect(),
            waiters: record.waiters().map(|claim| ClaimInfo::new(claim, stored, wall)).collect(),
            exists: stored.is_some(),
            unclean: record.unclean,
            updated_at: stored.map(|record| record.updated.into()),
        }
    }

    /// Whether the two differ by more than renewals.
    pub fn differs_from(&self, other: &Self) -> bool {
        let outline = |status: &Self| {
            let claims = status.holders.iter().chain(&status.waiters).cloned();
            let (renewed_at, expires_at) = (SystemTime::UNIX_EPOCH, SystemTime::UNIX_EPOCH);
            let claims = claims.map(|claim| ClaimInfo { renewed_at, expires_at, ..claim });
            (
                status.name.clone(),
                status.locked,
                status.exists,
                status.unclean,
                claims.collect::<Vec<_>>(),
            )
        };
        outline(self) != outline(other)
    }

    /// Whether the holder with this id still has the lock: it has not released it, and its lease
    /// has not run out by this host's clock.
    pub fn is_held_by(&self, id: &str) -> bool {
        self.holders.iter().any(|claim| claim.id == id && !claim.overdue && !claim.lingering)
    }
}

impl ClaimInfo {
    pub(super) fn new(claim: &Claim, record: Option<&Record>, wall: WallTime) -> Self {
        let label = claim.label.as_deref().cloned().unwrap_or_default();
        Self {
            id: claim.id.to_string(),
            owner: label.owner.into(),
            host: label.host.into(),
            pid: label.pid,
            tag: label.tag.map(Into::into),
            mode: Mode::from_protocol(claim.mode),
            priority: claim.priority,
            token: claim.token.map(Token::new),
            lease: claim.lease,
            since: claim.since.into(),
            renewed_at: claim.stamp.into(),
            expires_at: claim.wall_deadline().into(),
            overdue: claim.is_overdue(wall),
            revoked: claim.revoked,
            forced: record.and_then(|record| record.notice_for(claim)).map(Forced::new),
            upgrading: claim.upgrading,
            detached: claim.tenure == Tenure::Detached,
            lingering: claim.tenure == Tenure::Lingering,
            max_skew: claim.max_skew,
        }
    }
}
