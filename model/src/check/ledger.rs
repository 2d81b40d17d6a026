//! What the store holds, and the guarantees that can be judged from one write to it. The judging
//! shares no code with the record's own edits.

use std::sync::Arc;

use leasehold_protocol::{Claim, ClaimId, Record, Tenure, Token};

use super::bounds::{Bounds, claim_bit, node_of};
use super::property::Property;
use super::witness::{Witness, Witnesses};

/// The record, and what only an onlooker remembers about its past.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Ledger {
    pub(super) record: Option<Arc<Record>>,
    /// The highest token ever granted.
    pub(super) highest: Token,
    /// The waiters, by rank and then in the order in which the store first showed them.
    turns: Vec<ClaimId>,
    /// The clients that have had a claim in the record, where [`Self::breaks_symmetry`] needs that.
    debuted: u8,
}

pub(super) struct Written {
    pub(super) ledger: Ledger,
    pub(super) violated: Option<Property>,
    pub(super) witnesses: Witnesses,
}

impl Ledger {
    pub(super) fn new(bounds: &Bounds) -> Self {
        let free = Record { checked: true, ..Record::default() };
        Self { record: (!bounds.starts_absent).then(|| Arc::new(free)), ..Self::default() }
    }

    pub(super) fn claims(&self) -> &[Claim] {
        self.record.as_ref().map_or(&[], |record| &record.claims)
    }

    /// The claims that need a process behind them, or that nobody was ever handed.
    pub(super) fn unreleased(&self) -> u8 {
        let claims = self.claims().iter().filter(|claim| claim.tenure != Tenure::Lingering);
        claims.fold(0, |set, claim| set | claim_bit(&claim.id))
    }

    /// Clients with one role are interchangeable, so it is enough to search the runs in which they
    /// first reach the record in the order of their nodes. Every other run mirrors one of those.
    pub(super) fn breaks_symmetry(&self, record: &Record, bounds: &Bounds) -> bool {
        record.claims.iter().map(|claim| node_of(&claim.id)).any(|node| {
            (0..node).any(|earlier| {
                bounds.roles[earlier] == bounds.roles[node] && self.debuted >> earlier & 1 == 0
            })
        })
    }

    pub(super) fn delete(&self) -> Self {
        Self { record: None, turns: Vec::new(), ..self.clone() }
    }

    /// `writer` is the node of the client whose write this is.
    pub(super) fn write(&self, record: &Arc<Record>, writer: usize, bounds: &Bounds) -> Written {
        let before = |claim: &Claim| self.claims().iter().find(|old| old.id == claim.id);
        let is_new_grant = |claim: &&Claim| {
            claim.holds() && before(claim).is_none_or(|old| old.token != claim.token)
        };

        // Everyone who waited for this write, or arrived with it.
        let mut turns: Vec<&Claim> =
            record.claims.iter().filter(|claim| !claim.holds() || is_new_grant(claim)).collect();
        let kept_turn = |claim: &Claim| {
            let same_rank = before(claim).is_some_and(|old| old.takeover == claim.takeover);
            self.turns.iter().position(|id| *id == claim.id && same_rank)
        };
        turns.sort_by_key(|claim| {
            (
                !claim.takeover,
                std::cmp::Reverse(claim.priority),
                kept_turn(claim).unwrap_or(usize::MAX),
            )
        });

        let mut violated = None;
        if turns.iter().skip_while(|claim| claim.holds()).any(|claim| claim.holds()) {
            violated = Some(Property::Order);
        }
        let mut highest = self.highest;
        for token in record.claims.iter().filter(is_new_grant).filter_map(|claim| claim.token) {
            if token <= highest {
                violated = Some(Property::Fencing);
            }
            highest = highest.max(token);
        }
        let renewing =
            record.claims.iter().filter(|claim| !claim.revoked && claim.tenure == Tenure::Attached);
        let writes_per_interval: f64 =
            renewing.map(|claim| bounds.write_interval.div_duration_f64(claim.renew_every)).sum();
        // At a tenth of the lease, a round trip leaves room for two waiters, or for one client's.
        let waiting: Vec<usize> = record.waiters().map(|claim| node_of(&claim.id)).collect();
        let is_crowded = bounds.round_trip * 10 >= bounds.lease
            && waiting.len() > 2
            && waiting.iter().any(|node| *node != waiting[0]);
        let is_too_large = bounds.most_claims.is_some_and(|most| record.claims.len() > most);
        if writes_per_interval > 0.5 || is_crowded || is_too_large {
            violated = Some(Property::Room);
        }

        let has_twin = |node: &usize| bounds.roles[node + 1..].contains(&bounds.roles[*node]);
        let debuts = record.claims.iter().map(|claim| node_of(&claim.id)).filter(has_twin);
        let ledger = Self {
            record: Some(Arc::clone(record)),
            highest,
            turns: turns
                .iter()
                .filter(|claim| !claim.holds())
                .map(|claim| claim.id.clone())
                .collect(),
            debuted: debuts.fold(self.debuted, |set, node| set | 1 << node),
        };
        Written { witnesses: self.witnesses(&ledger, record, writer, bounds), ledger, violated }
    }

    fn witnesses(
        &self,
        after: &Self,
        record: &Record,
        writer: usize,
        bounds: &Bounds,
    ) -> Witnesses {
        let mut seen = Witnesses::default();
        let breaker = !bounds.checks_exclusion() && bounds.roles[writer].contender().is_none();
        for old in self.claims() {
            let by_other = node_of(&old.id) != writer && !bounds.roles[writer].is_heir();
            match record.claim(&old.id) {
                None => {
                    let outranked =
                        !old.holds() && record.claims.iter().any(|new| new.priority > old.priority);
                    seen.add_if(
                        by_other && old.holds(),
                        if breaker { Witness::Break } else { Witness::Eviction },
                    );
                    seen.add_if(by_other && old.has_expired(record.updated), Witness::WallEviction);
                    seen.add_if(
                        by_other && outranked && bounds.limits_room(),
                        Witness::Displacement,
                    );
                }
                Some(new) => {
                    seen.add_if(old.holds() && old.heartbeat != new.heartbeat, Witness::Renewal);
                    seen.add_if(by_other && !old.holds() && new.holds(), Witness::Handover);
                    seen.add_if(new.tenure == Tenure::Lingering, Witness::Lingering);
                    seen.add_if(new.takeover && new.holds(), Witness::Takeover);
                }
            }
        }
        seen.add_if(record.reservation.is_some(), Witness::Reserved);
        let jumped = after.turns.first().is_some_and(|first| !self.turns.contains(first))
            && self.turns.iter().any(|id| after.turns.contains(id));
        seen.add_if(jumped, Witness::PriorityJump);
        seen.add_if(
            self.record.as_deref().map_or(record.claims.is_empty(), |old| old == record),
            Witness::EmptyEdit,
        );
        let was_unchecked = self.record.as_ref().is_some_and(|old| !old.checked);
        seen.add_if(
            was_unchecked && self.highest > Token::default() && after.highest > self.highest,
            Witness::Rebirth,
        );
        seen
    }
}
