//! Sets of one client's states, and the steps between them, each worked out once.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use leasehold_protocol::Token;

use super::answers::Answers;
use crate::check::clock::Clocks;
use crate::check::intern::{Id, Table};
use crate::check::state::{Action, Node, State, Version};
use crate::check::world::World;

pub(super) struct Sets<'a> {
    world: &'a World,
    pub(super) answers: Answers,
    /// States in which no client takes part.
    shared: Table<State, ()>,
    members: Vec<Node>,
    member_ids: HashMap<Node, Id>,
    /// Sorted ids of members.
    sets: Table<Vec<Id>, SetFacts>,
    /// The members of a closed set that have a step which is not private.
    leavers: HashMap<(Surroundings, Id), Rc<[Id]>>,
    closures: HashMap<(Surroundings, bool, Vec<Id>), Id>,
    exits: HashMap<(Id, Id), Rc<[Exit]>>,
    retimings: HashMap<(Option<Clocks>, Action, Id), Id>,
    outdatings: HashMap<Id, Id>,
    examined: usize,
}

pub(super) struct SetFacts {
    /// Renewals come from a budget that the clients share.
    pub(super) fewest_renewals: u64,
    /// One member for each thing that the safety properties can see of a client.
    pub(super) distinct: Vec<Node>,
}

/// Where some members of a set are taken by steps that look the same from outside.
pub(super) struct Exit {
    pub(super) shared: Id,
    pub(super) set: Id,
    /// The record was written, so the versions that other clients have are stale.
    pub(super) wrote: bool,
}

/// All that a private step can depend on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Surroundings {
    record: Option<Id>,
    floor: Token,
    clocks: Option<Clocks>,
    faults_used: u8,
}

impl<'a> Sets<'a> {
    pub(super) fn new(world: &'a World) -> Self {
        Self {
            world,
            answers: Answers::new(world),
            shared: Table::new(),
            members: Vec::new(),
            member_ids: HashMap::default(),
            sets: Table::new(),
            leavers: HashMap::default(),
            closures: HashMap::default(),
            exits: HashMap::default(),
            retimings: HashMap::default(),
            outdatings: HashMap::default(),
            examined: 0,
        }
    }

    /// How many times a member has had its steps tried.
    pub(super) fn examined(&self) -> usize {
        self.examined
    }

    pub(super) fn shared(&self, id: Id) -> &State {
        self.shared.value(id)
    }

    pub(super) fn facts(&self, set: Id) -> &SetFacts {
        self.sets.facts(set)
    }

    pub(super) fn add_shared(&self, state: &State) -> Id {
        self.shared.intern(Arc::new(self.answers.without_clients(state)), |_| ())
    }

    pub(super) fn only(&mut self, member: Node) -> Id {
        self.add_set([member])
    }

    /// All that private steps make of these sets' members. A tick counts as one if `ticks_stay`. `None` if
    /// a tick breaks a property.
    pub(super) fn close(
        &mut self,
        shared: &State,
        node: usize,
        ticks_stay: bool,
        sets: &[Id],
    ) -> Option<Id> {
        let key = (self.surroundings(shared), ticks_stay, sets.to_vec());
        if let Some(closed) = self.closures.get(&key) {
            return Some(*closed);
        }
        let mut seeds: Vec<Id> =
            sets.iter().flat_map(|set| self.sets.value(*set).iter().copied()).collect();
        seeds.sort_unstable();
        seeds.dedup();
        let mut unexplored: Vec<Node> = seeds.iter().map(|id| self.members[*id as usize]).collect();
        let (mut closed, mut leavers, mut actions) = (HashSet::default(), Vec::new(), Vec::new());
        while let Some(member) = unexplored.pop() {
            let member = self.answers.stand_in(shared.clocks, node, member);
            if !closed.insert(member) {
                continue;
            }
            let (state, mut leaves) = (alone(shared, node, member), false);
            self.answers.actions(&state, node, &mut actions);
            for action in actions.drain(..) {
                match self.world.step(&state, action) {
                    Some(next) if is_private(&state, node, &next) => {
                        unexplored.push(next.nodes[node])
                    }
                    Some(_) => leaves = true,
                    // The symmetry that rules a write out here need not do so in the same surroundings elsewhere.
                    None => leaves |= matches!(action, Action::Serve(_)),
                }
            }
            if ticks_stay {
                let next =
                    self.world.step(&state, Action::Tick).filter(|it| it.violated.is_none())?;
                unexplored.push(next.nodes[node]);
            }
            leavers.extend(leaves.then(|| self.add_member(member)));
        }
        self.examined += closed.len();
        let closed = self.add_set(closed);
        self.leavers.insert((key.0, closed), leavers.into());
        self.closures.insert(key, closed);
        Some(closed)
    }

    /// The steps of a closed set that are not private, sorted by what others can tell of them.
    pub(super) fn exits(&mut self, shared: Id, node: usize, set: Id) -> Rc<[Exit]> {
        if let Some(exits) = self.exits.get(&(shared, set)) {
            return Rc::clone(exits);
        }
        let (mut groups, mut actions) = (BTreeMap::<_, Vec<Node>>::new(), Vec::new());
        for id in self.leavers[&(self.surroundings(self.shared(shared)), set)].iter() {
            let state = alone(self.shared(shared), node, self.members[*id as usize]);
            self.answers.actions(&state, node, &mut actions);
            let reached = actions.drain(..).filter_map(|action| self.world.step(&state, action));
            for next in reached.filter(|next| !is_private(&state, node, next)) {
                let renewals = self.world.tables.clients.facts(next.nodes[node].client).renewals;
                let group = (self.add_shared(&next), has_written(&next, node), renewals);
                groups.entry(group).or_default().push(next.nodes[node]);
            }
        }
        let exit =
            |((shared, wrote, _), members)| Exit { shared, set: self.add_set(members), wrote };
        let exits: Rc<[Exit]> = groups.into_iter().map(exit).collect();
        self.exits.insert((shared, set), Rc::clone(&exits));
        exits
    }

    /// What a change of the clocks makes of a set. `None` if it breaks a property.
    pub(super) fn retimed(
        &mut self,
        shared: &State,
        node: usize,
        set: Id,
        action: Action,
    ) -> Option<Id> {
        let key = (shared.clocks, action, set);
        if let Some(retimed) = self.retimings.get(&key) {
            return Some(*retimed);
        }
        let step = |member| {
            let next = self.world.step(&alone(shared, node, member), action)?;
            next.violated.is_none().then_some(next.nodes[node])
        };
        let members = self.members_of(set).map(step).collect::<Option<Vec<_>>>()?;
        let retimed = self.add_set(members);
        self.retimings.insert(key, retimed);
        Some(retimed)
    }

    /// What another client's write makes of a set.
    pub(super) fn outdated(&mut self, set: Id) -> Id {
        if let Some(outdated) = self.outdatings.get(&set) {
            return *outdated;
        }
        let outdated = self.add_set(self.members_of(set).map(Node::outdated).collect::<Vec<_>>());
        self.outdatings.insert(set, outdated);
        outdated
    }

    pub(super) fn members_of(&self, set: Id) -> impl Iterator<Item = Node> {
        self.sets.value(set).iter().map(|id| self.members[*id as usize])
    }

    fn surroundings(&self, shared: &State) -> Surroundings {
        let State { floor, clocks, faults_used, .. } = *shared;
        Surroundings {
            record: self.world.tables.ledgers.facts(shared.ledger).record,
            floor,
            clocks,
            faults_used,
        }
    }

    fn add_member(&mut self, member: Node) -> Id {
        *self.member_ids.entry(member).or_insert_with(|| {
            self.members.push(member);
            Id::try_from(self.members.len() - 1).expect("memory runs out before ids do")
        })
    }

    fn add_set(&mut self, members: impl IntoIterator<Item = Node>) -> Id {
        let mut ids: Vec<Id> = members.into_iter().map(|member| self.add_member(member)).collect();
        ids.sort_unstable();
        ids.dedup();
        self.sets.intern(Arc::new(ids), |ids| {
            let facts = |member: &Node| self.world.tables.clients.facts(member.client);
            let (mut distinct, mut fewest_renewals) = (Vec::new(), u64::MAX);
            for member in ids.iter().map(|id| &self.members[*id as usize]) {
                let shown = |member| (&facts(member).valid, facts(member).gone);
                if distinct.iter().all(|other: &&Node| shown(other) != shown(member)) {
                    distinct.push(member);
                }
                fewest_renewals = fewest_renewals.min(facts(member).renewals);
            }
            SetFacts { fewest_renewals, distinct: distinct.into_iter().copied().collect() }
        })
    }
}

/// A world with one client. An empty place has the record's version, and so shows whether a step writes.
fn alone(shared: &State, node: usize, member: Node) -> State {
    let mut state = *shared;
    (state.nodes[node], state.nodes[onlooker(node)].version) = (member, Version::Current);
    state
}

fn onlooker(node: usize) -> usize {
    usize::from(node == 0)
}

fn has_written(state: &State, node: usize) -> bool {
    state.nodes[onlooker(node)].version == Version::Stale
}

fn is_private(before: &State, node: usize, after: &State) -> bool {
    !has_written(after, node) && State { nodes: before.nodes, ..*after } == *before
}
