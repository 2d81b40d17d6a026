//! Checks leasehold's own protocol, in a world whose clients are the very machines that take real locks.
//!
//! ```
//! use leasehold_model::Verdict;
//! use leasehold_model::check::{Config, Custom, Limits};
//!
//! let mut ours = Custom::default();
//! (ours.max_drift, ours.drift) = (0.01, 0.02);
//! let run = Config::custom(&ours)?.run(Limits::default(), &mut |_| {});
//! assert_eq!(run.verdict, Verdict::Violated);
//! # Ok::<(), leasehold_model::check::InvalidConfig>(())
//! ```

mod bounds;
mod client;
mod clock;
mod custom;
mod describe;
mod endpoints;
mod heal;
mod intern;
mod ledger;
mod moves;
mod phrases;
mod property;
mod reduced;
mod ring;
mod scenario;
mod state;
mod store;
mod story;
mod suite;
mod tables;
mod witness;
mod world;

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use bounds::Bounds;
pub use custom::Custom;
use endpoints::{Endpoints, Setup};
use reduced::Reduced;
use ring::Ring;
use serde::Serialize;
use stateright::Model;
use witness::{Seen, Witness};
use world::World;

use crate::Verdict;
use crate::search::{self, Options, Order, Outcome, collision_odds};
use crate::timeline::Timeline;

/// One bounded world to search.
#[derive(Clone, Debug)]
pub struct Config {
    name: String,
    subject: Subject,
    /// What the search must see happen, or its pass would be empty.
    required: Vec<Witness>,
    custom: Option<Custom>,
}

#[derive(Clone, Debug)]
enum Subject {
    World(Bounds),
    Ring { priorities: Vec<i32>, cancels: u8 },
    Endpoints(Setup),
}

/// A configuration or scenario that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidConfig(String);

/// How much a search may use.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// How many threads search; one by default.
    pub threads: usize,
    /// The search stops, and is incomplete, after this many states.
    pub max_states: Option<usize>,
}

/// What a search of one [`Config`] has shown.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Run {
    /// The configuration's name.
    pub name: String,
    /// How many clients take part.
    pub clients: usize,
    /// [`Config::bounds`].
    pub bounds: Vec<String>,
    /// [`Config::properties`].
    pub properties: Vec<&'static str>,
    /// Distinct states examined.
    pub states: usize,
    /// The search was reduced: it examined each client's states apart, and so covered every combination
    /// of them. `states` then counts those of single clients.
    pub reduced: bool,
    /// How long that took.
    pub seconds: f64,
    /// The chance that two states had one 64-bit fingerprint, so that one went unexplored.
    pub collision_odds: f64,
    /// A search that ends without seeing what it was meant to is incomplete, not exhaustive.
    pub verdict: Verdict,
    /// The faults and features that the search saw happen.
    pub witnesses: Vec<&'static str>,
    /// Those that it was meant to see and did not.
    pub missing_witnesses: Vec<&'static str>,
    /// What it found, if the verdict is [`Verdict::Violated`].
    pub violation: Option<Violation>,
}

/// A run that breaks a property.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Violation {
    /// The property's name.
    pub property: String,
    /// The run, step by step.
    pub timeline: Timeline,
    /// Whether no shorter run breaks a property.
    pub shortest: bool,
    /// The run as text, for [`replay`].
    pub scenario: String,
}

/// What the worlds have in common.
trait Narrated:
    Model<
        State: Clone + Debug + Hash + PartialEq + Send + Sync,
        Action: Copy + Debug + Display + PartialEq + Send + Sync,
    > + Send
    + Sync
    + 'static
{
    fn tell(&self, title: &str, steps: &scenario::Steps<Self>) -> Timeline;
    fn seen(&self) -> &Seen;

    fn search(
        self: &Arc<Self>,
        options: Options,
        progress: &mut dyn FnMut(usize),
    ) -> Outcome<Self> {
        search::search(self, options, progress)
    }
}

impl Narrated for World {
    fn tell(&self, title: &str, steps: &scenario::Steps<Self>) -> Timeline {
        self.narrate(title, steps)
    }

    fn seen(&self) -> &Seen {
        &self.seen
    }

    fn search(
        self: &Arc<Self>,
        options: Options,
        progress: &mut dyn FnMut(usize),
    ) -> Outcome<Self> {
        // Two clients have too few interleavings for the reduction to pay.
        let reduced = Reduced::of(self).filter(|_| self.nodes().len() > 2);
        reduced
            .and_then(|mut reduced| reduced.search(options.max_states, progress))
            .unwrap_or_else(|| search::search(self, options, progress))
    }
}

impl Narrated for Ring {
    fn tell(&self, title: &str, steps: &scenario::Steps<Self>) -> Timeline {
        self.narrate(title, steps)
    }

    fn seen(&self) -> &Seen {
        &self.seen
    }
}

impl Narrated for Endpoints {
    fn tell(&self, title: &str, steps: &scenario::Steps<Self>) -> Timeline {
        self.narrate(title, steps)
    }

    fn seen(&self) -> &Seen {
        &self.seen
    }
}

/// Evaluates `$body` with `$model` bound to the configuration's world, whichever type that has.
macro_rules! with_model {
    ($config:expr, |$model:ident| $body:expr) => {
        match $config.subject.clone() {
            Subject::World(bounds) => {
                let $model = World::new(bounds);
                $body
            }
            Subject::Endpoints(setup) => {
                let $model = Endpoints::new(setup);
                $body
            }
            Subject::Ring { priorities, cancels } => {
                let $model = Ring { priorities, cancels, seen: Seen::default() };
                $body
            }
        }
    };
}

impl Default for Limits {
    fn default() -> Self {
        Self { threads: 1, max_states: None }
    }
}

impl Config {
    fn new(name: &str, subject: Subject, required: &[Witness]) -> Self {
        Self { name: name.to_owned(), subject, required: required.to_vec(), custom: None }
    }

    /// The suite that takes seconds.
    pub fn quick() -> Vec<Self> {
        suite::quick()
    }

    /// The suite that takes minutes. It goes on from the quick one, and does not repeat it.
    pub fn deep() -> Vec<Self> {
        suite::deep()
    }

    /// The configuration of either suite that has this name.
    pub fn named(name: &str) -> Result<Self, InvalidConfig> {
        let all = [Self::quick(), Self::deep()].concat();
        all.iter().find(|config| config.name.eq_ignore_ascii_case(name.trim())).cloned().ok_or_else(
            || {
                let names = all.iter().map(Self::name).collect::<Vec<_>>().join(", ");
                InvalidConfig(format!("no configuration is named {name:?}; there are {names}"))
            },
        )
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Searches it. `progress` is told the number of states so far, several times a second.
    pub fn run(&self, limits: Limits, progress: &mut dyn FnMut(usize)) -> Run {
        with_model!(self, |model| self.search(&Arc::new(model), limits, progress))
    }

    /// Serves stateright's explorer on a loopback port, for as long as the process runs. `listening` is
    /// told the address. Port 0 picks a free one.
    #[doc(hidden)]
    pub fn explore(&self, port: u16, listening: impl FnOnce(SocketAddr)) -> std::io::Result<()> {
        // stateright panics if it cannot bind, so the port is tried first.
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?.local_addr()?;
        listening(address);
        with_model!(self, |model| drop(model.checker().serve(address)));
        Ok(())
    }

    fn search<M: Narrated>(
        &self,
        model: &Arc<M>,
        limits: Limits,
        progress: &mut dyn FnMut(usize),
    ) -> Run {
        let Limits { threads, max_states } = limits;
        let options = Options { order: Order::DepthFirst, threads, max_states };
        let outcome = model.search(options, progress);
        let seen = model.seen().all();
        let texts = |witnesses: &[Witness], were_seen| {
            witnesses
                .iter()
                .filter(|it| seen.contains(**it) == were_seen)
                .map(|it| it.text())
                .collect::<Vec<_>>()
        };
        let missing_witnesses = texts(&self.required, false);
        let violation = outcome.violation.map(|found| {
            let steps = found.path.into_vec();
            let timeline = model.tell(&format!("check {}", self.name), &steps);
            Violation {
                property: timeline
                    .conclusion
                    .as_ref()
                    .map_or(found.property, |it| &it.violated)
                    .to_owned(),
                shortest: found.shortest,
                scenario: scenario::write(self, steps.iter().filter_map(|(_, action)| *action)),
                timeline,
            }
        });
        Run {
            name: self.name.clone(),
            clients: match &self.subject {
                Subject::World(bounds) => bounds.roles.len(),
                Subject::Ring { priorities, .. } => priorities.len(),
                Subject::Endpoints(setup) => setup.clients(),
            },
            bounds: self.bounds(),
            properties: self.properties(),
            states: outcome.states,
            seconds: outcome.seconds,
            reduced: outcome.reduced,
            collision_odds: if outcome.reduced { 0.0 } else { collision_odds(outcome.states) },
            verdict: outcome.verdict.max(if missing_witnesses.is_empty() {
                Verdict::Exhaustive
            } else {
                Verdict::Incomplete
            }),
            witnesses: texts(Witness::ALL, true),
            missing_witnesses,
            violation,
        }
    }
}

/// Runs a [`Violation::scenario`], or one written by hand. If a state breaks a property, the timeline
/// ends there, with a conclusion.
pub fn replay(scenario: &str) -> Result<Timeline, InvalidConfig> {
    let (config, lines) = scenario::parse(scenario)?;
    with_model!(config, |model| Ok(
        model.tell(&format!("check {}", config.name), &scenario::follow(&model, &lines)?)
    ))
}
