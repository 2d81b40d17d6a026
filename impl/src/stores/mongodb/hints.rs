//! Hints through one change stream on the collection.

use futures_util::{Stream, TryFutureExt, stream};
use mongodb::bson::{Document, doc};
use mongodb::change_stream::ChangeStream;
use mongodb::options::{ReadConcern, ReadPreference};

use super::errors;
use super::table::Table;
use crate::store::{Failure, StoreError};
use crate::stores::feed::{self, Source};
use crate::stores::watchers::Watchers;

impl Source for Table {
    async fn relay(
        &self,
        watchers: &Watchers,
        changes: impl Stream<Item = String> + Send + Unpin,
    ) -> Result<(), StoreError> {
        let events = stream::unfold(self.change_stream().await?, |mut events| async {
            let key = next_key(&mut events).await;
            Some((key.map(|key| Some((key?, None))), events))
        });
        feed::relay_all(events, watchers, changes).await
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

/// The server answers an idle stream every second, so a long silence is a dead connection.
async fn in_time<T>(
    exchange: impl IntoFuture<Output = mongodb::error::Result<T>>,
) -> Result<T, StoreError> {
    feed::in_time(exchange.into_future().map_err(|error| errors::of_driver(&error))).await
}
