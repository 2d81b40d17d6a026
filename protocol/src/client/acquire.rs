//! Takes the locks of one call, one after another and in sorted order (rule 9).

use std::sync::Arc;
use std::time::Duration;

use smallvec::smallvec;

use super::Endpoint;
use super::call::{Call, Guard, HeldLock, Limit, Phase, Wait};
use super::deadline::Lapse;
use super::failure::Failure;
use super::message::{Acquire, Answer, CallId, Effects, Grant, GuardChange, Output};
use super::queue::Turn;
use super::session::{Owner, Served};
use super::wire::SessionId;
use crate::lock::ClaimState;
use crate::{Claim, ClaimId, HistoryEntry, Intent, Label, Loss, ReleaseReason, Terms, Token};

/// How often a call for several locks takes them, if one is always lost before the last is granted.
const MAX_ROUNDS: u8 = 3;

impl Endpoint {
    pub(super) fn acquire(
        &mut self,
        id: CallId,
        mut plan: Box<Acquire>,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        plan.names.sort();
        self.handles.extend(plan.handle.map(|handle| (handle, id)));
        plan.any_of.into_iter().for_each(|any_of| self.join_choice(id, any_of));
        let deadline = plan.deadline;
        self.calls.insert(id, Box::new(Call::new(Some(plan), deadline, fx.time())));
        self.peek_at_period(id, fx)
    }

    /// Queues a call for its next lock, or hands it all of them.
    pub(super) fn take_next(&mut self, id: CallId, fx: &mut Effects<'_>) -> Option<()> {
        let call = self.calls.get(&id)?;
        let plan = call.plan.as_ref()?;
        let Some(name) = plan.names.get(call.locks.len()) else { return self.record_start(id, fx) };
        match self.reentry(id, plan, name, fx.now) {
            Err(failure) => return self.fail(id, failure, fx),
            Ok(Some(lock)) => {
                self.served(&lock)?.calls.push(id);
                self.calls.get_mut(&id)?.locks.push(lock);
                return self.take_next(id, fx);
            }
            Ok(None) if self.closing.is_some() => return self.fail(id, Failure::Closed, fx),
            Ok(None) => {}
        }
        let session = match (&plan.id, call.own_session) {
            (None, _) => self.sessions.shared(name, &self.settings, fx),
            // It keeps its session when it starts again, so as not to watch the dead all over again.
            (Some(_), Some(session)) => session,
            (Some(_), None) => {
                self.sessions.open(name, (Owner::Claimant(id), None), &self.settings, fx)
            }
        };
        let own_session = plan.id.as_ref().map(|_| session);
        let call = self.calls.get_mut(&id)?;
        call.phase =
            Phase::Waiting(Wait { session, claim: None, tried: Vec::new(), detection: None });
        (call.own_session, call.since) = (own_session, fx.time());
        self.enqueue(id, fx)
    }

    /// Gives a waiting call its place in the local queue, by what it now asks for and holds.
    pub(super) fn enqueue(&mut self, id: CallId, fx: &mut Effects<'_>) -> Option<()> {
        let terms = self.terms_to_wait_on(id)?;
        let call = self.calls.get_mut(&id)?;
        let (intent, turn) = (call.intent()?, Turn::of(id, &terms));
        let Phase::Waiting(wait) = &mut call.phase else { return None };
        let session = self.sessions.touch(wait.session, fx)?;
        // A takeover must not wait its turn, and a deadlock can only be found from the record.
        let holds_others = !terms.holding().is_empty();
        let is_urgent =
            holds_others || terms.label.as_ref().is_some_and(|it| it.password.is_some());
        let is_first =
            intent == Intent::Wait && session.core.claims.is_empty() && session.can_admit();
        session.queue.remove(turn);
        match &wait.claim {
            None if intent == Intent::Wait && is_urgent => session.queue.push_urgent(turn),
            None if is_first && session.queue.admit_alone(turn, &terms) => drop(self.admit(id, fx)),
            None => session.queue.push(turn, &terms, intent),
            Some(claim) if intent == Intent::Wait => {
                session.core.set_terms(claim, Arc::clone(&terms))
            }
            Some(claim) if session.queue.keep_as_try(turn) => session.core.stop_waiting(claim),
            Some(_) => {
                session.queue.push(turn, &terms, intent);
                self.displace(id, fx);
            }
        }
        if holds_others && intent == Intent::Wait {
            self.start_detection(id, fx);
        }
        self.schedule(id, fx)
    }

    /// Until a call has all its locks, they are renewed for it and its hold has not begun.
    fn terms_to_wait_on(&self, id: CallId) -> Option<Arc<Terms>> {
        let call = self.calls.get(&id)?;
        let (plan, holding) = (call.plan.as_ref()?, self.holding(id));
        let mut terms = Arc::clone(&plan.terms);
        if plan.takes_steps() {
            let terms = Arc::make_mut(&mut terms);
            (terms.auto_renew, terms.hold_at_least, terms.hold_at_most) =
                (true, Duration::ZERO, None);
        }
        if !holding.is_empty() || plan.detach.is_some() {
            let label = Arc::make_mut(Arc::make_mut(&mut terms).label.get_or_insert_default());
            label.holding.extend(holding);
            label.detaches = plan.detach.is_some();
        }
        Some(terms)
    }

    /// A call's turn has come, so it gets a claim.
    pub(super) fn admit(&mut self, id: CallId, fx: &mut Effects<'_>) -> Option<()> {
        let terms = self.terms_to_wait_on(id)?;
        let call = self.calls.get_mut(&id)?;
        let (intent, plan) = (call.intent()?, call.plan.as_ref()?);
        let Phase::Waiting(wait) = &mut call.phase else { return None };
        let random = || ClaimId::from_random(fx.entropy.identity(), fx.entropy.jitter());
        let claim = plan.id.clone().unwrap_or_else(random);
        let final_terms = plan
            .takes_steps()
            .then(|| Arc::new(Terms { label: terms.label.clone(), ..Terms::clone(&plan.terms) }));
        let served = Served {
            calls: smallvec![id],
            displaced: None,
            choice: call.choice,
            grant: None,
            deadline: None,
            final_terms,
            was_used: false,
        };
        let session = self.sessions.touch(wait.session, fx)?;
        session.claims.insert(claim.clone(), served);
        session.core.enter(claim.clone(), terms, intent);
        if plan.detach.is_some() {
            session.core.mark_unseen(&claim);
        }
        if let Some(held_back) = plan.any_of.and_then(|it| self.choices.is_held_back(it, id)) {
            session.core.set_candidate(&claim, held_back);
        }
        session.ephemeral = plan.ephemeral;
        wait.claim = Some(claim);
        Some(())
    }

    /// Withdraws a waiting call's claim. If it gets another, that is a new one.
    pub(super) fn displace(&mut self, id: CallId, fx: &mut Effects<'_>) -> Option<()> {
        let Phase::Waiting(wait) = &mut self.calls.get_mut(&id)?.phase else { return None };
        let (claim, session) = (wait.claim.take()?, self.sessions.touch(wait.session, fx)?);
        wait.tried.clear();
        let served = session.claims.get_mut(&claim)?;
        (served.calls, served.displaced) = (smallvec![], Some(id));
        session.core.leave(&claim, ReleaseReason::Withdraw);
        Some(())
    }

    /// Takes a call out of the local queue, and ends its look for a deadlock. Its claim stays.
    pub(super) fn stop_waiting(&mut self, id: CallId, fx: &mut Effects<'_>) -> Option<Wait> {
        self.end_admin_session(id, fx);
        let call =
            self.calls.get_mut(&id).filter(|call| matches!(call.phase, Phase::Waiting(_)))?;
        let Phase::Waiting(wait) = std::mem::replace(&mut call.phase, Phase::Administering) else {
            return None;
        };
        let turn = Turn::of(id, &call.plan.as_ref()?.terms);
        self.sessions.touch(wait.session, fx)?.queue.remove(turn);
        Some(wait)
    }

    /// Gives up all that a call has and waits for, as one that never saw a guard.
    pub(super) fn withdraw(&mut self, id: CallId, fx: &mut Effects<'_>) -> Option<()> {
        self.stop_side_work(id, fx);
        self.displace(id, fx);
        self.stop_waiting(id, fx);
        self.let_go(id, ReleaseReason::Withdraw, false, fx)
    }

    /// The claim that a call waited on has been granted.
    pub(super) fn granted(
        &mut self,
        id: CallId,
        (token, after_unclean): (Token, bool),
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let Wait { session, claim, .. } = self.stop_waiting(id, fx)?;
        let call = self.calls.get_mut(&id)?;
        let plan = call.plan.as_ref()?;
        let (name, terms) = (plan.names.get(call.locks.len())?.clone(), Arc::clone(&plan.terms));
        let (claim, handle) = (claim?, plan.handle);
        let record = self.sessions.get(session)?.core.record();
        let stored = record.and_then(|it| it.claim(&claim));
        let mut entry = stored.and_then(HistoryEntry::of).map(Box::new);
        entry.iter_mut().for_each(|it| it.period = plan.period.as_ref().map(|it| it.label.clone()));
        let mode = stored.map_or(terms.mode, |claim| claim.mode);
        let grant = Grant { name, id: claim, token, mode, after_unclean, terms };
        let holders = record.filter(|_| entry.is_some()).into_iter().flat_map(|it| it.holders());
        let beside = holders.filter_map(Claim::first_token).collect();
        let (reentered, renewing) = (false, false);
        call.locks.push(HeldLock { session, grant, reentered, renewing, entry, beside });
        self.chosen(id, fx);
        self.take_next(id, fx);
        self.list_holdings(handle?, id, fx)
    }

    /// A call has all its locks, so its hold begins.
    pub(super) fn hand_out(&mut self, id: CallId, fx: &mut Effects<'_>) -> Option<()> {
        let call = self.calls.get(&id)?;
        if let Some(lease) = call.plan.as_ref()?.detach {
            return self.detach(id, lease, fx);
        }
        if let Some(lapse) = call.locks.iter().find_map(|lock| self.lapse_of(lock, fx.now)) {
            return self.restart(id, lapse, fx);
        }
        let call = self.calls.get_mut(&id)?;
        let mut revoked = None;
        for lock in call
            .locks
            .iter()
            .filter(|lock| lock.reentered || call.locks.len() > 1 || lock.entry.is_some())
        {
            let session = self.sessions.touch(lock.session, fx)?;
            if let Some(terms) = session.claims.get_mut(&lock.grant.id)?.final_terms.take() {
                session.core.set_terms(&lock.grant.id, terms);
            }
            session.update_deadlines(|_| ());
            let state = session.core.claim(&lock.grant.id).map(|claim| &claim.state);
            if matches!(state, Some(ClaimState::Holding(grant)) if grant.revoked) {
                revoked = Some(lock.grant.name.clone());
            }
        }
        (call.phase, call.limit) = (Phase::Holding(Guard::default()), Limit::None);
        let grants = call.locks.iter().map(|lock| lock.grant.clone()).collect();
        self.publish_deadline(id, fx);
        fx.outputs.extend(revoked.map(|name| Output::Guard(id, GuardChange::Revoked(name))));
        fx.emit(Output::Answer(id, Ok(Answer::Granted(grants))));
        self.schedule(id, fx)
    }

    /// A call has lost one of its locks before it had the last, so it starts again if it may.
    pub(super) fn restart(&mut self, id: CallId, lapse: Lapse, fx: &mut Effects<'_>) -> Option<()> {
        let call = self.calls.get_mut(&id)?;
        for lock in
            call.locks.iter().filter(|lock| !lock.reentered && lapse.name == lock.grant.name)
        {
            let session = self.sessions.touch(lock.session, fx)?;
            let is_only_user = |it: &Served| it.calls[..] == [id] && !it.was_used;
            if session.claims.get(&lock.grant.id).is_some_and(is_only_user)
                && call.plan.as_ref()?.id.is_none()
            {
                session.core.mark_unused(&lock.grant.id);
            }
        }
        // Giving way to a preemption ends when that has had its turn. Two takeovers could go on for ever.
        let has_password =
            call.plan.as_ref()?.terms.label.as_ref().is_some_and(|it| it.password.is_some());
        call.restarts += u8::from(lapse.loss != Loss::Revoked || has_password);
        if call.restarts >= MAX_ROUNDS || call.intent() != Some(Intent::Wait) {
            return self.fail(id, Failure::Lost(lapse), fx);
        }
        if call.choice.is_some() {
            return self.finish(id, Some(Ok(Answer::ChooseAgain)), fx);
        }
        self.withdraw(id, fx);
        self.take_next(id, fx)
    }

    /// Tries each waiter's password on each holder that has one, once.
    pub(super) fn try_passwords(&mut self, session: SessionId, fx: &mut Effects<'_>) -> Option<()> {
        let session = self.sessions.get(session)?;
        let record = session.core.record()?;
        let has_password = |label: &Option<Arc<Label>>| label.as_ref()?.password.clone();
        let challengers = session.core.claims.iter().filter(|claim| {
            has_password(&claim.terms.label).is_some()
                && matches!(&claim.state, ClaimState::Waiting(it) if it.intent == Intent::Wait)
        });
        for claim in challengers {
            let call = *session.claims.get(&claim.id)?.calls.first()?;
            let Phase::Waiting(wait) = &mut self.calls.get_mut(&call)?.phase else { continue };
            for other in record.holders().filter(|other| other.id != claim.id) {
                if let (Some(holder), Some(hash)) = (other.token, has_password(&other.label))
                    && !wait.tried.contains(&holder)
                {
                    wait.tried.push(holder);
                    fx.emit(Output::CheckPassword { call, claim: claim.id.clone(), holder, hash });
                }
            }
        }
        Some(())
    }

    pub(super) fn password_matches(
        &mut self,
        id: CallId,
        claim: &ClaimId,
        holder: Token,
        fx: &Effects<'_>,
    ) -> Option<()> {
        let Phase::Waiting(wait) = &self.calls.get(&id)?.phase else { return None };
        self.sessions.touch(wait.session, fx)?.core.knows_password(claim, holder);
        Some(())
    }
}
