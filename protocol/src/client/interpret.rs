//! What a session makes of the store's responses: a reply for its `Core`, and what is wrong, if anything.

use std::sync::Arc;

use super::failure::Trouble;
use super::session::Session;
use super::wire::{FaultKind, Object, Response, Version};
use crate::lock::ClaimState;
use crate::{AdminOp, Record, Recovery, Reply, Snapshot};

impl Session {
    /// Puts a response into the `Core`'s terms, and says why it was no use, if it was not. `None` is a
    /// request that timed out, and so may still land.
    pub(super) fn interpret(
        &mut self,
        response: Option<Response>,
        recovery: Option<Recovery>,
    ) -> (Reply, Option<Trouble>) {
        let reply = match response {
            None | Some(Response::Probed { .. }) => {
                return (Reply::Unknown, Some(Trouble::of(None)));
            }
            Some(Response::Failed(fault)) => {
                let is_unknown = fault.kind == FaultKind::Unknown;
                let reply = if is_unknown { Reply::Unknown } else { Reply::NotApplied };
                return (reply, Some(Trouble::of(Some(fault))));
            }
            Some(Response::Read(None)) => Reply::Read(self.absence(None, recovery)),
            Some(Response::Absent(version)) => Reply::Read(self.absence(Some(version), recovery)),
            Some(Response::Read(Some(object))) => match self.snapshot(&object, recovery) {
                Ok(snapshot) => Reply::Read(snapshot),
                Err(_) if self.operation() == Some(&AdminOp::Repair) => {
                    let epoch = self.version.insert(object.version).epoch(recovery);
                    let record = Record { epoch, ..Record::repaired(&object.body, self.now.wall) };
                    Reply::Damaged(Arc::new(record))
                }
                Err(trouble) => return (Reply::NotApplied, Some(trouble)),
            },
            Some(Response::Applied(version)) => {
                self.version = version;
                Reply::Applied
            }
            Some(Response::RefusedWith(None)) if recovery.is_none() => {
                Reply::Refused(Some(self.absence(None, None)))
            }
            Some(Response::Refused | Response::RefusedWith(None)) => Reply::Refused(None),
            // If what was found is damaged, the read that follows says so.
            Some(Response::RefusedWith(Some(found))) => {
                Reply::Refused(self.snapshot(&found, recovery).ok())
            }
        };
        (reply, None)
    }

    fn absence(&mut self, version: Option<Version>, recovery: Option<Recovery>) -> Snapshot {
        let epoch = version.as_ref().and_then(|version| version.epoch(recovery));
        // After a guess it has no version, though its create expects this very one.
        let changed = match std::mem::replace(&mut self.version, version) {
            None => epoch != self.core.epoch,
            before => before != self.version,
        };
        Snapshot { record: None, changed, epoch }
    }

    fn snapshot(
        &mut self,
        object: &Object,
        recovery: Option<Recovery>,
    ) -> Result<Snapshot, Trouble> {
        let changed = Some(&object.version) != self.version.as_ref();
        let is_repair = self.operation() == Some(&AdminOp::Repair);
        let record = match self.core.record() {
            Some(same) if !changed && !is_repair => Arc::clone(same),
            _ => Record::decode_for(&self.name, &object.body)
                .map_err(|why| Trouble::Unreadable(Arc::clone(&self.key), why))?
                .into(),
        };
        // With no holder it counts as another epoch's, and the floor then decides whose terms apply.
        let written_on = record.epoch.map(|epoch| epoch.recovery);
        if written_on != recovery && record.holders().next().is_some() {
            return Err(Trouble::Mismatch(Arc::clone(&self.key), written_on));
        }
        let epoch = self.version.insert(object.version.clone()).epoch(recovery);
        Ok(Snapshot { record: Some(record), changed, epoch })
    }

    /// What is wrong with the store, going by the last request and those before it.
    pub(super) fn diagnose(&self, was_write: bool, failure: Option<Trouble>) -> Option<Trouble> {
        match (failure, self.trouble.clone()) {
            (Some(Trouble::Silent(fault)), Some(Trouble::RefusesWrites(last))) if was_write => {
                Some(Trouble::RefusesWrites(fault.or(last)))
            }
            (Some(Trouble::Silent(None)), Some(last @ Trouble::Silent(_))) => Some(last),
            (Some(failure), _) => Some(failure),
            (None, _) if self.pacer.store_contradicts_itself() => {
                Some(Trouble::Contradiction(Arc::clone(&self.key)))
            }
            (None, Some(last @ (Trouble::Silent(_) | Trouble::RefusesWrites(_))))
                if self.pacer.is_failing() && !was_write =>
            {
                Some(last.despite_reads())
            }
            (None, _) => self.slowness(),
        }
    }

    /// What holds callers up although the store answers.
    ///
    /// A waiter needs half its lease in hand, and a holder has to renew in less than a third of it.
    pub(super) fn slowness(&self) -> Option<Trouble> {
        let round_trip = self.pacer.latency();
        let slow = self.core.claims.iter().find(|claim| match claim.state {
            ClaimState::Waiting(_) => round_trip > claim.terms.safe_lease() / 2,
            ClaimState::Holding(_) => round_trip > claim.terms.safe_lease() / 3,
            _ => false,
        });
        slow.map(|claim| Trouble::TooSlow { round_trip, lease: claim.terms.timing.lease })
            .or_else(|| self.core.is_paused().then(|| self.recovering())?)
    }

    pub(super) fn recovering(&self) -> Option<Trouble> {
        Some(Trouble::Recovering(self.core.epoch?.recovery.max_lease))
    }
}
