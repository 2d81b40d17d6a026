//! A holder's change between shared and exclusive, with nobody granted in between (rule 12).

use super::claim::{ClaimState, Grant, LocalClaim};
use super::draft::Draft;
use super::{Core, Decline, Event, find};
use crate::{Claim, ClaimId, Mode, Record};

/// A change of mode that the store has yet to confirm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Conversion {
    /// This also takes back an upgrade, which may or may not have landed.
    Downgrade,
    Upgrade {
        /// It waits for the other holders to leave.
        waits: bool,
        /// A request has been sent since it was asked for.
        fresh: bool,
    },
}

impl Core {
    /// Makes a shared holder exclusive. [`Event::Converted`] follows, unless the guard ends first.
    pub fn upgrade(&mut self, id: &ClaimId, waits: bool) {
        if let Some(ClaimState::Holding(grant)) = find(&mut self.claims, id).map(|it| &mut it.state)
            && grant.mode == Mode::Shared
        {
            grant.conversion = Some(Conversion::Upgrade { waits, fresh: false });
        }
    }

    /// Makes a holder shared. Its caller must have stopped relying on more, since readers may be granted
    /// from now on. [`Event::Converted`] follows, unless the guard ends first.
    pub fn downgrade(&mut self, id: &ClaimId) {
        if let Some(ClaimState::Holding(grant)) = find(&mut self.claims, id).map(|it| &mut it.state)
            && !matches!(grant.mode, Mode::Permits { .. })
        {
            (grant.mode, grant.conversion) = (Mode::Shared, Some(Conversion::Downgrade));
        }
    }

    /// Whether the view shows a conversion done, and yet proves nothing. Any write settles that.
    pub(super) fn must_confirm_conversion(&self) -> bool {
        self.claims.iter().any(|local| {
            let claim = self.record().and_then(|record| local.find(record, self.writer));
            local.conversion().zip(claim).is_some_and(|(it, claim)| it.is_shown_by(claim))
        })
    }

    /// Ends the conversions that a view has confirmed, and the upgrades that cannot go on. While a write
    /// is in doubt, the mode that the view shows may yet change.
    pub(super) fn judge_conversions(&mut self, record: &Record, confirms: bool) {
        for local in &mut self.claims {
            let Some(conversion) = local.conversion() else { continue };
            let (Some(claim), ClaimState::Holding(grant)) =
                (local.find(record, self.writer), &mut local.state)
            else {
                continue;
            };
            let result = if conversion.is_shown_by(claim) {
                if !confirms || self.in_doubt {
                    continue;
                }
                (grant.mode, grant.conversion) = (claim.mode, None);
                Ok(grant.token)
            } else {
                let is_alive = |it: &&Claim| self.watches.dead(self.wall).all(|id| *id != it.id);
                let others = record.holders().filter(|it| it.id != claim.id).filter(is_alive);
                let Some(why) = conversion.obstacle(grant, others) else { continue };
                grant.conversion = Some(Conversion::Downgrade);
                Err(why)
            };
            self.events.push(Event::Converted(local.id.clone(), result));
        }
    }
}

impl Conversion {
    fn is_shown_by(self, claim: &Claim) -> bool {
        match self {
            Self::Downgrade => claim.mode == Mode::Shared && !claim.upgrading,
            Self::Upgrade { .. } => claim.mode == Mode::Exclusive,
        }
    }

    fn obstacle<'a>(self, own: &Grant, others: impl Iterator<Item = &'a Claim>) -> Option<Decline> {
        let Self::Upgrade { waits, fresh: true } = self else { return None };
        // An upgrading holder counts as exclusive, which sorts first.
        match others.map(Claim::blocking_mode).min() {
            _ if own.revoked => Some(Decline::Lost),
            Some(Mode::Exclusive) => Some(Decline::Deadlock),
            Some(_) if !waits => Some(Decline::Busy),
            _ => None,
        }
    }
}

impl LocalClaim {
    pub(crate) fn conversion(&self) -> Option<Conversion> {
        if let ClaimState::Holding(grant) = &self.state { grant.conversion } else { None }
    }

    /// Whether it waits for other holders to leave.
    pub(crate) fn is_upgrading(&self) -> bool {
        matches!(self.conversion(), Some(Conversion::Upgrade { .. }))
    }
}

impl Draft {
    /// Only the first of two holders gets to mark itself as upgrading, and the other finds the mark.
    pub(super) fn convert(&mut self, local: &LocalClaim) -> Option<()> {
        let conversion = local.conversion()?;
        let has_rival = self.record.holders().any(|it| it.blocking_mode() == Mode::Exclusive);
        let claim = self.record.claim_mut(&local.id).filter(|claim| claim.holds())?;
        match conversion {
            Conversion::Downgrade => (claim.mode, claim.upgrading) = (Mode::Shared, false),
            Conversion::Upgrade { .. } if claim.revoked || claim.mode == Mode::Exclusive => {}
            Conversion::Upgrade { waits, .. } => {
                claim.upgrading |= waits && !has_rival;
                self.record.upgrade(&local.id);
            }
        }
        Some(())
    }
}
