//! Holds the reduction against the full search, on bounds that are small enough for both.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use stateright::Model;

use super::Reduced;
use crate::Verdict;
use crate::check::state::{Node, State};
use crate::check::world::World;
use crate::check::{Config, Custom, Limits, Subject};

fn world_of(config: &Config) -> World {
    let Subject::World(mut bounds) = config.subject.clone() else { panic!("it has no cores") };
    bounds.checks_progress = false;
    World::new(bounds)
}

fn every_state(world: &World) -> HashSet<State> {
    let (mut seen, mut unexplored) = (HashSet::new(), world.init_states());
    while let Some(state) = unexplored.pop() {
        if seen.insert(state) {
            unexplored.extend(world.next_states(&state));
        }
    }
    seen
}

fn assert_covers_the_full_search(config: &Config) {
    let world = world_of(config);
    let mut reduced = Reduced::of(&world).unwrap();
    let outcome = reduced.search(None, &mut |_| ()).expect("it raises no false alarm");
    assert_eq!(outcome.verdict, Verdict::Exhaustive);
    let witnesses = world.seen.all();

    let mut products = HashMap::<State, Vec<Vec<HashSet<Node>>>>::new();
    for (place, reached) in reduced.reached.clone() {
        let shared = *reduced.sets.shared(place.shared);
        let sets = reduced.closed_sets(place, &reached).unwrap();
        let members = world.nodes().map(|node| reduced.sets.members_of(sets[node]).collect());
        products.entry(shared).or_default().push(members.collect());
    }
    let full = World { seen: Default::default(), ..world.twin() };
    for state in every_state(&full).iter().filter(|state| state.clocks.is_some()) {
        let answers = &reduced.sets.answers;
        let has_it = |sets: &Vec<HashSet<Node>>| {
            let stand_in = |node| answers.stand_in(state.clocks, node, state.nodes[node]);
            world.nodes().all(|node| sets[node].contains(&stand_in(node)))
        };
        let candidates = products.get(&answers.without_clients(state));
        assert!(candidates.is_some_and(|it| it.iter().any(has_it)), "{}: {state:?}", config.name);
    }
    assert_eq!(witnesses, full.seen.all(), "{}", config.name);
}

#[test]
fn it_covers_every_state_of_the_full_search() {
    for name in
        ["break", "room", "new-name", "detach-cleanup", "late-create", "drift", "shorten", "holds"]
    {
        assert_covers_the_full_search(&Config::named(name).unwrap());
    }
    let (none, one) = (Some(0), Some(1));
    let skewed = Custom { max_skew: Some(Duration::ZERO), ..Custom::default() };
    for custom in [
        Custom { clients: 3, ..Custom::default() },
        Custom { faults: one, renewals: none, ..Custom::default() },
        Custom { faults: one, renewals: none, ..skewed },
    ] {
        assert_covers_the_full_search(&Config::custom(&custom).unwrap());
    }
}

#[test]
fn an_alarm_leads_to_the_violation_that_the_full_search_finds() {
    let second = Duration::from_secs(1);
    for custom in [
        Custom { clients: 3, drift: 0.010_01, ..Custom::default() },
        Custom {
            clients: 3,
            max_skew: Some(second),
            skew: second * 1001 / 1000,
            ..Custom::default()
        },
    ] {
        let config = Config::custom(&custom).unwrap();
        assert!(Reduced::of(&world_of(&config)).unwrap().search(None, &mut |_| ()).is_none());
        let run = config.run(Limits::default(), &mut |_| ());
        assert_eq!((run.reduced, &*run.violation.unwrap().property), (false, "Exclusion"));
    }
}

#[test]
fn a_reduced_search_is_exhaustive_only_if_it_fits_the_limit() {
    let config = Config::custom(&Custom { clients: 4, ..Custom::default() }).unwrap();
    let run = |max_states| config.run(Limits { threads: 1, max_states }, &mut |_| ());
    let whole = run(None);
    assert_eq!((whole.verdict, whole.reduced), (Verdict::Exhaustive, true));
    assert_eq!(run(Some(whole.states)).verdict, Verdict::Exhaustive);
    assert_eq!(run(Some(whole.states - 1)).verdict, Verdict::Incomplete);
}
