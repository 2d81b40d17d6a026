//! A search of the [`World`] that never interleaves steps which nobody else can see.
//!
//! Most of what a client does is private. It reads, sends a write, is refused or lets go of a guard, and no
//! other client can tell when. So this search keeps, for each [`Place`], a *set* for each client of all the
//! states that it can have there, and lets them stand for every combination. Only writes, faults and time
//! lead from one place to another, and sets that arrive by different ways are joined. This is
//! thread-modular model checking (Flanagan and Qadeer, SPIN 2003).
//!
//! Joining can add combinations that no run reaches, but never loses one. So a pass covers every state of
//! the full search, while an alarm proves nothing, and the full search must then decide.

mod answers;
mod place;
mod sets;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::time::Instant;

use foldhash::HashMap;
use place::{Place, Rank};
use sets::Sets;
use stateright::Model;

use super::bounds::MAX_CLIENTS;
use super::intern::Id;
use super::state::{Action, State};
use super::world::World;
use crate::Verdict;
use crate::search::{Outcome, PROGRESS_EVERY};

pub(super) struct Reduced<'a> {
    world: &'a World,
    sets: Sets<'a>,
    /// For each client, the sets that have reached a place.
    reached: HashMap<Place, [Vec<Id>; MAX_CLIENTS]>,
    /// The places that something new has reached.
    unexplored: BTreeSet<(Rank, Place)>,
}

impl<'a> Reduced<'a> {
    /// `None` if the world has a property that looks at several clients' private states at once, or an
    /// heir, who takes its lease from another client.
    pub(super) fn of(world: &'a World) -> Option<Self> {
        let bounds = &world.tables.bounds;
        let has_heir = bounds.roles.iter().any(|role| role.is_heir());
        (world.triers.is_empty() && !has_heir && !bounds.checks_progress).then(|| Self {
            world,
            sets: Sets::new(world),
            reached: HashMap::default(),
            unexplored: BTreeSet::new(),
        })
    }

    /// `None` on an alarm. What it counts as states are those of single clients.
    pub(super) fn search(
        &mut self,
        max_states: Option<usize>,
        progress: &mut dyn FnMut(usize),
    ) -> Option<Outcome<World>> {
        let (began, mut told) = (Instant::now(), Instant::now());
        for state in self.first_states() {
            let mut sets = [Id::MAX; _];
            self.world.nodes().for_each(|node| sets[node] = self.sets.only(state.nodes[node]));
            let place = Place::first(self.sets.add_shared(&state));
            self.reach(place, sets);
        }
        let limit = max_states.unwrap_or(usize::MAX);
        while self.sets.examined() <= limit
            && let Some((_, place)) = self.unexplored.pop_first()
        {
            self.explore(place)?;
            if told.elapsed() >= PROGRESS_EVERY {
                progress(self.sets.examined());
                told = Instant::now();
            }
        }
        Some(Outcome {
            verdict: if self.sets.examined() <= limit {
                Verdict::Exhaustive
            } else {
                Verdict::Incomplete
            },
            states: self.sets.examined().min(limit),
            reduced: true,
            seconds: began.elapsed().as_secs_f64(),
            violation: None,
        })
    }

    /// One for each choice of clocks.
    fn first_states(&self) -> Vec<State> {
        self.world.init_states().iter().flat_map(|start| self.world.next_states(start)).collect()
    }

    fn reach(&mut self, place: Place, sets: [Id; MAX_CLIENTS]) {
        let (reached, mut is_new) = (self.reached.entry(place).or_default(), false);
        for node in self.world.nodes() {
            if let Err(at) = reached[node].binary_search(&sets[node]) {
                reached[node].insert(at, sets[node]);
                is_new = true;
            }
        }
        if is_new {
            let rank = place.rank(self.world, self.sets.shared(place.shared));
            self.unexplored.insert((rank, place));
        }
    }

    /// Judges a place, and follows every step that leaves it. `None` on an alarm.
    fn explore(&mut self, place: Place) -> Option<()> {
        let (world, shared) = (self.world, *self.sets.shared(place.shared));
        let reached = self.reached[&place].clone();
        let (sets, ticks_stay) = (self.closed_sets(place, &reached)?, self.ticks_stay(place));
        self.is_safe(shared, &sets, world.nodes().len()).then_some(())?;

        let mut actions = Vec::new();
        world.actions(&shared, &mut actions);
        for action in actions.into_iter().filter(|it| *it != Action::Tick || !ticks_stay) {
            let Some(next) = world.step(&shared, action) else { continue };
            let mut after = sets;
            for node in world.nodes() {
                after[node] = match action {
                    Action::Land(_) => self.sets.outdated(sets[node]),
                    Action::OtherCleanup => sets[node],
                    _ => self.sets.retimed(&shared, node, sets[node], action)?,
                };
            }
            let aged = if action == Action::Tick { place.ticked(world, &shared) } else { place };
            let next = aged.moved(world, &shared, &next, self.sets.add_shared(&next));
            self.reach(next, after);
        }
        for node in world.nodes() {
            for exit in self.sets.exits(place.shared, node, sets[node]).iter() {
                let mut after = sets;
                after[node] = exit.set;
                let next = *self.sets.shared(exit.shared);
                let renewals =
                    world.nodes().map(|node| self.sets.facts(after[node]).fewest_renewals);
                if !world.allows_renewals(&next, renewals.sum()) {
                    continue;
                }
                for other in world.nodes().filter(|other| exit.wrote && *other != node) {
                    after[other] = self.sets.outdated(sets[other]);
                }
                self.reach(place.moved(world, &shared, &next, exit.shared), after);
            }
        }
        Some(())
    }

    /// What private steps make of the sets that have reached a place. `None` on an alarm.
    fn closed_sets(
        &mut self,
        place: Place,
        reached: &[Vec<Id>; MAX_CLIENTS],
    ) -> Option<[Id; MAX_CLIENTS]> {
        let (shared, ticks_stay) = (*self.sets.shared(place.shared), self.ticks_stay(place));
        let mut sets = [Id::MAX; _];
        for node in self.world.nodes() {
            sets[node] = self.sets.close(&shared, node, ticks_stay, &reached[node])?;
        }
        Some(sets)
    }

    /// Whether a tick leads back to this place, as it does once every heartbeat is old.
    fn ticks_stay(&self, place: Place) -> bool {
        let shared = self.sets.shared(place.shared);
        self.world.step(shared, Action::Tick) == Some(*shared)
            && place.ticked(self.world, shared) == place
    }

    /// Whether every way to fill the first `unfilled` clients of `state` from their sets is safe.
    fn is_safe(&self, mut state: State, sets: &[Id; MAX_CLIENTS], unfilled: usize) -> bool {
        let Some(node) = unfilled.checked_sub(1) else {
            return self.world.violated(&state).is_none();
        };
        self.sets.facts(sets[node]).distinct.iter().all(|member| {
            state.nodes[node] = *member;
            self.is_safe(state, sets, node)
        })
    }
}
