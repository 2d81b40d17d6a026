//! How long callers wait: for their locks, and for a store that has gone silent.

use std::time::Duration;

use super::call::{Call, Guard, Limit, Phase};
use super::failure::{Failure, Trouble};
use super::message::{CallId, Effects};
use super::session::Session;
use super::{Endpoint, Timer};
use crate::{AdminOp, Intent};

/// How long a call whose time is up waits for the one last look that tells "held" from "unreachable",
/// unless round trips are known to take more than half of this.
const LAST_LOOK: Duration = Duration::from_secs(1);
/// This many slow answers, with never a fast one, are how the store is and not an outage.
const SLOW_ANSWERS: u8 = 3;

/// The fastest answers that the store has ever given, to any request and to a write.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct RoundTrips([(Duration, u8); 2]);

impl RoundTrips {
    pub(super) fn note(&mut self, time: Duration, is_write: bool) {
        for (fastest, count) in &mut self.0[..=usize::from(is_write)] {
            *fastest = if *count == 0 { time } else { time.min(*fastest) };
            *count = (*count + 1).min(SLOW_ANSWERS);
        }
    }

    pub(super) fn fastest(&self) -> Duration {
        self.0[0].0
    }

    /// The least that a write can be expected ever to take, once that is known.
    pub(super) fn best(&self) -> Option<Duration> {
        self.0.iter().filter(|(_, count)| *count == SLOW_ANSWERS).map(|(time, _)| *time).max()
    }
}

impl Endpoint {
    /// Sets a call's timer to the next moment at which [`Self::enforce_limits`] may have work.
    pub(super) fn schedule(&mut self, id: CallId, fx: &Effects<'_>) -> Option<()> {
        let call = self.calls.get(&id)?;
        let timeout = if let Limit::Until(at) = call.limit { Some(at) } else { None };
        let gives_up = self.gives_up(call, fx.time()).map(|(at, _)| at);
        let side = if let Phase::Side(work) = &call.phase { Some(work.due) } else { None };
        let at = [timeout, gives_up, next_search(call), side, self.gives_up_side_work(call)];
        let at = at.into_iter().flatten().min();
        self.timers.set(Timer::Call(id), &mut self.calls.get_mut(&id)?.wake_at, at);
        Some(())
    }

    pub(super) fn enforce_limits(&mut self, id: CallId, fx: &mut Effects<'_>) -> Option<()> {
        let (call, now) = (self.calls.get_mut(&id)?, fx.time());
        call.wake_at = None;
        if matches!(call.limit, Limit::Until(at) if at <= now) {
            (call.limit, call.since) = (Limit::Passed, now);
            self.look_last(id, fx);
        }
        let call = self.calls.get(&id)?;
        if let Some((_, session)) = self.gives_up(call, now).filter(|(at, _)| *at <= now) {
            return match call.phase {
                Phase::Holding(_) => {
                    let failure = Failure::Store(session.name.clone(), self.holders_blame(session));
                    self.give_up_conversion(id, failure, fx)
                }
                _ => self.fail_with_choice(id, self.unavailable(session), fx),
            };
        }
        if self.gives_up_side_work(call).is_some_and(|at| at <= now) {
            return self.give_up_side_work(id, fx);
        }
        if next_search(call).is_some_and(|at| at <= now) {
            self.search(id, fx);
        }
        self.wake_side_work(id, fx);
        self.schedule(id, fx)
    }

    /// Even a call that queued locally looks, since only the store can say that the lock is held.
    fn look_last(&mut self, id: CallId, fx: &mut Effects<'_>) -> Option<()> {
        let call = self.calls.get_mut(&id)?;
        if let Phase::Waiting(wait) = &mut call.phase {
            wait.detection = None;
            self.sessions.touch(wait.session, fx)?.pacer.hurry();
            self.end_admin_session(id, fx);
            return self.enqueue(id, fx);
        }
        let upgrading = call.locks.first().filter(|_| matches!(call.phase, Phase::Holding(_)));
        let session = upgrading.map(|lock| lock.session).or(call.admin_session)?;
        let Session { core, pacer, .. } = self.sessions.touch(session, fx)?;
        upgrading.into_iter().for_each(|lock| core.upgrade(&lock.grant.id, false));
        pacer.hurry();
        pacer.look();
        Some(())
    }

    /// When a call gives up if the store is silent from now on, and the session that it then blames.
    fn gives_up(&self, call: &Call, now: Duration) -> Option<(Duration, &Session)> {
        let (awaited, leaving) = match &call.phase {
            Phase::Holding(Guard { converting: Some(_), .. }) => (None, &call.locks[..]),
            Phase::Holding(_) | Phase::Offered | Phase::Side(_) => return None,
            Phase::Waiting(wait) => (Some(wait.session), &[][..]),
            Phase::Administering => (call.admin_session, &[][..]),
            Phase::Releasing(_) | Phase::Detaching => (None, &call.locks[..]),
        };
        let sessions = awaited.into_iter().chain(leaving.iter().map(|lock| lock.session));
        let limits = sessions.filter_map(|session| {
            let session = self.sessions.get(session)?;
            let silent_since = session.pacer.silent_since().unwrap_or(now).max(call.since);
            Some((silent_since + self.patience(call, session)?, session))
        });
        limits.min_by_key(|(at, _)| *at)
    }

    /// How long a call bears a silent store; `None` if it waits outages out.
    fn patience(&self, call: &Call, session: &Session) -> Option<Duration> {
        let waits = match call.phase {
            Phase::Waiting(_) => call.intent() == Some(Intent::Wait),
            Phase::Holding(_) => session.core.claims.iter().any(|claim| claim.is_upgrading()),
            _ => session.operation() == Some(&AdminOp::AwaitFree),
        };
        if call.limit == Limit::Passed {
            Some(LAST_LOOK.max(session.pacer.latency() * 2).min(self.settings.connect_timeout))
        } else {
            (!waits || !self.store_has_answered).then_some(self.settings.connect_timeout)
        }
    }

    /// When a call gives up on a value or a history, if it gets no further from now on.
    fn gives_up_side_work(&self, call: &Call) -> Option<Duration> {
        let Phase::Side(work) = &call.phase else { return None };
        let (plan, usual) = (call.plan.as_deref(), self.settings.connect_timeout);
        let patience = match plan {
            Some(_) if call.limit == Limit::Passed => {
                LAST_LOOK.max(self.round_trips.fastest() * 2).min(usual)
            }
            Some(plan)
                if call.is_acquiring()
                    && plan.intent == Intent::Wait
                    && self.store_has_answered =>
            {
                return None;
            }
            // Letting go sooner would have the next host run the period again.
            Some(plan) if call.has_succeeded() => usual.max(plan.terms.timing.lease),
            _ => usual,
        };
        Some(work.stalled_since.max(call.since) + patience)
    }

    /// The failure of a call that will wait no longer for this session's requests.
    pub(super) fn unavailable(&self, session: &Session) -> Failure {
        Failure::Store(session.name.clone(), self.blame(session))
    }

    /// A holder goes on through trouble that waiting cannot mend, so that may be what it has met.
    pub(super) fn holders_blame(&self, session: &Session) -> Trouble {
        let lasting = session.trouble.clone().filter(|trouble| !trouble.may_pass());
        lasting.unwrap_or_else(|| self.blame(session))
    }

    /// Trouble that waiting cannot mend ends all waits at once, so it is older than any wait that is left.
    pub(super) fn blame(&self, session: &Session) -> Trouble {
        match session.trouble.clone().filter(|it| it.may_pass() && session.pacer.is_failing()) {
            Some(trouble) => trouble,
            None if session.awaits_floor() && self.floor.is_probing() => Trouble::Probing,
            None => Trouble::Silent(None),
        }
    }
}

fn next_search(call: &Call) -> Option<Duration> {
    let Phase::Waiting(wait) = &call.phase else { return None };
    wait.detection.as_ref().filter(|it| it.search.is_none()).map(|it| it.next_at)
}
