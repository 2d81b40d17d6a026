//! The edits that this client's own claims make to a record.

use std::time::Duration;

use super::own::{Own, Stage};
use super::seek::{Seek, find_detached};
use super::{Intent, Parting};
use crate::{Beat, Claim, DEFAULT_MAX_SKEW, Record, Tenure, WallTime};

/// The record that the next write would store.
pub(super) struct Draft {
    pub(super) record: Record,
    /// The beat that the write carries, for however many claims.
    pub(super) beat: Beat,
    pub(super) wall: WallTime,
    pub(super) write_interval: Duration,
}

impl Draft {
    /// Takes a leaving claim out, or leaves it behind with no process.
    pub(super) fn part(&mut self, own: &Own) {
        let Stage::Leaving { parting, .. } = own.stage else { return };
        let Some(claim) = self.record.claim_mut(&own.id).filter(|_| own.listed) else { return };
        match (own.stay().filter(|_| !claim.revoked), parting) {
            (Some((tenure, lease)), _) => {
                let max_skew = own.terms.max_skew.or(Some(DEFAULT_MAX_SKEW));
                (claim.beat, claim.stamp) = (self.beat, self.wall);
                (claim.tenure, claim.lease, claim.max_skew) = (tenure, lease, max_skew);
            }
            (None, Parting::Withdraw) => self.record.withdraw(&own.id),
            (None, Parting::Abandon) => self.record.oust(&own.id),
            (None, Parting::Release | Parting::Detach(_)) => drop(self.record.release(&own.id)),
        }
    }

    /// Gives a claim the write's beat, unless it has been revoked (rule 4).
    pub(super) fn renew(&mut self, own: &Own) {
        let Some(claim) = self.record.claim_mut(&own.id).filter(|claim| !claim.revoked) else {
            return;
        };
        let timing = own.terms.timing;
        (claim.beat, claim.stamp) = (self.beat, self.wall);
        (claim.lease, claim.renew_every) = (timing.lease, timing.renew_every);
    }

    /// Puts a claim that has no guard yet where its intent allows.
    pub(super) fn seek(&mut self, own: &Own, seek: &Seek) {
        let mut newcomer = own.as_newcomer(self.beat, self.wall);
        match seek.intent {
            Intent::Wait => {
                // Revoked before its caller saw a guard, so it can simply queue again.
                if own.listed && self.record.claim(&own.id).is_some_and(|claim| claim.revoked) {
                    self.record.withdraw(&own.id);
                }
                if !self.record.claim(&own.id).is_some_and(Claim::holds) {
                    newcomer.takeover = self.revoke_for(own, seek);
                }
                self.queue(own, newcomer);
            }
            _ if own.listed => {}
            Intent::Try | Intent::Once => {
                if self.record.grants_at_once(&newcomer, self.write_interval) {
                    self.record.join_if_room(newcomer, self.write_interval);
                }
            }
            Intent::Resume => self.resume(newcomer),
        }
    }

    /// Revokes the holders in the way, if this claim may (rule 4). Returns whether it takes over.
    fn revoke_for(&mut self, own: &Own, seek: &Seek) -> bool {
        let known = seek.passwords_known.as_deref().unwrap_or_default();
        let knows_password =
            |holder: &Claim| holder.token.is_some_and(|token| known.contains(&token));
        let outranks = |holder: &Claim| own.terms.preempt && holder.priority < own.terms.priority;
        let takeover = self.record.holders().any(knows_password);
        let made_way = (takeover || own.terms.preempt)
            && self
                .record
                .make_way(own.terms.mode, |holder| knows_password(holder) || outranks(holder));
        takeover && made_way
    }

    fn queue(&mut self, own: &Own, newcomer: Claim) {
        match self.record.claim(&own.id) {
            // An evicted or displaced waiter starts again at the back.
            None => self.record.join_if_room(newcomer, self.write_interval),
            Some(queued) if own.listed && newcomer.takeover && !queued.takeover => {
                self.record.withdraw(&own.id);
                self.record.join(newcomer);
            }
            Some(_) => {}
        }
    }

    /// Makes a detached claim this client's own, with the mode, rank and token that it had.
    fn resume(&mut self, newcomer: Claim) {
        if find_detached(&self.record, &newcomer.id, self.wall).is_ok()
            && let Some(claim) = self.record.claim_mut(&newcomer.id)
        {
            let Claim { mode, priority, takeover, since, token, after_unclean, .. } = *claim;
            *claim = Claim { mode, priority, takeover, since, token, after_unclean, ..newcomer };
        }
    }
}

impl Own {
    /// This claim as it would join a record.
    pub(super) fn as_newcomer(&self, beat: Beat, wall: WallTime) -> Claim {
        Claim {
            id: self.id.clone(),
            mode: self.terms.mode,
            priority: self.terms.priority,
            takeover: false,
            lease: self.terms.timing.lease,
            renew_every: self.terms.timing.renew_every,
            beat,
            stamp: wall,
            since: wall,
            max_skew: self.terms.max_skew,
            tenure: Tenure::Attached,
            revoked: false,
            token: None,
            after_unclean: false,
            label: self.terms.label.clone(),
        }
    }
}
