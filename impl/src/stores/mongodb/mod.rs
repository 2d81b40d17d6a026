//! A store on MongoDB: a document `{ _id: key, version, body }` a key.

mod diagnose;
mod errors;
mod hints;
mod table;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mongodb::Database;
use mongodb::bson::{Bson, Document, doc};

use self::table::{Origin, Table};
use super::content::{is_key, version_of};
use super::errors::as_text;
use super::feed::Feed;
use super::url::{OpenError, StoreUrl};
use crate::store::{
    Bytes, Deleted, Finding, Hints, Limits, Object, Page, Store, StoreError, Version, Written,
    async_trait,
};

const PAGE_SIZE: i32 = 1000;

/// A store in a MongoDB collection.
///
/// It always writes to a majority and reads linearizably, whatever the client's own defaults.
#[derive(Clone)]
pub struct MongoStore {
    table: Arc<Table>,
    feed: Arc<Feed>,
}

impl MongoStore {
    /// A store in `collection`, which the first write creates, through the database's own client.
    pub fn new(database: Database, collection: &str) -> Self {
        let name = database.name().to_owned();
        Self::on(Table::new(Origin::Client(database.into()), name, collection.to_owned()))
    }

    pub(super) fn from_url(url: &StoreUrl<'_>) -> Result<Self, OpenError> {
        Table::from_url(url).map(Self::on)
    }

    fn on(table: Table) -> Self {
        Self { table: Arc::new(table), feed: Arc::default() }
    }
}

#[async_trait]
impl Store for MongoStore {
    async fn read(&self, key: &str) -> Result<Option<Object>, StoreError> {
        let (table, filter) = (&self.table, doc! { "_id": key });
        let document = if table.is_replicated().await? {
            let level = doc! { "level": "linearizable" };
            table.find(doc! { "filter": filter, "limit": 1, "readConcern": level }).await?.pop()
        } else {
            // A standalone server shows a write before it is journaled, and a crash would undo it.
            // An update that changes nothing returns the document only once it is on disk.
            let nothing = doc! { "$setOnInsert": { "body": "" } };
            let update = doc! { "query": filter, "update": nothing };
            match table.change("findAndModify", update).await?.remove("value") {
                Some(Bson::Document(document)) => Some(document),
                Some(Bson::Null) => None,
                _ => return Err(errors::malformed()),
            }
        };
        Ok(document.as_ref().map(object))
    }

    async fn write(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
    ) -> Result<Written, StoreError> {
        let (text, version) = (as_text(self, key, &body)?, version_of(&body));
        let document = doc! { "_id": key, "version": version.as_str(), "body": text };
        let (command, arguments) = match expected {
            None => ("insert", doc! { "documents": [document] }),
            Some(old) => ("update", doc! { "updates": [{ "q": filter(key, old), "u": document }] }),
        };
        let applied = self.table.change_one(command, arguments).await?;
        Ok(if applied { Written::Applied(version) } else { Written::Refused })
    }

    async fn delete(&self, key: &str, expected: &Version) -> Result<Deleted, StoreError> {
        let deletes = doc! { "deletes": [{ "q": filter(key, expected), "limit": 1 }] };
        let applied = self.table.change_one("delete", deletes).await?;
        Ok(if applied { Deleted::Applied } else { Deleted::Refused })
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        // A range would depend on the collection's collation, and not every server lets a query name
        // its own. A pattern never does.
        let pattern = format!("^{}", escape_regex(prefix));
        let range = doc! { "$regex": pattern, "$gt": cursor.unwrap_or("") };
        let query = doc! {
            "filter": { "_id": range },
            "projection": { "_id": 1 },
            "sort": { "_id": 1 },
            "limit": PAGE_SIZE,
            "batchSize": PAGE_SIZE,
        };
        let documents = self.table.find(query).await?;
        let ids = documents.iter().filter_map(|document| document.get_str("_id").ok());
        let next = ids.clone().nth(PAGE_SIZE as usize - 1).map(str::to_owned);
        Ok(Page { keys: ids.filter(|id| is_key(id)).map(str::to_owned).collect(), next })
    }

    fn locate(&self, key: &str) -> String {
        format!("{}/{key}", self.table.namespace())
    }

    fn limits(&self) -> Limits {
        Limits { poll: Duration::from_millis(250), ..Limits::default() }
    }

    fn watch(&self, key: &str) -> Option<Hints> {
        self.table.may_be_replicated().then(|| self.feed.watch(&self.table, key, None))?
    }

    async fn diagnose(&self) -> Vec<Finding> {
        self.table.diagnose().await
    }
}

impl fmt::Debug for MongoStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MongoStore")
            .field("namespace", &self.table.namespace())
            .finish_non_exhaustive()
    }
}

/// A document of another shape reads as an empty body, which is a damaged record, never a free one.
fn object(document: &Document) -> Object {
    let text = |field| document.get_str(field).unwrap_or_default().to_owned();
    Object::new(text("body"), Version::new(text("version")))
}

fn escape_regex(text: &str) -> String {
    let escape = |c| r"\^$.|?*+()[]{}".contains(c).then_some('\\');
    text.chars().flat_map(|c| escape(c).into_iter().chain([c])).collect()
}

/// The empty version matches a document that has none, so that it can be repaired.
fn filter(key: &str, expected: &Version) -> Document {
    let version: Bson = match expected.as_str() {
        "" => doc! { "$not": { "$gt": "" } }.into(),
        version => version.into(),
    };
    doc! { "_id": key, "version": version }
}
