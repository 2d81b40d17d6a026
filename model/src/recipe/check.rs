//! The bounds of one search: clients, faults, properties and time.

use std::fmt;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::world::{Action, World};
use super::{Calls, Client, Recipe, Report, Seconds, Value};
use crate::search::{Options, Order, Outcome, search};

/// Clients and faults are each counted in the bits of a word.
const MAX_PARTS: usize = 64;
const PROGRESS_EVERY: Duration = Duration::from_secs(5);

/// Something that may go wrong, at any step where it can.
///
/// Without a fault, clients and requests interleave in every order, but take no time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// A client dies. A write that it has sent may still land.
    Crash,
    /// A client freezes for any length of time, renewals and all.
    Pause,
    /// A request takes any length of time to arrive.
    SlowRequest,
    /// A reply takes any length of time to arrive.
    SlowReply,
    /// A request is not applied, and the client gets an error.
    LostRequest,
    /// A request is applied, but the client gets an error.
    LostReply,
    /// The client gets an error, but its write may still be applied at any later time.
    LateWrite,
    /// A client is not told of a change to the key that it watches.
    LostNotification,
    /// The replica may be behind by any length of time, for the whole run.
    ReplicaLag,
    /// As `ReplicaLag`, and one node's replica takes its place while it is behind.
    Failover,
    /// A node restarts with no keys, after [`Check::restart_delay`].
    Restart,
    /// Every request to one node fails, for any length of time. It keeps its keys.
    Outage,
    /// A node's clock jumps ahead by [`Check::clock_jump`], so that its TTLs run out early.
    ClockJump,
}

/// What must be true in every state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Property {
    /// Mutual exclusion: no two clients rely on the same lock at once.
    Exclusion,
    /// Each holder gets a new fencing token, higher than all that were granted before its `acquire`
    /// began.
    Fencing,
    /// No update is overwritten. The lock protects a counter, which must equal the number of
    /// [`Client::update`]s that it accepted.
    NoLostUpdate,
    /// No lock is left taken in the name of a client that is alive, but neither holds it nor is
    /// still in a call for it.
    NoOrphan,
    /// A holder's key does not vanish before the TTL that the holder gave it.
    FullLease,
    /// No running client waits this long for a lock that is free.
    Progress(Seconds),
    /// No clients wait this long in a circle for each other's locks.
    NoDeadlock(Seconds),
}

/// A search of every run of a [`Recipe`] within stated bounds.
///
/// By default, clients A and B each acquire, work for up to one tick, and release. Time runs to
/// 60 s, in steps of 10 s that are called *ticks*. There are no faults, and the only property that
/// is checked is Exclusion.
#[must_use = "a check does nothing until it is run"]
pub struct Check<V> {
    pub(super) recipe: Box<dyn Calls<V>>,
    pub(super) title: String,
    pub(super) clients: Vec<Client>,
    pub(super) faults: Vec<Allowance>,
    pub(super) properties: Vec<Property>,
    pub(super) tick: Seconds,
    horizon: Seconds,
    pub(super) calm_until: Seconds,
    pub(super) restart_delay: Seconds,
    clock_jump: Option<Seconds>,
    max_states: usize,
    /// The clients that were granted a lock, and the faults that struck, in any run so far.
    pub(super) ever_granted: AtomicU64,
    pub(super) ever_struck: AtomicU64,
}

/// Leave for one fault to strike once.
#[derive(Clone, Copy, Debug)]
pub(super) struct Allowance {
    pub(super) fault: Fault,
    /// A client, and how many steps it has begun. `None` is any.
    pub(super) during: Option<(usize, usize)>,
}

impl<V: Value> Check<V> {
    /// A check of `recipe` with the default bounds.
    pub fn new<R: Recipe<Value = V>>(recipe: R) -> Self {
        let path = std::any::type_name::<R>().split('<').next().unwrap_or_default();
        Self {
            recipe: Box::new(recipe),
            title: path.rsplit("::").next().unwrap_or_default().into(),
            clients: Vec::new(),
            faults: Vec::new(),
            properties: Vec::new(),
            tick: 10,
            horizon: 60,
            calm_until: 0,
            restart_delay: 0,
            clock_jump: None,
            max_states: 2_000_000,
            ever_granted: AtomicU64::new(0),
            ever_struck: AtomicU64::new(0),
        }
    }

    /// Names the check in its report. The default is the name of the recipe's type.
    pub fn title(self, title: impl Into<String>) -> Self {
        Self { title: title.into(), ..self }
    }

    /// Adds a client. The first one that you add replaces the two default clients.
    pub fn client(mut self, client: Client) -> Self {
        let index = self.clients.len();
        let own = client.faults.iter();
        self.faults
            .extend(own.map(|&(fault, begun)| Allowance { fault, during: Some((index, begun)) }));
        self.clients.push(client);
        self
    }

    /// Lets `fault` strike once in a run, anywhere. Add it twice to let it strike twice.
    pub fn fault(mut self, fault: Fault) -> Self {
        self.faults.push(Allowance { fault, during: None });
        self
    }

    /// Lets no fault strike before this time.
    pub fn calm_until(self, calm_until: Seconds) -> Self {
        Self { calm_until, ..self }
    }

    /// Keeps a node down for this long in a [`Fault::Restart`]. By default it is back at once.
    pub fn restart_delay(self, restart_delay: Seconds) -> Self {
        Self { restart_delay, ..self }
    }

    /// Sets the size of a [`Fault::ClockJump`]. The default is the whole length of the run.
    pub fn clock_jump(self, length: Seconds) -> Self {
        Self { clock_jump: Some(length), ..self }
    }

    /// Adds a property to check. The first one that you add replaces the default, Exclusion.
    pub fn property(mut self, property: Property) -> Self {
        self.properties.push(property);
        self
    }

    /// Lets time run to `horizon`, in steps of `tick`.
    pub fn time(self, horizon: Seconds, tick: Seconds) -> Self {
        Self { horizon, tick, ..self }
    }

    /// Stops after this many states, with an incomplete verdict. The default is two million.
    pub fn max_states(self, max_states: usize) -> Self {
        Self { max_states, ..self }
    }

    /// Searches breadth first, so that a violation comes with a shortest run. A long search prints its
    /// progress on stderr.
    ///
    /// # Panics
    ///
    /// If the recipe panics or breaks the rules of [`Recipe`], the tick is zero, two clients share
    /// a name, or there are more than 64 clients or faults. Also if the check could not fail,
    /// because a client cannot start in time, or no recipe could violate one of its properties.
    pub fn run(self) -> Report {
        let (title, mut told) = (self.title.clone(), Instant::now());
        self.run_with_progress(|states| {
            if told.elapsed() >= PROGRESS_EVERY {
                told = Instant::now();
                // Not `eprintln`, which a test holds back until it ends.
                let _ = writeln!(std::io::stderr(), "{title}: {states} states so far");
            }
        })
    }

    /// As [`run`](Self::run), but tells `progress` the number of states, and prints nothing.
    ///
    /// # Panics
    ///
    /// As `run` does.
    pub fn run_with_progress(self, mut progress: impl FnMut(usize)) -> Report {
        let (check, outcome) = self.search(&mut progress);
        Report::new(&check, outcome)
    }

    pub(super) fn search(
        mut self,
        progress: &mut dyn FnMut(usize),
    ) -> (Arc<Self>, Outcome<Rules<V>>) {
        if self.clients.is_empty() {
            let plain =
                ["A", "B"].map(|name| Client::new(name).acquire().work(self.tick).release());
            self.clients.extend(plain);
        }
        if self.properties.is_empty() {
            self.properties.push(Property::Exclusion);
        }
        if let Some(mistake) = self.mistake() {
            panic!("{mistake}");
        }
        let max_states = Some(self.max_states);
        let options = Options { order: Order::BreadthFirst, threads: 1, max_states };
        let check = Arc::new(self);
        let outcome = search(&Arc::new(Rules(Arc::clone(&check))), options, progress);
        (check, outcome)
    }

    /// Why this check cannot run, or could not fail.
    pub(crate) fn mistake(&self) -> Option<String> {
        if self.tick == 0 {
            return Some("a tick must last at least one second".into());
        }
        if self.clients.len().max(self.faults.len()) > MAX_PARTS {
            return Some(format!("a check has at most {MAX_PARTS} clients and as many faults"));
        }
        let of_clients = self.clients.iter().enumerate().find_map(|(index, client)| {
            let name = client.name;
            if self.clients[..index].iter().any(|other| other.name == name) {
                Some(format!("two clients are named {name:?}"))
            } else if *client.start.start() > self.end() {
                Some(format!("time ends before {name:?} can start"))
            } else {
                (client.clock.rate == 0).then(|| format!("the clock of {name:?} stands still"))
            }
        });
        of_clients.or_else(|| {
            self.properties.iter().find_map(|property| {
                Some(format!("{property:?} cannot be violated without {}", self.lack(*property)?))
            })
        })
    }

    /// What a pass covers, a line for each part.
    pub(super) fn bounds(&self) -> Vec<String> {
        let listed =
            |items: Vec<String>| if items.is_empty() { "none".into() } else { items.join(", ") };
        let faults = self.faults.iter().map(|Allowance { fault, during }| {
            let size = match fault {
                Fault::Restart => format!(" after {}s", self.restart_delay),
                Fault::ClockJump => format!(" of {}s", self.jump()),
                _ => String::new(),
            };
            let step = during
                .map(|(client, step)| format!(" in step {step} of {}", self.clients[client].name));
            format!("{fault:?}{size}{}", step.unwrap_or_default())
        });
        let calm = (self.calm_until > 0).then(|| format!("none before {}s", self.calm_until));
        let mut lines = vec![
            format!(
                "properties: {}",
                listed(self.properties.iter().map(|it| format!("{it:?}")).collect())
            ),
            format!("faults: {}", listed(faults.chain(calm).collect())),
            format!("time: {}s, in ticks of {}s", self.end(), self.tick),
            format!("nodes: {}", self.recipe.nodes()),
        ];
        lines.extend(self.clients.iter().map(Client::describe));
        lines
    }

    pub(super) fn jump(&self) -> Seconds {
        self.clock_jump.unwrap_or(self.horizon)
    }

    /// The time of the last tick.
    pub(super) fn end(&self) -> Seconds {
        self.horizon / self.tick * self.tick
    }

    pub(super) fn allows(&self, fault: Fault) -> bool {
        self.faults.iter().any(|allowance| allowance.fault == fault)
    }
}

impl<V> fmt::Debug for Check<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Check")
            .field("title", &self.title)
            .field("clients", &self.clients)
            .field("faults", &self.faults)
            .field("properties", &self.properties)
            .finish_non_exhaustive()
    }
}

/// Keeps stateright out of the public interface.
pub(super) struct Rules<V>(Arc<Check<V>>);

impl<V: Value> stateright::Model for Rules<V> {
    type State = World<V>;
    type Action = Action;

    fn init_states(&self) -> Vec<World<V>> {
        vec![World::new(&self.0)]
    }

    fn actions(&self, world: &World<V>, actions: &mut Vec<Action>) {
        actions.extend(world.moves(&self.0));
    }

    fn next_state(&self, world: &World<V>, action: Action) -> Option<World<V>> {
        let mut next = world.clone();
        next.step(&self.0, action);
        self.0.ever_struck.fetch_or(next.faults_used, Ordering::Relaxed);
        Some(next)
    }

    fn properties(&self) -> Vec<stateright::Property<Self>> {
        let holds = |rules: &Self, world: &World<V>| world.harm(&rules.0).is_none();
        vec![stateright::Property::always("the chosen properties", holds)]
    }
}
