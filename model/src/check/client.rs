//! A client of the world: a real `Core`, and the little that its caller remembers.
//!
//! Nothing here decides anything about the lock. It only notes what the machine tells its caller.

use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{
    AdminOp, ClaimId, Core, Decline, Event, Floor, Loss, Mode, Outcome, Raise, RaiseStep, Record,
    Reply, Request, Token, WallTime, Writer,
};

use super::bounds::{Bounds, MAX_CLAIMS, Role, claim_bit, claim_id};
use super::property::Property;
use super::witness::{Witness, Witnesses};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Client {
    pub(super) node: usize,
    /// `None` once it has crashed or finished, when nothing in it matters any more.
    pub(super) core: Option<Core>,
    pub(super) phases: [Phase; MAX_CLAIMS],
    /// A detached lease that its bearer relies on.
    pub(super) paper: Option<Paper>,
    /// The token of the guard that it is going to detach.
    token: Option<Token>,
    pub(super) raise: Option<Raise>,
    pub(super) shortened: bool,
    pub(super) reserved: bool,
    pub(super) guess: Guess,
}

/// How far a client has got with skipping its first read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Guess {
    None,
    ReadingFloor,
    /// Its creates of checked records are conditional on this floor.
    Guarded(Token),
}

/// What the caller knows of one claim, or of the admin operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Phase {
    Unstarted,
    Waiting,
    Holding,
    Detaching,
    /// It is detached for this long, and the caller has yet to take its id.
    Offered,
    HandedOver,
    Leaving,
    /// The machine says that the claim is out of the record.
    Gone,
    /// Crashed, or an admin operation that has ended.
    Over,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Paper {
    left: Duration,
    expires_at: WallTime,
}

/// What a client sends.
pub(super) enum Sent {
    Request(Request),
    /// On condition that the floor is still this.
    Create(Arc<Record>, Token),
    RaiseFloor {
        from: Token,
        to: Token,
    },
}

/// A client after one step, with what it sent and was told.
pub(super) struct Stepped {
    pub(super) client: Client,
    pub(super) sent: Option<Sent>,
    pub(super) violated: Option<Property>,
    pub(super) witnesses: Witnesses,
}

/// A guard or detached lease that its owner takes to be valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Valid {
    pub(super) claim: u8,
    pub(super) mode: Mode,
}

impl Client {
    pub(super) fn new(node: usize, bounds: &Bounds) -> Self {
        let (writer, wall) = (Writer::from_random(node as u64), WallTime::default());
        let mut core = match &bounds.roles[node] {
            Role::Contender(_) => Core::new(writer, bounds.write_interval, wall),
            Role::Operator(operation) => Core::for_admin(operation.clone(), writer, wall),
        };
        core.set_round_trip(bounds.round_trip);
        core.set_max_bytes(bounds.max_bytes());
        let claims = bounds.roles[node].contender().map_or(1, |contender| contender.claims);
        let phases =
            std::array::from_fn(
                |claim| if claim < claims { Phase::Unstarted } else { Phase::Over },
            );
        Self {
            node,
            core: Some(core),
            phases,
            paper: None,
            token: None,
            raise: None,
            shortened: false,
            reserved: false,
            guess: Guess::None,
        }
    }

    /// One that takes no further part.
    pub(super) fn ended(node: usize, bounds: &Bounds) -> Self {
        Self { core: None, phases: [Phase::Over; _], ..Self::new(node, bounds) }
    }

    pub(super) fn id(&self, claim: usize, bounds: &Bounds) -> ClaimId {
        claim_id(if bounds.roles[self.node].is_heir() { 0 } else { self.node }, claim)
    }

    pub(super) fn receive(&self, reply: Reply, bounds: &Bounds, wall: WallTime) -> Stepped {
        let mut next = self.clone();
        match (&mut next.raise, &mut next.core) {
            (Some(raise), _) => match (reply, raise.step()) {
                (Reply::Floor(token), _) => raise.stored(floor_at(token)),
                (Reply::Applied, RaiseStep::Write(floor)) => raise.stored(floor),
                _ => raise.failed(),
            },
            (None, Some(core)) => match (next.guess, reply) {
                (Guess::ReadingFloor, Reply::Floor(floor)) => {
                    core.guess_absent(Some(floor));
                    next.guess = Guess::Guarded(floor);
                }
                (_, reply) => core.receive(reply),
            },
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

    pub(super) fn settle(mut self, sent: Option<Sent>, bounds: &Bounds, wall: WallTime) -> Stepped {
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
            (self.reserved, self.guess) = (false, Guess::None);
        }
        Stepped { client: self, sent, violated, witnesses }
    }

    fn hear(&mut self, event: Event, bounds: &Bounds, wall: WallTime, witnesses: &mut Witnesses) {
        let heir = bounds.roles[self.node].is_heir();
        let index = |id: &ClaimId| id.as_str().len() - 1;
        let paper = |left| Some(Paper { left, expires_at: wall.plus(left) });
        match event {
            Event::Granted { id, token, .. } => {
                let role = bounds.roles[self.node].contender();
                self.token = role.filter(|role| role.detaches).map(|_| token);
                self.phases[index(&id)] = Phase::Holding;
                witnesses.add_if(true, Witness::Grant);
                witnesses.add_if(heir, Witness::Inherited);
            }
            Event::Declined(id, why) => {
                self.phases[index(&id)] = Phase::Leaving;
                witnesses.add_if(why == Decline::Busy, Witness::Busy);
                witnesses.add_if(why == Decline::Full, Witness::Full);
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
            Event::Converted(..) => unreachable!("only whole clients convert"),
            Event::Revoked(_) => witnesses.add_if(true, Witness::Revocation),
            Event::Concluded(Outcome::Free(token))
                if bounds.roles[self.node] == Role::Operator(AdminOp::Sweep) =>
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
            bounds.roles[self.node].contender().map_or(Mode::Exclusive, |role| role.terms.mode);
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

    /// How many heartbeats it has sent beyond those that its role cannot do without.
    pub(super) fn renewals(&self, bounds: &Bounds) -> u64 {
        let begun = self
            .phases
            .iter()
            .filter(|phase| !matches!(phase, Phase::Unstarted | Phase::Over))
            .count();
        let stays = bounds.roles[self.node]
            .contender()
            .is_some_and(|role| role.detaches || !role.terms.hold_at_least.is_zero());
        let needed = begun as u64
            + u64::from(stays && !matches!(self.phases[0], Phase::Waiting | Phase::Holding));
        self.core.as_ref().map_or(0, Core::heartbeats).saturating_sub(needed)
    }
}

fn floor_at(token: Token) -> Floor {
    let mut floor = Floor::new(true);
    floor.token = token;
    floor
}
