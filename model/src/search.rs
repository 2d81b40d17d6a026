//! Runs a stateright model, and works out what the run has shown.
//!
//! stateright does not say whether a limit cut a run short, counts repeated states against its
//! limit, and goes on past a violation while any other property holds, replacing the path with
//! longer ones. So it is given one property, which fails at a violation or at our own limit.

use std::hash::Hash;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use serde::Serialize;
use stateright::{Checker, Expectation, Model, Path, Property};

pub(crate) const PROGRESS_EVERY: Duration = Duration::from_millis(100);
const GO_ON: &str = "no violation, and within the limit";
/// Breadth-first search keeps whole states, so shortening a path must not go on for ever.
const MAX_STATES_TO_SHORTEN: usize = 20_000_000;

/// What a search has shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// Every reachable state was visited, and none violates a property.
    Exhaustive,
    /// The search stopped at its limit, having found no violation.
    Incomplete,
    /// A reachable state violates a property.
    Violated,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Order {
    /// Keeps little but a fingerprint of each state.
    DepthFirst,
    /// Keeps the whole frontier. On one thread, a violation needs no second search.
    BreadthFirst,
}

#[derive(Clone, Copy)]
pub(crate) struct Options {
    pub(crate) order: Order,
    pub(crate) threads: usize,
    /// The most distinct states to examine.
    pub(crate) max_states: Option<usize>,
}

pub(crate) struct Outcome<M: Model> {
    pub(crate) verdict: Verdict,
    /// Distinct states examined, not counting the search for a shorter path.
    pub(crate) states: usize,
    /// They are states of single clients, which were compared whole and not by fingerprint.
    pub(crate) reduced: bool,
    pub(crate) seconds: f64,
    pub(crate) violation: Option<Violation<M>>,
}

pub(crate) struct Violation<M: Model> {
    pub(crate) property: &'static str,
    pub(crate) path: Path<M::State, M::Action>,
    /// False if the search for a shortest path reached its limit.
    pub(crate) shortest: bool,
}

/// The chance that two of `states` share a 64-bit fingerprint, so that one went unexplored.
pub(crate) fn collision_odds(states: usize) -> f64 {
    let pairs = states as f64 * states.saturating_sub(1) as f64 / 2.0;
    -(-pairs / 2f64.powi(64)).exp_m1()
}

/// Searches `model`, whose properties must all be `always`, until the first violation.
///
/// `progress` is told the number of states so far, on the calling thread.
pub(crate) fn search<M>(
    model: &Arc<M>,
    options: Options,
    progress: &mut dyn FnMut(usize),
) -> Outcome<M>
where
    M: Model + Send + Sync + 'static,
    M::State: Clone + Hash + PartialEq + Send + Sync,
    M::Action: Clone + PartialEq,
{
    let began = Instant::now();
    let (states, stop) = explore(model, options, progress);
    let verdict = match stop {
        Stop::Finished => Verdict::Exhaustive,
        Stop::AtLimit => Verdict::Incomplete,
        Stop::At(_) => Verdict::Violated,
    };
    let violation = match stop {
        Stop::At(found) if options.order == Order::BreadthFirst && options.threads <= 1 => {
            Some(Violation { shortest: true, ..found })
        }
        Stop::At(found) => {
            let limit = options.max_states.unwrap_or(usize::MAX).min(MAX_STATES_TO_SHORTEN);
            let again = Options { order: Order::BreadthFirst, threads: 1, max_states: Some(limit) };
            match explore(model, again, &mut |more| progress(states + more)).1 {
                Stop::At(shortest) => Some(Violation { shortest: true, ..shortest }),
                Stop::Finished | Stop::AtLimit => Some(found),
            }
        }
        Stop::Finished | Stop::AtLimit => None,
    };
    Outcome { verdict, states, reduced: false, seconds: began.elapsed().as_secs_f64(), violation }
}

enum Stop<M: Model> {
    Finished,
    AtLimit,
    At(Violation<M>),
}

fn explore<M>(model: &Arc<M>, options: Options, progress: &mut dyn FnMut(usize)) -> (usize, Stop<M>)
where
    M: Model + Send + Sync + 'static,
    M::State: Clone + Hash + PartialEq + Send + Sync,
    M::Action: Clone + PartialEq,
{
    let builder = Bounded::new(model, options.max_states).checker().threads(options.threads.max(1));
    match options.order {
        Order::DepthFirst => finish(builder.spawn_dfs(), progress),
        Order::BreadthFirst => finish(builder.spawn_bfs(), progress),
    }
}

fn finish<M>(
    mut checker: impl Checker<Bounded<M>>,
    progress: &mut dyn FnMut(usize),
) -> (usize, Stop<M>)
where
    M: Model,
    M::State: Clone + PartialEq,
    M::Action: Clone + PartialEq,
{
    let workers = checker.handles();
    let (running, ended) = mpsc::channel::<()>();
    let joiner = thread::spawn(move || {
        let _running = running;
        workers.into_iter().map(thread::JoinHandle::join).fold(Ok(()), Result::and)
    });
    while ended.recv_timeout(PROGRESS_EVERY) == Err(mpsc::RecvTimeoutError::Timeout) {
        progress(checker.unique_state_count());
    }
    // A model that panics has not been searched.
    joiner.join().flatten().unwrap_or_else(|panic| resume_unwind(panic));

    let bounded = checker.model();
    let stop = match checker.discovery(GO_ON) {
        None => Stop::Finished,
        Some(path) => match bounded.violated(path.last_state()) {
            Some(property) => Stop::At(Violation { property, path, shortest: false }),
            None => Stop::AtLimit,
        },
    };
    (checker.unique_state_count().min(bounded.max_states.unwrap_or(usize::MAX)), stop)
}

struct Bounded<M: Model> {
    model: Arc<M>,
    properties: Vec<Property<M>>,
    max_states: Option<usize>,
    examined: AtomicUsize,
}

impl<M: Model> Bounded<M> {
    fn new(model: &Arc<M>, max_states: Option<usize>) -> Self {
        let properties = model.properties();
        assert!(properties.iter().all(|property| property.expectation == Expectation::Always));
        Self { model: Arc::clone(model), properties, max_states, examined: AtomicUsize::new(0) }
    }

    fn violated(&self, state: &M::State) -> Option<&'static str> {
        let broken = self.properties.iter().find(|it| !(it.condition)(&self.model, state));
        broken.map(|property| property.name)
    }

    /// stateright calls this once for each distinct state.
    fn go_on(&self, state: &M::State) -> bool {
        self.max_states.is_none_or(|max| self.examined.fetch_add(1, Ordering::Relaxed) < max)
            && self.violated(state).is_none()
    }
}

impl<M: Model> Model for Bounded<M> {
    type State = M::State;
    type Action = M::Action;

    fn init_states(&self) -> Vec<M::State> {
        self.model.init_states()
    }

    fn actions(&self, state: &M::State, actions: &mut Vec<M::Action>) {
        self.model.actions(state, actions);
    }

    fn next_state(&self, state: &M::State, action: M::Action) -> Option<M::State> {
        self.model.next_state(state, action)
    }

    fn within_boundary(&self, state: &M::State) -> bool {
        self.model.within_boundary(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![Property::always(GO_ON, Self::go_on)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Walks right and down a 100 by 100 grid, or jumps ten to the right.
    struct Grid {
        trap: Option<(u8, u8)>,
    }

    impl Model for Grid {
        type State = (u8, u8);
        type Action = (u8, u8);

        fn init_states(&self) -> Vec<(u8, u8)> {
            vec![(0, 0)]
        }

        fn actions(&self, _: &(u8, u8), actions: &mut Vec<(u8, u8)>) {
            actions.extend([(10, 0), (0, 1), (1, 0)]);
        }

        fn next_state(&self, at: &(u8, u8), by: (u8, u8)) -> Option<(u8, u8)> {
            Some((at.0 + by.0, at.1 + by.1)).filter(|to| to.0 < 100 && to.1 < 100)
        }

        fn properties(&self) -> Vec<Property<Self>> {
            vec![
                Property::always("on the grid", |_, at: &(u8, u8)| at.0 < 100),
                Property::always("short of the trap", |grid: &Self, at: &(u8, u8)| {
                    grid.trap.is_none_or(|trap| at.0 < trap.0 || at.1 < trap.1)
                }),
            ]
        }
    }

    fn every_way(trap: Option<(u8, u8)>, max_states: Option<usize>) -> Vec<Outcome<Grid>> {
        let ways = [Order::DepthFirst, Order::BreadthFirst].map(|order| [(order, 1), (order, 3)]);
        let run = |&(order, threads): &(Order, usize)| {
            let options = Options { order, threads, max_states };
            search(&Arc::new(Grid { trap }), options, &mut |_| ())
        };
        ways.as_flattened().iter().map(run).collect()
    }

    #[test]
    fn a_search_is_exhaustive_only_if_every_state_fits_the_limit() {
        for (limit, verdict, states) in [
            (None, Verdict::Exhaustive, 10_000),
            (Some(10_000), Verdict::Exhaustive, 10_000),
            (Some(9_999), Verdict::Incomplete, 9_999),
            (Some(0), Verdict::Incomplete, 0),
        ] {
            for outcome in every_way(None, limit) {
                assert_eq!((outcome.verdict, outcome.states), (verdict, states));
            }
        }
    }

    #[test]
    fn a_violation_comes_with_its_name_and_a_shortest_path() {
        for outcome in every_way(Some((30, 2)), None) {
            assert_eq!(outcome.verdict, Verdict::Violated);
            let found = outcome.violation.unwrap();
            assert_eq!((found.property, found.shortest), ("short of the trap", true));
            assert_eq!(found.path.into_actions().len(), 5);
        }
    }

    #[test]
    fn a_path_that_could_not_be_shortened_says_so() {
        let options = Options { order: Order::DepthFirst, threads: 1, max_states: Some(300) };
        let outcome = search(&Arc::new(Grid { trap: Some((99, 50)) }), options, &mut |_| ());
        assert!(!outcome.violation.unwrap().shortest);
    }

    #[test]
    fn collisions_follow_the_birthday_bound() {
        assert_eq!(collision_odds(1), 0.0);
        assert!((collision_odds(1 << 30) - 0.0308).abs() < 0.0001);
    }
}
