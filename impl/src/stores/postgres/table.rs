//! Runs statements on the table, which it makes when it first finds none.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use tokio::time::Instant;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{FromSql, ToSql, Type};

use super::config::Settings;
use super::errors;
use super::pool::Pool;
use crate::store::{Failure, Object, StoreError, Version};
use crate::stores::errors::explain;

/// Has a transaction wait for the disk and any synchronous standby, and tell if it stops waiting, whatever
/// the session's settings are.
pub(super) const DURABLE: &str = "set_config('synchronous_commit', 'on', true), \
                                  set_config('client_min_messages', 'warning', true)";

/// How often a statement is run if the server keeps undoing it for a conflict with another.
const ATTEMPTS: u32 = 4;

pub(super) struct Table {
    pub(super) pool: Arc<Pool>,
    /// How many commits have stopped waiting for their standby, and how many of those it is known to have.
    unreplicated: AtomicU64,
    replicated: AtomicU64,
    /// When `LISTEN` was last seen to deliver nothing.
    pub(super) deaf_at: Mutex<Option<Instant>>,
}

/// A statement's error, and the server's code for it.
type Failed = (StoreError, Option<SqlState>);

impl Table {
    pub(super) fn new(settings: Settings) -> Self {
        let (unreplicated, replicated, deaf_at) = Default::default();
        Self { pool: Arc::new(Pool::new(settings)), unreplicated, replicated, deaf_at }
    }

    pub(super) fn name(&self) -> &str {
        &self.pool.settings.table
    }

    /// Its name as an identifier.
    pub(super) fn sql(&self) -> String {
        format!("\"{}\"", self.name().replace('.', "\".\""))
    }

    /// The channel of its notifications, which is the same however its schema is found.
    pub(super) fn channel(&self) -> &str {
        self.name().rsplit('.').next().unwrap_or_default()
    }

    pub(super) async fn read(&self, key: &str) -> Result<Option<Object>, StoreError> {
        // Locking a row is a write too, so its commit waits until the standby has all that came before.
        let doubts = self.unreplicated.load(Ordering::Acquire);
        let (durable, lock) = match doubts > self.replicated.load(Ordering::Acquire) {
            true => (DURABLE, "FOR SHARE"),
            false => ("1", ""),
        };
        let statement = format!(
            "SELECT pg_is_in_recovery(), version::text, body::text, {durable} FROM (SELECT 1) one \
             LEFT JOIN (SELECT version, body FROM {} WHERE key = $1 {lock}) found ON true",
            self.sql()
        );
        let row = self.query_one(&statement, &[key]).await?;
        // A pooler can be pointed at a standby while its clients stay connected.
        if column(&row, 0)? {
            return Err(StoreError::new(Failure::NotApplied, "the server is a standby"));
        }
        let Some(version): Option<String> = column(&row, 1)? else { return Ok(None) };
        self.replicated.fetch_max(doubts, Ordering::AcqRel);
        let body: Option<String> = column(&row, 2)?;
        Ok(Some(Object::new(body.unwrap_or_default(), Version::new(version))))
    }

    pub(super) async fn query_one(&self, sql: &str, values: &[&str]) -> Result<Row, StoreError> {
        let row = self.query(sql, values).await?.pop();
        row.ok_or_else(|| StoreError::new(Failure::Unknown, "the reply has no row"))
    }

    /// A statement is sent again only if the server has said that it undid it.
    pub(super) async fn query(&self, sql: &str, values: &[&str]) -> Result<Vec<Row>, StoreError> {
        for _ in 1..ATTEMPTS {
            match self.attempt(sql, values).await {
                // Above READ COMMITTED, this is how the loser of a race is told.
                Err((_, Some(SqlState::T_R_SERIALIZATION_FAILURE))) => {}
                Err((_, Some(SqlState::UNDEFINED_TABLE))) => self.create().await?,
                outcome => return outcome.map_err(|(error, _)| error),
            }
        }
        self.attempt(sql, values).await.map_err(|(error, _)| error)
    }

    async fn attempt(&self, sql: &str, values: &[&str]) -> Result<Vec<Row>, Failed> {
        let (connection, lent) = self.pool.take().await.map_err(|error| (error, None))?;
        let typed = values.iter().map(|value| (value as &(dyn ToSql + Sync), Type::TEXT));
        let outcome = connection.client.query_typed(sql, &typed.collect::<Vec<_>>()).await;
        let outcome =
            outcome.map_err(|error| (errors::of_statement(&error), error.code().cloned()));
        if connection.was_unreplicated() {
            self.unreplicated.fetch_add(1, Ordering::AcqRel);
            let why = "the wait for a synchronous standby was cancelled";
            return Err((StoreError::new(Failure::Unknown, why), None));
        }
        match &outcome {
            Err((error, _)) if error.failure() == Failure::Unknown => {}
            Err((_, Some(SqlState::READ_ONLY_SQL_TRANSACTION))) => {}
            _ => lent.give_back(connection),
        }
        outcome
    }

    async fn create(&self) -> Result<(), StoreError> {
        let statement = format!(
            r#"CREATE TABLE IF NOT EXISTS {}
               (key text COLLATE "C" PRIMARY KEY, version text NOT NULL, body text NOT NULL)"#,
            self.sql()
        );
        match self.attempt(&statement, &[]).await {
            // `IF NOT EXISTS` does not cover another client that makes it at the same moment.
            Ok(_)
            | Err((
                _,
                Some(
                    SqlState::UNIQUE_VIOLATION
                    | SqlState::DUPLICATE_TABLE
                    | SqlState::DUPLICATE_OBJECT,
                ),
            )) => Ok(()),
            Err((error, _)) => {
                let is_final = error.failure() == Failure::Rejected;
                let failure = if is_final { Failure::Rejected } else { Failure::NotApplied };
                let name = self.name();
                Err(StoreError::new(
                    failure,
                    format!("the table {name} is missing, and cannot be made: {error}"),
                ))
            }
        }
    }
}

pub(super) fn column<'a, T: FromSql<'a>>(row: &'a Row, index: usize) -> Result<T, StoreError> {
    row.try_get(index).map_err(|error| StoreError::new(Failure::Unknown, explain(&error)))
}
