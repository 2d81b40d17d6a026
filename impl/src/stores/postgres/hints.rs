//! Hints through `LISTEN`, on a connection of its own. A write notifies the channel named like its table.

use std::hash::{BuildHasher, RandomState};
use std::sync::PoisonError;
use std::time::Duration;

use futures_util::{Stream, TryFutureExt, stream};
use tokio::time::{Instant, timeout};

use super::errors;
use super::pool::{Closer, Connection};
use super::table::Table;
use crate::store::{Failure, StoreError};
use crate::stores::feed::{self, Change, Source};
use crate::stores::hint::Hint;
use crate::stores::watchers::Watchers;

/// PostgreSQL refuses a notification of this many bytes.
const TOO_LONG: usize = 8000;
/// How long a test notification has to arrive, once it is committed.
const ECHO: Duration = Duration::from_secs(2);
/// How long it is until `LISTEN` is tried again, where it has delivered nothing.
const DEAF_FOR: Duration = Duration::from_secs(300);
/// Only an answer tells a quiet connection from a dead one.
const PING_AFTER: Duration = Duration::from_secs(10);

/// The key, a space and the hint.
pub(super) fn message(key: &str, hint: &Hint) -> String {
    let message = format!("{key} {}", hint.as_str());
    if message.len() < TOO_LONG { message } else { key.to_owned() }
}

impl Source for Table {
    async fn relay(
        &self,
        watchers: &Watchers,
        changes: impl Stream<Item = String> + Send + Unpin,
    ) -> Result<(), StoreError> {
        let (connection, _closer) = self.listen().await?;
        let events = stream::unfold(connection, |mut connection| async {
            Some((next_change(&mut connection).await, connection))
        });
        feed::relay_all(events, watchers, changes).await
    }
}

impl Table {
    /// A connection that has been seen to get notifications. Through a pooler in transaction mode, `LISTEN`
    /// succeeds and delivers none.
    pub(super) async fn listen(&self) -> Result<(Connection, Closer), StoreError> {
        let deaf_at = || self.deaf_at.lock().unwrap_or_else(PoisonError::into_inner);
        let deaf = StoreError::new(Failure::Rejected, "LISTEN does not work through this pooler");
        if !self.pool.settings.listens || deaf_at().is_some_and(|at| at.elapsed() < DEAF_FOR) {
            return Err(deaf);
        }
        let mut connection = self.pool.connect().await?;
        let closer = connection.closer();
        // The test has a channel of its own, so that no connection of a pooler's is left on the real one.
        let test = format!("leasehold_test_{:x}", RandomState::new().hash_one(()));
        run(&connection, &format!("LISTEN {test}")).await?;
        feed::in_time(self.query("SELECT pg_notify($1, '')", &[&test])).await?;
        if timeout(ECHO, connection.notifications.recv()).await.is_err() {
            *deaf_at() = Some(Instant::now());
            return Err(deaf);
        }
        run(&connection, &format!("LISTEN \"{}\"", self.channel())).await?;
        Ok((connection, closer))
    }
}

async fn run(connection: &Connection, statement: &str) -> Result<(), StoreError> {
    let reply = connection.client.batch_execute(statement);
    feed::in_time(reply.map_err(|error| errors::of_statement(&error))).await
}

async fn next_change(connection: &mut Connection) -> Result<Option<Change>, StoreError> {
    match timeout(PING_AFTER, connection.notifications.recv()).await {
        Ok(Some(notification)) => {
            let message = notification.payload();
            let (key, hint) = message.split_once(' ').unwrap_or((message, ""));
            Ok(Some((key.to_owned(), Hint::listeners(hint.as_bytes()))))
        }
        Ok(None) => Err(StoreError::new(Failure::Unknown, "the listening connection was closed")),
        Err(_) => run(connection, "").await.map(|()| None),
    }
}
