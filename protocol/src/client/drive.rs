//! Keeps a session going: its responses, its next request, its subscription and its timer.

use std::time::Duration;

use super::call::{Limit, Phase};
use super::failure::{Failure, Trouble};
use super::message::{CallId, Effects, LockEvent, Output};
use super::queue::Move;
use super::session::{Activity, Owner, Sending, Session};
use super::wire::{Requester, Response, SessionId};
use super::{Endpoint, Timer};
use crate::lock::ClaimState;
use crate::{AdminOp, Reply};

/// No timer notices a step of the wall clock, so a guard that trusts it has it read this often.
const READ_WALL_EVERY: Duration = Duration::from_secs(1);

impl Endpoint {
    /// Takes a response; `None` if the request timed out.
    pub(super) fn receive(
        &mut self,
        from: Requester,
        response: Option<Response>,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let is_answer = !matches!(response, None | Some(Response::Failed(_)));
        self.store_has_answered |= is_answer;
        let version = response.as_ref().and_then(Response::version);
        if let Some(epoch) = version.and_then(|version| version.epoch(self.settings.recovery)) {
            self.floor.watch(epoch, fx.time());
        }
        let id = match from {
            Requester::Session(id) => id,
            Requester::Floor => return self.receive_floor(response, is_answer, fx),
            Requester::Side(call) => return self.receive_side(call, response, fx),
            Requester::Knock(id) => {
                let timeout = self.settings.request_timeout;
                return self.sessions.touch(id, fx)?.hear_knock(response, timeout, fx);
            }
        };
        if let Some(answer) = response.as_ref().filter(|_| is_answer)
            && !self.sessions.get(id)?.pacer.has_answered()
        {
            self.note_first_answer(id, answer);
        }
        let session = self.sessions.touch(id, fx)?;
        // An answer that is taken after its timeout has waited for a paused process, so it times nothing.
        if let Some(request) = session.request.filter(|it| is_answer && it.until >= Some(fx.time()))
        {
            self.round_trips.note(fx.time() - session.pacer.sent_at()?, request.is_write);
        }
        let (reply, failure) = session.interpret(response, self.settings.recovery);
        self.deliver(id, reply, failure, fx)
    }

    fn receive_floor(
        &mut self,
        response: Option<Response>,
        is_answer: bool,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        if let Some(sent_at) = self.floor.read_sent_at().filter(|_| is_answer) {
            self.round_trips.note(fx.time() - sent_at, false);
        }
        for (session, verdict) in self.floor.receive(response, fx) {
            if let (Ok(Reply::Settled(..)), Some(asker)) =
                (&verdict, self.sessions.get_mut(session))
            {
                asker.floor_version = self.floor.known.clone().map(|(_, version)| version);
            }
            match verdict {
                Ok(reply) => self.deliver(session, reply, None, fx),
                Err(trouble) => self.deliver(session, Reply::NotApplied, Some(trouble), fx),
            };
        }
        // A probe takes many round trips, which a hopeless wait need not sit through.
        for session in self.floor.sessions() {
            self.refuse_short_leases(session, fx);
        }
        Some(())
    }

    pub(super) fn abort(&mut self, requester: Requester, fx: &mut Effects<'_>) -> Option<()> {
        fx.emit(Output::Abort(requester));
        self.receive(requester, None, fx)
    }

    pub(super) fn deliver(
        &mut self,
        id: SessionId,
        reply: Reply,
        failure: Option<Trouble>,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let session = self.sessions.touch(id, fx)?;
        let was_write = session.request.take().is_some_and(|request| request.is_write);
        session.pacer.receive(&mut session.core, reply, fx.now.monotonic, fx.entropy.jitter());
        let has_failed = failure.is_some() || session.pacer.store_contradicts_itself();
        let trouble = session.diagnose(was_write, failure);
        session.set_trouble(trouble.clone(), fx);
        self.dispatch(id, fx);
        match trouble? {
            trouble if has_failed => self.request_failed(id, trouble, fx),
            _ => self.refuse_short_leases(id, fx),
        }
    }

    /// Holders go on trying until their deadline. Others give up at once if retrying cannot help.
    fn request_failed(
        &mut self,
        id: SessionId,
        trouble: Trouble,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let session = self.sessions.get(id)?;
        let holders =
            session.core.claims.iter().filter(|it| matches!(it.state, ClaimState::Holding(_)));
        for (token, _) in holders.filter_map(|claim| session.claims.get(&claim.id)?.grant) {
            fx.emit(Output::Event(
                session.name.clone(),
                token,
                LockEvent::RenewalFailed(trouble.clone()),
            ));
        }
        if trouble.may_pass() {
            return None;
        }
        if session.owner == Owner::Sweeper {
            return self.end_session(id, fx);
        }
        let failure = Failure::Store(session.name.clone(), trouble.clone());
        if let Owner::Admin(call) = session.owner {
            // A search that the store cuts short finds nothing, and the next one starts over.
            let is_search = matches!(self.calls.get(&call)?.phase, Phase::Waiting(_));
            return if is_search {
                self.plan_search(call, fx)
            } else {
                self.fail(call, failure, fx)
            };
        }
        // The others lose nothing by a claim that cannot grow.
        if let Some(call) = session.growing_waiter().filter(|_| trouble == Trouble::Oversize) {
            return self.fail(call, failure, fx);
        }
        let waiters: Vec<CallId> =
            session.queue.calls().chain(session.waiters().map(|(call, _)| call)).collect();
        self.give_up_leaving(id, &trouble, fx);
        for call in waiters {
            self.fail(call, failure.clone(), fx);
        }
        Some(())
    }

    /// A waiter accepts a grant only with half its lease left. If the store has never been that fast,
    /// waiting cannot help.
    fn refuse_short_leases(&mut self, id: SessionId, fx: &mut Effects<'_>) -> Option<()> {
        let (session, round_trip) = (self.sessions.get(id)?, self.round_trips.best()?);
        let hopeless = session.waiters().filter(|(_, terms)| round_trip > terms.safe_lease() / 2);
        let hopeless: Vec<_> = hopeless.map(|(call, terms)| (call, terms.timing.lease)).collect();
        let name = session.name.clone();
        for (call, lease) in hopeless {
            self.fail(
                call,
                Failure::Store(name.clone(), Trouble::TooSlow { round_trip, lease }),
                fx,
            );
        }
        Some(())
    }

    /// Stops trying to remove the claims that are leaving. Others then evict them.
    fn give_up_leaving(
        &mut self,
        id: SessionId,
        trouble: &Trouble,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        // A loss that has yet to be told needs its claim.
        self.dispatch(id, fx);
        for claim in self.sessions.touch(id, fx)?.core.give_up_leaving() {
            self.on_left(id, &claim, Err(trouble.clone()), fx);
        }
        Some(())
    }

    /// Every waiter hears of every write, so a hint that is passed over must cost no more than this.
    pub(super) fn hint(&mut self, id: SessionId, fx: &Effects<'_>) -> Option<()> {
        let session = self.sessions.get_mut(id)?;
        session.pacer.hint(&session.core).then(|| self.sessions.touch(id, fx).map(drop))?
    }

    pub(super) fn wake_session(&mut self, id: SessionId, fx: &mut Effects<'_>) -> Option<()> {
        let session = self.sessions.touch(id, fx)?;
        session.wake_at = None;
        if session.request.and_then(|request| request.until).is_some_and(|at| at <= fx.time()) {
            self.abort(Requester::Session(id), fx);
        }
        if self.sessions.get(id)?.knock_deadline().is_some_and(|at| at <= fx.time()) {
            self.abort(Requester::Knock(id), fx);
        }
        let session = self.sessions.get(id)?;
        self.stops_tidying(session).filter(|at| *at <= fx.time())?;
        match session.owner {
            Owner::Sweeper => self.end_session(id, fx),
            _ => self.give_up_leaving(id, &self.holders_blame(session), fx),
        }
    }

    /// Closing, and deleting a record that nobody asks after, bear a silent store only for the connect
    /// timeout.
    fn stops_tidying(&self, session: &Session) -> Option<Duration> {
        let closes = self.closing.as_ref().is_some_and(|it| !it.callers.is_empty())
            && session.core.claims.iter().any(|it| matches!(it.state, ClaimState::Leaving { .. }));
        let tidies = closes || session.owner == Owner::Sweeper;
        Some(session.pacer.silent_since().filter(|_| tidies)? + self.settings.connect_timeout)
    }

    /// Drops a session that leaves no claim behind.
    pub(super) fn end_session(&mut self, id: SessionId, fx: &mut Effects<'_>) -> Option<()> {
        let mut session = self.sessions.remove(id)?;
        self.timers.set(Timer::Session(id), &mut session.wake_at, None);
        if session.request.is_some_and(|request| request.until.is_some()) {
            fx.emit(Output::Abort(Requester::Session(id)));
        }
        if session.knock_deadline().is_some() {
            fx.emit(Output::Abort(Requester::Knock(id)));
        }
        if session.subscribed {
            fx.emit(Output::Unsubscribe(id));
        }
        session.set_trouble(None, fx);
        self.closing.as_mut()?.releasing.remove(&id).then_some(())
    }

    /// Brings a session's calls and its `Core` up to date with each other, and sends what is due.
    pub(super) fn drive(&mut self, id: SessionId, fx: &mut Effects<'_>) -> Option<()> {
        self.dispatch(id, fx);
        while self.move_queue(id, fx).is_some() || self.sessions.get(id)?.core.has_events() {
            self.dispatch(id, fx);
        }
        self.try_passwords(id, fx);
        self.guess(id);
        let session = self.sessions.get_mut(id)?;
        session.dirty = false;
        if session.give_up_floor() {
            self.floor.forget(id);
            return self.sessions.touch(id, fx).map(drop);
        }
        if !session.queue.is_empty() || !session.core.preemptors.is_empty() {
            session.core.preempt_for(session.queue.preemptors());
        }
        let sending = session.send(&self.settings, fx);
        session.tend_knocks(self.settings.request_timeout, fx);
        if session.trouble.is_some()
            && !session.pacer.is_failing()
            && !session.pacer.store_contradicts_itself()
        {
            session.set_trouble(session.slowness(), fx);
        }
        let pause = match sending {
            Sending::Paused(pause) => pause,
            Sending::Oversize => {
                return self.deliver(id, Reply::NotApplied, Some(Trouble::Oversize), fx);
            }
            Sending::ToFloor(request) => {
                self.floor.ask(id, request);
                None
            }
            // A heartbeat that shortens a lease must shorten its guard before the request goes out.
            Sending::Sent => self.dispatch(id, fx).and(None),
        };
        self.end_watch(id, fx);
        self.rest(id, pause, fx)
    }

    /// Makes the next change that the local queue calls for, if there is one.
    fn move_queue(&mut self, id: SessionId, fx: &mut Effects<'_>) -> Option<()> {
        let session = self.sessions.get_mut(id).filter(|it| !it.queue.is_empty() && it.can_admit());
        let Session { core, queue, .. } = session?;
        let others = || core.claims.iter().filter(|claim| !claim.is_waiting()).count();
        // The place that a handover frees is filled by the same write.
        let places = self.waiters_in_record + usize::from(core.hands_over_to_itself());
        match queue.next(places, others)? {
            Move::Admit(call) => self.admit(call, fx),
            Move::Displace(call) => self.displace(call, fx),
        };
        Some(())
    }

    /// A wait for a lock to be free has had its last look, and the store has shown the lock taken.
    fn end_watch(&mut self, id: SessionId, fx: &mut Effects<'_>) -> Option<()> {
        let session = self.sessions.get(id)?;
        let Owner::Admin(call) = session.owner else { return None };
        let is_over = session.operation() == Some(&AdminOp::AwaitFree)
            && self.calls.get(&call)?.limit == Limit::Passed
            && session.pacer.silent_since().is_none();
        let (name, record) = is_over.then(|| (session.name.clone(), session.core.record()))?;
        let is_held = record.is_some_and(|record| record.holders().next().is_some());
        let failure = match session.recovering().filter(|_| session.core.is_paused() && !is_held) {
            Some(recovering) => Failure::Store(name, recovering),
            None => Failure::Busy(name, record.cloned()),
        };
        self.fail(call, failure, fx)
    }

    /// Sets a session's timer or, if it has nothing left to do, retires it.
    fn rest(&mut self, id: SessionId, pause: Option<Duration>, fx: &mut Effects<'_>) -> Option<()> {
        let stops_tidying = self.stops_tidying(self.sessions.get(id)?);
        let (session, now) = (self.sessions.get_mut(id)?, fx.time());
        if let Some(closing) = &mut self.closing {
            match session.has_leaving_claims() || session.owner == Owner::Sweeper {
                true => closing.releasing.insert(id),
                false => closing.releasing.remove(&id),
            };
        }
        session.activity = match (session.activity, session.is_idle()) {
            (Activity::Busy(_), true) => Activity::Idle(now),
            (Activity::Idle(_), false) => Activity::Busy(now),
            (same, _) => same,
        };
        let trusts_wall = session.core.guards().any(|(_, validity)| validity.trusts_wall);
        let waits = [
            pause,
            session.core.next_expiry(),
            session.bears_floor_for(),
            trusts_wall.then_some(READ_WALL_EVERY),
        ];
        let times = [
            session.update_subscription(&self.settings, fx),
            session.request.and_then(|it| it.until),
            session.knock_deadline(),
            stops_tidying,
        ];
        let waits = waits.into_iter().flatten().map(|wait| now.saturating_add(wait));
        let wake_at = waits.chain(times.into_iter().flatten()).min();
        self.timers.set(Timer::Session(id), &mut session.wake_at, wake_at);

        let Activity::Idle(since) = session.activity else { return None };
        match session.owner {
            _ if session.is_disposable() => self.dispose_of(id, fx),
            Owner::Sweeper => drop(self.end_session(id, fx)),
            _ if session.subscribed || session.knocker.is_some() => {}
            Owner::Everyone => self.sessions.remember(id, since),
            Owner::Claimant(call) if !self.calls.contains_key(&call) => {
                drop(self.sessions.remove(id))
            }
            Owner::Claimant(_) | Owner::Admin(_) => {}
        }
        Some(())
    }
}
