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
    streams: Mutex<BTreeMap<String, Vec<Stream>>>,
    /// Told the key of each stream that begins or ends.
    changes: Option<UnboundedSender<String>>,
}

#[derive(Debug)]
struct Stream {
    hint: Arc<Notify>,
    listener: Option<u64>,
    /// It has yet to be told that its subscription has begun.
    #[cfg(feature = "redis")]
    is_new: bool,
}

impl Watchers {
    /// A stream of hints for `key`: all, or those for one listener. The first comes at once, unless a feed
    /// must subscribe first.
    pub(super) fn watch(self: &Arc<Self>, key: &str, listener: Option<u64>) -> Hints {
        let hint = Arc::new(Notify::new());
        let stream = Stream {
            hint: hint.clone(),
            listener,
            #[cfg(feature = "redis")]
            is_new: true,
        };
        self.streams().entry(key.to_owned()).or_insert_with(|| Vec::with_capacity(1)).push(stream);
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
        self.hint_to(key, None);
    }

    /// Leaves out the listeners that are not named, if any are.
    pub(super) fn hint_to(&self, key: &str, listeners: Option<&[u64]>) {
        for stream in self.streams().get(key).into_iter().flatten() {
            if stream.listener.zip(listeners).is_none_or(|(own, named)| named.contains(&own)) {
                stream.hint.notify_one();
            }
        }
    }

    /// The streams that are owed a hint once `keys` are subscribed to: the new ones or, if the connection
    /// has `resumed`, all. Many `Locker`s may share a store, and must not all read whenever one comes.
    #[cfg(feature = "redis")]
    pub(super) fn begun(&self, keys: &[&String], resumed: bool) -> Vec<Arc<Notify>> {
        let (mut streams, mut owed) = (self.streams(), Vec::new());
        for key in keys {
            for stream in streams.get_mut(*key).into_iter().flatten() {
                let is_owed = std::mem::take(&mut stream.is_new) || resumed;
                owed.extend(is_owed.then(|| Arc::clone(&stream.hint)));
            }
        }
        owed
    }

    fn streams(&self) -> MutexGuard<'_, BTreeMap<String, Vec<Stream>>> {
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
            hints.retain(|stream| !Arc::ptr_eq(&stream.hint, &self.hint));
            if hints.is_empty() {
                streams.remove(&self.key);
            }
        }
        if let Some(changes) = &self.watchers.changes {
            let _ = changes.send(self.key.clone());
        }
    }
}
