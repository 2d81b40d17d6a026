//! One state of a run, and the actions that lead out of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::store::{Entry, Key, Place, Request, Sender, Store};
use super::tape::{Input, Wait};
use super::{Call, Check, Fault, Grant, Seconds, Value};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct World<V> {
    pub(super) now: Seconds,
    /// Shared between states, since a step changes few clients.
    pub(super) clients: Vec<Arc<Process<V>>>,
    pub(super) store: Store<V>,
    /// Writes whose senders no longer wait for them.
    pub(super) strays: Vec<(Sender, Request<V>)>,
    /// One bit for each of the check's allowances.
    pub(super) faults_used: u64,
    /// Every token granted, if Fencing is checked.
    pub(super) tokens: BTreeMap<Key, BTreeSet<u32>>,
    pub(super) bad_token: Option<BadToken>,
    pub(super) deadlocked_for: Seconds,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct BadToken {
    pub(super) client: usize,
    pub(super) token: Option<u32>,
    pub(super) earlier: u32,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Process<V> {
    pub(super) status: Status,
    /// How many steps of its script it has begun.
    pub(super) begun: usize,
    /// The latest time at which it begins the next.
    pub(super) due: Seconds,
    pub(super) tasks: Vec<Task<V>>,
    pub(super) claims: BTreeMap<Key, Claim<V>>,
    /// How long it has waited for a lock that is free.
    pub(super) starved_for: Seconds,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Status {
    Running,
    Paused,
    Crashed,
}

/// A client's dealings with one lock.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Claim<V> {
    /// Set from the grant to the release or loss, even once its deadline has passed. The deadline is
    /// in true time.
    pub(super) grant: Option<Grant>,
    pub(super) last_written: Option<Entry<V>>,
    /// When the TTL that this client last gave each key runs out, if FullLease is checked.
    pub(super) promised_until: BTreeMap<Place, Seconds>,
    /// The highest token granted when its `acquire` began.
    pub(super) token_floor: Option<u32>,
}

/// A call in progress.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Task<V> {
    pub(super) call: Call,
    pub(super) lock: Key,
    /// If it only carries one of several requests that the call sent together, which.
    pub(super) part: Option<usize>,
    pub(super) held: Vec<Key>,
    pub(super) inputs: Vec<Input<V>>,
    pub(super) wait: Wait<V>,
    /// Its request or reply lets time pass.
    pub(super) slow: bool,
    /// It is a `keep_alive` whose holder has let go.
    pub(super) stopping: bool,
    pub(super) watching: Option<Key>,
    /// The watched key's new value, not yet seen.
    pub(super) change: Option<Option<V>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    /// A client begins the next step of its script.
    Begin {
        client: usize,
    },
    /// A task's request reaches the store.
    Arrive {
        client: usize,
        task: usize,
    },
    /// A task gets what it was waiting for, and runs to its next await.
    Wake {
        client: usize,
        task: usize,
    },
    /// A fault strikes, at the task or the node numbered `target` if it is one that strikes those.
    Strike {
        allowance: usize,
        client: usize,
        target: usize,
    },
    Thaw {
        client: usize,
    },
    LandStray {
        stray: usize,
    },
    Replicate {
        node: usize,
    },
    Reconnect {
        node: usize,
    },
    Tick,
}

impl<V: Value> World<V> {
    pub(super) fn new(check: &Check<V>) -> Self {
        let process = |due| Process {
            status: Status::Running,
            begun: 0,
            due,
            tasks: Vec::new(),
            claims: BTreeMap::new(),
            starved_for: 0,
        };
        Self {
            now: 0,
            clients: check.clients.iter().map(|it| Arc::new(process(*it.start.end()))).collect(),
            store: Store::new(
                check.recipe.nodes(),
                check.allows(Fault::ReplicaLag) || check.allows(Fault::Failover),
            ),
            strays: Vec::new(),
            faults_used: 0,
            tokens: BTreeMap::new(),
            bad_token: None,
            deadlocked_for: 0,
        }
    }

    pub(super) fn client_mut(&mut self, client: usize) -> &mut Process<V> {
        Arc::make_mut(&mut self.clients[client])
    }

    /// The grant on which `client` relies at this moment.
    pub(super) fn grant(&self, client: usize, lock: Key) -> Option<Grant> {
        let grant = self.clients[client].claims.get(lock)?.grant;
        grant.filter(|grant| grant.until.is_none_or(|until| self.now < until))
    }

    pub(super) fn held(&self, client: usize) -> impl Iterator<Item = Key> {
        let locks = self.clients[client].claims.keys().copied();
        locks.filter(move |lock| self.grant(client, lock).is_some())
    }

    /// The request that `action` brings to the store, and its sender.
    pub(super) fn arriving(&self, action: Action) -> Option<(Sender, &Request<V>)> {
        match action {
            Action::Arrive { client, task } => match &self.clients[client].tasks[task] {
                Task { wait: Wait::Request(request), lock, .. } => {
                    Some((Sender { client, lock }, request))
                }
                _ => None,
            },
            Action::LandStray { stray } => Some((self.strays[stray].0, &self.strays[stray].1)),
            _ => None,
        }
    }
}

impl<V: Value> Process<V> {
    pub(super) fn claim(&mut self, lock: Key) -> &mut Claim<V> {
        let new = Claim {
            grant: None,
            last_written: None,
            promised_until: BTreeMap::new(),
            token_floor: None,
        };
        self.claims.entry(lock).or_insert(new)
    }

    /// The call that its script is waiting on.
    pub(super) fn foreground(&self) -> Option<&Task<V>> {
        self.tasks.iter().find(|task| task.call != Call::KeepAlive)
    }

    /// The lock that it is trying to acquire, unless a fault is holding it up.
    pub(super) fn wants(&self) -> Option<Key> {
        let task = self.foreground().filter(|task| task.call == Call::Acquire && !task.slow)?;
        (self.status == Status::Running).then_some(task.lock)
    }
}
