//! Work on a record with no claim in it: a caller's admin operation, or a look for a deadlock.

use std::time::Duration;

use super::Endpoint;
use super::call::{Call, Detection, Phase};
use super::deadlock::{DeadlockSearch, SearchStep};
use super::failure::Failure;
use super::message::{Admin, Answer, CallId, Effects};
use super::session::Owner;
use super::wire::{Response, SessionId};
use crate::{AdminOp, Backoff, Name, Outcome};

/// A search reads several records, so it runs no more often than this whatever the poll.
const SEARCH_EVERY: Duration = Duration::from_secs(1);

impl Endpoint {
    pub(super) fn administer(
        &mut self,
        id: CallId,
        admin: Admin,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        self.calls.insert(id, Box::new(Call::new(None, admin.deadline, fx.time())));
        let session = self.start_admin_session(id, &admin.name, admin.operation, fx)?;
        self.sessions.get_mut(session)?.core.sign(admin.forced);
        self.schedule(id, fx);
        // What the caller has read answers the first request, which is always a read.
        let (seen, reader) = (admin.seen?, self.sessions.touch(session, fx)?);
        reader.pacer.next(&mut reader.core, fx.time());
        let (reply, trouble) =
            reader.interpret(Some(Response::Read(Some(seen))), self.settings.recovery);
        self.deliver(session, reply, trouble, fx)
    }

    pub(super) fn start_admin_session(
        &mut self,
        id: CallId,
        name: &Name,
        operation: AdminOp,
        fx: &mut Effects<'_>,
    ) -> Option<SessionId> {
        let session =
            self.sessions.open(name, (Owner::Admin(id), Some(operation)), &self.settings, fx);
        self.sessions.touch(session, fx);
        Some(*self.calls.get_mut(&id)?.admin_session.insert(session))
    }

    /// It leaves no claim behind, so it can simply be dropped.
    pub(super) fn end_admin_session(&mut self, id: CallId, fx: &mut Effects<'_>) -> Option<()> {
        let session = self.calls.get_mut(&id)?.admin_session.take()?;
        self.end_session(session, fx)
    }

    /// A call's admin operation on `name` has come to this.
    pub(super) fn concluded(
        &mut self,
        id: CallId,
        name: Name,
        outcome: Outcome,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let call = self.calls.get_mut(&id)?;
        let session = self.sessions.get(call.admin_session?)?;
        let answer = match (session.operation()?, outcome) {
            // A sweep goes on to raise the floor, and to delete.
            (AdminOp::Sweep, Outcome::Free(_)) => return None,
            (_, Outcome::Read(record)) => {
                let Phase::Waiting(wait) = &mut call.phase else { return None };
                wait.detection.as_mut()?.search.as_mut()?.saw(name, record);
                return self.search(id, fx);
            }
            (AdminOp::Renew { id, .. }, Outcome::Renewed(token, left)) => {
                let (until, after_unclean) = (fx.now.wall.plus(left), call.untold == Some(token));
                Ok(Answer::Detached { id: id.clone(), token, after_unclean, until })
            }
            // The lease that a call set out to take again has just ended, so it queues for a new one.
            _ if call.plan.is_some() => {
                self.end_admin_session(id, fx);
                return self.take_next(id, fx);
            }
            (AdminOp::Renew { id, .. } | AdminOp::Release(id), Outcome::Lost) => {
                Err(session.lease_over(id.clone()))
            }
            (AdminOp::Renew { id, .. } | AdminOp::Release(id), Outcome::NotHeld) => {
                Err(Failure::NotHeld(name, id.clone()))
            }
            (_, outcome) => Ok(Answer::Concluded(outcome)),
        };
        self.record_operation(id, answer, fx)
    }

    /// A call waits while it holds other locks, so from now on it looks for a deadlock now and then.
    pub(super) fn start_detection(&mut self, id: CallId, fx: &mut Effects<'_>) -> Option<()> {
        let Phase::Waiting(wait) = &self.calls.get(&id)?.phase else { return None };
        wait.detection.is_none().then(|| self.plan_search(id, fx))?
    }

    /// Ends the search under way, if there is one, and sets the time of the next.
    pub(super) fn plan_search(&mut self, id: CallId, fx: &mut Effects<'_>) -> Option<()> {
        self.end_admin_session(id, fx);
        let call = self.calls.get_mut(&id)?;
        let backoff = Backoff::up_to(call.plan.as_ref()?.terms.backoff.max.max(SEARCH_EVERY));
        let Phase::Waiting(wait) = &mut call.phase else { return None };
        let round = wait.detection.as_ref().map_or(0, |last| last.round.saturating_add(1));
        let next_at = fx.time() + backoff.delay(round, fx.entropy.jitter());
        wait.detection = Some(Box::new(Detection { round, next_at, search: None }));
        self.schedule(id, fx)
    }

    /// Takes the next step of a call's search, or the first.
    pub(super) fn search(&mut self, id: CallId, fx: &mut Effects<'_>) -> Option<()> {
        self.end_admin_session(id, fx);
        let call = self.calls.get_mut(&id)?;
        let name = call.awaited()?.clone();
        let Phase::Waiting(wait) = &mut call.phase else { return None };
        let Some(claim) = wait.claim.clone() else { return self.plan_search(id, fx) };
        let search = &mut wait.detection.as_mut()?.search;
        match search.get_or_insert_with(|| DeadlockSearch::new(name, claim)).step() {
            SearchStep::Read(name) => {
                self.start_admin_session(id, &name, AdminOp::Read, fx).map(drop)
            }
            SearchStep::CarryOn => self.plan_search(id, fx),
            SearchStep::GiveWay(cycle) => self.fail(id, Failure::Deadlock(cycle), fx),
        }
    }
}
