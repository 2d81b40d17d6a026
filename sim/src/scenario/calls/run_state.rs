//! What the calls of one run share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use leasehold::Mode;
use tokio::sync::oneshot;

use crate::check::Coverage;
use crate::scenario::Settings;
use crate::world::{World, lock};

/// A lock's name, and the id of a detached lease on it.
pub(super) type Id = (Arc<str>, Arc<str>);

pub(in crate::scenario) struct RunState {
    pub(super) settings: Settings,
    pub(in crate::scenario) coverage: Mutex<Coverage>,
    /// The first call whose settings the library refused.
    pub(in crate::scenario) refused: Mutex<Option<String>>,
    /// `None` once the run is coming to its end.
    open_holds: Mutex<Option<Vec<OpenHold>>>,
    ids: Mutex<BTreeMap<Id, Uses>>,
    /// The mode in which each detached lease was last asked for.
    pub(super) modes: Mutex<BTreeMap<Id, Mode>>,
}

/// A hold with no length. Dropping this ends it.
struct OpenHold {
    machine: usize,
    names: Vec<Arc<str>>,
    _end: oneshot::Sender<()>,
}

#[derive(Default)]
struct Uses {
    under_way: u32,
    /// Two of the calls under way, or of those since there were none, have overlapped.
    overlapped: bool,
    promise: Option<u64>,
}

/// A call that names a detached lease's id. All such calls are one holder's, and each can shorten or
/// end the lease, so what one of them was promised stands only until the next begins.
pub(super) struct UseOfId<'a> {
    run_state: &'a RunState,
    world: &'a World,
    id: Id,
}

impl RunState {
    pub(in crate::scenario) fn new(settings: Settings) -> Self {
        let (coverage, refused, ids, modes) = Default::default();
        Self { settings, coverage, refused, open_holds: Mutex::new(Some(Vec::new())), ids, modes }
    }

    pub(super) async fn hold_open(&self, machine: usize, names: Vec<Arc<str>>) {
        let (end, ended) = oneshot::channel();
        let hold = OpenHold { machine, names, _end: end };
        lock(&self.open_holds).as_mut().map(|holds| holds.push(hold)).unwrap_or_default();
        let _ = ended.await;
    }

    pub(super) fn end_holds(&self, machine: usize, name: &str) {
        if let Some(holds) = lock(&self.open_holds).as_mut() {
            holds.retain(|it| it.machine != machine || it.names.iter().all(|own| **own != *name));
        }
    }

    pub(in crate::scenario) fn end_open_holds(&self) {
        lock(&self.open_holds).take();
    }

    pub(super) fn use_id<'a>(&'a self, world: &'a World, id: Id) -> UseOfId<'a> {
        let mut ids = lock(&self.ids);
        let uses = ids.entry(id.clone()).or_default();
        uses.overlapped = uses.under_way > 0;
        uses.under_way += 1;
        if let Some(guard) = uses.promise.take() {
            world.unwatch(guard);
        }
        UseOfId { run_state: self, world, id }
    }
}

impl UseOfId<'_> {
    pub(super) fn promised(self, guard: u64) {
        match lock(&self.run_state.ids).get_mut(&self.id).filter(|uses| !uses.overlapped) {
            Some(uses) => uses.promise = Some(guard),
            None => self.world.unwatch(guard),
        }
    }
}

impl Drop for UseOfId<'_> {
    fn drop(&mut self) {
        if let Some(uses) = lock(&self.run_state.ids).get_mut(&self.id) {
            uses.under_way -= 1;
        }
    }
}
