//! Work on a record by a client that has no claim in it.

use std::time::Duration;

use super::Decline;
use super::draft::Draft;
use super::lease::Lease;
use super::seek::find_detached;
use super::watch::Suspects;
use crate::{Claim, ClaimId, ConfirmedFloor, Drift, Record, Tenure, Token, WallTime, Writer};

/// What a [`Core`](super::Core) can be sent to do, instead of holding claims.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Errand {
    /// Give a detached claim a new lease.
    Renew {
        /// The claim.
        id: ClaimId,
        /// The new lease, or else as long as its last.
        lease: Option<Duration>,
        /// How much faster than this client's clock any other may run.
        max_drift: Drift,
    },
    /// Remove a detached claim.
    Release(ClaimId),
    /// Revoke the present holders, or only this one.
    Revoke(Option<ClaimId>),
    /// Remove the present holders, or only this one, at once. This gives up Exclusion (rule 4).
    Break(Option<ClaimId>),
    /// Evict dead claims until there are no claims at all.
    AwaitFree,
    /// Evict the claims that look dead and prove to be, and then offer a free record for deletion.
    Sweep,
}

/// What an [`Errand`] came to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// The detached claim has this token, and can be relied on for this long.
    Renewed(Token, Duration),
    /// The detached claim is gone, and was valid to the end.
    Released,
    /// The detached claim had run out, or been revoked or evicted.
    Lost,
    /// There is no such detached claim.
    NotHeld,
    /// These holders, as first seen, have been revoked or removed.
    Forced(Vec<Claim>),
    /// The record has no claims, and this last token. A sweep goes on if it is given a floor.
    Free(Token),
    /// There is no record, or no longer one.
    Absent,
    /// The record is in use.
    InUse,
}

/// An errand under way.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Mission {
    errand: Errand,
    /// The holders that it is about, fixed at first sight so that no retry touches a successor.
    targets: Option<Vec<Claim>>,
    suspects: Suspects,
    pub(super) lease: Lease,
    floor: Option<ConfirmedFloor>,
    pub(crate) concluded: bool,
}

impl Mission {
    pub(super) fn new(errand: Errand) -> Self {
        let (suspects, lease) = Default::default();
        Self { errand, targets: None, suspects, lease, floor: None, concluded: false }
    }

    /// Whether it waits on other clients, and evicts them when they prove dead.
    pub(crate) fn watches(&self) -> bool {
        matches!(self.errand, Errand::AwaitFree | Errand::Sweep) && !self.concluded
    }

    pub(super) fn confirm_floor(&mut self, floor: ConfirmedFloor) {
        if matches!(self.errand, Errand::Sweep) {
            (self.floor, self.concluded) = (Some(floor), false);
        }
    }

    /// A record may go only when the floor has taken over its last token (rule 5).
    pub(super) fn may_delete(&self, record: &Record) -> bool {
        record.claims.is_empty() && self.floor.is_some_and(|floor| floor.0 >= record.token)
    }

    pub(super) fn edit(&mut self, draft: &mut Draft) {
        for target in self.targets.iter().flatten() {
            let Some(claim) = draft.record.claim_mut(&target.id) else { continue };
            if claim.token != target.token {
                continue;
            }
            let detached = claim.tenure == Tenure::Detached;
            match self.errand {
                Errand::Renew { lease, max_drift, .. } if detached && !claim.revoked => {
                    (claim.beat, claim.stamp) = (draft.beat, draft.wall);
                    claim.lease = lease.unwrap_or(claim.lease);
                    self.lease.offer(claim, max_drift);
                }
                Errand::Release(_) if detached && claim.is_overdue(draft.wall) => {
                    draft.record.oust(&target.id)
                }
                Errand::Release(_) if detached => drop(draft.record.release(&target.id)),
                Errand::Revoke(_) => claim.revoked = true,
                Errand::Break(_) => draft.record.oust(&target.id),
                _ => {}
            }
        }
    }

    /// Takes in a view, and says whether that ends the errand.
    pub(super) fn observe(
        &mut self,
        stored: Option<&Record>,
        changed: bool,
        writer: Writer,
        wall: WallTime,
    ) -> Option<Outcome> {
        let absent = Record::default();
        let record = stored.unwrap_or(&absent);
        let targets = self.targets.get_or_insert_with(|| self.errand.targets(record));
        let mut present = record
            .holders()
            .filter(|holder| targets.iter().any(|target| target.token == holder.token));
        match &self.errand {
            Errand::Renew { id, .. } => {
                let claim = present.next();
                let own_beat = claim.filter(|claim| claim.beat.writer == writer);
                self.lease.observe(own_beat.map(|claim| claim.beat.count), changed);
                match (claim.and_then(|claim| claim.token), find_detached(record, id, wall)) {
                    (Some(token), _) if !self.lease.left().is_zero() => {
                        Some(Outcome::Renewed(token, self.lease.left()))
                    }
                    (Some(_), Ok(_)) => None,
                    (_, Err(Decline::Lost)) => Some(Outcome::Lost),
                    _ => Some(Outcome::NotHeld),
                }
            }
            Errand::Release(id) => match present.next() {
                Some(claim) => (claim.tenure != Tenure::Detached).then_some(Outcome::NotHeld),
                None if record.ousted.contains(id) => Some(Outcome::Lost),
                None if targets.is_empty() => Some(Outcome::NotHeld),
                None => Some(Outcome::Released),
            },
            Errand::Revoke(_) => {
                present.all(|claim| claim.revoked).then(|| Outcome::Forced(targets.clone()))
            }
            Errand::Break(_) => present.next().is_none().then(|| Outcome::Forced(targets.clone())),
            Errand::AwaitFree => record.claims.is_empty().then_some(Outcome::Free(record.token)),
            Errand::Sweep if stored.is_none() => Some(Outcome::Absent),
            Errand::Sweep => self.sweep(record, wall),
        }
    }

    fn sweep(&mut self, record: &Record, wall: WallTime) -> Option<Outcome> {
        if self.floor.is_some() {
            return (!self.may_delete(record)).then_some(Outcome::InUse);
        }
        if record.claims.is_empty() {
            return Some(Outcome::Free(record.token));
        }
        self.suspects.observe(&record.claims, wall);
        let may_be_dead = |claim| self.suspects.contains(claim) || claim.has_expired(wall);
        (!record.claims.iter().any(may_be_dead)).then_some(Outcome::InUse)
    }
}

impl Errand {
    fn targets(&self, record: &Record) -> Vec<Claim> {
        let chosen = record.holders().filter(|holder| match self {
            Self::Renew { id, .. } | Self::Release(id) => holder.id == *id,
            Self::Revoke(only) | Self::Break(only) => {
                only.as_ref().is_none_or(|id| holder.id == *id)
            }
            Self::AwaitFree | Self::Sweep => false,
        });
        chosen.cloned().collect()
    }
}
