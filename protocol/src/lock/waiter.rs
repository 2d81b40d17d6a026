//! Whether a claim that has no guard yet should go on (rule 6).

use super::watch::{Suspects, Watches};
use super::{Decline, Intent};
use crate::record::Capacity;
use crate::{Claim, ClaimId, Mode, Record, Tenure, Token, WallTime};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Waiter {
    pub(crate) intent: Intent,
    /// A request has been sent since the claim was made, so every view from now on is newer than it.
    pub(crate) fresh: bool,
    /// The holders whose password it knows; `None` once it has lost a takeover in its turn, or two
    /// claims with one password could revoke each other for ever.
    pub(super) passwords_known: Option<Vec<Token>>,
    suspects: Suspects,
    pub(crate) candidate: Option<Candidate>,
}

/// A claim that is one of several, of which its caller wants only some (rule 14).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Candidate {
    pub(crate) held_back: bool,
    /// Whether it would be granted with no wait for anyone, once it has had a view.
    pub(crate) is_free: Option<bool>,
}

/// A view, and what this client knows besides.
pub(super) struct Situation<'a> {
    pub(super) record: &'a Record,
    pub(super) watches: &'a Watches,
    /// This client's claims that its next write removes.
    pub(super) leaving: &'a [ClaimId],
    pub(super) wall: WallTime,
    pub(super) capacity: Capacity,
    /// Nobody can be granted yet, so those ahead in the queue do not show that the lock is taken.
    pub(super) may_miss_holders: bool,
}

impl Waiter {
    pub(super) fn new(intent: Intent) -> Self {
        Self {
            intent,
            fresh: false,
            passwords_known: Some(Vec::new()),
            suspects: Suspects::default(),
            candidate: None,
        }
    }

    pub(super) fn on_last_look(&self) -> Self {
        let candidate = self.candidate.map(|it| Candidate { is_free: None, ..it });
        Self { candidate, ..Self::new(Intent::Once) }
    }

    pub(super) fn is_held_back(&self) -> bool {
        self.candidate.is_some_and(|it| it.held_back)
    }

    /// Why `claim` should give up, if it should. `listed` is whether the record has it already.
    pub(super) fn judge(
        &mut self,
        claim: &Claim,
        listed: bool,
        situation: &Situation<'_>,
    ) -> Option<Decline> {
        let (record, max_bytes) = (situation.record, situation.capacity.max_bytes);
        if let Some(candidate) = &mut self.candidate {
            let rest = situation.without(|_| false);
            candidate.is_free = Some(rest.has_turn_for(claim, listed, situation.capacity));
        }
        match self.intent {
            Intent::Resume if listed => claim.revoked.then_some(Decline::Lost),
            Intent::Resume => find_detached(record, &claim.id, situation.wall).err(),
            _ if !listed && find_detached(record, &claim.id, situation.wall).is_ok() => {
                Some(Decline::AlreadyDetached)
            }
            Intent::Wait
                if listed || !situation.without(|_| false).is_full_for(claim, max_bytes) =>
            {
                None
            }
            // Unless somebody watches them, dead claims keep a record full for ever.
            Intent::Wait => {
                self.suspects.observe(&record.claims, situation.wall);
                let rest = situation.without(|other| self.suspects.contains(other));
                rest.is_full_for(claim, max_bytes).then_some(Decline::Full)
            }
            Intent::Try | Intent::Once => {
                if self.intent == Intent::Try {
                    self.suspects.observe(&record.claims, situation.wall);
                }
                let rest = situation.without(|other| self.suspects.contains(other));
                let can_hold = rest.has_turn_for(claim, listed, situation.capacity);
                let holders = rest.holders().chain([claim]).map(|claim| claim.mode);
                let is_open = situation.may_miss_holders && Mode::can_share(holders);
                (!can_hold && !is_open).then_some(Decline::Busy)
            }
        }
    }
}

impl Situation<'_> {
    /// The record less the claims that the next write removes, and less any that `also` picks.
    fn without(&self, also: impl Fn(&Claim) -> bool) -> Record {
        let gone: Vec<&ClaimId> = self.watches.dead(self.wall).chain(self.leaving).collect();
        let mut rest = self.record.clone();
        rest.claims.retain(|claim| !gone.contains(&&claim.id) && !also(claim));
        rest
    }
}

impl Record {
    /// Whether `claim`, which it may or may not have `listed`, need wait for nobody.
    fn has_turn_for(&self, claim: &Claim, listed: bool, capacity: Capacity) -> bool {
        if !listed {
            return self.grants_at_once(claim, capacity);
        }
        let ahead = self.claims.iter().take_while(|other| other.id != claim.id);
        !claim.revoked && Mode::can_share(ahead.chain([claim]).map(Claim::blocking_mode))
    }

    /// Whether `newcomer` could join and be granted with no wait for anyone.
    pub(super) fn grants_at_once(&self, newcomer: &Claim, capacity: Capacity) -> bool {
        Mode::can_share(
            self.ahead_of(newcomer.priority).chain([newcomer]).map(Claim::blocking_mode),
        ) && self.claim(&newcomer.id).is_none()
            && self.room_for(newcomer, capacity.write_interval).is_some()
            && !self.is_full_for(newcomer, capacity.max_bytes)
    }
}

/// The detached claim with this id, if it may still be renewed or resumed. One that has run out stays
/// lost even if nobody has evicted it yet.
pub(super) fn find_detached<'a>(
    record: &'a Record,
    id: &ClaimId,
    wall: WallTime,
) -> Result<&'a Claim, Decline> {
    match record.claim(id).filter(|claim| claim.tenure == Tenure::Detached) {
        Some(claim) if claim.revoked || claim.is_overdue(wall) => Err(Decline::Lost),
        Some(claim) => Ok(claim),
        None if record.evicted.contains(id) => Err(Decline::Lost),
        None => Err(Decline::NotHeld),
    }
}
