//! Passes what a session's `Core` has decided on to the calls that it serves.

use smallvec::SmallVec;

use super::Endpoint;
use super::call::Phase;
use super::deadline::{Deadline, Lapse};
use super::failure::{Failure, Trouble};
use super::message::{CallId, Effects, GuardChange, LockEvent, Output};
use super::session::{Owner, Served, Session};
use super::side::{SideWork, Then};
use super::wire::SessionId;
use crate::lock::ClaimState;
use crate::{ClaimId, Decline, Ending, Event, Loss, Token};

impl Endpoint {
    pub(super) fn dispatch(&mut self, id: SessionId, fx: &mut Effects<'_>) -> Option<()> {
        // Deadlines go first, so that no caller sees a grant or a renewal without its deadline.
        let (session, mut moved) = (self.sessions.get_mut(id)?, SmallVec::<[CallId; 2]>::new());
        session.update_deadlines(|served| {
            served.grant.iter().for_each(|_| moved.extend_from_slice(&served.calls))
        });
        if moved.is_empty() && !session.core.has_events() {
            return Some(());
        }
        let events = session.core.events();
        for call in moved {
            self.publish_deadline(call, fx);
        }
        for event in events {
            match event {
                Event::Granted { id: claim, token, after_unclean } => {
                    self.on_granted(id, &claim, (token, after_unclean), fx)
                }
                Event::Declined(claim, why) => self.on_declined(id, claim, why, fx),
                Event::Renewed(claim) => {
                    self.tell_calls(id, &claim, |this, call| this.renewed(call, id, fx))
                }
                Event::Converted(claim, result) => {
                    self.tell_calls(id, &claim, |this, call| this.converted(call, result, fx))
                }
                Event::Revoked(claim) => self.on_revoked(id, &claim, fx),
                Event::Lost(claim, loss) => self.on_lost(id, &claim, loss, fx),
                Event::Detached(claim, left) => {
                    self.tell_calls(id, &claim, |this, call| this.detached(call, left, fx))
                }
                Event::Left { id: claim, evicted } => self.on_left(id, &claim, Ok(evicted), fx),
                Event::Concluded(outcome) => {
                    let session = self.sessions.get(id)?;
                    let Owner::Admin(call) = session.owner else { continue };
                    self.concluded(call, session.name.clone(), outcome, fx)
                }
            };
        }
        Some(())
    }

    fn tell_calls(
        &mut self,
        session: SessionId,
        claim: &ClaimId,
        mut tell: impl FnMut(&mut Self, CallId) -> Option<()>,
    ) -> Option<()> {
        for call in self.sessions.get(session)?.claims.get(claim)?.calls.clone() {
            tell(self, call);
        }
        Some(())
    }

    fn on_granted(
        &mut self,
        session: SessionId,
        claim: &ClaimId,
        (token, after_unclean): (Token, bool),
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let session = self.sessions.get_mut(session)?;
        let served = session.claims.get_mut(claim)?;
        let call = *served.calls.first()?;
        let waited = fx.time() - self.calls.get(&call)?.since;
        served.grant = Some((token, fx.time()));
        fx.emit(Output::Event(
            session.name.clone(),
            token,
            LockEvent::Granted { after_unclean, waited },
        ));
        self.granted(call, (token, after_unclean), fx)
    }

    fn on_declined(
        &mut self,
        session: SessionId,
        claim: ClaimId,
        why: Decline,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let session = self.sessions.get(session)?;
        let (served, name) = (session.claims.get(&claim)?, session.name.clone());
        let still_waits = |call: &CallId| self.calls.get(call).is_some_and(|it| it.is_acquiring());
        let displaced =
            served.displaced.filter(|call| why == Decline::Cancelled && still_waits(call));
        let Some(id) = served.calls.first().copied().or(displaced) else {
            let choice = served.choice.filter(|_| why == Decline::Cancelled)?;
            return self.cancel_choice(choice, &session.cancellation(&claim)?, fx);
        };
        let failure = match why {
            Decline::AlreadyDetached => return self.take_again(id, fx),
            Decline::Unsettled => Failure::Store(name, session.recovering()?),
            Decline::Full => Failure::QueueFull(name),
            Decline::NotHeld => Failure::NotHeld(name, claim),
            Decline::Lost => session.lease_over(claim),
            Decline::Cancelled => {
                return self.fail_with_choice(id, session.cancellation(&claim)?, fx);
            }
            Decline::Deadlock => Failure::RivalUpgrade(name),
            Decline::Busy => {
                let call = self.calls.get(&id)?;
                let busy = Failure::Busy(name, session.core.record().cloned());
                for other in session.queue.also_busy(&call.plan.as_ref()?.terms, call.intent()?) {
                    self.fail(other, busy.clone(), fx);
                }
                busy
            }
        };
        self.fail(id, failure, fx)
    }

    fn on_revoked(&mut self, id: SessionId, claim: &ClaimId, fx: &mut Effects<'_>) -> Option<()> {
        let session = self.sessions.get(id)?;
        let (name, (token, _)) = (session.name.clone(), session.claims.get(claim)?.grant?);
        let cancellation = session.cancellation(claim);
        fx.emit(Output::Event(name.clone(), token, LockEvent::Revoked));
        self.tell_calls(id, claim, |this, call_id| {
            this.tell_of_force(call_id, id, true, fx);
            let call = this.calls.get(&call_id)?;
            let took_it = call.locks.iter().any(|lock| lock.grant.name == name && !lock.reentered);
            if matches!(call.phase, Phase::Holding(_)) {
                fx.emit(Output::Guard(call_id, GuardChange::Revoked(name.clone())));
            }
            // A caller that has seen no guard can make way at once (rule 4).
            match (call.is_acquiring() && took_it).then(|| cancellation.clone())? {
                Some(failure) => this.fail(call_id, failure, fx),
                None => {
                    this.restart(call_id, Lapse { name: name.clone(), loss: Loss::Revoked }, fx)
                }
            }
        })
    }

    /// A call's claim in this session has been revoked or lost. Tells its guard and its history who is
    /// behind that, if anyone is.
    fn tell_of_force(
        &mut self,
        id: CallId,
        session: SessionId,
        is_revoked: bool,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let call = self.calls.get_mut(&id)?;
        let lock = call.locks.iter_mut().find(|lock| lock.session == session)?;
        let record = self.sessions.get(session)?.core.record();
        let forced = record.and_then(|it| it.forced(&lock.grant.id, lock.grant.token)).cloned();
        if let Some(entry) = &mut lock.entry {
            entry.outcome = entry.outcome.max(is_revoked.then_some(Ending::Revoked));
            entry.forced = entry.forced.take().or_else(|| forced.clone());
        }
        let forced = forced.filter(|_| matches!(call.phase, Phase::Holding(_)))?;
        fx.emit(Output::Guard(id, GuardChange::Forced(forced)));
        Some(())
    }

    fn on_lost(
        &mut self,
        id: SessionId,
        claim: &ClaimId,
        loss: Loss,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let session = self.sessions.get_mut(id)?;
        let lapse = Lapse { name: session.name.clone(), loss };
        let (token, since) = session.claims.get_mut(claim)?.grant.take()?;
        fx.emit(Output::Event(lapse.name.clone(), token, LockEvent::Lost(loss, fx.time() - since)));
        self.tell_calls(id, claim, |this, call| {
            this.tell_of_force(call, id, false, fx);
            if this.calls.get(&call)?.is_acquiring() {
                return this.restart(call, lapse.clone(), fx);
            }
            if let Some(SideWork { then: Then::Release(release), .. }) = this.side_work(call)
                && loss == Loss::Removed
            {
                release.failure = Some(Failure::Lost(lapse.clone()));
            }
            this.lose_guard(call, lapse.clone(), fx)
        })
    }

    /// A claim is out of the record, and somebody else may have removed it; or it cannot be got out.
    pub(super) fn on_left(
        &mut self,
        id: SessionId,
        claim: &ClaimId,
        evicted: Result<bool, Trouble>,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let session = self.sessions.get_mut(id)?;
        let (served, name) = (session.claims.remove(claim)?, session.name.clone());
        // A release that is slow to land may find its claim evicted, which harmed no work.
        let in_time = served.deadline.is_some_and(|deadline| !deadline.safe_for(fx.now).is_zero());
        let removed = evicted == Ok(true) && in_time;
        if let (Some((token, since)), Ok(_)) = (served.grant, &evicted) {
            let held = fx.time() - since;
            let event = if removed {
                LockEvent::Lost(Loss::Removed, held)
            } else {
                LockEvent::Released(held)
            };
            fx.emit(Output::Event(name.clone(), token, event));
        }
        let follower = *served.calls.first()?;
        let call = self.calls.get_mut(&follower).filter(|call| !call.keeps_its_locks())?;
        let lock = call.locks.extract_if(.., |lock| lock.session == id).next()?;
        match (&mut call.phase, evicted) {
            (_, Err(trouble)) => self.fail(follower, Failure::Store(name, trouble), fx),
            (Phase::Releasing(failure), _) => {
                let lost = || Box::new(Failure::Lost(Lapse { name, loss: Loss::Removed }));
                *failure = failure.take().or_else(|| removed.then(lost));
                self.end_release(follower, fx)
            }
            _ => self.not_detached(follower, lock, removed, fx),
        }
    }
}

impl Session {
    /// The failure of a call whose claim an operator has cancelled, if one has.
    fn cancellation(&self, claim: &ClaimId) -> Option<Failure> {
        let forced = self.core.record()?.cancelled(claim, self.core.writer)?;
        Some(Failure::Cancelled(self.name.clone(), forced.clone()))
    }

    /// The failure of a call whose detached lease has run out or been revoked.
    pub(super) fn lease_over(&self, id: ClaimId) -> Failure {
        let forced = self.core.record().and_then(|record| match record.claim(&id) {
            Some(claim) => record.notice_for(claim),
            None => record.removed_by(&id),
        });
        Failure::LeaseOver(self.name.clone(), id, forced.cloned())
    }

    /// Works out each holder's deadline anew, and tells `moved` of those that have changed.
    pub(super) fn update_deadlines(&mut self, mut moved: impl FnMut(&Served)) {
        for claim in self.core.claims.iter().filter(|it| matches!(it.state, ClaimState::Holding(_)))
        {
            let deadline =
                claim.validity().map(|validity| Deadline::new(&self.name, validity, self.now));
            if let Some(served) =
                self.claims.get_mut(&claim.id).filter(|it| it.deadline != deadline)
            {
                served.deadline = deadline;
                moved(served);
            }
        }
    }

    /// Tells those who look, and this session's guards, if its trouble has changed.
    pub(super) fn set_trouble(&mut self, trouble: Option<Trouble>, fx: &mut Effects<'_>) {
        if self.trouble == trouble {
            return;
        }
        for call in self.claims.values().filter(|it| it.grant.is_some()).flat_map(|it| &it.calls) {
            fx.emit(Output::Guard(*call, GuardChange::Trouble(self.name.clone(), trouble.clone())));
        }
        fx.emit(Output::Trouble(self.id, self.name.clone(), trouble.clone()));
        self.trouble = trouble;
    }
}
