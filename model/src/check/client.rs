//! A client of the world: a real `Core`, and the little that its caller remembers.
//!
//! Nothing here decides anything about the lock. It offers the machine every request at every
//! moment, and notes what the machine tells its caller.

use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{
    ClaimId, Core, Decline, Event, Floor, Intent, Loss, Mode, Outcome, Parting, Raise, RaiseStep,
    Reply, Request, Terms, Token, WallTime, Writer,
};

use super::bounds::{Bounds, MAX_CLAIMS, Role, claim_bit, claim_id};
use super::property::Property;
use super::witness::{Witness, Witnesses};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Client {
    pub(super) seat: usize,
    /// `None` once it has crashed or finished, when nothing in it matters any more.
    pub(super) core: Option<Core>,
    pub(super) phases: [Phase; MAX_CLAIMS],
    /// A detached lease that its bearer relies on.
    paper: Option<Paper>,
    /// The token of the guard that it is going to detach.
    token: Option<Token>,
    raise: Option<Raise>,
    shortened: bool,
}

/// What the caller knows of one claim, or of the errand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Phase {
    Unstarted,
    Seeking,
    Holding,
    Detaching,
    /// It is detached for this long, and the caller has yet to take its id.
    Offered,
    HandedOver,
    Leaving,
    /// The machine says that the claim is out of the record.
    Gone,
    /// Crashed, or an errand that has ended.
    Over,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Paper {
    left: Duration,
    expires_at: WallTime,
}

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
    Cancel(u8),
    TimeOut(u8),
    Crash,
}

/// What a client sends.
pub(super) enum Sent {
    Request(Request),
    RaiseFloor { from: Token, to: Token },
}

/// A client after one step, with what it sent and was told.
pub(super) struct Stepped {
    pub(super) client: Client,
    pub(super) sent: Option<Sent>,
    pub(super) violated: Option<Property>,
    pub(super) witnesses: Witnesses,
}

/// A guard or detached lease that its owner takes to be valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Valid {
    pub(super) claim: u8,
    pub(super) mode: Mode,
}

impl Client {
    pub(super) fn new(seat: usize, bounds: &Bounds) -> Self {
        let (writer, wall) = (Writer::from_random(seat as u64), WallTime::default());
        let core = match &bounds.roles[seat] {
            Role::Contender(_) => Core::new(writer, bounds.write_interval, wall),
            Role::Operator(errand) => Core::for_errand(errand.clone(), writer, wall),
        };
        let claims = bounds.roles[seat].contender().map_or(1, |contender| contender.claims);
        let phases =
            std::array::from_fn(
                |claim| if claim < claims { Phase::Unstarted } else { Phase::Over },
            );
        Self {
            seat,
            core: Some(core),
            phases,
            paper: None,
            token: None,
            raise: None,
            shortened: false,
        }
    }

    pub(super) fn id(&self, claim: usize, bounds: &Bounds) -> ClaimId {
        claim_id(if bounds.roles[self.seat].is_heir() { 0 } else { self.seat }, claim)
    }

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
            | Move::RaiseFloor => Some(next.send(chosen)?),
            _ => next.call(chosen, bounds).map(|()| None)?,
        };
        Some(next.settle(sent, bounds, wall))
            .filter(|stepped| stepped.client != *self || stepped.sent.is_some())
    }

    fn send(&mut self, chosen: Move) -> Option<Sent> {
        let core = self.core.as_mut()?;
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
        request.map(Sent::Request)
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
        let (id, role) = (self.id(claim, bounds), bounds.roles[self.seat].contender());
        let first_is_done = matches!(self.phases[0], Phase::Leaving | Phase::Gone);
        let core = self.core.as_mut()?;
        self.phases[claim] = match (chosen, self.phases[claim], role) {
            (Move::Begin(_), Phase::Unstarted, None) => Phase::Seeking,
            (Move::Begin(_), Phase::Unstarted, Some(role))
                if claim == 0 || role.concurrent || first_is_done =>
            {
                core.enter(id, Arc::clone(&role.terms), role.intent);
                Phase::Seeking
            }
            (Move::Release(_), Phase::Holding, Some(role)) if !role.detaches => {
                core.leave(&id, Parting::Release);
                Phase::Leaving
            }
            (Move::Detach, Phase::Holding, Some(role)) if role.detaches => {
                core.leave(&id, Parting::Detach(bounds.lease));
                Phase::Detaching
            }
            (Move::TakeId, Phase::Offered, _) => {
                core.hand_over(&id);
                Phase::HandedOver
            }
            (Move::Cancel(_), Phase::Seeking | Phase::Detaching | Phase::Offered, Some(_)) => {
                core.leave(&id, Parting::Withdraw);
                self.paper = None;
                Phase::Leaving
            }
            (Move::TimeOut(_), Phase::Seeking, Some(role)) if role.intent == Intent::Wait => {
                core.stop_waiting(&id);
                Phase::Seeking
            }
            (Move::Shorten, Phase::Holding, Some(role)) if role.shortens && !self.shortened => {
                core.ask_to_renew(&id, Some(Terms::exclusive(bounds.lease).timing));
                self.shortened = true;
                Phase::Holding
            }
            (Move::ProvePassword, Phase::Seeking, Some(role)) if role.knows_passwords => {
                let holder = core.record()?.holders().find(|holder| holder.id != id)?.token?;
                core.knows_password(&id, holder);
                Phase::Seeking
            }
            _ => return None,
        };
        Some(())
    }

    pub(super) fn receive(&self, reply: Reply, bounds: &Bounds, wall: WallTime) -> Stepped {
        let mut next = self.clone();
        match (&mut next.raise, &mut next.core) {
            (Some(raise), _) => match (reply, raise.step()) {
                (Reply::Floor(token), _) => raise.stored(floor_at(token)),
                (Reply::Applied, RaiseStep::Write(floor)) => raise.stored(floor),
                _ => raise.failed(),
            },
            (None, Some(core)) => core.receive(reply),
            (None, None) => {}
        }
        next.settle(None, bounds, wall)
    }

    pub(super) fn advance(&self, elapsed: Duration, bounds: &Bounds, wall: WallTime) -> Stepped {
        let mut next = self.clone();
        if let Some(core) = &mut next.core {
            core.advance(elapsed, wall);
        }
        next.paper.take_if(|paper| {
            paper.left = paper.left.saturating_sub(elapsed);
            paper.left.is_zero() || wall >= paper.expires_at
        });
        next.settle(None, bounds, wall)
    }

    /// Its heir has taken the id, and is the holder from now on.
    pub(super) fn surrender(&self) -> Self {
        Self { paper: None, ..self.clone() }
    }

    fn settle(mut self, sent: Option<Sent>, bounds: &Bounds, wall: WallTime) -> Stepped {
        let (mut witnesses, mut violated) = (Witnesses::default(), None);
        for event in self.core.as_mut().map(Core::events).unwrap_or_default() {
            if let Event::Detached(id, _) = &event {
                let stored = self.core.as_ref().and_then(|core| core.record()?.claim(id)?.token);
                violated = (stored != self.token).then_some(Property::Fencing);
            }
            self.hear(event, bounds, wall, &mut witnesses);
        }
        if let (Some(RaiseStep::Confirmed(floor)), Some(core)) =
            (self.raise.as_ref().map(Raise::step), &mut self.core)
        {
            core.confirm_floor(floor);
            self.raise = None;
        }
        if self
            .phases
            .iter()
            .all(|phase| matches!(phase, Phase::Gone | Phase::HandedOver | Phase::Over))
        {
            (self.core, self.token, self.shortened) = (None, None, false);
        }
        Stepped { client: self, sent, violated, witnesses }
    }

    fn hear(&mut self, event: Event, bounds: &Bounds, wall: WallTime, witnesses: &mut Witnesses) {
        let heir = bounds.roles[self.seat].is_heir();
        let index = |id: &ClaimId| id.as_str().len() - 1;
        let paper = |left| Some(Paper { left, expires_at: wall.plus(left) });
        match event {
            Event::Granted { id, token, .. } => {
                let role = bounds.roles[self.seat].contender();
                self.token = role.filter(|role| role.detaches).map(|_| token);
                self.phases[index(&id)] = Phase::Holding;
                witnesses.add_if(true, Witness::Grant);
                witnesses.add_if(heir, Witness::Inherited);
            }
            Event::Declined(id, why) => {
                self.phases[index(&id)] = Phase::Leaving;
                witnesses.add_if(why == Decline::Busy, Witness::Busy);
            }
            Event::Lost(id, loss) => {
                self.phases[index(&id)] = Phase::Leaving;
                witnesses.add_if(loss == Loss::Expired, Witness::Pause);
                witnesses.add_if(loss == Loss::HeldTooLong, Witness::HeldTooLong);
            }
            Event::Detached(id, left) => {
                (self.phases[index(&id)], self.paper) = (Phase::Offered, paper(left));
                witnesses.add_if(true, Witness::Detached);
            }
            Event::Left { id, .. } => self.phases[index(&id)] = Phase::Gone,
            Event::Renewed(_) => witnesses.add_if(true, Witness::Shortened),
            Event::Revoked(_) => witnesses.add_if(true, Witness::Revocation),
            Event::Concluded(Outcome::Free(token))
                if bounds.roles[self.seat] == Role::Operator(leasehold_protocol::Errand::Sweep) =>
            {
                self.raise = Some(Raise::to(token));
            }
            Event::Concluded(outcome) => {
                witnesses.add_if(
                    matches!(outcome, Outcome::Renewed(..) | Outcome::Released),
                    Witness::Inherited,
                );
                if let Outcome::Renewed(_, left) = outcome {
                    self.paper = paper(left);
                }
                self.phases[0] = Phase::Over;
            }
        }
    }

    /// What this client's callers take to be valid now.
    pub(super) fn valid(&self, bounds: &Bounds) -> Vec<Valid> {
        let mode =
            bounds.roles[self.seat].contender().map_or(Mode::Exclusive, |role| role.terms.mode);
        let guards = self
            .core
            .iter()
            .flat_map(Core::guards)
            .filter(|(_, validity)| !validity.safe_for.is_zero());
        let claims = guards
            .map(|(id, _)| claim_bit(id))
            .chain(self.paper.map(|_| claim_bit(&self.id(0, bounds))));
        claims.map(|claim| Valid { claim, mode }).collect()
    }

    /// How many beats it has sent beyond those that its role cannot do without.
    pub(super) fn renewals(&self, bounds: &Bounds) -> u64 {
        let begun = self
            .phases
            .iter()
            .filter(|phase| !matches!(phase, Phase::Unstarted | Phase::Over))
            .count();
        let stays = bounds.roles[self.seat]
            .contender()
            .is_some_and(|role| role.detaches || !role.terms.hold_at_least.is_zero());
        let needed = begun as u64
            + u64::from(stays && !matches!(self.phases[0], Phase::Seeking | Phase::Holding));
        self.core.as_ref().map_or(0, Core::beats).saturating_sub(needed)
    }
}

fn floor_at(token: Token) -> Floor {
    let mut floor = Floor::new(true);
    floor.token = token;
    floor
}
