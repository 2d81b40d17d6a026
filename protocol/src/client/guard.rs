//! A call that holds its locks: its deadline, its renewals, its loss and its release.

use super::Endpoint;
use super::call::{Call, Guard, HeldLock, Limit, Phase};
use super::deadline::{Deadline, Lapse};
use super::failure::Failure;
use super::message::{Answer, CallId, Effects, GuardChange, Output};
use super::session::Served;
use super::wire::SessionId;
use crate::{Loss, Now, ReleaseReason, Timing};

/// How a call is to let go of its locks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Release {
    pub(super) reason: ReleaseReason,
    /// Its caller waits for an answer.
    pub(super) awaited: bool,
    /// What that is to be, even if the locks leave in good order.
    pub(super) failure: Option<Failure>,
}

impl Endpoint {
    pub(super) fn served(&mut self, lock: &HeldLock) -> Option<&mut Served> {
        self.sessions.get_mut(lock.session)?.claims.get_mut(&lock.grant.id)
    }

    fn deadline_of(&self, lock: &HeldLock) -> Option<&Deadline> {
        let served = self.sessions.get(lock.session)?.claims.get(&lock.grant.id)?;
        served.grant.and(served.deadline.as_ref())
    }

    /// Why a lock is lost, if it is. The clock may show that before any timer has fired.
    pub(super) fn lapse_of(&self, lock: &HeldLock, now: Now) -> Option<Lapse> {
        if let Some(deadline) = self.deadline_of(lock) {
            return deadline.remaining(now).is_zero().then(|| deadline.lapse.clone());
        }
        let sharers = self
            .calls
            .iter()
            .filter(|(_, call)| call.locks.iter().any(|it| it.grant == lock.grant));
        let lapses = sharers.filter_map(|(id, call)| match &call.phase {
            Phase::Holding(guard) => Some((*id, guard.lapse.clone()?)),
            _ => None,
        });
        let first = lapses.min_by_key(|(id, _)| *id).map(|(_, lapse)| lapse);
        first.or_else(|| Some(Lapse { name: lock.grant.name.clone(), loss: Loss::Expired }))
    }

    /// Tells a guard its deadline, which is the soonest of its locks'.
    pub(super) fn publish_deadline(&self, id: CallId, fx: &mut Effects<'_>) -> Option<()> {
        let is_valid = |call: &&Call| {
            matches!(call, Call { phase: Phase::Holding(Guard { lapse: None, .. }), .. })
        };
        let call = self.calls.get(&id).map(Box::as_ref).filter(is_valid)?;
        let mut deadlines = call.locks.iter().map(|lock| self.deadline_of(lock).cloned());
        let first = deadlines.next()??;
        let deadline = deadlines.try_fold(first, |soonest, next| Some(soonest.and(next?)))?;
        fx.emit(Output::Guard(id, GuardChange::Deadline(deadline)));
        Some(())
    }

    /// Losing one lock loses the guard, and the guard loses every lock that its call took.
    pub(super) fn lose_guard(
        &mut self,
        id: CallId,
        lapse: Lapse,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let call = self.calls.get_mut(&id)?;
        let Phase::Holding(guard) = &mut call.phase else { return None };
        if guard.lapse.is_some() {
            return None;
        }
        for lock in &call.locks {
            let is_cause = lock.grant.name == lapse.name;
            if (is_cause || !lock.reentered)
                && let Some(session) = self.sessions.touch(lock.session, fx)
            {
                session
                    .core
                    .lose(&lock.grant.id, if is_cause { lapse.loss } else { Loss::Companion });
            }
        }
        guard.lapse = Some(lapse.clone());
        fx.emit(Output::Guard(id, GuardChange::Lost(lapse)));
        Some(())
    }

    pub(super) fn renew(
        &mut self,
        id: CallId,
        timing: Option<Timing>,
        number: u64,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let Phase::Holding(guard) = &mut self.calls.get_mut(&id)?.phase else { return None };
        let (earlier, earlier_timing) = *guard.next_renewal.take().unwrap_or_default();
        guard.next_renewal = Some(Box::new((number.max(earlier), timing.or(earlier_timing))));
        self.begin_renewal(id, fx)
    }

    fn begin_renewal(&mut self, id: CallId, fx: &Effects<'_>) -> Option<()> {
        let call = self.calls.get_mut(&id)?;
        let Phase::Holding(guard) = &mut call.phase else { return None };
        let (number, timing) = *guard.next_renewal.take_if(|_| guard.renewing.is_none())?;
        guard.renewing = Some(number);
        for lock in &mut call.locks {
            lock.renewing = true;
            self.sessions.touch(lock.session, fx)?.core.ask_to_renew(&lock.grant.id, timing);
        }
        Some(())
    }

    /// The call's claim in this session has a renewal confirmed.
    pub(super) fn renewed(
        &mut self,
        id: CallId,
        session: SessionId,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let call = self.calls.get_mut(&id)?;
        let Phase::Holding(guard) = &mut call.phase else { return None };
        call.locks.iter_mut().find(|lock| lock.session == session)?.renewing = false;
        let number = guard.renewing.take_if(|_| call.locks.iter().all(|lock| !lock.renewing))?;
        fx.emit(Output::Guard(id, GuardChange::Renewed(number)));
        self.begin_renewal(id, fx)
    }

    /// The caller has ended its guard, or given up a call that had none yet.
    pub(super) fn release(
        &mut self,
        id: CallId,
        reason: ReleaseReason,
        awaited: bool,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let call = self.calls.get_mut(&id)?;
        let Phase::Holding(guard) = &mut call.phase else { return self.finish(id, None, fx) };
        let lapse = guard.lapse.take();
        call.limit = Limit::None;
        if let ReleaseReason::Detach(lease) = reason {
            return self.detach_guard(id, lease, lapse, fx);
        }
        // The owner knows of every other loss, or ended its guard before it.
        let loss = lapse.as_ref().map(|lapse| lapse.loss);
        let failure = lapse.filter(|lapse| lapse.loss == Loss::Removed).map(Failure::Lost);
        self.record_end(id, Release { reason, awaited, failure }, loss, fx)
    }

    pub(super) fn leave(
        &mut self,
        id: CallId,
        release: Release,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let call = self.calls.get_mut(&id)?;
        (call.phase, call.since) = (Phase::Releasing(release.failure.map(Box::new)), fx.time());
        self.let_go(id, release.reason, release.awaited, fx);
        if release.awaited { self.end_release(id, fx) } else { self.finish(id, None, fx) }
    }

    /// Ends each of a call's claims that no other call shares. With `follow`, the call keeps those
    /// among its locks until they have left the record.
    pub(super) fn let_go(
        &mut self,
        id: CallId,
        reason: ReleaseReason,
        follow: bool,
        fx: &Effects<'_>,
    ) -> Option<()> {
        self.calls.get_mut(&id)?.locks.retain(|lock| {
            let Some(session) = self.sessions.touch(lock.session, fx) else { return false };
            let Some(served) = session.claims.get_mut(&lock.grant.id) else { return false };
            let is_last = served.calls[..] == [id];
            let is_withdrawal = reason == ReleaseReason::Withdraw;
            if is_last {
                let reason =
                    if is_withdrawal && served.was_used { ReleaseReason::Release } else { reason };
                session.core.leave(&lock.grant.id, reason);
            }
            served.was_used |= !is_withdrawal && !is_last;
            served.calls.retain(|call| *call != id || (is_last && follow));
            is_last && follow
        });
        Some(())
    }

    /// Answers a release once the last of its claims has left.
    pub(super) fn end_release(&mut self, id: CallId, fx: &mut Effects<'_>) -> Option<()> {
        let call = self.calls.get_mut(&id)?;
        let Phase::Releasing(failure) = &mut call.phase else { return None };
        if !call.locks.is_empty() {
            return self.schedule(id, fx);
        }
        let answer = failure.take().map_or(Ok(Answer::Done), |failure| Err(*failure));
        self.finish(id, Some(answer), fx)
    }
}
