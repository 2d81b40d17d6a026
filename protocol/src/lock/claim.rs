//! The life of one of this client's own claims, in one enum: waiting, holding, lost, leaving, detached.

use std::sync::Arc;
use std::time::Duration;

use super::convert::Conversion;
use super::lease::{Lease, Sight};
use super::waiter::Waiter;
use super::{Decline, Event, Intent, Loss, ReleaseReason, Validity};
use crate::{Claim, ClaimId, Mode, Record, Tenure, Terms, Timing, Token, WallTime, Writer};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LocalClaim {
    pub(crate) id: ClaimId,
    pub(crate) terms: Arc<Terms>,
    pub(crate) state: ClaimState,
    pub(crate) lease: Lease,
    /// The last view showed it.
    pub(crate) listed: bool,
    /// Some write has carried it.
    pub(super) sent: bool,
    /// It is taken only to be detached, so no caller ever has its guard.
    pub(super) unseen: bool,
    /// Its caller has let go for this reason, with this much of its minimum hold left. Both stand even if it
    /// runs out before it can leave.
    let_go: Option<(ReleaseReason, Duration)>,
    /// The store's epoch has changed, and no view since has shown it as a holder (rule 11).
    pub(super) forgotten: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ClaimState {
    Waiting(Waiter),
    Holding(Grant),
    /// The caller has been told, and has this long to stop before the claim is given up.
    Lost(Duration),
    Leaving {
        reason: ReleaseReason,
        /// What is left of the minimum hold.
        linger: Duration,
    },
    /// Detached, and kept only until the caller has its id, in case it gives up first.
    Detached,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Grant {
    pub(super) token: Token,
    /// As granted, before any upgrade.
    pub(super) first_token: Token,
    /// What its caller may rely on. After a resumption or a conversion, that need not be in its terms.
    pub(crate) mode: Mode,
    pub(super) conversion: Option<Conversion>,
    pub(super) priority: i32,
    pub(super) since: WallTime,
    pub(crate) revoked: bool,
    /// The caller has asked for a renewal, which a heartbeat of this count or later answers.
    pub(crate) asked_for: Option<u64>,
    min_hold: Duration,
    /// The maximum hold and then the margin.
    max_hold: Option<Duration>,
}

impl LocalClaim {
    pub(super) fn new(id: ClaimId, terms: Arc<Terms>, intent: Intent) -> Self {
        let state = ClaimState::Waiting(Waiter::new(intent));
        Self {
            id,
            terms,
            state,
            lease: Lease::default(),
            listed: false,
            sent: false,
            unseen: false,
            let_go: None,
            forgotten: false,
        }
    }

    pub(crate) fn is_waiting(&self) -> bool {
        matches!(self.state, ClaimState::Waiting(_))
    }

    /// Whether no request about the record has been sent since it was made.
    pub(crate) fn is_unsent(&self) -> bool {
        matches!(&self.state, ClaimState::Waiting(waiter) if !waiter.fresh)
    }

    /// Whether it means to queue, and is not in the record.
    pub(crate) fn is_outside(&self) -> bool {
        !self.listed
            && matches!(&self.state, ClaimState::Waiting(it) if it.intent == Intent::Wait && !it.is_held_back())
    }

    /// This claim in `record`. One with the same id from another writer is somebody else's.
    pub(crate) fn find<'a>(&self, record: &'a Record, writer: Writer) -> Option<&'a Claim> {
        record.claim(&self.id).filter(|claim| claim.heartbeat.writer == writer)
    }

    /// How long nobody can be granted in its place; `None` unless it has a guard.
    pub(crate) fn safe_for(&self) -> Option<Duration> {
        match &self.state {
            ClaimState::Holding(grant) => {
                Some(self.lease.left().min(grant.max_hold.unwrap_or(Duration::MAX)))
            }
            ClaimState::Lost(grace) => Some(self.lease.left().min(*grace)),
            ClaimState::Waiting(_) | ClaimState::Leaving { .. } | ClaimState::Detached => None,
        }
    }

    pub(crate) fn validity(&self) -> Option<Validity> {
        let (margin, trusts_wall) = (self.terms.timing.margin, self.terms.max_skew.is_some());
        Some(Validity { safe_for: self.safe_for()?, margin, trusts_wall, ends_by: self.ends_by() })
    }

    /// Why its guard will be lost, if nothing but time passes.
    pub(super) fn ends_by(&self) -> Loss {
        match &self.state {
            ClaimState::Holding(Grant { max_hold: Some(left), .. })
                if *left <= self.lease.left() =>
            {
                Loss::HeldTooLong
            }
            ClaimState::Holding(Grant { revoked: true, .. }) => Loss::Revoked,
            _ => Loss::Expired,
        }
    }

    /// Whether a write that renews should renew this claim.
    pub(crate) fn may_renew(&self) -> bool {
        match &self.state {
            ClaimState::Waiting(_) => self.listed,
            ClaimState::Holding(grant) => {
                !grant.revoked && (self.terms.auto_renew || grant.asked_for.is_some())
            }
            ClaimState::Lost(_) | ClaimState::Leaving { .. } | ClaimState::Detached => false,
        }
    }

    pub(super) fn advance(&mut self, elapsed: Duration, wall: WallTime, events: &mut Vec<Event>) {
        let first_to_end = self.ends_by();
        self.lease.advance(elapsed, wall);
        let tick = |left: &mut Duration| *left = left.saturating_sub(elapsed);
        self.let_go.iter_mut().for_each(|(_, linger)| tick(linger));
        match &mut self.state {
            ClaimState::Waiting(_) | ClaimState::Detached => {}
            ClaimState::Holding(grant) => {
                [&mut grant.min_hold].into_iter().chain(&mut grant.max_hold).for_each(tick)
            }
            ClaimState::Lost(left) | ClaimState::Leaving { linger: left, .. } => tick(left),
        }
        // After a long pause both the lease and the maximum hold are over.
        let both_over = self.lease.left() <= self.terms.timing.margin;
        let is_lease = both_over && first_to_end != Loss::HeldTooLong;
        self.expire_by(if is_lease { first_to_end } else { self.ends_by() }, events);
    }

    /// Loses the guard once only its margin is left, and gives the claim up once that is gone too.
    pub(super) fn expire(&mut self, events: &mut Vec<Event>) {
        self.expire_by(self.ends_by(), events);
    }

    fn expire_by(&mut self, loss: Loss, events: &mut Vec<Event>) {
        let (Some(safe_for), margin) = (self.safe_for(), self.terms.timing.margin) else { return };
        if matches!(self.state, ClaimState::Holding(_)) && safe_for <= margin {
            events.push(Event::Lost(self.id.clone(), loss));
            self.state = ClaimState::Lost(safe_for);
        }
        if safe_for.is_zero() {
            self.leave(ReleaseReason::Abandon);
        }
    }

    /// Takes in what a view shows of this claim.
    pub(super) fn observe(
        &mut self,
        record: &Record,
        claim: Option<&Claim>,
        sight: Sight,
        events: &mut Vec<Event>,
    ) {
        self.listed = claim.is_some();
        self.forgotten &= !claim.is_some_and(Claim::holds);
        if self.forgotten && self.may_return_to(record) {
            return;
        }
        self.lease.observe(claim.map(|claim| claim.heartbeat.count), sight);
        match (&mut self.state, claim) {
            (ClaimState::Waiting(_), Some(claim)) if sight.confirms => {
                self.accept_grant(claim, events)
            }
            (ClaimState::Holding(grant), Some(claim))
                if claim.first_token() == Some(grant.first_token) =>
            {
                grant.token = grant.token.max(claim.token.unwrap_or_default());
                if claim.revoked && !std::mem::replace(&mut grant.revoked, true) {
                    events.push(Event::Revoked(self.id.clone()));
                }
                if grant
                    .asked_for
                    .take_if(|heartbeat| self.lease.has_confirmed(*heartbeat))
                    .is_some()
                {
                    events.push(Event::Renewed(self.id.clone()));
                }
            }
            (ClaimState::Holding(_), _) => {
                events.push(Event::Lost(self.id.clone(), Loss::Removed));
                self.leave(ReleaseReason::Abandon);
            }
            _ => {}
        }
        self.expire(events);
    }

    /// A guard outlasts the store's memory of it, since nobody is granted for a whole lease (rule 11).
    fn may_return_to(&self, record: &Record) -> bool {
        matches!(&self.state, ClaimState::Holding(grant) if record.takes_back(&self.id, grant.mode))
    }

    /// A grant in the record becomes a guard only with at least half the lease left (rule 1).
    fn accept_grant(&mut self, claim: &Claim, events: &mut Vec<Event>) {
        let Some(token) = claim.token else { return };
        if claim.revoked || self.lease.left() < self.terms.safe_lease() / 2 {
            return;
        }
        let (min_hold, max_hold) = hold_limits(&self.terms);
        let Claim { mode, priority, since, .. } = *claim;
        let grant = Grant {
            token,
            first_token: claim.first_token().unwrap_or(token),
            mode,
            conversion: None,
            priority,
            since,
            revoked: false,
            asked_for: None,
            min_hold,
            max_hold,
        };
        self.state = ClaimState::Holding(grant);
        events.push(Event::Granted {
            id: self.id.clone(),
            token,
            after_unclean: claim.after_unclean,
        });
    }

    pub(super) fn set_terms(&mut self, terms: Arc<Terms>) {
        if let ClaimState::Holding(grant) = &mut self.state {
            (grant.min_hold, grant.max_hold) = hold_limits(&terms);
        }
        self.terms = terms;
    }

    /// The guard's owner plans around its margin, so that never grows under it.
    pub(super) fn change_lease(&mut self, timing: Timing) {
        let old = self.terms.timing.margin;
        let margin = if self.terms.keeps_margin { old } else { timing.margin.min(old) };
        Arc::make_mut(&mut self.terms).timing = Timing { margin, ..timing };
        if let ClaimState::Holding(Grant { max_hold: Some(left), .. }) = &mut self.state {
            *left = left.saturating_sub(old - margin);
        }
    }

    /// Only a claim whose caller has seen no grant can be cancelled. One that is being withdrawn may be
    /// meant to queue again.
    pub(super) fn cancel(&mut self, events: &mut Vec<Event>) {
        let is_unseen = match self.state {
            ClaimState::Waiting(_) => true,
            ClaimState::Leaving { reason: ReleaseReason::Detach(_), .. } => self.unseen,
            ClaimState::Leaving { reason, .. } => reason == ReleaseReason::Withdraw,
            _ => false,
        };
        if is_unseen {
            self.decline(Decline::Cancelled, events);
        }
    }

    pub(super) fn decline(&mut self, why: Decline, events: &mut Vec<Event>) {
        events.push(Event::Declined(self.id.clone(), why));
        self.leave(ReleaseReason::Withdraw);
    }

    pub(super) fn mark_let_go(&mut self, reason: ReleaseReason) {
        let linger = match (&self.state, reason) {
            (ClaimState::Holding(grant), ReleaseReason::Release) => grant.min_hold,
            _ => Duration::ZERO,
        };
        self.let_go = Some((reason, linger));
    }

    pub(super) fn leave(&mut self, asked: ReleaseReason) {
        let (reason, linger) = match (&self.state, asked) {
            (ClaimState::Waiting(_), _) => (ReleaseReason::Withdraw, Duration::ZERO),
            (ClaimState::Holding(grant), ReleaseReason::Release) => (asked, grant.min_hold),
            (ClaimState::Holding(_), _) => (asked, Duration::ZERO),
            // No work was done under a guard that nobody saw, so none was cut short.
            (ClaimState::Lost(_), ReleaseReason::Withdraw) => (asked, Duration::ZERO),
            (ClaimState::Lost(_), _) => {
                self.let_go.unwrap_or((ReleaseReason::Abandon, Duration::ZERO))
            }
            // A caller that gives up on detaching must not leave a long lease behind.
            (
                ClaimState::Leaving { reason: ReleaseReason::Detach(_), .. } | ClaimState::Detached,
                _,
            ) => (asked, Duration::ZERO),
            (ClaimState::Leaving { .. }, _) => return,
        };
        self.state = ClaimState::Leaving { reason, linger };
        if !matches!(reason, ReleaseReason::Detach(_)) {
            self.lease = Lease::default();
        }
    }

    /// The tenure and lease with which a leaving claim stays in the record, if it is to.
    pub(super) fn stay(&self) -> Option<(Tenure, Duration)> {
        match self.state {
            // Once its lease has lapsed, a claim with its id need not be the one that was granted.
            ClaimState::Leaving { reason: ReleaseReason::Detach(lease), .. } => {
                (!self.lease.left().is_zero()).then_some((Tenure::Detached, lease))
            }
            ClaimState::Leaving { linger, .. } if !linger.is_zero() => {
                Some((Tenure::Lingering, linger))
            }
            _ => None,
        }
    }
}

/// The minimum hold, and the maximum hold followed by the margin.
fn hold_limits(terms: &Terms) -> (Duration, Option<Duration>) {
    let max_hold = terms.hold_at_most.map(|most| most.saturating_add(terms.timing.margin));
    (terms.hold_at_least, max_hold)
}
