//! What is demanded of whole clients, by their callers' knowledge and the records together.

use std::time::Duration;

use leasehold_protocol::{Claim, Mode, Record};

use super::client::{Caller, Closing, Route};
use super::setup::{LOCKS, MAX_CALLS, Script, TICK};
use super::work::Work;
use super::{Endpoints, State};
use crate::check::property::Property;
use crate::check::witness::Witness;

/// The index of the call that made a claim.
fn call_of(claim: &Claim) -> usize {
    claim.label.as_ref().map_or(usize::MAX, |label| label.pid as usize)
}

impl Endpoints {
    pub(super) fn caller(&self, state: &State, call: usize) -> Caller {
        self.client(state, self.setup.calls[call].client).callers[call]
    }

    pub(super) fn records(&self, state: &State) -> &[Record] {
        &self.stores.facts(state.store).records
    }

    pub(super) fn calls<'a>(
        &'a self,
        state: &'a State,
    ) -> impl Iterator<Item = (usize, &'a Script, Caller)> {
        self.setup
            .calls
            .iter()
            .enumerate()
            .map(|(call, script)| (call, script, self.caller(state, call)))
    }

    /// The claims on the locks that a call asks for.
    fn claims_beside<'a>(
        &'a self,
        state: &State,
        script: &'a Script,
    ) -> impl Iterator<Item = &'a Claim> {
        let records = LOCKS.iter().zip(self.records(state));
        records
            .filter(|(lock, _)| script.locks.contains(lock))
            .flat_map(|(_, record)| &record.claims)
    }

    pub(super) fn claims_of(&self, state: &State, call: usize) -> impl Iterator<Item = &Claim> {
        self.claims_beside(state, &self.setup.calls[call])
            .filter(move |claim| call_of(claim) == call)
    }

    /// The calls that hold any of the locks that a call asks for.
    pub(super) fn other_holders(
        &self,
        state: &State,
        call: usize,
        script: &Script,
    ) -> impl Iterator<Item = usize> {
        let holders = self.claims_beside(state, script).filter(|claim| claim.holds());
        holders.map(call_of).filter(|other| *other != call).collect::<Vec<_>>().into_iter()
    }

    fn is_troubled(&self, state: &State, script: &Script) -> bool {
        let client = self.client(state, script.client);
        Some(state.now) < state.recovered_at.max(Some(client.troubled_until))
            || client.route == Route::Old
    }

    pub(super) fn violated(&self, state: &State) -> Option<Property> {
        let judge = |(call, script, caller)| {
            let at_any_moment = self.judge_guard(state, call, script, caller);
            let is_due = self.is_quiet(state) && !self.is_troubled(state, script);
            at_any_moment
                .or_else(|| self.judge_work(state, call, script))
                .or_else(|| is_due.then(|| self.judge_at_rest(state, call, script, caller))?)
        };
        let fencing = state.fence.1.then_some(Property::Fencing);
        state.violated.or_else(|| self.calls(state).find_map(judge)).or(fencing)
    }

    fn judge_guard(
        &self,
        state: &State,
        call: usize,
        script: &Script,
        caller: Caller,
    ) -> Option<Property> {
        let has_claim = self.claims_of(state, call).next().is_some();
        let Caller::Holding(guard) = caller else {
            let client = self.client(state, script.client);
            let is_left = caller != Caller::Releasing && has_claim;
            return (client.closing == Closing::Closed && is_left).then_some(Property::Close);
        };
        let rivals =
            || self.calls(state).filter(|(other, it, _)| *other != call && it.overlaps(script));
        let rival_holds = rivals().any(|(.., it)| {
            matches!(it, Caller::Holding(it) if it.valid_until > state.now && [it.mode, guard.mode] != [Mode::Shared; 2])
        });
        let may_be_revoked = self.calls(state).any(|(_, other, caller)| {
            let outranks = other.terms.preempt && other.terms.priority > script.terms.priority;
            (outranks && other.overlaps(script) || other.work == Work::Cancels(call))
                && caller != Caller::Unstarted
        });
        if rival_holds && state.now < guard.valid_until {
            Some(Property::Exclusion)
        } else if rival_holds && state.now < guard.valid_until + script.terms.timing.margin {
            Some(Property::Margin)
        } else {
            (guard.revoked && !may_be_revoked).then_some(Property::Preemption)
        }
    }

    /// No request is on its way, so the call's client has done all that it will until time passes.
    fn judge_at_rest(
        &self,
        state: &State,
        call: usize,
        script: &Script,
        caller: Caller,
    ) -> Option<Property> {
        let has_claim = self.claims_of(state, call).next().is_some();
        let closing = self.client(state, script.client).closing;
        match caller {
            _ if closing == Closing::Asked => Some(Property::Close),
            Caller::Unstarted => None,
            // A store that rolls back brings claims back to life.
            Caller::Over => {
                (has_claim && state.recovered_at.is_none()).then_some(Property::NoOrphan)
            }
            Caller::Releasing => Some(Property::Progress),
            Caller::Holding(guard) => {
                let may_renew = !guard.revoked && guard.valid_until > state.now;
                (may_renew && matches!(guard.renewal, Some((_, false))))
                    .then_some(Property::Progress)
            }
            Caller::Waiting { .. } if closing == Closing::Closed => Some(Property::Close),
            Caller::Waiting { since }
                if script.timeout.is_some_and(|it| state.now >= since + TICK * it) =>
            {
                Some(Property::Timeout)
            }
            Caller::Waiting { .. } => {
                self.seen.note_if(!has_claim, Witness::LocalWait);
                None
            }
        }
    }

    /// Time is passing, and whatever a waiter could put an end to may last only for a poll.
    pub(super) fn note_delays(&self, state: &mut State, elapsed: Duration) {
        let before = *state;
        for (call, script, _) in self.calls(&before) {
            let obstacle =
                self.obstacle(&before, call, script).filter(|_| !self.is_troubled(&before, script));
            state.delays[call] = obstacle.map_or(Duration::ZERO, |_| before.delays[call] + elapsed);
            // A call for several locks may need a poll for each, and a deadlock takes a search to find.
            let polls = script.locks.len() as u32 + u32::from(script.has_handle);
            state.violated =
                state.violated.or(obstacle.filter(|_| state.delays[call] > TICK * polls));
        }
    }

    /// The property that is broken if things stay as they are.
    fn obstacle(&self, state: &State, call: usize, script: &Script) -> Option<Property> {
        let Caller::Waiting { .. } = self.caller(state, call) else {
            return self.work_obstacle(state, call, script);
        };
        let holders =
            || self.claims_beside(state, script).filter(|it| it.holds() && call_of(it) != call);
        let outranked = |holder: &Claim| !holder.revoked && holder.priority < script.terms.priority;
        let is_stuck = |holder: &Claim| self.waits_through_handle(state, call_of(holder));
        if holders().next().is_none() {
            Some(Property::Progress)
        } else if script.terms.preempt && holders().any(outranked) {
            Some(Property::Preemption)
        } else {
            (script.has_handle && holders().all(is_stuck)).then_some(Property::Deadlock)
        }
    }

    /// Whether a call's handle has a call that waits.
    fn waits_through_handle(&self, state: &State, call: usize) -> bool {
        let own = &self.setup.calls[call];
        own.has_handle
            && self.calls(state).any(|(_, script, caller)| {
                script.client == own.client
                    && script.has_handle
                    && matches!(caller, Caller::Waiting { .. })
            })
    }

    /// Holds each new guard's token to those before it. Readers may hear of theirs in any order.
    pub(super) fn note_grants(&self, before: &State, after: &mut State) {
        for (call, _, was) in self.calls(before) {
            if let Caller::Holding(guard) = self.caller(after, call)
                && !matches!(was, Caller::Holding(was) if was.token == guard.token)
            {
                let (highest, has_fallen) = after.fence;
                let is_low = guard.token <= highest && guard.mode == Mode::Exclusive;
                after.fence = (highest.max(guard.token), has_fallen || is_low);
                self.seen.note_if(guard.token.get() > 2 * MAX_CALLS as u64, Witness::Settled);
            }
        }
    }

    /// Notes what a write has shown.
    pub(super) fn note_write(&self, before: &State, after: &mut State) {
        let records = self.records(before).iter().zip(self.records(after));
        for (lock, (old, new)) in LOCKS.iter().zip(records) {
            self.seen.note_if(!new.checked && new.holders().next().is_some(), Witness::PutBack);
            // After a grant, whatever a waiter is behind is new, and it has not had a poll to see that.
            for (delay, script) in after.delays.iter_mut().zip(&self.setup.calls) {
                if old.token != new.token && script.locks.contains(lock) {
                    *delay = Duration::ZERO;
                }
            }
            for claim in old.claims.iter().filter(|claim| new.claim(&claim.id).is_none()) {
                let caller = self.caller(before, call_of(claim));
                let waits = matches!(caller, Caller::Waiting { .. });
                self.seen.note_if(claim.holds() && caller == Caller::Over, Witness::UnseenGrant);
                self.seen.note_if(waits && !claim.holds(), Witness::Displacement);
            }
        }
    }
}
