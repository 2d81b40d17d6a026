//! Calls that end with a detached lease, which outlives its process (rule 3).

use std::time::Duration;

use super::Endpoint;
use super::call::{HeldLock, Phase};
use super::deadline::Lapse;
use super::failure::Failure;
use super::message::{Answer, CallId, Effects, Output};
use crate::{AdminOp, Loss, ReleaseReason};

/// How often a call queues again after losing its lock while detaching. There must be an end, since
/// a lease that is shorter than a round trip is lost every time.
const MAX_LOSSES: u8 = 3;

impl Endpoint {
    pub(super) fn detach_guard(
        &mut self,
        id: CallId,
        lease: Duration,
        lapse: Option<Lapse>,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let (failure, reason) = match (self.calls.get(&id)?.locks.clone().as_slice(), lapse) {
            (_, Some(lapse)) => (Failure::Lost(lapse), ReleaseReason::Abandon),
            ([lock], None) if self.served(lock).is_some_and(|served| served.calls[..] == [id]) => {
                return self.detach(id, lease, fx);
            }
            (_, None) => (Failure::CannotDetach, ReleaseReason::Release),
        };
        self.let_go(id, reason, false, fx);
        self.fail(id, failure, fx)
    }

    pub(super) fn detach(
        &mut self,
        id: CallId,
        lease: Duration,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let call = self.calls.get_mut(&id)?;
        (call.phase, call.since) = (Phase::Detaching, fx.time());
        self.let_go(id, ReleaseReason::Detach(lease), true, fx);
        self.schedule(id, fx)
    }

    /// The claim is detached, and can be relied on for this long.
    pub(super) fn detached(
        &mut self,
        id: CallId,
        left: Duration,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let call = self.calls.get_mut(&id)?;
        let grant = &call.locks.first()?.grant;
        let (token, after_unclean, until) =
            (grant.token, grant.after_unclean, fx.now.wall.plus(left));
        let answer = Answer::Detached { id: grant.id.clone(), token, after_unclean, until };
        fx.emit(Output::Answer(id, Ok(answer)));
        call.phase = Phase::Offered;
        self.schedule(id, fx)
    }

    pub(super) fn accept(&mut self, id: CallId, fx: &mut Effects<'_>) -> Option<()> {
        let call = self.calls.get_mut(&id).filter(|call| call.phase == Phase::Offered)?;
        let lock = call.locks.pop()?;
        let session = self.sessions.touch(lock.session, fx)?;
        session.core.hand_over(&lock.grant.id);
        session.claims.remove(&lock.grant.id);
        self.finish(id, None, fx)
    }

    /// The claim left the record instead of being detached: it was revoked, ran out or was removed.
    pub(super) fn not_detached(
        &mut self,
        id: CallId,
        lock: HeldLock,
        removed: bool,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let call = self.calls.get_mut(&id)?;
        // Nobody has used a lock that was taken only to be detached, so its call can queue again.
        if call.plan.as_ref()?.detach.is_some() && call.restarts < MAX_LOSSES {
            call.restarts += 1;
            call.untold = lock.grant.after_unclean.then_some(lock.grant.token);
            return self.take_next(id, fx);
        }
        let (name, claim) = (lock.grant.name, lock.grant.id);
        let failure = match removed {
            true => Failure::Lost(Lapse { name, loss: Loss::Removed }),
            false => Failure::LeaseOver(name, claim, None),
        };
        self.fail(id, failure, fx)
    }

    /// The lease that a call asks for by its id is there already, so the call renews it.
    pub(super) fn take_again(&mut self, id: CallId, fx: &mut Effects<'_>) -> Option<()> {
        self.withdraw(id, fx);
        let call = self.calls.get_mut(&id)?;
        let plan = call.plan.as_ref()?;
        let (max_drift, label) = (plan.terms.max_drift, plan.terms.label.clone());
        let renew = AdminOp::Renew { id: plan.id.clone()?, lease: plan.detach, max_drift, label };
        let name = plan.names.first()?.clone();
        call.since = fx.time();
        self.start_admin_session(id, &name, renew, fx);
        self.schedule(id, fx)
    }
}
