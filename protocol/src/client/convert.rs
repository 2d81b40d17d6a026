//! A guard's upgrade or downgrade, from its owner's request to the answer (rule 12).

use std::time::Duration;

use super::Endpoint;
use super::call::{Limit, Phase};
use super::deadline::Lapse;
use super::failure::Failure;
use super::message::{CallId, Effects, GuardChange, Output};
use crate::{Decline, Loss, Mode, Token};

impl Endpoint {
    pub(super) fn convert(
        &mut self,
        id: CallId,
        (mode, deadline, number): (Mode, Option<Duration>, u64),
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let call = self.calls.get_mut(&id)?;
        let Phase::Holding(guard) = &mut call.phase else { return None };
        // A handle's other guards may rely on the same claim.
        let ([lock], None) = (&call.locks[..], call.plan.as_ref()?.handle) else { return None };
        let session = self.sessions.touch(lock.session, fx)?;
        // A caller that never heard of an upgrade may ask for it again.
        session.core.downgrade(&lock.grant.id);
        if mode == Mode::Exclusive {
            session.core.upgrade(&lock.grant.id, true);
        }
        if !session.core.would_write(false) {
            session.pacer.look();
        }
        guard.converting = Some(number);
        (call.limit, call.since) = (deadline.map_or(Limit::None, Limit::Until), fx.time());
        self.schedule(id, fx)
    }

    /// The `Core` has ended a conversion, which may be one that nobody waits for any more.
    pub(super) fn converted(
        &mut self,
        id: CallId,
        result: Result<Token, Decline>,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let lock = self.calls.get_mut(&id)?.locks.first_mut()?;
        let (session, name) = (self.sessions.get_mut(lock.session)?, lock.grant.name.clone());
        if let Ok(token) = result {
            lock.grant.token = token;
            session.claims.get_mut(&lock.grant.id)?.grant.as_mut()?.0 = token;
        }
        let result = result.map_err(|why| match why {
            Decline::Deadlock => Failure::RivalUpgrade(name),
            Decline::Lost => Failure::Lost(Lapse { name, loss: Loss::Revoked }),
            _ => Failure::Busy(name, session.core.record().cloned()),
        });
        self.answer_conversion(id, result, fx)
    }

    /// The store keeps a conversion from its end. The guard stays shared.
    pub(super) fn give_up_conversion(
        &mut self,
        id: CallId,
        failure: Failure,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let lock = self.calls.get(&id)?.locks.first()?;
        self.sessions.touch(lock.session, fx)?.core.downgrade(&lock.grant.id);
        self.answer_conversion(id, Err(failure), fx)
    }

    fn answer_conversion(
        &mut self,
        id: CallId,
        result: Result<Token, Failure>,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let call = self.calls.get_mut(&id)?;
        let Phase::Holding(guard) = &mut call.phase else { return None };
        fx.emit(Output::Guard(id, GuardChange::Converted(guard.converting.take()?, result)));
        call.limit = Limit::None;
        self.schedule(id, fx)
    }
}
