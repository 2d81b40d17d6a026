//! What a client can do. The machine is offered every request at every moment.

use std::sync::Arc;

use leasehold_protocol::{
    Intent, Raise, RaiseStep, ReleaseReason, Request, Reservation, Terms, WallTime, Writer,
};

use super::bounds::{Bounds, MAX_CLAIMS};
use super::client::{Client, Guess, Phase, Sent, Stepped};

/// What a client can do of its own accord. Those about one claim carry its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Move {
    Begin(u8),
    Read,
    ReadFloor,
    Write,
    Renew,
    Delete,
    RaiseFloor,
    Release(u8),
    Detach,
    TakeId,
    Shorten,
    ProvePassword,
    Guess,
    Reserve,
    Cancel(u8),
    TimeOut(u8),
    Crash,
}

impl Client {
    /// Every move that could be open. [`Self::make`] says which are.
    pub(super) fn moves() -> impl Iterator<Item = Move> {
        use Move::*;
        let of_claims = (0..MAX_CLAIMS as u8)
            .flat_map(|claim| [Begin(claim), Release(claim), Cancel(claim), TimeOut(claim)]);
        of_claims.chain([
            Read,
            ReadFloor,
            Write,
            Renew,
            Delete,
            RaiseFloor,
            Detach,
            TakeId,
            Shorten,
            ProvePassword,
            Guess,
            Reserve,
            Crash,
        ])
    }

    pub(super) fn make(&self, chosen: Move, bounds: &Bounds, wall: WallTime) -> Option<Stepped> {
        let mut next = self.clone();
        let sent = match chosen {
            _ if self.phases[0] == Phase::Unstarted && chosen != Move::Begin(0) => return None,
            Move::Read
            | Move::ReadFloor
            | Move::Write
            | Move::Renew
            | Move::Delete
            | Move::RaiseFloor => Some(next.send(chosen, bounds)?),
            _ => next.call(chosen, bounds).map(|()| None)?,
        };
        Some(next.settle(sent, bounds, wall))
            .filter(|stepped| stepped.client != *self || stepped.sent.is_some())
    }

    fn send(&mut self, chosen: Move, bounds: &Bounds) -> Option<Sent> {
        let core = self.core.as_mut()?;
        // As when another lock of the same `Locker` has read the floor.
        if chosen == Move::ReadFloor
            && bounds.roles[self.node].contender().is_some_and(|role| role.guesses)
            && core.clone().guess_absent(None)
        {
            self.guess = Guess::ReadingFloor;
            return Some(Sent::Request(Request::ReadFloor));
        }
        let creates = core.record().is_none();
        let request = match (chosen, self.raise.as_ref().map(Raise::step)) {
            (Move::ReadFloor, Some(RaiseStep::Read)) => Some(Request::ReadFloor),
            (Move::RaiseFloor, Some(RaiseStep::Write(floor))) => {
                return Some(Sent::RaiseFloor {
                    from: self.raise.as_ref()?.seen()?.token,
                    to: floor.token,
                });
            }
            (Move::Read, _) => core.read(),
            (Move::ReadFloor, _) => core.read_floor(),
            (Move::Write, _) => core.write(false),
            (Move::Renew, _) => core.write(true),
            (Move::Delete, _) => core.delete(),
            _ => None,
        };
        Some(match (request?, self.guess) {
            (Request::Write(record), Guess::Guarded(floor)) if creates && record.checked => {
                Sent::Create(record, floor)
            }
            (request, _) => Sent::Request(request),
        })
    }

    /// What the caller does, as opposed to the driver.
    fn call(&mut self, chosen: Move, bounds: &Bounds) -> Option<()> {
        if chosen == Move::Crash {
            self.core.take()?;
            self.raise = None;
            self.phases = self.phases.map(|phase| {
                if matches!(phase, Phase::Gone | Phase::HandedOver) { phase } else { Phase::Over }
            });
            return Some(());
        }
        let claim = match chosen {
            Move::Begin(claim)
            | Move::Release(claim)
            | Move::Cancel(claim)
            | Move::TimeOut(claim) => claim.into(),
            _ => 0,
        };
        let (id, role) = (self.id(claim, bounds), bounds.roles[self.node].contender());
        let first_is_done = matches!(self.phases[0], Phase::Leaving | Phase::Gone);
        let core = self.core.as_mut()?;
        self.phases[claim] = match (chosen, self.phases[claim], role) {
            (Move::Begin(_), Phase::Unstarted, None) => Phase::Waiting,
            (Move::Begin(_), Phase::Unstarted, Some(role))
                if claim == 0 || role.concurrent || first_is_done =>
            {
                core.enter(id, Arc::clone(&role.terms), role.intent);
                Phase::Waiting
            }
            (Move::Release(_), Phase::Holding, Some(role)) if !role.detaches => {
                core.leave(&id, ReleaseReason::Release);
                Phase::Leaving
            }
            (Move::Detach, Phase::Holding, Some(role)) if role.detaches => {
                core.leave(&id, ReleaseReason::Detach(bounds.lease));
                Phase::Detaching
            }
            (Move::TakeId, Phase::Offered, _) => {
                core.hand_over(&id);
                Phase::HandedOver
            }
            (Move::Cancel(_), Phase::Waiting | Phase::Detaching | Phase::Offered, Some(_)) => {
                core.leave(&id, ReleaseReason::Withdraw);
                self.paper = None;
                Phase::Leaving
            }
            (Move::TimeOut(_), Phase::Waiting, Some(role)) if role.intent == Intent::Wait => {
                core.stop_waiting(&id);
                Phase::Waiting
            }
            (Move::Shorten, Phase::Holding, Some(role)) if role.shortens && !self.shortened => {
                core.ask_to_renew(&id, Some(Terms::exclusive(bounds.lease).timing));
                self.shortened = true;
                Phase::Holding
            }
            (Move::ProvePassword, Phase::Waiting, Some(role)) if role.knows_passwords => {
                let holder = core.record()?.holders().find(|holder| holder.id != id)?.token?;
                core.knows_password(&id, holder);
                Phase::Waiting
            }
            (Move::Guess, Phase::Waiting, Some(role))
                if role.guesses && self.guess == Guess::None =>
            {
                core.guess_absent(None).then_some(Phase::Waiting)?
            }
            (Move::Reserve, phase, Some(role)) if role.reserves && !self.reserved => {
                let writer = Writer::from_random(self.node as u64 + 1);
                core.reserve(Reservation { writer, time: bounds.lease });
                self.reserved = true;
                phase
            }
            _ => return None,
        };
        Some(())
    }
}
