//! What a [`Core`] does about a store that can forget (rule 11).

use std::sync::Arc;

use super::{AdminOp, ClaimState, Core, Decline, Intent, Outcome, View};
use crate::{Epoch, Record, Token};

/// Whether the floor was settled when it was last read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Settling {
    Done,
    /// It was not, and it has yet to be read for the present view.
    Earlier,
    Now,
}

impl Core {
    /// Whether a caller waits, and the floor was last found unsettled.
    pub(crate) fn is_paused(&self) -> bool {
        self.settling != Settling::Done && self.has_waiters()
    }

    /// Whether the store may show a write that it then loses. An old primary that is cut off would
    /// otherwise extend a lease for ever, so only the answer to a client's own write proves anything.
    pub(crate) fn distrusts_reads(&self) -> bool {
        self.epoch.is_some_and(|epoch| epoch.recovery.min_replicas > 0)
    }

    /// Whether there may be a valid guard that the view does not show.
    pub(super) fn may_miss_holders(&self) -> bool {
        self.epoch.is_some()
            && self.floor.is_none()
            && self.view != View::Unknown
            && self.record().is_none_or(|record| !record.checked)
    }

    /// Whether a caller waits for a grant, or to learn that the lock is free.
    pub(super) fn has_waiters(&self) -> bool {
        let awaits_free =
            |admin: &super::AdminState| admin.operation == AdminOp::AwaitFree && !admin.concluded;
        self.claims.iter().any(|local| local.is_waiting() || local.is_upgrading())
            || self.admin.as_deref().is_some_and(awaits_free)
    }

    /// Takes note of a view's epoch, and returns what its record counts as there.
    pub(super) fn enter_epoch(
        &mut self,
        epoch: Option<Epoch>,
        stored: Option<Arc<Record>>,
    ) -> Option<Arc<Record>> {
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.claims.iter_mut().for_each(|local| local.forgotten = local.sent);
        }
        let record =
            stored.map(|it| if it.epoch == epoch { it } else { Arc::new(it.carried_into(epoch)) });
        if self.settling != Settling::Done {
            let is_checked = record.as_ref().is_some_and(|record| record.checked);
            self.settling = if is_checked { Settling::Done } else { Settling::Earlier };
        }
        record
    }

    /// A floor says nothing about a view of another epoch.
    pub(super) fn note_settled(&mut self, floor: Token, epoch: Epoch) {
        if self.epoch != Some(epoch) {
            return self.forget_view();
        }
        (self.floor, self.settling) = (Some(floor), Settling::Done);
        let record = self.record().cloned().unwrap_or_default();
        self.judge_waiters(&record);
        if self.admin.is_some() && record.claims.is_empty() {
            self.conclude(Outcome::Free(record.token));
        }
    }

    pub(super) fn note_unsettled(&mut self) {
        self.settling = Settling::Now;
        for local in &mut self.claims {
            if matches!(&local.state, ClaimState::Waiting(it) if it.fresh && it.intent == Intent::Once)
            {
                local.decline(Decline::Unsettled, &mut self.events);
            }
        }
    }
}
