//! Every interleaving of real machines, a store, time and faults, as a stateright model.

use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{AdminOp, Intent, Token, WallTime};
use stateright::Model;

use super::bounds::{Bounds, Role};
use super::client::{Client, Phase, Valid};
use super::clock::{Clocks, Ticks};
use super::heal;
use super::ledger::Ledger;
use super::moves::Move;
use super::property::{Property, may_coexist};
use super::state::{Action, Answer, Call, Node, State, Version, Wire};
use super::tables::{Step, Tables};
use super::witness::{Seen, Witness};

pub(super) struct World {
    pub(super) tables: Arc<Tables>,
    pub(super) ticks: Ticks,
    pub(super) seen: Seen,
    /// The nodes of the clients that try.
    pub(super) triers: Vec<usize>,
}

impl World {
    pub(super) fn new(bounds: Bounds) -> Self {
        let tries = |node: &usize| {
            bounds.roles[*node].contender().is_some_and(|role| role.intent == Intent::Try)
        };
        let triers = (0..bounds.roles.len()).filter(tries).collect();
        Self {
            ticks: Ticks::measure(&bounds),
            seen: Seen::default(),
            triers,
            tables: Arc::new(Tables::new(bounds)),
        }
    }

    /// The same world, with witnesses of its own.
    pub(super) fn twin(&self) -> Self {
        let (tables, triers) = (Arc::clone(&self.tables), self.triers.clone());
        Self { tables, ticks: self.ticks, seen: Seen::default(), triers }
    }

    pub(super) fn nodes(&self) -> std::ops::Range<usize> {
        0..self.tables.bounds.roles.len()
    }

    /// Every way to make some clocks, but not all, the fast ones, and the same for those ahead.
    fn clock_choices(&self) -> impl Iterator<Item = Action> {
        let (bounds, everyone) = (&self.tables.bounds, (1u8 << self.nodes().len()) - 1);
        let sets = move |differ: bool| 0..if differ { everyone } else { 1 };
        let aheads = sets(!bounds.skew.is_zero());
        sets(self.ticks.fast != self.ticks.slow).flat_map(move |fast| {
            aheads.clone().map(move |ahead| Action::SetClocks { fast, ahead })
        })
    }

    pub(super) fn node_actions(&self, state: &State, node: usize, actions: &mut Vec<Action>) {
        let (Node { client, wire, .. }, at) = (state.nodes[node], node as u8);
        let open = self
            .tables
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
        if !self.tables.bounds.trusts_wall() && !self.tables.clients.facts(client).finished {
            actions.extend([Action::StepWall(at, 1), Action::StepWall(at, -1)]);
        }
    }

    pub(super) fn can_afford(&self, state: &State, action: Action) -> bool {
        let bounds = &self.tables.bounds;
        action
            .fault()
            .is_none_or(|fault| state.faults_used < bounds.faults && bounds.kinds.contains(&fault))
    }

    pub(super) fn allows_renewals(&self, state: &State, renewals: u64) -> bool {
        let Bounds { renewals: allowed, resends_are_extra, .. } = self.tables.bounds;
        renewals <= allowed + if resends_are_extra { state.faults_used.into() } else { 0 }
    }

    /// The state after an action, even if that is no different.
    pub(super) fn step(&self, state: &State, action: Action) -> Option<State> {
        let mut next = *state;
        self.act(&mut next, action)?;
        if let Some(fault) = action.fault() {
            next.faults_used += 1;
            fault.witness().into_iter().for_each(|witness| self.seen.note_if(true, witness));
        }
        Some(next)
    }

    fn act(&self, state: &mut State, action: Action) -> Option<()> {
        let mut clocks = state.clocks.unwrap_or_default();
        match action {
            Action::SetClocks { fast, ahead } => {
                self.set_clocks(state, Clocks { fast, ahead, ..clocks }, false)
            }
            Action::Tick => {
                if let Some(limit) = self.tables.bounds.wall_ticks {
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
            Action::StepWall(node, by) => {
                clocks.steps[usize::from(node)] += by;
                self.set_clocks(state, clocks, false);
            }
            Action::Client(node, chosen) => self.make_move(state, node.into(), chosen)?,
            Action::Serve(node) => self.serve(state, node.into())?,
            Action::Deliver(node) => self.deliver(state, node.into())?,
            Action::LoseRequest(node) | Action::LoseReply(node) => {
                self.answer(state, node.into(), Answer::Unknown)
            }
            Action::Throttle(node) => self.answer(state, node.into(), Answer::NotApplied),
            Action::Delay(node) => {
                state.delay(node.into());
                self.answer(state, node.into(), Answer::Unknown);
            }
            Action::Land(index) => self.land(state, index.into())?,
            Action::OtherCleanup => state.floor = Token::try_from(state.floor.get() + 10).ok()?,
        }
        Some(())
    }

    fn set_clocks(&self, state: &mut State, clocks: Clocks, tick: bool) {
        state.clocks = Some(clocks);
        for node in self.nodes() {
            let elapsed = if tick { clocks.elapsed(node, &self.ticks) } else { Duration::ZERO };
            let wall = clocks.wall(node, &self.tables.bounds, &self.ticks);
            self.take_step(
                state,
                node,
                self.tables.advance(state.nodes[node].client, elapsed, wall),
            );
        }
    }

    fn make_move(&self, state: &mut State, node: usize, chosen: Move) -> Option<()> {
        let (_, step) =
            self.tables.moves(state.nodes[node].client).iter().find(|(open, _)| *open == chosen)?;
        let role = &self.tables.bounds.roles[node];
        match chosen {
            Move::Crash => state.delay(node),
            Move::Begin(_) if role.is_heir() => {
                let (owner, wall) = &**self.tables.clients.value(state.nodes[0].client);
                (owner.phases[0] == Phase::HandedOver).then_some(())?;
                if !matches!(role, Role::Operator(AdminOp::Renew { .. })) {
                    state.nodes[0].client = self.tables.add_client(owner.surrender(), *wall);
                }
            }
            _ => {}
        }
        self.take_step(state, node, *step);
        if matches!(step.call, Some(Call::Read | Call::ReadFloor)) && !self.tables.bounds.slow_reads
        {
            self.serve(state, node)?;
            self.deliver(state, node)?;
        }
        if matches!(step.call, Some(Call::Write(_) | Call::Create(..))) {
            let renewals: u64 = self
                .nodes()
                .map(|node| self.tables.clients.facts(state.nodes[node].client).renewals)
                .sum();
            self.allows_renewals(state, renewals).then_some(())?;
        }
        Some(())
    }

    fn deliver(&self, state: &mut State, node: usize) -> Option<()> {
        let Wire::Answered(answer, version) = state.nodes[node].wire else { return None };
        state.nodes[node].version = version.unwrap_or(state.nodes[node].version);
        self.answer(state, node, answer);
        Some(())
    }

    fn answer(&self, state: &mut State, node: usize, answer: Answer) {
        state.nodes[node].wire = Wire::Idle;
        self.take_step(state, node, self.tables.receive(state.nodes[node].client, answer));
    }

    fn take_step(&self, state: &mut State, at: usize, step: Step) {
        self.seen.note_all(step.witnesses);
        let node = &mut state.nodes[at];
        if step.witnesses.contains(Witness::Busy) && self.triers.contains(&at) && !node.had_rival {
            state.violated = Some(Property::HonestTry);
        }
        state.violated = state.violated.or(step.violated);
        node.client = step.client;
        node.wire = step.call.map_or(node.wire, Wire::Sent);
        if self.tables.clients.facts(step.client).finished {
            *node = Node { client: step.client, ..Node::default() };
        }
        self.note_rivals(state);
    }

    /// The guards and detached leases that are valid, one for each claim.
    pub(super) fn valid(&self, state: &State) -> Vec<Valid> {
        let mut valid: Vec<Valid> = Vec::new();
        for guard in
            self.nodes().flat_map(|node| &self.tables.clients.facts(state.nodes[node].client).valid)
        {
            if valid.iter().all(|other| other.claim != guard.claim) {
                valid.push(*guard);
            }
        }
        valid
    }

    pub(super) fn violated(&self, state: &State) -> Option<Property> {
        self.unsafety(state).or_else(|| {
            (self.tables.bounds.checks_progress && !heal::makes_progress(self, state))
                .then_some(Property::Progress)
        })
    }

    /// The property other than Progress that this state breaks.
    pub(super) fn unsafety(&self, state: &State) -> Option<Property> {
        let facts = || self.nodes().map(|node| self.tables.clients.facts(state.nodes[node].client));
        if facts().map(|facts| facts.valid.len()).sum::<usize>() > 1
            && self.tables.bounds.checks_exclusion()
        {
            let valid = self.valid(state);
            if !may_coexist(&valid) {
                return Some(Property::Exclusion);
            }
            self.seen.note_if(valid.len() > 1, Witness::Sharing);
        }
        let gone = facts().fold(0, |set, facts| set | facts.gone);
        if gone & self.tables.ledgers.facts(state.ledger).unreleased & !state.excused != 0 {
            return Some(Property::NoOrphan);
        }
        state.violated
    }
}

impl Model for World {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        let bounds = &self.tables.bounds;
        let mut nodes = [Node::default(); _];
        for node in self.nodes() {
            let client = self.tables.add_client(Client::new(node, bounds), WallTime::default());
            nodes[node] =
                Node { client, wire: Wire::Idle, version: Version::Absent, had_rival: false };
        }
        let ledger = self.tables.add_ledger(Ledger::new(bounds));
        let (floor, late) = Default::default();
        vec![State {
            nodes,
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
        for node in self.nodes() {
            self.node_actions(state, node, actions);
        }
        actions.extend(
            (0u8..).zip(state.late).filter_map(|(index, late)| late.map(|_| Action::Land(index))),
        );
        actions.extend([Action::Tick, Action::StepAllWalls, Action::OtherCleanup]);
        actions.retain(|action| self.can_afford(state, *action));
    }

    fn next_state(&self, state: &State, action: Action) -> Option<State> {
        self.step(state, action).filter(|next| next != state)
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
