//! A world whose clients are whole `Endpoint`s: their queues, timeouts, pacing and JSON included.
//!
//! An endpoint paces itself, so time here is exact. It passes only while no request is on its way, and
//! then to the next timer or tick. What interleaves is every request, reply, fault and caller.

mod client;
mod judge;
mod setup;
mod store;
mod story;
mod suite;
mod upsets;
mod work;

use std::sync::Arc;
use std::time::Duration;

use client::{Caller, Client, Closing, Route, Stimulus, Wire};
use leasehold_protocol::Token;
pub(super) use setup::Setup;
use setup::{MAX_CALLS, MAX_CLIENTS, TICK};
use stateright::Model;
use store::{Contents, Store, Upset};
pub(super) use suite::{deep, quick};

use work::Stage;

use super::bounds::Fault;
use super::intern::{Id, Memo, Table};
use super::property::Property;
use super::witness::{Seen, Witness};

pub(super) struct Endpoints {
    setup: Setup,
    pub(super) seen: Seen,
    clients: Table<Client, ()>,
    stores: Table<Store, Contents>,
    steps: Memo<(Id, Stimulus, Duration), (Id, Option<Property>)>,
    /// A client, one of its requests and a store, and the same two once that is served.
    servings: Memo<(Id, u8, Id), (Id, Id)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct State {
    clients: [Id; MAX_CLIENTS],
    store: Id,
    now: Duration,
    faults_used: u8,
    /// For how long each call has waited behind something that it could put an end to.
    delays: [Duration; MAX_CALLS],
    /// Since the store last lost writes, clients have had time to recover by then.
    recovered_at: Option<Duration>,
    /// The highest token that a caller has had, if the store can forget, and whether a later one was lower.
    fence: (Token, bool),
    /// Found broken by the step that led here.
    violated: Option<Property>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Action(Move);

/// Those about one client carry its index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Move {
    /// With the number by which its client knows the call, if it is about one.
    Client(u8, Stimulus, u8),
    Serve(u8, u8),
    /// With the set of clients that go on reaching the former primary.
    Upset(Upset, u8),
    Wait,
}

impl Endpoints {
    pub(super) fn new(setup: Setup) -> Self {
        let (clients, stores) = (Table::new(), Table::new());
        Self {
            setup,
            seen: Seen::default(),
            clients,
            stores,
            steps: Memo::new(),
            servings: Memo::new(),
        }
    }

    fn client(&self, state: &State, client: usize) -> &Client {
        self.clients.value(state.clients[client])
    }

    fn all_clients<'a>(&'a self, state: &'a State) -> impl Iterator<Item = (usize, &'a Client)> {
        (0..self.setup.clients()).map(|client| (client, self.client(state, client)))
    }

    fn is_quiet(&self, state: &State) -> bool {
        self.all_clients(state).all(|(_, client)| client.wires.is_empty())
    }

    /// What the callers of one client can do at a tick.
    fn caller_moves(&self, state: &State, client: usize) -> impl Iterator<Item = Move> {
        let calls =
            (0u8..).zip(&self.setup.calls).filter(move |(_, script)| script.client == client);
        let mut has_begun = true;
        let moves = calls.zip(1..).flat_map(move |((call, script), number)| {
            let caller = self.caller(state, call.into());
            let may_begin = std::mem::replace(&mut has_begun, caller != Caller::Unstarted);
            let stage = self.stage(state, call.into());
            let stimuli = match caller {
                Caller::Unstarted => [may_begin.then_some(Stimulus::Begin(call)), None, None],
                Caller::Waiting { .. } => [Some(Stimulus::Cancel(call)), None, None],
                Caller::Holding(guard) => {
                    let is_valid = guard.valid_until > state.now;
                    // A conversion borrows its guard.
                    let is_free =
                        is_valid && !matches!(stage, Stage::Upgrading | Stage::Downgrading);
                    [
                        (is_free && !script.has_handle).then_some(Stimulus::Release(call)),
                        (is_free && script.renews && guard.renewal.is_none())
                            .then_some(Stimulus::Renew(call)),
                        script.work.next(call, stage, is_valid),
                    ]
                }
                _ => [None; 3],
            };
            stimuli.into_iter().flatten().map(move |it| Move::Client(client as u8, it, number))
        });
        let may_close =
            self.setup.closes && client == 0 && self.client(state, 0).closing == Closing::Open;
        moves.chain(may_close.then_some(Move::Client(0, Stimulus::Close, 0)))
    }

    fn may_wait(&self, state: &State) -> bool {
        let has_begun = |call| self.caller(state, call) != Caller::Unstarted;
        self.is_quiet(state)
            && state.now < TICK * self.setup.ticks
            && (0..self.setup.calls.len()).all(has_begun)
    }

    fn stimulate(&self, state: &mut State, client: usize, stimulus: Stimulus) {
        let (id, violated) = self.steps.get((state.clients[client], stimulus, state.now), || {
            let turn = self.client(state, client).step(stimulus, state.now, &self.setup);
            self.seen.note_all(turn.witnesses);
            (self.clients.intern(Arc::new(turn.client), |_| ()), turn.violated)
        });
        let before = *state;
        (state.clients[client], state.violated) = (id, state.violated.or(violated));
        if self.setup.judges_tokens() {
            self.note_grants(&before, state);
        }
    }

    fn serve(&self, state: &mut State, client: usize, place: u8) {
        let before = *state;
        (state.clients[client], state.store) =
            self.servings.get((state.clients[client], place, state.store), || {
                let mut served = self.client(&before, client).clone();
                let mut store = Store::clone(self.stores.value(before.store));
                let is_stranded = served.route == Route::Old;
                if let Some(wire) = served.wires.values_mut().nth(place.into())
                    && let Wire::Sent(request) = wire
                {
                    let (response, is_unconfirmed) = store.serve(request, is_stranded);
                    self.seen.note_if(is_unconfirmed, Witness::Unconfirmed);
                    *wire = Wire::Answered(response);
                }
                (
                    self.clients.intern(Arc::new(served), |_| ()),
                    self.stores.intern(Arc::new(store), Store::contents),
                )
            });
        if state.store != before.store {
            self.note_write(&before, state);
        }
    }

    /// Lets time pass until the next timer or tick, and fires the timers that are then due.
    fn wait(&self, state: &mut State) {
        let before = *state;
        let tick = TICK * (state.now.div_duration_f64(TICK) as u32 + 1);
        let timers = || {
            self.all_clients(&before).filter_map(|(client, it)| Some((client, it.next_deadline()?)))
        };
        let next = timers().map(|(_, at)| at).fold(tick, Duration::min).max(state.now);
        self.note_delays(state, next - before.now);
        state.now = next;
        for (client, _) in timers().filter(|(_, at)| *at <= next) {
            self.stimulate(state, client, Stimulus::Wake);
        }
    }
}

impl Move {
    /// What it takes from the budget.
    fn fault(self) -> Option<Fault> {
        match self {
            Self::Client(_, Stimulus::Cancel(_) | Stimulus::TakeBack(_), _) => Some(Fault::Cancel),
            Self::Client(_, Stimulus::LoseRequest(_), _) => Some(Fault::LostRequest),
            Self::Client(_, Stimulus::LoseReply(_), _) => Some(Fault::LostReply),
            Self::Upset(Upset::Restart(_), _) => Some(Fault::Restart),
            Self::Upset(Upset::Failover(_), _) => Some(Fault::Failover),
            Self::Upset(Upset::Failback, _) => Some(Fault::Failback),
            _ => None,
        }
    }
}

impl Model for Endpoints {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        let client = |index| self.clients.intern(Arc::new(Client::new(index, &self.setup)), |_| ());
        let (clients, store) = (
            std::array::from_fn(client),
            self.stores.intern(
                Arc::new(Store::new(self.setup.recovery, self.setup.can_forget())),
                Store::contents,
            ),
        );
        vec![State {
            clients,
            store,
            now: Duration::ZERO,
            faults_used: 0,
            delays: Default::default(),
            recovered_at: None,
            fence: Default::default(),
            violated: None,
        }]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        let is_tick = state.now.as_nanos().is_multiple_of(TICK.as_nanos());
        if is_tick && self.setup.can_forget() && state.now <= TICK * self.setup.upsets_until {
            actions.extend(self.upsets(state).map(Action));
        }
        for (index, client) in self.all_clients(state) {
            let befalls = |stimulus| Move::Client(index as u8, stimulus, 0);
            if is_tick {
                actions.extend(self.caller_moves(state, index).map(Action));
                let may_return = client.route == Route::Old && self.is_quiet(state);
                actions.extend(
                    may_return.then_some(Action(befalls(Stimulus::Reroute(Route::Restored)))),
                );
            }
            for (place, wire) in (0..).zip(client.wires.values()) {
                actions.extend(
                    match wire {
                        Wire::Sent(_) => {
                            [Move::Serve(index as u8, place), befalls(Stimulus::LoseRequest(place))]
                        }
                        Wire::Answered(_) => {
                            [befalls(Stimulus::Deliver(place)), befalls(Stimulus::LoseReply(place))]
                        }
                    }
                    .map(Action),
                );
            }
        }
        actions.extend(self.may_wait(state).then_some(Action(Move::Wait)));
        let setup = &self.setup;
        actions.retain(|action| {
            action.0.fault().is_none_or(|fault| {
                state.faults_used < setup.faults && setup.kinds.contains(&fault)
            })
        });
    }

    fn next_state(&self, state: &State, Action(chosen): Action) -> Option<State> {
        let mut next = *state;
        match chosen {
            Move::Client(client, stimulus, _) => self.stimulate(&mut next, client.into(), stimulus),
            Move::Serve(client, place) => self.serve(&mut next, client.into(), place),
            Move::Upset(upset, stranded) => self.upset(&mut next, upset, stranded),
            Move::Wait => self.wait(&mut next),
        }
        if let Some(fault) = chosen.fault() {
            next.faults_used += 1;
            fault.witness().into_iter().for_each(|witness| self.seen.note_if(true, witness));
        }
        // A timer that is due and changes nothing would keep a real client spinning.
        if next == *state {
            next.violated = Some(Property::Progress);
        }
        Some(next)
    }

    fn properties(&self) -> Vec<stateright::Property<Self>> {
        vec![stateright::Property::always("every promise", |world: &Self, state| {
            world.violated(state).is_none()
        })]
    }

    fn format_action(&self, action: &Action) -> String {
        action.to_string()
    }
}
