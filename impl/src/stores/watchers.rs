//! Fans hints out from a store to the streams that watch its keys.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::stream;
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedSender;

use crate::store::Hints;

/// The streams of one store. Hints that a stream has not yet taken merge into one.
#[derive(Debug, Default)]
pub(super) struct Watchers {
    streams: Mutex<BTreeMap<String, Vec<Arc<Notify>>>>,
    /// Told the key of each stream that begins or ends.
    changes: Option<UnboundedSender<String>>,
}

impl Watchers {
    /// A stream of hints for `key`. The first comes at once, unless a feed must subscribe first.
    pub(super) fn watch(self: &Arc<Self>, key: &str) -> Hints {
        let hint = Arc::new(Notify::new());
        self.streams().entry(key.to_owned()).or_default().push(hint.clone());
        match &self.changes {
            Some(changes) => drop(changes.send(key.to_owned())),
            None => hint.notify_one(),
        }
        let watcher = Watcher { watchers: self.clone(), key: key.to_owned(), hint };
        Box::pin(stream::unfold(watcher, |watcher| async {
            watcher.hint.notified().await;
            Some(((), watcher))
        }))
    }

    pub(super) fn hint(&self, key: &str) {
        self.streams().get(key).into_iter().flatten().for_each(|hint| hint.notify_one());
    }

    fn streams(&self) -> MutexGuard<'_, BTreeMap<String, Vec<Arc<Notify>>>> {
        self.streams.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(any(feature = "mongodb", feature = "redis"))]
impl Watchers {
    pub(super) fn reporting_to(changes: UnboundedSender<String>) -> Self {
        Self { streams: Mutex::default(), changes: Some(changes) }
    }

    pub(super) fn keys(&self) -> Vec<String> {
        self.streams().keys().cloned().collect()
    }

    pub(super) fn is_watched(&self, key: &str) -> bool {
        self.streams().contains_key(key)
    }
}

struct Watcher {
    watchers: Arc<Watchers>,
    key: String,
    hint: Arc<Notify>,
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let mut streams = self.watchers.streams();
        if let Some(hints) = streams.get_mut(&self.key) {
            hints.retain(|hint| !Arc::ptr_eq(hint, &self.hint));
            if hints.is_empty() {
                streams.remove(&self.key);
            }
        }
        if let Some(changes) = &self.watchers.changes {
            let _ = changes.send(self.key.clone());
        }
    }
}
