//! Work on a record by a client that has no claim in it.

use std::sync::Arc;
use std::time::Duration;

use super::draft::Draft;
use super::lease::{Lease, Sight};
use super::waiter::find_detached;
use super::watch::Suspects;
use super::{Decline, Request};
use crate::{
    Claim, ClaimId, ConfirmedFloor, Drift, Forced, Label, Record, Tenure, Token, WallTime, Writer,
};

/// What a [`Core`](super::Core) can be sent to do, instead of holding claims.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AdminOp {
    /// Give a detached claim a new lease.
    Renew {
        /// The claim.
        id: ClaimId,
        /// The new lease, or else as long as its last.
        lease: Option<Duration>,
        /// How much faster than this client's clock any other may run.
        max_drift: Drift,
        /// Who renews it, if that is to show. A tag or password that this lacks stays as it was.
        label: Option<Arc<Label>>,
    },
    /// Remove a detached claim, or cancel one that waits to be detached.
    Release(ClaimId),
    /// Revoke the present holders, or only this claim. A waiter is cancelled.
    Revoke(Option<ClaimId>),
    /// Remove the present holders, or only this one, at once. This gives up Exclusion (rule 4).
    Break(Option<ClaimId>),
    /// Evict dead claims until there are no claims at all.
    AwaitFree,
    /// Evict the claims that look dead and prove to be, and then offer a free record for deletion.
    Sweep,
    /// Only read the record.
    Read,
    /// Overwrite the record, if it is damaged (rule 10).
    Repair,
    /// Overwrite the floor, if it is damaged.
    RepairFloor,
}

/// What an [`AdminOp`] came to.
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
    /// These claims, as first seen, have been revoked, removed or cancelled.
    Forced(Vec<Claim>),
    /// The record has no claims, and this last token. A sweep goes on if it is given a floor.
    Free(Token),
    /// There is no record.
    Absent,
    /// The record was free, and is gone.
    Deleted,
    /// The record is free, and stays, since this store cannot delete safely.
    UnsafeDeletes,
    /// The record is in use.
    InUse,
    /// The record as it was read, if there is one.
    Read(Option<Arc<Record>>),
    /// Nothing is damaged any more. Says whether anything was.
    Repaired(bool),
}

/// An admin operation under way.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AdminState {
    pub(crate) operation: AdminOp,
    /// Who is behind it. Without that, it leaves no notice, and so cancels nobody.
    pub(crate) forced: Option<Forced>,
    /// The claims that it is about, fixed at first sight so that no retry touches a successor.
    pub(crate) targets: Option<Vec<Claim>>,
    /// Those of a break that left before it landed. Its notice may seem to cover them too.
    pub(crate) escaped: Vec<ClaimId>,
    suspects: Suspects,
    pub(super) lease: Lease,
    floor: Option<ConfirmedFloor>,
    found_damage: bool,
    /// It is a sweep that nobody asked for, so it leaves the news of an unclean end for the next holder.
    pub(super) keeps_news: bool,
    pub(crate) concluded: bool,
}

impl AdminState {
    pub(super) fn new(operation: AdminOp) -> Self {
        let (suspects, lease) = Default::default();
        Self {
            operation,
            forced: None,
            targets: None,
            escaped: Vec::new(),
            suspects,
            lease,
            floor: None,
            found_damage: false,
            keeps_news: false,
            concluded: false,
        }
    }

    /// Whether it waits on other clients, and evicts them when they prove dead.
    pub(crate) fn watches(&self) -> bool {
        matches!(self.operation, AdminOp::AwaitFree | AdminOp::Sweep) && !self.concluded
    }

    pub(super) fn confirm_floor(&mut self, floor: ConfirmedFloor) {
        if matches!(self.operation, AdminOp::Sweep) {
            (self.floor, self.concluded) = (Some(floor), false);
        }
    }

    pub(super) fn floor_change(&self, view: Option<&Arc<Record>>) -> Option<Request> {
        match self.operation {
            AdminOp::RepairFloor if !self.concluded => Some(Request::RepairFloor),
            AdminOp::Sweep if self.floor.is_none() => view
                .filter(|record| record.claims.is_empty())
                .map(|record| Request::RaiseFloor(record.token)),
            _ => None,
        }
    }

    /// Returns whether it is to overwrite the damage.
    pub(super) fn note_damage(&mut self) -> bool {
        self.found_damage = self.operation == AdminOp::Repair;
        self.found_damage
    }

    /// The first sound view ends a repair, so until then any view is a replacement to write.
    pub(super) fn is_repairing(&self) -> bool {
        self.found_damage && !self.concluded
    }

    /// A record may go only when the floor has taken over its last token (rule 5).
    pub(super) fn may_delete(&self, record: &Record) -> bool {
        let covers = |ConfirmedFloor(token, epoch)| token >= record.token && epoch == record.epoch;
        let has_news = self.keeps_news && record.unclean;
        record.claims.is_empty() && !has_news && self.floor.is_some_and(covers)
    }

    /// Whether it means this target's call to give up, and not to queue again.
    fn cancels(&self, target: &Claim) -> bool {
        let detaches = target.tenure == Tenure::Attached
            && target.label.as_ref().is_some_and(|label| label.detaches);
        self.forced.is_some()
            && match self.operation {
                AdminOp::Release(_) => detaches,
                AdminOp::Revoke(Some(_)) | AdminOp::Break(Some(_)) => detaches || !target.holds(),
                _ => false,
            }
    }

    /// A target as it is now. One that was still queueing may since have been granted.
    fn find<'a>(&self, target: &Claim, record: &'a Record) -> Option<&'a Claim> {
        record.claim(&target.id).filter(|claim| match self.cancels(target) {
            true => claim.heartbeat.writer == target.heartbeat.writer,
            false => claim.first_token() == target.first_token(),
        })
    }

    pub(super) fn edit(&mut self, draft: &mut Draft) {
        // The highest token of those whom it forces out or cancels, if there are any.
        let mut reach = None;
        for target in self.targets.iter().flatten() {
            let (is_there, cancels) =
                (self.find(target, &draft.record).is_some(), self.cancels(target));
            let Some(claim) = draft.record.claim_mut(&target.id).filter(|_| is_there) else {
                continue;
            };
            let detached = claim.tenure == Tenure::Detached;
            if matches!(self.operation, AdminOp::Revoke(_) | AdminOp::Break(_))
                || (cancels && !detached)
            {
                reach = reach.max(Some(claim.token.unwrap_or_default()));
            }
            match self.operation {
                AdminOp::Renew { lease, max_drift, ref label, .. }
                    if detached && !claim.revoked =>
                {
                    (claim.heartbeat, claim.stamp) = (draft.heartbeat, draft.wall);
                    claim.lease = lease.unwrap_or(claim.lease);
                    if let Some(label) = label {
                        claim.label = Some(Arc::new(relabelled(claim, label)));
                    }
                    self.lease.offer(claim, max_drift);
                }
                AdminOp::Release(_) if detached && claim.is_overdue(draft.wall) => {
                    draft.record.evict(&target.id)
                }
                AdminOp::Release(_) if detached => drop(draft.record.release(&target.id)),
                AdminOp::Break(_) if claim.holds() => draft.record.evict(&target.id),
                AdminOp::Release(_) if cancels => claim.revoked = true,
                AdminOp::Revoke(_) | AdminOp::Break(_) => claim.revoked = true,
                _ => {}
            }
        }
        if let Some((token, forced)) = reach.zip(self.forced.clone()) {
            let only = if let Some([only]) = self.targets.as_deref() { Some(only) } else { None };
            let cancels = only.filter(|it| self.cancels(it)).map(|it| it.heartbeat.writer);
            draft.record.give_notice(
                (only.map(|it| it.id.clone()), token, cancels),
                forced,
                draft.wall,
            );
        }
    }

    /// Takes in a view, and says whether that ends the admin operation.
    pub(super) fn observe(
        &mut self,
        stored: Option<&Arc<Record>>,
        sight: Sight,
        writer: Writer,
        wall: WallTime,
    ) -> Option<Outcome> {
        let absent = Record::default();
        let record = stored.map_or(&absent, Arc::as_ref);
        let targets = self.note_targets(record);
        let present: Vec<_> = targets.iter().filter_map(|it| self.find(it, record)).collect();
        let is_told =
            |target: &Claim| record.cancelled(&target.id, target.heartbeat.writer).is_some();
        let cancelled = targets.iter().find(|target| self.cancels(target));
        if cancelled.is_some_and(|target| !present.is_empty() && !is_told(target)) {
            return None;
        }
        let (is_cancelled, mut present) = (cancelled.is_some_and(is_told), present.into_iter());
        match &self.operation {
            AdminOp::Renew { id, .. } => {
                let claim = present.next();
                let local_heartbeat = claim.filter(|claim| claim.heartbeat.writer == writer);
                self.lease.observe(local_heartbeat.map(|claim| claim.heartbeat.count), sight);
                match (claim.and_then(|claim| claim.token), find_detached(record, id, wall)) {
                    (Some(token), _) if !self.lease.left().is_zero() => {
                        Some(Outcome::Renewed(token, self.lease.left()))
                    }
                    (Some(_), Ok(_)) => None,
                    (_, Err(Decline::Lost)) => Some(Outcome::Lost),
                    _ => Some(Outcome::NotHeld),
                }
            }
            AdminOp::Release(_) if is_cancelled => Some(Outcome::Forced(targets)),
            AdminOp::Release(id) => match present.next() {
                Some(claim) => (claim.tenure != Tenure::Detached).then_some(Outcome::NotHeld),
                None if record.evicted.contains(id) => Some(Outcome::Lost),
                None if targets.is_empty() => Some(Outcome::NotHeld),
                None => Some(Outcome::Released),
            },
            AdminOp::Revoke(_) => (is_cancelled || present.all(|claim| claim.revoked))
                .then_some(Outcome::Forced(targets)),
            AdminOp::Break(_) => (!present.any(Claim::holds)).then_some(Outcome::Forced(targets)),
            AdminOp::AwaitFree => record.claims.is_empty().then_some(Outcome::Free(record.token)),
            AdminOp::Sweep if stored.is_none() => {
                Some(if self.floor.is_some() { Outcome::Deleted } else { Outcome::Absent })
            }
            AdminOp::Sweep => self.sweep(record, wall),
            AdminOp::Read => Some(Outcome::Read(stored.cloned())),
            AdminOp::Repair => Some(Outcome::Repaired(self.found_damage)),
            AdminOp::RepairFloor => None,
        }
    }

    /// One that has been detached since it was first seen has no process left to record its end, so it
    /// counts as the lease that it now is.
    fn note_targets(&mut self, record: &Record) -> Vec<Claim> {
        let first_sight = || record.claims.iter().filter(|it| self.is_about(it)).cloned().collect();
        let mut targets = self.targets.clone().unwrap_or_else(first_sight);
        for target in targets.iter_mut().filter(|it| it.tenure == Tenure::Attached) {
            let now = self.find(target, record);
            if let Some(lease) = now.filter(|it| it.tenure == Tenure::Detached && !it.revoked) {
                target.clone_from(lease);
            }
        }
        for target in targets.iter().filter(|_| matches!(self.operation, AdminOp::Break(_))) {
            let is_noticed = target.token.is_some_and(|it| record.forced(&target.id, it).is_some());
            if self.find(target, record).is_none()
                && !is_noticed
                && !self.escaped.contains(&target.id)
            {
                self.escaped.push(target.id.clone());
            }
        }
        self.targets.insert(targets).clone()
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

    fn is_about(&self, claim: &Claim) -> bool {
        let is_named = match &self.operation {
            AdminOp::Renew { id, .. } | AdminOp::Release(id) => claim.id == *id,
            AdminOp::Revoke(only) | AdminOp::Break(only) => {
                only.as_ref().is_none_or(|id| claim.id == *id)
            }
            _ => false,
        };
        is_named && (claim.holds() || self.cancels(claim))
    }
}

fn relabelled(claim: &Claim, new: &Label) -> Label {
    let old = claim.label.as_deref().cloned().unwrap_or_default();
    Label {
        tag: new.tag.clone().or(old.tag),
        password: new.password.clone().or(old.password),
        holding: Vec::new(),
        history: old.history,
        unknown: old.unknown,
        ..new.clone()
    }
}
