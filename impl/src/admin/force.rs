//! What an operator does to a lock that somebody else holds, or whose record is damaged.

use std::sync::Arc;

use leasehold_protocol::{Admin, AdminOp, Answer, Name, Outcome};

use super::status::ClaimInfo;
use crate::runtime::Client;
use crate::types::Error;

/// What [`Locker::repair`](crate::Locker::repair) overwrote. Both are false if nothing was damaged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Repaired {
    /// Whether it overwrote the lock's record.
    pub record: bool,
    /// Whether it overwrote the *floor*, the one extra record that keeps tokens rising after a
    /// lock's record is deleted.
    pub floor: bool,
}

impl Client {
    /// Revokes, removes or cancels claims, and returns them.
    pub(crate) async fn force(self: &Arc<Self>, admin: Admin) -> Result<Vec<ClaimInfo>, Error> {
        let Answer::Concluded(Outcome::Forced(holders)) = self.administer(admin).await? else {
            return Ok(Vec::new());
        };
        let wall = self.context.host.now().wall.into();
        Ok(holders.iter().map(|claim| ClaimInfo::new(claim, None, wall)).collect())
    }

    pub(crate) async fn repair(self: &Arc<Self>, name: Name) -> Result<Repaired, Error> {
        let mended = Answer::Concluded(Outcome::Repaired(true));
        let floor =
            self.administer(Admin::new(name.clone(), AdminOp::RepairFloor)).await? == mended;
        let record = self.administer(Admin::new(name, AdminOp::Repair)).await? == mended;
        Ok(Repaired { record, floor })
    }
}
