//! Every interleaving of real machines, a store, time and faults, as a stateright model.

use std::time::Duration;

use leasehold_protocol::{Errand, Intent, Token, WallTime};
use stateright::Model;

use super::bounds::{Bounds, Role};
use super::cast::{Cast, Step};
use super::client::{Client, Phase, Valid};
use super::clock::{Clocks, Ticks};
use super::heal;
use super::ledger::Ledger;
use super::moves::Move;
use super::property::{Property, may_coexist};
use super::state::{Action, Answer, Call, Seat, State, Version, Wire};
use super::witness::{Seen, Witness};

pub(super) struct World {
    pub(super) cast: Cast,
    pub(super) ticks: Ticks,
    pub(super) seen: Seen,
    /// The seats of the clients that try.
    pub(super) triers: Vec<usize>,
}

impl World {
    pub(super) fn new(bounds: Bounds) -> Self {
        let tries = |seat: &usize| {
            bounds.roles[*seat].contender().is_some_and(|role| role.intent == Intent::Try)
        };
        let triers = (0..bounds.roles.len()).filter(tries).collect();
        Self {
            ticks: Ticks::measure(&bounds),
            seen: Seen::default(),
            triers,
            cast: Cast::new(bounds),
        }
    }

    pub(super) fn seats(&self) -> std::ops::Range<usize> {
        0..self.cast.bounds.roles.len()
    }

    /// Every way to make some clocks, but not all, the fast ones, and the same for those ahead.
    fn clock_choices(&self) -> impl Iterator<Item = Action> {
        let (bounds, everyone) = (&self.cast.bounds, (1u8 << self.seats().len()) - 1);
        let sets = move |differ: bool| 0..if differ { everyone } else { 1 };
        let aheads = sets(!bounds.skew.is_zero());
        sets(self.ticks.fast != self.ticks.slow).flat_map(move |fast| {
            aheads.clone().map(move |ahead| Action::SetClocks { fast, ahead })
        })
    }

    fn seat_actions(&self, state: &State, seat: usize, actions: &mut Vec<Action>) {
        let (Seat { client, wire, .. }, at) = (state.seats[seat], seat as u8);
        let open = self
            .cast
            .moves(client)
            .iter()
            .filter(|(_, step)| step.call.is_none() || wire == Wire::Idle);
        actions.extend(open.map(|(chosen, _)| Action::Client(at, *chosen)));
        match wire {
            Wire::Idle => {}
            Wire::Sent(Call::Read | Call::ReadFloor) => actions.push(Action::Serve(at)),
            Wire::Sent(Call::RaiseFloor { .. }) => {
                actions.extend([Action::Serve(at), Action::LoseRequest(at)])
            }
            Wire::Sent(_) => actions.extend([
                Action::Serve(at),
                Action::LoseRequest(at),
                Action::Delay(at),
                Action::Throttle(at),
            ]),
            // A lost read changes nothing that not reading does not.
            Wire::Answered(Answer::Read(_) | Answer::Floor(_), _) => {
                actions.push(Action::Deliver(at))
            }
            Wire::Answered(..) => actions.extend([Action::Deliver(at), Action::LoseReply(at)]),
        }
        if !self.cast.bounds.trusts_wall() && !self.cast.clients.facts(client).finished {
            actions.extend([Action::StepWall(at, 1), Action::StepWall(at, -1)]);
        }
    }

    fn act(&self, state: &mut State, action: Action) -> Option<()> {
        let mut clocks = state.clocks.unwrap_or_default();
        match action {
            Action::SetClocks { fast, ahead } => {
                self.set_clocks(state, Clocks { fast, ahead, ..clocks }, false)
            }
            Action::Tick => {
                if let Some(limit) = self.cast.bounds.wall_ticks {
                    clocks.ticks = Some(clocks.ticks + 1).filter(|ticks| *ticks <= limit)?;
                }
                self.seen.note_if(clocks.fast != 0, Witness::Drift);
                self.seen.note_if(clocks.ahead != 0, Witness::Skew);
                self.set_clocks(state, clocks, true);
            }
            Action::StepAllWalls => self.set_clocks(
                state,
                Clocks { steps: clocks.steps.map(|steps| steps + 1), ..clocks },
                false,
            ),
            Action::StepWall(seat, by) => {
                clocks.steps[usize::from(seat)] += by;
                self.set_clocks(state, clocks, false);
            }
            Action::Client(seat, chosen) => self.make_move(state, seat.into(), chosen)?,
            Action::Serve(seat) => self.serve(state, seat.into())?,
            Action::Deliver(seat) => self.deliver(state, seat.into())?,
            Action::LoseRequest(seat) | Action::LoseReply(seat) => {
                self.answer(state, seat.into(), Answer::Unknown)
            }
            Action::Throttle(seat) => self.answer(state, seat.into(), Answer::NotApplied),
            Action::Delay(seat) => {
                state.delay(seat.into());
                self.answer(state, seat.into(), Answer::Unknown);
            }
            Action::Land(index) => self.land(state, index.into())?,
            Action::OtherCleanup => state.floor = Token::try_from(state.floor.get() + 10).ok()?,
        }
        Some(())
    }

    fn set_clocks(&self, state: &mut State, clocks: Clocks, tick: bool) {
        state.clocks = Some(clocks);
        for seat in self.seats() {
            let elapsed = if tick { clocks.elapsed(seat, &self.ticks) } else { Duration::ZERO };
            let wall = clocks.wall(seat, &self.cast.bounds, &self.ticks);
            self.take_step(state, seat, self.cast.advance(state.seats[seat].client, elapsed, wall));
        }
    }

    fn make_move(&self, state: &mut State, seat: usize, chosen: Move) -> Option<()> {
        let (_, step) =
            self.cast.moves(state.seats[seat].client).iter().find(|(open, _)| *open == chosen)?;
        let role = &self.cast.bounds.roles[seat];
        match chosen {
            Move::Crash => state.delay(seat),
            Move::Begin(_) if role.is_heir() => {
                let (owner, wall) = &**self.cast.clients.value(state.seats[0].client);
                (owner.phases[0] == Phase::HandedOver).then_some(())?;
                if !matches!(role, Role::Operator(Errand::Renew { .. })) {
                    state.seats[0].client = self.cast.add_client(owner.surrender(), *wall);
                }
            }
            _ => {}
        }
        self.take_step(state, seat, *step);
        if matches!(step.call, Some(Call::Read | Call::ReadFloor)) && !self.cast.bounds.slow_reads {
            self.serve(state, seat)?;
            self.deliver(state, seat)?;
        }
        if matches!(step.call, Some(Call::Write(_))) {
            let renewals: u64 = self
                .seats()
                .map(|seat| self.cast.clients.facts(state.seats[seat].client).renewals)
                .sum();
            let Bounds { renewals: allowed, resends_are_extra, .. } = self.cast.bounds;
            let resends = if resends_are_extra { state.faults_used } else { 0 };
            (renewals <= allowed + u64::from(resends)).then_some(())?;
        }
        Some(())
    }

    fn deliver(&self, state: &mut State, seat: usize) -> Option<()> {
        let Wire::Answered(answer, version) = state.seats[seat].wire else { return None };
        state.seats[seat].version = version.unwrap_or(state.seats[seat].version);
        self.answer(state, seat, answer);
        Some(())
    }

    fn answer(&self, state: &mut State, seat: usize, answer: Answer) {
        state.seats[seat].wire = Wire::Idle;
        self.take_step(state, seat, self.cast.receive(state.seats[seat].client, answer));
    }

    fn take_step(&self, state: &mut State, at: usize, step: Step) {
        self.seen.note_all(step.witnesses);
        let seat = &mut state.seats[at];
        if step.witnesses.contains(Witness::Busy) && self.triers.contains(&at) && !seat.had_rival {
            state.violated = Some(Property::HonestTry);
        }
        state.violated = state.violated.or(step.violated);
        seat.client = step.client;
        seat.wire = step.call.map_or(seat.wire, Wire::Sent);
        if self.cast.clients.facts(step.client).finished {
            *seat = Seat { client: step.client, ..Seat::default() };
        }
        self.note_rivals(state);
    }

    /// The guards and detached leases that are valid, one for each claim.
    pub(super) fn valid(&self, state: &State) -> Vec<Valid> {
        let mut valid: Vec<Valid> = Vec::new();
        for guard in
            self.seats().flat_map(|seat| &self.cast.clients.facts(state.seats[seat].client).valid)
        {
            if valid.iter().all(|other| other.claim != guard.claim) {
                valid.push(*guard);
            }
        }
        valid
    }

    pub(super) fn violated(&self, state: &State) -> Option<Property> {
        let facts = || self.seats().map(|seat| self.cast.clients.facts(state.seats[seat].client));
        if facts().map(|facts| facts.valid.len()).sum::<usize>() > 1
            && self.cast.bounds.checks_exclusion()
        {
            let valid = self.valid(state);
            if !may_coexist(&valid) {
                return Some(Property::Exclusion);
            }
            self.seen.note_if(valid.len() > 1, Witness::Sharing);
        }
        let gone = facts().fold(0, |set, facts| set | facts.gone);
        if gone & self.cast.ledgers.facts(state.ledger).unreleased & !state.excused != 0 {
            return Some(Property::NoOrphan);
        }
        state.violated.or_else(|| {
            (self.cast.bounds.checks_progress && !heal::makes_progress(self, state))
                .then_some(Property::Progress)
        })
    }
}

impl Model for World {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        let bounds = &self.cast.bounds;
        let mut seats = [Seat::default(); _];
        for seat in self.seats() {
            let client = self.cast.add_client(Client::new(seat, bounds), WallTime::default());
            seats[seat] =
                Seat { client, wire: Wire::Idle, version: Version::Absent, had_rival: false };
        }
        let ledger = self.cast.add_ledger(Ledger::new(bounds));
        let (floor, late) = Default::default();
        vec![State {
            seats,
            ledger,
            floor,
            late,
            clocks: None,
            faults_used: 0,
            excused: 0,
            violated: None,
        }]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        if state.clocks.is_none() {
            return actions.extend(self.clock_choices());
        }
        for seat in self.seats() {
            self.seat_actions(state, seat, actions);
        }
        actions.extend(
            (0u8..).zip(state.late).filter_map(|(index, late)| late.map(|_| Action::Land(index))),
        );
        actions.extend([Action::Tick, Action::StepAllWalls, Action::OtherCleanup]);
        let bounds = &self.cast.bounds;
        actions.retain(|action| {
            action.fault().is_none_or(|fault| {
                state.faults_used < bounds.faults && bounds.kinds.contains(&fault)
            })
        });
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        let mut next = *state;
        self.act(&mut next, action)?;
        if let Some(fault) = action.fault() {
            next.faults_used += 1;
            fault.witness().into_iter().for_each(|witness| self.seen.note_if(true, witness));
        }
        (next != *state).then_some(next)
    }

    fn properties(&self) -> Vec<stateright::Property<Self>> {
        vec![stateright::Property::always("every guarantee", |world: &Self, state| {
            world.violated(state).is_none()
        })]
    }

    fn format_action(&self, action: &Action) -> String {
        action.to_string()
    }

    fn format_step(&self, state: &State, action: Action) -> Option<String> {
        self.next_state(state, action).map(|next| self.summarize(&next))
    }
}
