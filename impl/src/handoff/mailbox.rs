//! How callers reach the driver of a name, and how it retires without missing one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::{Bell, Mutex, Seat, lock};

/// How many retired drivers' memories are kept, at least; at most twice as many are.
const REMEMBERED: usize = 512;

/// Commands for one driver.
#[derive(Debug)]
pub(crate) struct Mailbox<C> {
    inbox: Mutex<Inbox<C>>,
    pub(crate) seat: Arc<Seat>,
}

#[derive(Debug)]
struct Inbox<C> {
    /// `None` once the driver has gone.
    commands: Option<Vec<C>>,
    driver: Option<Waker>,
}

impl<C> Mailbox<C> {
    /// Never blocks for long and never spawns, so `Drop` can call it. A driver that has gone had no
    /// claims left, so a command for it is dropped.
    pub(crate) fn post(&self, command: C) -> Bell {
        let mut inbox = lock(&self.inbox);
        let Some(commands) = &mut inbox.commands else { return Bell(None) };
        commands.push(command);
        Bell(inbox.driver.take())
    }

    pub(crate) fn take(&self) -> Vec<C> {
        lock(&self.inbox).commands.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub(crate) fn poll_ready(&self, cx: &Context<'_>) -> Poll<()> {
        let mut inbox = lock(&self.inbox);
        if inbox.commands.as_ref().is_some_and(|commands| !commands.is_empty()) {
            return Poll::Ready(());
        }
        inbox.driver = Some(cx.waker().clone());
        Poll::Pending
    }
}

/// The running drivers by key `K`, and the memories `M` that retired ones left.
#[derive(Debug)]
pub(crate) struct Registry<K, C, M>(Mutex<Drivers<K, C, M>>);

#[derive(Debug)]
struct Drivers<K, C, M> {
    running: BTreeMap<K, Arc<Mailbox<C>>>,
    /// Two generations make a least-recently-used cache with no bookkeeping.
    recent: BTreeMap<K, M>,
    older: BTreeMap<K, M>,
    closed: bool,
}

/// Where [`Registry::post`] put a command.
pub(crate) enum Posted<C, M> {
    ToRunning(Arc<Mailbox<C>>, Bell),
    /// The caller must start a driver on this mailbox, with what its predecessor remembered.
    ToNew(Arc<Mailbox<C>>, Option<M>),
    Closed,
}

impl<K: Ord + Clone, C, M> Registry<K, C, M> {
    pub(crate) fn new() -> Self {
        let (running, recent, older) = Default::default();
        Self(Mutex::new(Drivers { running, recent, older, closed: false }))
    }

    /// Posts under the registry's lock, so that the driver cannot retire in between.
    pub(crate) fn post(&self, key: &K, command: C) -> Posted<C, M> {
        let mut drivers = lock(&self.0);
        if drivers.closed {
            return Posted::Closed;
        }
        if let Some(mailbox) = drivers.running.get(key) {
            return Posted::ToRunning(Arc::clone(mailbox), mailbox.post(command));
        }
        let inbox = Inbox { commands: Some(vec![command]), driver: None };
        let mailbox = Arc::new(Mailbox { inbox: Mutex::new(inbox), seat: Arc::default() });
        drivers.running.insert(key.clone(), Arc::clone(&mailbox));
        let memory = drivers.recent.remove(key).or_else(|| drivers.older.remove(key));
        Posted::ToNew(mailbox, memory)
    }

    /// Retires the driver of `key`, unless a command has come. Only then is `memory` called.
    pub(crate) fn retire(&self, key: &K, memory: impl FnOnce() -> Option<M>) -> bool {
        let mut drivers = lock(&self.0);
        let Some(mailbox) = drivers.running.get(key) else { return true };
        if lock(&mailbox.inbox).commands.take_if(|commands| commands.is_empty()).is_none() {
            return false;
        }
        drivers.running.remove(key);
        if let Some(memory) = memory() {
            if drivers.recent.len() >= REMEMBERED {
                drivers.older = std::mem::take(&mut drivers.recent);
            }
            drivers.recent.insert(key.clone(), memory);
        }
        true
    }

    /// Removes a driver that is being dropped, and returns the commands that it never saw.
    pub(crate) fn abort(&self, key: &K) -> Vec<C> {
        let mailbox = lock(&self.0).running.remove(key);
        mailbox.and_then(|mailbox| lock(&mailbox.inbox).commands.take()).unwrap_or_default()
    }

    /// Refuses new claims from now on, and returns the drivers that still run.
    pub(crate) fn close(&self) -> Vec<Arc<Mailbox<C>>> {
        let mut drivers = lock(&self.0);
        drivers.closed = true;
        drivers.running.values().cloned().collect()
    }

    pub(crate) fn is_closed(&self) -> bool {
        lock(&self.0).closed
    }
}
