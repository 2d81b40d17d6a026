//! The edits that this client's own claims make to a record.

use std::sync::Arc;
use std::time::Duration;

use super::claim::{ClaimState, Grant, LocalClaim};
use super::waiter::{Waiter, find_detached};
use super::{Intent, ReleaseReason};
use crate::record::Capacity;
use crate::{Claim, DEFAULT_MAX_SKEW, Heartbeat, Record, Tenure, WallTime};

/// The record that the next write would store.
pub(super) struct Draft {
    pub(super) record: Record,
    /// The heartbeat that the write carries, for however many claims.
    pub(super) heartbeat: Heartbeat,
    pub(super) wall: WallTime,
    pub(super) capacity: Capacity,
    pub(super) round_trip: Duration,
    /// The priority of a waiter that has found no room. The client's other waiters must not take its turn.
    pub(super) left_out: Option<i32>,
}

impl Draft {
    /// Takes a leaving claim out, or leaves it behind with no process.
    pub(super) fn remove(&mut self, local: &LocalClaim) {
        let ClaimState::Leaving { reason, .. } = local.state else { return };
        let Some(claim) = self.record.claim_mut(&local.id).filter(|_| local.listed) else { return };
        match (local.stay().filter(|_| claim.holds() && !claim.revoked), reason) {
            (Some((tenure, lease)), _) => {
                // A lingering claim has no guard, so a clock that ends it early breaks no guarantee.
                let usual =
                    if tenure == Tenure::Detached { DEFAULT_MAX_SKEW } else { Duration::ZERO };
                let max_skew = local.terms.max_skew.or(Some(usual));
                (claim.heartbeat, claim.stamp) = (self.heartbeat, self.wall);
                (claim.tenure, claim.lease, claim.max_skew) = (tenure, lease, max_skew);
                claim.upgrading = false;
            }
            (None, ReleaseReason::Withdraw) => self.record.withdraw(&local.id),
            (None, ReleaseReason::Detach(_)) if local.unseen => self.record.withdraw(&local.id),
            (None, ReleaseReason::Abandon) => self.record.evict(&local.id),
            (None, ReleaseReason::Release | ReleaseReason::Detach(_)) => {
                drop(self.record.release(&local.id))
            }
        }
    }

    /// Gives a claim the write's heartbeat, unless it has been revoked (rule 4). A holder that the store
    /// has forgotten returns with its token (rule 11).
    pub(super) fn renew(&mut self, local: &LocalClaim) {
        if let (true, ClaimState::Holding(grant)) = (local.forgotten, &local.state) {
            let claim = local.as_newcomer(self.heartbeat, self.wall, self.round_trip);
            let Grant { mode, priority, since, token, first_token, .. } = *grant;
            return self.record.put_back(Claim {
                mode,
                priority,
                since,
                token: Some(token),
                upgraded_from: (first_token != token).then_some(first_token),
                ..claim
            });
        }
        let Some(claim) = self.record.claim_mut(&local.id).filter(|claim| !claim.revoked) else {
            return;
        };
        let timing = local.terms.timing;
        (claim.heartbeat, claim.stamp) = (self.heartbeat, self.wall);
        (claim.lease, claim.renew_every) = (timing.lease, timing.renew_every);
        claim.round_trip = local.declared(self.round_trip);
    }

    /// Puts a claim that has no guard yet where its intent allows.
    pub(super) fn place(&mut self, local: &LocalClaim, waiter: &Waiter) {
        let mut newcomer = local.as_newcomer(self.heartbeat, self.wall, self.round_trip);
        match waiter.intent {
            _ if waiter.is_held_back() => {}
            Intent::Wait => {
                // Revoked before its caller saw a guard, so it can simply queue again.
                if local.listed && self.record.claim(&local.id).is_some_and(|claim| claim.revoked) {
                    self.record.withdraw(&local.id);
                }
                if !self.record.claim(&local.id).is_some_and(Claim::holds) {
                    newcomer.takeover = self.revoke_for(local, waiter);
                }
                self.queue(local, newcomer);
            }
            _ if local.listed => {}
            Intent::Try | Intent::Once => {
                if self.record.grants_at_once(&newcomer, self.capacity) {
                    self.record.join_if_room(newcomer, self.capacity);
                }
            }
            Intent::Resume => self.resume(newcomer),
        }
    }

    /// Revokes the holders in the way, if this claim may (rule 4). Returns whether it takes over.
    fn revoke_for(&mut self, local: &LocalClaim, waiter: &Waiter) -> bool {
        let known = waiter.passwords_known.as_deref().unwrap_or_default();
        let knows_password =
            |holder: &Claim| holder.token.is_some_and(|token| known.contains(&token));
        let outranks =
            |holder: &Claim| local.terms.preempt && holder.priority < local.terms.priority;
        let takeover = self.record.holders().any(knows_password);
        let made_way = (takeover || local.terms.preempt)
            && self
                .record
                .make_way(local.terms.mode, |holder| knows_password(holder) || outranks(holder));
        takeover && made_way
    }

    fn queue(&mut self, local: &LocalClaim, newcomer: Claim) {
        let left_out =
            self.left_out.filter(|_| newcomer.holding().is_empty() && !newcomer.takeover);
        match self.record.claim(&local.id) {
            // An evicted or displaced waiter starts again at the back.
            None if left_out.is_some() => {}
            None => {
                let has_joined = self.record.join_if_room(newcomer, self.capacity);
                self.left_out = self.left_out.or((!has_joined).then_some(local.terms.priority));
            }
            Some(queued) if local.listed && !queued.holds() && left_out > Some(queued.priority) => {
                self.record.withdraw(&local.id)
            }
            Some(queued) if local.listed && newcomer.takeover && !queued.takeover => {
                self.record.withdraw(&local.id);
                self.record.join(newcomer);
            }
            Some(queued)
                if local.listed && !queued.holds() && queued.holding() != newcomer.holding() =>
            {
                self.record
                    .claim_mut(&local.id)
                    .into_iter()
                    .for_each(|queued| queued.label.clone_from(&newcomer.label));
            }
            Some(_) => {}
        }
    }

    /// Makes a detached claim this client's own, with the mode, rank and token that it had.
    fn resume(&mut self, mut newcomer: Claim) {
        if find_detached(&self.record, &newcomer.id, self.wall).is_ok()
            && let Some(claim) = self.record.claim_mut(&newcomer.id)
        {
            // A hold whose start is in the history must have its end there too.
            if claim.label.as_ref().is_some_and(|label| label.history) {
                Arc::make_mut(newcomer.label.get_or_insert_default()).history = true;
            }
            newcomer.upgraded_from = claim.upgraded_from;
            let Claim { mode, priority, takeover, since, token, after_unclean, .. } = *claim;
            *claim = Claim { mode, priority, takeover, since, token, after_unclean, ..newcomer };
        }
    }
}

impl LocalClaim {
    /// The round trip that it tells others of. They wait for its renewals by that, so it has a limit, and
    /// a claim that is renewed by hand declares none.
    fn declared(&self, round_trip: Duration) -> Duration {
        let millis = round_trip.min(self.terms.timing.lease / 10).as_millis() as u64;
        Duration::from_millis(if self.terms.auto_renew { millis } else { 0 })
    }

    /// This claim as it would join a record.
    pub(super) fn as_newcomer(
        &self,
        heartbeat: Heartbeat,
        wall: WallTime,
        round_trip: Duration,
    ) -> Claim {
        Claim {
            id: self.id.clone(),
            mode: self.terms.mode,
            priority: self.terms.priority,
            takeover: false,
            lease: self.terms.timing.lease,
            renew_every: self.terms.timing.renew_every,
            round_trip: self.declared(round_trip),
            heartbeat,
            stamp: wall,
            since: wall,
            max_skew: self.terms.max_skew,
            tenure: Tenure::Attached,
            revoked: false,
            token: None,
            upgrading: false,
            upgraded_from: None,
            after_unclean: false,
            label: self.terms.label.clone(),
        }
    }
}
