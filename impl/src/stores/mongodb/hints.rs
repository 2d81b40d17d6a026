//! Hints through one change stream on the collection.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::Either;
use futures_util::{Stream, StreamExt, stream};
use mongodb::bson::{Document, doc};
use mongodb::change_stream::ChangeStream;
use mongodb::options::{ReadConcern, ReadPreference};
use tokio::time::{Instant, timeout};

use super::errors;
use super::table::Table;
use crate::store::{Failure, StoreError};
use crate::stores::feed::Source;
use crate::stores::watchers::Watchers;

/// The server answers an idle stream every second, so this much silence is a dead connection.
const DEADLINE: Duration = Duration::from_secs(10);
/// How long the stream stays open for the next watcher.
const LINGER: Duration = Duration::from_secs(5);

impl Source for Table {
    async fn relay(
        &self,
        watchers: &Watchers,
        changes: impl Stream<Item = String> + Send + Unpin,
    ) -> Result<(), StoreError> {
        let events = stream::unfold(self.change_stream().await?, |mut events| async {
            let key = next_key(&mut events).await;
            Some((Either::Left(key), events))
        });
        let mut events = pin!(stream::select(events, changes.map(Either::Right)));
        watchers.keys().iter().for_each(|key| watchers.hint(key));
        let mut checked = Instant::now();
        while let Some(event) = events.next().await {
            match event {
                Either::Left(key) => key?.iter().for_each(|key| watchers.hint(key)),
                Either::Right(key) if watchers.is_watched(&key) => watchers.hint(&key),
                Either::Right(_) => checked = Instant::now(),
            }
            if checked.elapsed() > LINGER {
                if watchers.keys().is_empty() {
                    break;
                }
                checked = Instant::now();
            }
        }
        Ok(())
    }
}

impl Table {
    pub(super) async fn change_stream(&self) -> Result<ChangeStream<Document>, StoreError> {
        if !self.is_replicated().await? {
            return Err(errors::failed(Failure::Rejected, "a standalone has no change streams"));
        }
        let collection = self.database().await?.collection::<Document>(&self.collection);
        let watch = collection
            .watch()
            .pipeline([doc! { "$project": { "documentKey": 1 } }])
            .read_concern(ReadConcern::majority())
            .selection_criteria(ReadPreference::Primary.into());
        Ok(in_time(watch).await?.with_type())
    }
}

/// The key of the next change, or `None` after a second without one.
async fn next_key(events: &mut ChangeStream<Document>) -> Result<Option<String>, StoreError> {
    // Dropping the collection ends its stream.
    if !events.is_alive() {
        return Err(errors::failed(Failure::Unknown, "the change stream ended"));
    }
    let key = |event: Document| {
        Some(event.get_document("documentKey").ok()?.get_str("_id").ok()?.to_owned())
    };
    Ok(in_time(events.next_if_any()).await?.and_then(key))
}

async fn in_time<T>(
    exchange: impl IntoFuture<Output = mongodb::error::Result<T>>,
) -> Result<T, StoreError> {
    let reply = timeout(DEADLINE, exchange).await;
    let reply = reply.map_err(|_| errors::failed(Failure::Unknown, "no answer in time"))?;
    reply.map_err(|error| errors::of_driver(&error))
}
