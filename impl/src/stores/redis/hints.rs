//! Hints through pub/sub. A write publishes on the channel that is named like its key.

use futures_util::{Stream, StreamExt, stream};
use redis::aio::PubSubSink;
use redis::{Msg, RedisResult, Value};
use tokio::time::timeout;

use super::Namespace;
use super::link::DEADLINE;
use crate::store::{Failure, StoreError};
use crate::stores::feed::Source;
use crate::stores::hint::Hint;
use crate::stores::watchers::Watchers;

/// The most changes of subscription that share a round trip.
const BATCH: usize = 256;

enum Event {
    Published(Msg),
    WatchersChanged(Vec<String>),
    Closed,
}

impl Source for Namespace {
    async fn relay(
        &self,
        watchers: &Watchers,
        changes: impl Stream<Item = String> + Send + Unpin,
    ) -> Result<(), StoreError> {
        let (mut sink, messages) = self.in_time(self.link.subscriber()).await?.split();
        self.follow(&mut sink, watchers, watchers.keys(), true).await?;
        let messages = messages.map(Event::Published).chain(stream::iter([Event::Closed]));
        let changes = changes.ready_chunks(BATCH).map(Event::WatchersChanged);
        let mut events = stream::select(messages, changes);
        loop {
            match timeout(DEADLINE, events.next()).await {
                Ok(Some(Event::Published(message))) => {
                    if let Some(key) = message.get_channel_name().strip_prefix(&self.prefix) {
                        let listeners = Hint::listeners(message.get_payload_bytes());
                        watchers.hint_to(key, listeners.as_deref());
                    }
                }
                Ok(Some(Event::WatchersChanged(keys))) => {
                    self.follow(&mut sink, watchers, keys, false).await?;
                }
                Ok(Some(Event::Closed) | None) => {
                    return Err(self.link.error(Failure::Unknown, "the subscriber was closed"));
                }
                Err(_) if watchers.keys().is_empty() => return Ok(()),
                // Only an answer tells a quiet connection from a dead one.
                Err(_) => drop(self.in_time(sink.ping::<Value>()).await?),
            }
        }
    }
}

impl Namespace {
    /// Subscribes to those of `keys` that are watched, and leaves the others.
    async fn follow(
        &self,
        sink: &mut PubSubSink,
        watchers: &Watchers,
        mut keys: Vec<String>,
        resumed: bool,
    ) -> Result<(), StoreError> {
        keys.sort();
        keys.dedup();
        let (joined, left): (Vec<_>, Vec<_>) =
            keys.iter().partition(|key| watchers.is_watched(key));
        let channels = |keys: &[&String]| -> Vec<String> {
            keys.iter().map(|key| format!("{}{key}", self.prefix)).collect()
        };
        if !joined.is_empty() {
            let begun = watchers.begun(&joined, resumed);
            self.in_time(sink.subscribe(channels(&joined))).await?;
            begun.iter().for_each(|hint| hint.ring());
        }
        if !left.is_empty() {
            self.in_time(sink.unsubscribe(channels(&left))).await?;
        }
        Ok(())
    }

    pub(super) async fn in_time<T>(
        &self,
        exchange: impl Future<Output = RedisResult<T>>,
    ) -> Result<T, StoreError> {
        let reply = timeout(DEADLINE, exchange).await;
        let reply = reply.map_err(|_| self.link.error(Failure::Unknown, "no answer in time"))?;
        reply.map_err(|error| self.link.failed(&error))
    }
}
