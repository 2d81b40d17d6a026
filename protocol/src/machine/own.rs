//! The life of one of this client's own claims: seeking, holding, lost, leaving.

use std::sync::Arc;
use std::time::Duration;

use super::lease::Lease;
use super::seek::Seek;
use super::{Decline, Event, Intent, Loss, Parting};
use crate::{Claim, ClaimId, Record, Tenure, Terms, Token, WallTime, Writer};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Own {
    pub(crate) id: ClaimId,
    pub(crate) terms: Arc<Terms>,
    pub(crate) stage: Stage,
    pub(crate) lease: Lease,
    /// The last view showed it.
    pub(crate) listed: bool,
    /// Some write has carried it.
    pub(super) sent: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Stage {
    Seeking(Seek),
    Holding(Grant),
    /// The caller has been told, and has this long to stop before the claim is given up.
    Lost(Duration),
    Leaving {
        parting: Parting,
        /// What is left of the minimum hold.
        linger: Duration,
    },
    /// Detached, and kept only until the caller has its id, in case it gives up first.
    Detached,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Grant {
    token: Token,
    pub(super) revoked: bool,
    /// The caller has asked for a renewal, which a beat of this count or later answers.
    pub(crate) asked_for: Option<u64>,
    min_hold: Duration,
    /// The maximum hold and then the margin.
    max_hold: Option<Duration>,
}

impl Own {
    pub(super) fn new(id: ClaimId, terms: Arc<Terms>, intent: Intent) -> Self {
        let stage = Stage::Seeking(Seek::new(intent));
        Self { id, terms, stage, lease: Lease::default(), listed: false, sent: false }
    }

    /// This claim in `record`. One with the same id from another writer is somebody else's.
    pub(super) fn find<'a>(&self, record: &'a Record, writer: Writer) -> Option<&'a Claim> {
        record.claim(&self.id).filter(|claim| claim.beat.writer == writer)
    }

    /// How long nobody can be granted in its place; `None` unless it has a guard.
    pub(crate) fn safe_for(&self) -> Option<Duration> {
        match &self.stage {
            Stage::Holding(grant) => {
                Some(self.lease.left().min(grant.max_hold.unwrap_or(Duration::MAX)))
            }
            Stage::Lost(grace) => Some(self.lease.left().min(*grace)),
            Stage::Seeking(_) | Stage::Leaving { .. } | Stage::Detached => None,
        }
    }

    /// Why its guard will be lost, if nothing but time passes.
    pub(super) fn ends_by(&self) -> Loss {
        match &self.stage {
            Stage::Holding(Grant { max_hold: Some(left), .. }) if *left <= self.lease.left() => {
                Loss::HeldTooLong
            }
            Stage::Holding(Grant { revoked: true, .. }) => Loss::Revoked,
            _ => Loss::Expired,
        }
    }

    /// Whether a write that renews should renew this claim.
    pub(crate) fn may_beat(&self) -> bool {
        match &self.stage {
            Stage::Seeking(_) => self.listed,
            Stage::Holding(grant) => {
                !grant.revoked && (self.terms.auto_renew || grant.asked_for.is_some())
            }
            Stage::Lost(_) | Stage::Leaving { .. } | Stage::Detached => false,
        }
    }

    pub(super) fn advance(&mut self, elapsed: Duration, wall: WallTime, events: &mut Vec<Event>) {
        self.lease.advance(elapsed, wall);
        let tick = |left: &mut Duration| *left = left.saturating_sub(elapsed);
        match &mut self.stage {
            Stage::Seeking(_) | Stage::Detached => {}
            Stage::Holding(grant) => {
                [&mut grant.min_hold].into_iter().chain(&mut grant.max_hold).for_each(tick)
            }
            Stage::Lost(left) | Stage::Leaving { linger: left, .. } => tick(left),
        }
        self.expire(events);
    }

    /// Loses the guard once only its margin is left, and gives the claim up once that is gone too.
    pub(super) fn expire(&mut self, events: &mut Vec<Event>) {
        let (Some(safe_for), margin) = (self.safe_for(), self.terms.timing.margin) else { return };
        if matches!(self.stage, Stage::Holding(_)) && safe_for <= margin {
            events.push(Event::Lost(self.id.clone(), self.ends_by()));
            self.stage = Stage::Lost(safe_for);
        }
        if safe_for.is_zero() {
            self.leave(Parting::Abandon);
        }
    }

    /// Takes in what a view shows of this claim.
    pub(super) fn observe(
        &mut self,
        claim: Option<&Claim>,
        changed: bool,
        events: &mut Vec<Event>,
    ) {
        self.listed = claim.is_some();
        self.lease.observe(claim.map(|claim| claim.beat.count), changed);
        match (&mut self.stage, claim) {
            (Stage::Seeking(_), Some(claim)) => self.accept_grant(claim, events),
            (Stage::Holding(grant), Some(claim)) if claim.token == Some(grant.token) => {
                if claim.revoked && !std::mem::replace(&mut grant.revoked, true) {
                    events.push(Event::Revoked(self.id.clone()));
                }
                if grant.asked_for.take_if(|beat| self.lease.has_confirmed(*beat)).is_some() {
                    events.push(Event::Renewed(self.id.clone()));
                }
            }
            (Stage::Holding(_), _) => {
                events.push(Event::Lost(self.id.clone(), Loss::Removed));
                self.leave(Parting::Abandon);
            }
            _ => {}
        }
        self.expire(events);
    }

    /// A grant in the record becomes a guard only with at least half the lease left (rule 1).
    fn accept_grant(&mut self, claim: &Claim, events: &mut Vec<Event>) {
        let Some(token) = claim.token else { return };
        if claim.revoked || self.lease.left() < self.terms.safe_lease() / 2 {
            return;
        }
        self.stage = Stage::Holding(Grant {
            token,
            revoked: false,
            asked_for: None,
            min_hold: self.terms.hold_at_least,
            max_hold: self
                .terms
                .hold_at_most
                .map(|most| most.saturating_add(self.terms.timing.margin)),
        });
        events.push(Event::Granted {
            id: self.id.clone(),
            token,
            after_unclean: claim.after_unclean,
        });
    }

    pub(super) fn decline(&mut self, why: Decline, events: &mut Vec<Event>) {
        events.push(Event::Declined(self.id.clone(), why));
        self.leave(Parting::Withdraw);
    }

    pub(super) fn leave(&mut self, asked: Parting) {
        let (parting, linger) = match (&self.stage, asked) {
            (Stage::Seeking(_), _) => (Parting::Withdraw, Duration::ZERO),
            (Stage::Holding(grant), Parting::Release) => (asked, grant.min_hold),
            (Stage::Holding(_), _) => (asked, Duration::ZERO),
            (Stage::Lost(_), _) => (Parting::Abandon, Duration::ZERO),
            // A caller that gives up on detaching must not leave a long lease behind.
            (Stage::Leaving { parting: Parting::Detach(_), .. } | Stage::Detached, _) => {
                (asked, Duration::ZERO)
            }
            (Stage::Leaving { .. }, _) => return,
        };
        self.stage = Stage::Leaving { parting, linger };
        if !matches!(parting, Parting::Detach(_)) {
            self.lease = Lease::default();
        }
    }

    /// The tenure and lease with which a leaving claim stays in the record, if it is to.
    pub(super) fn stay(&self) -> Option<(Tenure, Duration)> {
        match self.stage {
            // Once its lease has lapsed, a claim with its id need not be the one that was granted.
            Stage::Leaving { parting: Parting::Detach(lease), .. } => {
                (!self.lease.left().is_zero()).then_some((Tenure::Detached, lease))
            }
            Stage::Leaving { linger, .. } if !linger.is_zero() => Some((Tenure::Lingering, linger)),
            _ => None,
        }
    }
}
