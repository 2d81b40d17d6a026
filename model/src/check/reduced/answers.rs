//! Clients that wait for an answer, and that nothing can ever tell apart.
//!
//! Such a client still has the record that it saw before, though the answer will replace it. Until then
//! it meets nobody, so all its futures can be listed. Two with the same futures are bisimilar, and the
//! first that was met stands in for both.

use std::sync::Arc;

use stateright::Model;

use crate::check::bounds::Fault;
use crate::check::client::{Client, Valid};
use crate::check::clock::Clocks;
use crate::check::intern::{Id, Memo, Table};
use crate::check::property::Property;
use crate::check::state::{Action, Answer, Node, State, Wire};
use crate::check::world::World;

pub(super) struct Answers {
    /// A twin of the world, so that steps which are only supposed are not taken for witnesses.
    world: World,
    /// The first state, with a client that has ended in each place.
    empty: State,
    futures: Table<Futures, ()>,
    classes: Memo<(Option<Clocks>, u8, Node), Id>,
    stand_ins: Memo<(Option<Clocks>, Id), Node>,
}

#[derive(PartialEq, Eq, Hash)]
struct Futures {
    now: Moment,
    /// `None` once more time would change nothing.
    after_tick: Option<Future>,
}

/// What a client shows, and where each step but a tick leads.
#[derive(PartialEq, Eq, Hash)]
struct Moment {
    shown: (Vec<Valid>, u8, u64),
    steps: Vec<(Action, Future)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Future {
    Exactly(Node),
    Class(Id),
    Violation(Property),
}

impl Answers {
    pub(super) fn new(world: &World) -> Self {
        let (tables, mut empty) = (&world.tables, world.init_states()[0]);
        for node in world.nodes() {
            let client = tables.add_client(Client::ended(node, &tables.bounds), Default::default());
            empty.nodes[node] = Node { client, ..Node::default() };
        }
        Self {
            world: world.twin(),
            empty,
            futures: Table::new(),
            classes: Memo::new(),
            stand_ins: Memo::new(),
        }
    }

    pub(super) fn without_clients(&self, state: &State) -> State {
        State { nodes: self.empty.nodes, ..*state }
    }

    /// A world of one client and the clocks, for steps that do not reach the store.
    fn apart(&self, clocks: Option<Clocks>, node: usize, member: Node) -> State {
        let mut state = State { clocks, ..self.empty };
        state.nodes[node] = member;
        state
    }

    /// A client's actions, but for losing a refusal where it could lose the request. Neither the client nor
    /// the store could tell the two apart.
    pub(super) fn actions(&self, state: &State, node: usize, actions: &mut Vec<Action>) {
        self.world.node_actions(state, node, actions);
        let is_redundant = matches!(state.nodes[node].wire, Wire::Answered(Answer::Refused(_), _))
            && self.world.tables.bounds.kinds.contains(&Fault::LostRequest);
        actions.retain(|action| {
            self.world.can_afford(state, *action)
                && !(is_redundant && matches!(action, Action::LoseReply(_)))
        });
    }

    pub(super) fn stand_in(&self, clocks: Option<Clocks>, node: usize, member: Node) -> Node {
        if !matches!(member.wire, Wire::Answered(..)) {
            return member;
        }
        // With the whole budget of faults left, it has the most futures that it can have.
        match self.future(&self.apart(clocks, node, member), node) {
            Future::Class(class) => self.stand_ins.get((clocks, class), || member),
            Future::Exactly(_) | Future::Violation(_) => member,
        }
    }

    fn future(&self, state: &State, node: usize) -> Future {
        let member = state.nodes[node];
        match (state.violated, member.wire) {
            (Some(property), _) => Future::Violation(property),
            (None, Wire::Idle | Wire::Sent(_)) => Future::Exactly(member),
            (None, Wire::Answered(..)) => Future::Class(
                self.classes
                    .get((state.clocks, state.faults_used, member), || self.class(state, node)),
            ),
        }
    }

    fn class(&self, state: &State, node: usize) -> Id {
        let future = |action| Some(self.future(&self.world.next_state(state, action)?, node));
        let mut actions = Vec::new();
        self.actions(state, node, &mut actions);
        actions.extend(
            [Action::StepAllWalls].into_iter().filter(|it| self.world.can_afford(state, *it)),
        );
        let facts = self.world.tables.clients.facts(state.nodes[node].client);
        let now = Moment {
            shown: (facts.valid.clone(), facts.gone, facts.renewals),
            steps: actions
                .into_iter()
                .filter_map(|action| Some((action, future(action)?)))
                .collect(),
        };
        let mut futures = Futures { now, after_tick: future(Action::Tick) };
        // Time may still be counting down something that the answer will wipe out.
        futures.after_tick.take_if(|later| {
            let Future::Class(later) = *later else { return false };
            let later = self.futures.value(later);
            later.after_tick.is_none() && later.now == futures.now
        });
        self.futures.intern(Arc::new(futures), |_| ())
    }
}
