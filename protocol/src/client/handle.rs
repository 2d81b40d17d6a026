//! Calls that belong to one holder: taking a lock again, and telling others what it holds (rule 9).

use super::Endpoint;
use super::call::{Call, HeldLock};
use super::failure::Failure;
use super::message::{Acquire, CallId, Effects, HandleId};
use crate::{Hold, Intent, Mode, Name, Now};

/// The most locks that one handle holds. Each of its claims lists them all.
pub const MAX_HELD: usize = 256;

impl Endpoint {
    fn calls_of(&self, handle: HandleId) -> impl Iterator<Item = (CallId, &Call)> {
        let ids = self.handles.range((handle, CallId(0))..=(handle, CallId(u64::MAX)));
        ids.filter_map(|(_, id)| Some((*id, &**self.calls.get(id)?)))
    }

    /// The lock, if the call's handle has it already.
    pub(super) fn reentry(
        &self,
        id: CallId,
        plan: &Acquire,
        name: &Name,
        now: Now,
    ) -> Result<Option<HeldLock>, Failure> {
        let Some(handle) = plan.handle else { return Ok(None) };
        let others =
            || self.calls_of(handle).filter(|(other, call)| *other != id && call.keeps_its_locks());
        let held = others().flat_map(|(_, call)| &call.locks).find(|lock| lock.grant.name == *name);
        if let Some(lock) = held {
            if ![Mode::Exclusive, plan.terms.mode].contains(&lock.grant.terms.mode) {
                return Err(Failure::HeldInAnotherMode(name.clone()));
            }
            let again = HeldLock { reentered: true, renewing: false, entry: None, ..lock.clone() };
            return self
                .lapse_of(lock, now)
                .map_or(Ok(Some(again)), |lapse| Err(Failure::Lost(lapse)));
        }
        let awaited: Vec<&Name> = others().filter_map(|(_, call)| call.awaited()).collect();
        if awaited.contains(&name) {
            Err(Failure::AlreadyAwaited(name.clone()))
        } else if self.holding(id).len() + awaited.len() >= MAX_HELD {
            Err(Failure::HandleFull)
        } else {
            Ok(None)
        }
    }

    /// The locks that a call keeps while it waits: its own, and those of its handle.
    pub(super) fn holding(&self, id: CallId) -> Vec<Hold> {
        let Some(call) = self.calls.get(&id) else { return Vec::new() };
        let handle = call.plan.as_ref().and_then(|plan| plan.handle);
        if handle.is_none() && call.locks.is_empty() {
            return Vec::new();
        }
        let others = handle.into_iter().flat_map(|handle| self.calls_of(handle));
        let others =
            others.filter(|(_, call)| call.keeps_its_locks()).flat_map(|(_, call)| &call.locks);
        let hold =
            |lock: &HeldLock| Hold { name: lock.grant.name.clone(), id: lock.grant.id.clone() };
        let mut holding: Vec<Hold> = call.locks.iter().chain(others).map(hold).collect();
        holding.sort();
        holding.dedup();
        holding
    }

    /// A handle has one more lock, which its other waiters must list, or a deadlock would go unseen.
    pub(super) fn list_holdings(
        &mut self,
        handle: HandleId,
        granted: CallId,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let waiting = self.calls_of(handle).filter(|(id, call)| {
            *id != granted && call.awaited().is_some() && call.intent() == Some(Intent::Wait)
        });
        for call in waiting.map(|(id, _)| id).collect::<Vec<_>>() {
            self.enqueue(call, fx);
        }
        Some(())
    }
}
