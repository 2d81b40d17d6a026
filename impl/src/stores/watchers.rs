//! Fans hints out from a store to the streams that watch its keys.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use futures_util::task::AtomicWaker;
use tokio::sync::mpsc::UnboundedSender;

use crate::store::Hints;

/// The streams of one store. Hints that a stream has not yet taken merge into one.
#[derive(Debug, Default)]
pub(super) struct Watchers {
    streams: Mutex<BTreeMap<Arc<str>, Vec<Stream>>>,
    /// Told the key of each stream that begins or ends.
    changes: Option<UnboundedSender<String>>,
}

#[derive(Debug, Default)]
pub(super) struct Bell {
    has_rung: AtomicBool,
    waker: AtomicWaker,
}

impl Bell {
    pub(super) fn ring(&self) {
        self.has_rung.store(true, Ordering::Release);
        self.waker.wake();
    }
}

#[derive(Debug)]
struct Stream {
    hint: Arc<Bell>,
    listener: Option<u64>,
    /// It has yet to be told that its subscription has begun.
    is_new: bool,
}

impl Watchers {
    /// A stream of hints for `key`: all, or those for one listener. The first comes at once, unless a feed
    /// must subscribe first.
    pub(super) fn watch(self: &Arc<Self>, key: &str, listener: Option<u64>) -> Hints {
        let (key, hint) = (Arc::<str>::from(key), Arc::<Bell>::default());
        let stream = Stream { hint: hint.clone(), listener, is_new: true };
        self.streams()
            .entry(Arc::clone(&key))
            .or_insert_with(|| Vec::with_capacity(1))
            .push(stream);
        match &self.changes {
            Some(changes) => drop(changes.send(key.to_string())),
            None => hint.ring(),
        }
        Box::pin(Watcher { watchers: self.clone(), key, hint })
    }

    pub(super) fn hint(&self, key: &str) {
        self.hint_to(key, None);
    }

    /// Leaves out the listeners that are not named, if any are.
    pub(super) fn hint_to(&self, key: &str, listeners: Option<&[u64]>) {
        for stream in self.streams().get(key).into_iter().flatten() {
            if stream.listener.zip(listeners).is_none_or(|(own, named)| named.contains(&own)) {
                stream.hint.ring();
            }
        }
    }

    /// The streams that are owed a hint once `keys` are subscribed to: the new ones or, if the connection
    /// has `resumed`, all. Many `Locker`s may share a store, and must not all read whenever one comes.
    pub(super) fn begun(&self, keys: &[&String], resumed: bool) -> Vec<Arc<Bell>> {
        let (mut streams, mut owed) = (self.streams(), Vec::new());
        for key in keys {
            for stream in streams.get_mut(key.as_str()).into_iter().flatten() {
                let is_owed = std::mem::take(&mut stream.is_new) || resumed;
                owed.extend(is_owed.then(|| Arc::clone(&stream.hint)));
            }
        }
        owed
    }

    fn streams(&self) -> MutexGuard<'_, BTreeMap<Arc<str>, Vec<Stream>>> {
        self.streams.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn reporting_to(changes: UnboundedSender<String>) -> Self {
        Self { streams: Mutex::default(), changes: Some(changes) }
    }

    pub(super) fn keys(&self) -> Vec<String> {
        self.streams().keys().map(ToString::to_string).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.streams().is_empty()
    }

    pub(super) fn is_watched(&self, key: &str) -> bool {
        self.streams().contains_key(key)
    }
}

struct Watcher {
    watchers: Arc<Watchers>,
    key: Arc<str>,
    hint: Arc<Bell>,
}

impl futures_util::Stream for Watcher {
    type Item = ();

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<()>> {
        self.hint.waker.register(cx.waker());
        if self.hint.has_rung.swap(false, Ordering::Acquire) {
            Poll::Ready(Some(()))
        } else {
            Poll::Pending
        }
    }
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
            let _ = changes.send(self.key.to_string());
        }
    }
}
