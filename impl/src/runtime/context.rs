//! What a `Locker`'s calls and its reactor share: the store, the host, and what is known of them.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use leasehold_protocol::{Name, Record, SessionId, Settings};

use super::events::Hub;
use super::host::Host;
use crate::store::{Limits, Store};
use crate::types::Error;

#[derive(Debug)]
pub(crate) struct Context {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) limits: Limits,
    /// The store takes several writes at once.
    pub(super) batches: bool,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) settings: Settings,
    pub(crate) events: Hub,
    answered: AtomicBool,
    /// What each session that is in trouble has last met.
    store_errors: Mutex<BTreeMap<(Name, SessionId), Error>>,
    obstacle: Mutex<Option<(Name, Arc<Record>)>>,
}

impl Context {
    pub(crate) fn new(store: Arc<dyn Store>, host: Arc<dyn Host>, settings: Settings) -> Self {
        let (events, answered, store_errors, obstacle) = Default::default();
        Self {
            limits: store.limits(),
            batches: store.shortcuts().batches,
            store,
            host,
            settings,
            events,
            answered,
            store_errors,
            obstacle,
        }
    }

    /// Whether the store has ever answered.
    pub(crate) fn has_answered(&self) -> bool {
        self.answered.load(Ordering::Relaxed)
    }

    pub(crate) fn note_answer(&self) {
        if !self.has_answered() {
            self.answered.store(true, Ordering::Relaxed);
        }
    }

    pub(crate) fn require_same_process(&self) -> Result<(), Error> {
        if self.host.has_forked() { Err(Error::forked()) } else { Ok(()) }
    }

    pub(crate) fn store_error(&self, name: &str) -> Option<Error> {
        let errors = self.store_errors();
        errors.iter().find(|((lock, _), _)| lock.as_str() == name).map(|(_, error)| error.clone())
    }

    pub(super) fn set_store_error(&self, name: Name, session: SessionId, error: Option<Error>) {
        match error {
            Some(error) => self.store_errors().insert((name, session), error),
            None => self.store_errors().remove(&(name, session)),
        };
    }

    /// The lock that was last found taken, and the record that showed it.
    pub(crate) fn last_obstacle(&self) -> MutexGuard<'_, Option<(Name, Arc<Record>)>> {
        self.obstacle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn store_errors(&self) -> MutexGuard<'_, BTreeMap<(Name, SessionId), Error>> {
        self.store_errors.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
