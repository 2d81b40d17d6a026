//! A store on PostgreSQL: a row `(key, version, body)` for each key.
//!
//! Each request is one statement that is parsed, bound and run in one round trip. So it is a transaction
//! of its own, and nothing about it rests on its connection, which a pooler may swap.

mod config;
mod diagnose;
mod errors;
mod hints;
mod pool;
mod table;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use self::config::Settings;
use self::table::{DURABLE, Table, column};
use super::content::{is_key, version_of};
use super::errors::{Action, as_text};
use super::feed::Feed;
use super::hint::Hint;
use super::url::{OpenError, StoreUrl};
use crate::store::{
    Bytes, Deleted, Finding, Hints, Limits, Object, Page, Shortcuts, Store, StoreError, Version,
    Written, async_trait,
};

const PAGE_SIZE: usize = 1000;

pub(super) struct PostgresStore {
    table: Arc<Table>,
    feed: Feed,
}

impl PostgresStore {
    pub(super) fn from_url(url: &StoreUrl<'_>) -> Result<Self, OpenError> {
        Ok(Self { table: Arc::new(Table::new(Settings::from_url(url)?)), feed: Feed::default() })
    }

    /// Runs a statement that changes at most one row, and returns whether it did. `$1` is the key.
    async fn change(
        &self,
        action: Action<'_>,
        statement: &str,
        values: &[&str],
        hint: Hint,
    ) -> Result<bool, StoreError> {
        let message = hints::message(action.key, &hint);
        let values = [&[action.key, &message], values].concat();
        // A transaction that notifies commits alone, so it does so only if somebody may be waiting.
        let notify = match hint == Hint::NONE {
            true => String::new(),
            false => format!(", pg_notify('{}', $2)", self.table.channel()),
        };
        let statement = format!("{statement} RETURNING {DURABLE}{notify}");
        let rows = self.table.query(&statement, &values).await;
        Ok(!rows.map_err(|error| action.met(error))?.is_empty())
    }

    async fn put(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
        hint: Hint,
    ) -> Result<Written, StoreError> {
        let (text, version, table) =
            (as_text(self, key, &body)?, version_of(&body), self.table.sql());
        let statement = match expected {
            None => format!(
                "INSERT INTO {table} (key, body, version) VALUES ($1, $3, $4) \
                 ON CONFLICT (key) DO NOTHING"
            ),
            Some(_) => {
                format!(
                    "UPDATE {table} SET body = $3, version = $4 WHERE key = $1 AND version = $5"
                )
            }
        };
        let values = [text, version.as_str(), expected.map_or("", Version::as_str)];
        let action = Action { store: self, verb: "write", key };
        let applied = self.change(action, &statement, &values, hint).await?;
        Ok(if applied { Written::Applied(version) } else { Written::Refused })
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn read(&self, key: &str) -> Result<Option<Object>, StoreError> {
        let action = Action { store: self, verb: "read", key };
        self.table.read(key).await.map_err(|error| action.met(error))
    }

    async fn write(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
    ) -> Result<Written, StoreError> {
        self.put(key, body, expected, Hint::EVERYONE).await
    }

    async fn write_for(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
        listeners: Option<&[u64]>,
    ) -> Result<Written, StoreError> {
        self.put(key, body, expected, Hint::to(listeners)).await
    }

    async fn delete(&self, key: &str, expected: &Version) -> Result<Deleted, StoreError> {
        let statement = format!("DELETE FROM {} WHERE key = $1 AND version = $3", self.table.sql());
        let action = Action { store: self, verb: "delete", key };
        let applied = self.change(action, &statement, &[expected.as_str()], Hint::EVERYONE).await?;
        Ok(if applied { Deleted::Applied } else { Deleted::Refused })
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        // Every character of a key sorts before `~`.
        let statement = format!(
            r#"SELECT key::text FROM {} WHERE key COLLATE "C" >= $1 AND key COLLATE "C" < $1 || '~'
               AND key COLLATE "C" > $2 ORDER BY key COLLATE "C" LIMIT {PAGE_SIZE}"#,
            self.table.sql()
        );
        let rows = self.table.query(&statement, &[prefix, cursor.unwrap_or_default()]).await;
        let names = rows.and_then(|rows| rows.iter().map(|row| column(row, 0)).collect());
        let action = Action { store: self, verb: "list", key: prefix };
        let mut keys: Vec<String> = names.map_err(|error| action.met(error))?;
        let next = keys.get(PAGE_SIZE - 1).cloned();
        keys.retain(|key| is_key(key));
        Ok(Page { keys, next })
    }

    fn locate(&self, key: &str) -> String {
        format!("{}/{key}", self.table.name())
    }

    fn server(&self) -> Option<String> {
        Some(self.table.pool.settings.place.clone())
    }

    fn limits(&self) -> Limits {
        Limits { poll: Duration::from_millis(250), ..Limits::default() }
    }

    fn shortcuts(&self) -> Shortcuts {
        Shortcuts { addressed_hints: true, ..Shortcuts::default() }
    }

    fn watch(&self, key: &str) -> Option<Hints> {
        self.feed.watch(&self.table, key, None)
    }

    fn watch_as(&self, key: &str, listener: u64) -> Option<Hints> {
        self.feed.watch(&self.table, key, Some(listener))
    }

    async fn diagnose(&self) -> Vec<Finding> {
        self.table.diagnose().await
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PostgresStore").field(&self.table.pool.settings.place).finish()
    }
}
