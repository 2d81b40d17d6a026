//! A world for deadlocks (rule 9): each client holds one lock and may want its neighbour's.
//!
//! The records are made by real machines, whose writes are single steps here, since the main world
//! checks those. What interleaves is the real search, one read at a time, with waits that begin and
//! are cancelled under it.

use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{
    ClaimId, Core, DeadlockSearch, Hold, Intent, Label, Name, Record, ReleaseReason, Reply,
    Request, SearchStep, Snapshot, Terms, WallTime, Writer,
};
use stateright::Model;

use super::bounds::{LEASE, client_name};
use super::phrases::describe_record;
use super::property::Property;
use super::witness::{Seen, Witness};
use crate::timeline::{LaneKind, Step, Timeline};

pub(super) struct Ring {
    pub(super) priorities: Vec<i32>,
    pub(super) cancels: u8,
    pub(super) seen: Seen,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct RingState {
    /// Lock `i` is first held by member `i`.
    records: Vec<Arc<Record>>,
    members: Vec<Member>,
    cancels: u8,
    violated: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Member {
    holds: Option<Arc<Core>>,
    waits: Option<Arc<Core>>,
    /// How many waits it has begun, which makes its claims' ids differ.
    attempts: u8,
    search: Option<DeadlockSearch>,
    /// Everyone has waited at once, at some time since its search began.
    was_deadlocked: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RingAction {
    Wait(usize),
    Search(usize),
    Cancel(usize),
    Release(usize),
}

impl std::fmt::Display for RingAction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", client_name(self.node()), self.verb())
    }
}

impl RingAction {
    fn node(self) -> usize {
        let (Self::Wait(node) | Self::Search(node) | Self::Cancel(node) | Self::Release(node)) =
            self;
        node
    }

    fn verb(self) -> &'static str {
        match self {
            Self::Wait(_) => "asks for the next lock",
            Self::Search(_) => "reads a record in its search",
            Self::Cancel(_) => "cancels its wait",
            Self::Release(_) => "releases its own lock",
        }
    }
}

fn lock(index: usize) -> Name {
    Name::new(&format!("lock-{}", client_name(index).to_ascii_lowercase()))
        .expect("the name is short")
}

fn holder_id(node: usize) -> ClaimId {
    ClaimId::new(&client_name(node).to_string())
}

fn waiter_id(node: usize, attempt: u8) -> ClaimId {
    ClaimId::new(&format!("{}{attempt}", client_name(node)))
}

/// Lets a machine read the record and make the write that is due.
fn run(core: &mut Core, record: &mut Arc<Record>) {
    core.read();
    core.receive(Reply::Read(Snapshot {
        record: Some(Arc::clone(record)),
        changed: true,
        epoch: None,
    }));
    if let Some(Request::Write(written)) = core.write(false) {
        *record = written;
        core.receive(Reply::Applied);
    }
    core.events();
}

fn claim(id: ClaimId, terms: Terms, writer: usize, record: &mut Arc<Record>) -> Arc<Core> {
    let mut core =
        Core::new(Writer::from_random(writer as u64), Duration::ZERO, WallTime::default());
    core.enter(id, Arc::new(terms), Intent::Wait);
    run(&mut core, record);
    Arc::new(core)
}

fn leave(core: Arc<Core>, id: &ClaimId, record: &mut Arc<Record>) {
    let mut core = Arc::unwrap_or_clone(core);
    core.leave(id, ReleaseReason::Release);
    run(&mut core, record);
}

impl Ring {
    fn wanted(&self, node: usize) -> usize {
        (node + 1) % self.priorities.len()
    }

    fn is_deadlocked(state: &RingState) -> bool {
        state.members.iter().all(|member| member.holds.is_some() && member.waits.is_some())
    }

    fn begin_search(&self, state: &RingState, node: usize) -> DeadlockSearch {
        DeadlockSearch::new(lock(self.wanted(node)), waiter_id(node, state.members[node].attempts))
    }

    /// Makes the read that the search asks for, and returns what it wants after that.
    fn read_for(state: &RingState, search: &mut DeadlockSearch) -> SearchStep {
        if let SearchStep::Read(name) = search.step() {
            let record = (0..state.records.len())
                .find(|index| lock(*index) == name)
                .map(|index| Arc::clone(&state.records[index]));
            search.saw(name, record);
        }
        search.step()
    }

    fn stop_waiting(&self, state: &mut RingState, node: usize) -> Option<()> {
        let member = &mut state.members[node];
        (member.search, member.was_deadlocked) = (None, false);
        leave(
            member.waits.take()?,
            &waiter_id(node, member.attempts),
            &mut state.records[self.wanted(node)],
        );
        Some(())
    }

    fn search(&self, state: &mut RingState, node: usize) -> Option<()> {
        state.members[node].waits.as_ref()?;
        let mut search =
            state.members[node].search.take().unwrap_or_else(|| self.begin_search(state, node));
        let (was_deadlocked, had_seen_a_cycle) = (
            state.members[node].was_deadlocked || Self::is_deadlocked(state),
            search.has_seen_a_cycle(),
        );
        match Self::read_for(state, &mut search) {
            SearchStep::Read(_) => state.members[node].search = Some(search),
            SearchStep::CarryOn => {
                self.seen.note_if(had_seen_a_cycle && !was_deadlocked, Witness::Phantom)
            }
            SearchStep::GiveWay(_) => {
                self.seen.note_if(true, Witness::Deadlock);
                state.violated = !was_deadlocked
                    || self.priorities.iter().any(|priority| *priority < self.priorities[node]);
                self.stop_waiting(state, node)?;
            }
        }
        Some(())
    }

    /// In a deadlock that stays as it is, exactly one member's search must end in an error.
    fn is_sound(&self, state: &RingState) -> bool {
        let gives_way = |node: &usize| {
            let mut search = self.begin_search(state, *node);
            let mut steps = std::iter::repeat_with(|| Self::read_for(state, &mut search));
            matches!(
                steps.find(|step| !matches!(step, SearchStep::Read(_))),
                Some(SearchStep::GiveWay(_))
            )
        };
        !state.violated
            && (!Self::is_deadlocked(state)
                || (0..state.members.len()).filter(gives_way).count() == 1)
    }

    pub(super) fn narrate(
        &self,
        title: &str,
        steps: &[(RingState, Option<RingAction>)],
    ) -> Timeline {
        let mut timeline = Timeline::new(title);
        for node in 0..self.priorities.len() {
            timeline.lane(client_name(node), LaneKind::Client);
        }
        let store = timeline.lane("store", LaneKind::Store);
        for ((before, action), (after, _)) in steps.iter().zip(&steps[1..]) {
            let Some(action) = action else { continue };
            let node = action.node();
            timeline.push(Step::new(Duration::ZERO, node, action.verb()));
            if matches!(action, RingAction::Search(_)) && after.members[node].waits.is_none() {
                timeline.push(Step::new(Duration::ZERO, node, "gets a deadlock error"));
            }
            for (index, record) in after
                .records
                .iter()
                .enumerate()
                .filter(|(index, record)| before.records[*index] != **record)
            {
                timeline.push(
                    Step::new(Duration::ZERO, store, format!("writes {}", lock(index)))
                        .holding(describe_record(Some(record))),
                );
            }
        }
        if steps.last().is_some_and(|(state, _)| !self.is_sound(state)) {
            timeline.conclude(Property::Deadlock.name(), Property::Deadlock.harm());
        }
        timeline
    }
}

impl Model for Ring {
    type State = RingState;
    type Action = RingAction;

    fn init_states(&self) -> Vec<RingState> {
        let free = Arc::new(Record { checked: true, ..Record::default() });
        let mut records = vec![free; self.priorities.len()];
        let members = records.iter_mut().enumerate().map(|(node, record)| Member {
            holds: Some(claim(holder_id(node), Terms::exclusive(LEASE), node, record)),
            waits: None,
            attempts: 0,
            search: None,
            was_deadlocked: false,
        });
        vec![RingState { members: members.collect(), records, cancels: 0, violated: false }]
    }

    fn actions(&self, state: &RingState, actions: &mut Vec<RingAction>) {
        for (node, member) in state.members.iter().enumerate() {
            match (&member.holds, &member.waits) {
                (Some(_), None) if member.attempts < 2 => {
                    actions.extend([RingAction::Wait(node), RingAction::Release(node)])
                }
                (Some(_), None) => actions.push(RingAction::Release(node)),
                (_, Some(_)) if state.cancels < self.cancels => {
                    actions.extend([RingAction::Search(node), RingAction::Cancel(node)])
                }
                (_, Some(_)) => actions.push(RingAction::Search(node)),
                (None, None) => {}
            }
        }
    }

    fn next_state(&self, state: &RingState, action: RingAction) -> Option<RingState> {
        let mut next = state.clone();
        match action {
            RingAction::Wait(node) => {
                let label = Label {
                    holding: vec![Hold { name: lock(node), id: holder_id(node) }],
                    ..Label::default()
                };
                let terms = Terms {
                    priority: self.priorities[node],
                    label: Some(Arc::new(label)),
                    ..Terms::exclusive(LEASE)
                };
                let member = &mut next.members[node];
                member.attempts += 1;
                let writer = 10 * usize::from(member.attempts) + node;
                member.waits = Some(claim(
                    waiter_id(node, member.attempts),
                    terms,
                    writer,
                    &mut next.records[self.wanted(node)],
                ));
            }
            RingAction::Search(node) => self.search(&mut next, node)?,
            RingAction::Cancel(node) => {
                next.cancels += 1;
                self.seen.note_if(true, Witness::Cancel);
                self.stop_waiting(&mut next, node)?;
            }
            RingAction::Release(node) => {
                leave(next.members[node].holds.take()?, &holder_id(node), &mut next.records[node])
            }
        }
        let deadlocked = Self::is_deadlocked(state) || Self::is_deadlocked(&next);
        for member in &mut next.members {
            member.was_deadlocked =
                member.search.is_some() && (member.was_deadlocked || deadlocked);
        }
        Some(next)
    }

    fn properties(&self) -> Vec<stateright::Property<Self>> {
        vec![stateright::Property::always(Property::Deadlock.name(), Self::is_sound)]
    }

    fn format_action(&self, action: &RingAction) -> String {
        action.to_string()
    }
}
