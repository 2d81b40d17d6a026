//! How a claim learns that an operator has ended it, and why (rule 4).

use std::time::Duration;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Claim, ClaimId, Record, Token, Writer, encode};
use crate::WallTime;

/// How long a notice stays once its claim has gone. A waiter that is evicted, and paused for longer, misses
/// its cancellation.
const KEPT_FOR: Duration = Duration::from_secs(3600);
/// Notices share a record's header, so the oldest go when they total more than this.
const MAX_BYTES: usize = 6_000;

/// Who ended a claim by force, and why.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Forced {
    /// A label for people.
    pub by: SmolStr,
    /// Free text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<SmolStr>,
}

/// Stays in the record after the claims that it is about have gone. No safety decision reads it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Notice {
    /// The one claim that it is about, if not all.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<ClaimId>,
    /// It is about the holders with tokens up to this.
    token: Token,
    /// The claim of this writer's is not to queue again.
    #[serde(skip_serializing_if = "Option::is_none")]
    cancels: Option<Writer>,
    #[serde(flatten)]
    forced: Forced,
    until: WallTime,
}

impl Notice {
    pub(super) fn is_for_holder(&self, id: &ClaimId) -> bool {
        self.cancels.is_none() && self.id.as_ref() == Some(id)
    }
}

impl Record {
    /// Who forced out the holder that was granted `token`, if the record still knows.
    pub fn forced(&self, id: &ClaimId, token: Token) -> Option<&Forced> {
        let concerns =
            |it: &&Notice| token <= it.token && it.id.as_ref().is_none_or(|only| only == id);
        self.notices.iter().rfind(concerns).map(|notice| &notice.forced)
    }

    /// Who removed the detached claim with this id, if a break did.
    pub(crate) fn removed_by(&self, id: &ClaimId) -> Option<&Forced> {
        self.notices.iter().find(|notice| notice.is_for_holder(id)).map(|notice| &notice.forced)
    }

    /// Who cancelled this writer's claim, if anyone has.
    pub fn cancelled(&self, id: &ClaimId, writer: Writer) -> Option<&Forced> {
        let concerns = |it: &&Notice| it.cancels == Some(writer) && it.id.as_ref() == Some(id);
        self.notices.iter().find(concerns).map(|notice| &notice.forced)
    }

    /// Who forced out or cancelled a claim that is still in the record.
    pub fn notice_for(&self, claim: &Claim) -> Option<&Forced> {
        let as_holder = || self.forced(&claim.id, claim.first_token().filter(|_| claim.revoked)?);
        self.cancelled(&claim.id, claim.heartbeat.writer).or_else(as_holder)
    }

    pub(crate) fn give_notice(
        &mut self,
        (id, token, cancels): (Option<ClaimId>, Token, Option<Writer>),
        forced: Forced,
        wall: WallTime,
    ) {
        self.notices.insert(0, Notice { id, token, cancels, forced, until: wall.plus(KEPT_FOR) });
        while self.notices.len() > 1 && encode(&self.notices).len() > MAX_BYTES {
            self.notices.pop();
        }
    }

    pub(crate) fn drop_old_notices(&mut self, wall: WallTime) {
        let is_unheard = |notice: &Notice| {
            let is_about = |claim: &Claim| match &notice.id {
                Some(id) => claim.id == *id,
                None => claim.first_token().is_some_and(|token| token <= notice.token),
            };
            self.claims.iter().any(|claim| claim.revoked && is_about(claim))
        };
        self.notices.retain(|notice| wall < notice.until || is_unheard(notice));
    }
}
