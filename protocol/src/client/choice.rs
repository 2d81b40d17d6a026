//! Takes any one of several locks, or up to so many (rule 14).
//!
//! Each lock has a call of its own, which at first only watches. As many as are wanted go ahead where
//! the lock is free. Only if none is free do they all queue, so free locks are never taken and given back.

use std::collections::BTreeMap;

use super::Endpoint;
use super::call::{Limit, Phase};
use super::failure::Failure;
use super::message::{AnyOf, CallId, Effects};
use crate::lock::ClaimState;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Choices(BTreeMap<u64, Choice>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Choice {
    /// The calls that are under way, and whether each is held back.
    calls: BTreeMap<CallId, bool>,
    /// How many have yet to be made.
    missing: u16,
    /// How many more may be granted.
    wanted: u16,
    /// One of its calls has met an error, which a wait for the others must not hide.
    has_failed: bool,
}

impl Choices {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn is_held_back(&self, any_of: AnyOf, call: CallId) -> Option<bool> {
        self.0.get(&any_of.choice)?.calls.get(&call).copied()
    }

    /// A call is over, or has been granted.
    pub(super) fn remove(&mut self, any_of: AnyOf, call: CallId, has_failed: bool) -> Option<()> {
        let choice = self.0.get_mut(&any_of.choice)?;
        choice.has_failed |= has_failed;
        choice.calls.remove(&call);
        (choice.calls.is_empty() && choice.missing == 0)
            .then(|| drop(self.0.remove(&any_of.choice)))
    }
}

impl Endpoint {
    pub(super) fn join_choice(&mut self, id: CallId, any_of: AnyOf) {
        let new = Choice {
            calls: BTreeMap::new(),
            missing: any_of.calls,
            wanted: any_of.most,
            has_failed: false,
        };
        let choice = self.choices.0.entry(any_of.choice).or_insert(new);
        choice.calls.insert(id, true);
        choice.missing = choice.missing.saturating_sub(1);
    }

    /// A call has been granted its lock. If more are wanted, the others take one last look.
    pub(super) fn chosen(&mut self, id: CallId, fx: &mut Effects<'_>) -> Option<()> {
        let call = self.calls.get_mut(&id)?;
        let any_of = call.plan.as_mut()?.any_of.take()?;
        self.choices.remove(any_of, id, false);
        let choice = self.choices.0.get_mut(&any_of.choice)?;
        choice.wanted = choice.wanted.saturating_sub(1);
        if choice.wanted == 0 {
            return self.end_choice(any_of.choice, &Failure::NotChosen, fx);
        }
        for other in choice.calls.keys().copied().collect::<Vec<_>>() {
            if let Some(call) = self.calls.get_mut(&other).filter(|it| it.limit != Limit::Passed) {
                call.limit = Limit::Until(fx.time());
                self.enforce_limits(other, fx);
            }
        }
        Some(())
    }

    /// A choice is one wait to its caller, so all of it is cancelled, or gives up on the store, at once.
    pub(super) fn fail_with_choice(
        &mut self,
        id: CallId,
        failure: Failure,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        match self.calls.get(&id)?.plan.as_ref().and_then(|plan| plan.any_of) {
            Some(any_of) => self.end_choice(any_of.choice, &failure, fx),
            None => self.fail(id, failure, fx),
        }
    }

    /// A claim has been cancelled on its way out. Its choice may still have no guard, or have begun again.
    pub(super) fn cancel_choice(
        &mut self,
        choice: u64,
        why: &Failure,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let calls = self.calls.sorted().into_iter();
        let waiting = calls.filter(|(_, call)| call.choice == Some(choice) && call.is_acquiring());
        for call in waiting.map(|(id, _)| id).collect::<Vec<_>>() {
            self.fail(call, why.clone(), fx);
        }
        Some(())
    }

    fn end_choice(&mut self, choice: u64, why: &Failure, fx: &mut Effects<'_>) -> Option<()> {
        for call in self.choices.0.get(&choice)?.calls.clone().into_keys() {
            self.fail(call, why.clone(), fx);
        }
        Some(())
    }

    /// Lets the calls go ahead whose time has come.
    pub(super) fn steer_choices(&mut self, fx: &mut Effects<'_>) {
        let is_over = |choice: &Choice| choice.has_failed && self.none_is_free(choice);
        let over =
            self.choices.0.iter().filter(|(_, choice)| choice.missing == 0 && is_over(choice));
        for choice in over.map(|(key, _)| *key).collect::<Vec<_>>() {
            self.end_choice(choice, &Failure::NotChosen, fx);
        }
        let due = self.choices.0.iter().filter(|(_, choice)| choice.missing == 0);
        let due = due.flat_map(|(key, choice)| self.next_to_go(choice).map(|call| (*key, call)));
        for (key, call) in due.collect::<Vec<_>>() {
            self.choices.0.entry(key).and_modify(|it| _ = it.calls.insert(call, false));
            if let Some(Phase::Waiting(wait)) = self.calls.get(&call).map(|call| &call.phase)
                && let Some((claim, session)) =
                    wait.claim.as_ref().zip(self.sessions.touch(wait.session, fx))
            {
                session.core.set_candidate(claim, false);
            }
        }
    }

    fn next_to_go<'a>(&'a self, choice: &'a Choice) -> impl Iterator<Item = CallId> + 'a {
        let calls =
            |held_back| choice.calls.iter().filter(move |it| *it.1 == held_back).map(|it| *it.0);
        let is_free = |call: &CallId| self.is_free(*call) == Some(true);
        let none_is_free = self.none_is_free(choice);
        let room = usize::from(choice.wanted).saturating_sub(calls(false).filter(is_free).count());
        let going = calls(true).filter(move |call| none_is_free || is_free(call));
        going.take(if none_is_free { usize::MAX } else { room })
    }

    /// A lock for which its call queues locally is as good as taken. If all do, the choice has seen nothing yet.
    fn none_is_free(&self, choice: &Choice) -> bool {
        let has_claim = |call: &&CallId| matches!(self.calls.get(call).map(|it| &it.phase), Some(Phase::Waiting(wait)) if wait.claim.is_some());
        let mut looks =
            choice.calls.keys().filter(has_claim).map(|call| self.is_free(*call)).peekable();
        (choice.has_failed || looks.peek().is_some()) && looks.all(|is_free| is_free == Some(false))
    }

    /// Whether a call's lock is free for it, if that is known.
    fn is_free(&self, call: CallId) -> Option<bool> {
        let Phase::Waiting(wait) = &self.calls.get(&call)?.phase else { return None };
        let claim = self.sessions.get(wait.session)?.core.claim(wait.claim.as_ref()?)?;
        if let ClaimState::Waiting(waiter) = &claim.state {
            waiter.candidate?.is_free
        } else {
            None
        }
    }
}
