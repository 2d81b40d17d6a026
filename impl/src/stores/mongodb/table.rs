//! The collection, reached through plain commands.
//!
//! The driver's typed writes inherit the client's concerns and retries. A command has neither.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use mongodb::bson::{Bson, Document, doc};
use mongodb::options::{ClientOptions, ConnectionString};
use mongodb::{Client, Database};
use tokio::sync::OnceCell;

use super::errors;
use crate::store::{Failure, StoreError};
use crate::stores::cached::{Cached, Fetched};
use crate::stores::url::{OpenError, StoreUrl};

/// How long the server may wait for a majority. Without a limit it would wait for ever.
const SERVER_DEADLINE_MS: i32 = 10_000;
/// How long a request waits for a primary, where the driver would wait for 30 seconds.
const SELECTION_DEADLINE: Duration = Duration::from_secs(3);
/// The driver gives a pooled connection's handshake no deadline, and goes on with it after its request
/// is dropped. On its defaults, two that an outage has left hanging hold up every later request.
const CONNECTIONS: u32 = 100;

pub(super) enum Origin {
    Client(Arc<Database>),
    /// The driver's connection string, which holds the password.
    Url(String, Cached<Database>),
}

pub(super) struct Table {
    origin: Origin,
    database_name: String,
    pub(super) collection: String,
    replicated: OnceCell<AtomicBool>,
}

impl Table {
    pub(super) fn new(origin: Origin, database_name: String, collection: String) -> Self {
        Self { origin, database_name, collection, replicated: OnceCell::new() }
    }

    pub(super) fn from_url(url: &StoreUrl<'_>) -> Result<Self, OpenError> {
        let is_ours = |pair: &&str| {
            pair.split('=').next().is_some_and(|name| name.eq_ignore_ascii_case("collection"))
        };
        let pairs = url.query.split('&').filter(|pair| !pair.is_empty());
        let (ours, drivers): (Vec<_>, Vec<_>) = pairs.partition(is_ours);
        let ours = StoreUrl { query: &ours.join("&"), scheme: url.scheme.clone(), ..*url };
        let options = ours.options(&["collection"])?;
        let collection = options.get("collection").unwrap_or("locks");
        if collection.contains(['$', '\0']) || collection.starts_with("system.") {
            return Err(OpenError::new(format!("MongoDB allows no collection {collection:?}")));
        }

        let login = url.userinfo.map(|userinfo| format!("{userinfo}@")).unwrap_or_default();
        let (database, query) = (url.raw_path.trim_matches('/'), drivers.join("&"));
        let uri = format!("{}://{login}{}/{database}?{query}", url.scheme, url.host);
        let parsed = ConnectionString::parse(&uri).map_err(|error| errors::unusable(&error))?;
        let database = parsed.default_database.unwrap_or_else(|| "leasehold".to_owned());
        let client = Cached::new("MongoDB: looking up the servers", SELECTION_DEADLINE);
        Ok(Self::new(Origin::Url(uri, client), database, collection.to_owned()))
    }

    pub(super) fn namespace(&self) -> String {
        format!("{}.{}", self.database_name, self.collection)
    }

    pub(super) async fn database(&self) -> Result<Arc<Database>, StoreError> {
        match &self.origin {
            Origin::Client(database) => Ok(Arc::clone(database)),
            Origin::Url(uri, client) => {
                client.get(|| open(uri.clone(), self.database_name.clone())).await
            }
        }
    }

    /// Whether this is a replica set or a sharded cluster. The server is asked once.
    pub(super) async fn is_replicated(&self) -> Result<bool, StoreError> {
        let ask = || async {
            let hello = self.run(doc! { "hello": 1 }).await?;
            Ok((hello.contains_key("setName") || hello.get_str("msg") == Ok("isdbgrid")).into())
        };
        self.replicated.get_or_try_init(ask).await.map(|known| known.load(Ordering::Relaxed))
    }

    pub(super) fn may_be_replicated(&self) -> bool {
        self.replicated.get().is_none_or(|known| known.load(Ordering::Relaxed))
    }

    /// Runs a command on the primary.
    pub(super) async fn run(&self, command: Document) -> Result<Document, StoreError> {
        self.database().await?.run_command(command).await.map_err(|error| errors::of_driver(&error))
    }

    /// The one batch of documents that a `find` with these `arguments` returns.
    pub(super) async fn find(&self, arguments: Document) -> Result<Vec<Document>, StoreError> {
        let mut find =
            doc! { "find": &self.collection, "singleBatch": true, "maxTimeMS": SERVER_DEADLINE_MS };
        find.extend(arguments);
        first_batch(self.run(find).await?)
    }

    /// Runs a writing command, and returns its reply once a majority has journaled it.
    pub(super) async fn change(
        &self,
        name: &str,
        arguments: Document,
    ) -> Result<Document, StoreError> {
        // Asked for a majority, a standalone 8.3 answers before it journals, even with `j: true`.
        let replicated = self.is_replicated().await?;
        let nodes = if replicated { Bson::from("majority") } else { Bson::from(1) };
        let concern = doc! { "w": nodes, "j": true, "wtimeout": SERVER_DEADLINE_MS };
        let mut command = doc! { name: &self.collection, "writeConcern": concern };
        command.extend(arguments);
        let reply = self.run(command).await?;
        // Only a replicated server stamps its replies.
        if !replicated && reply.contains_key("operationTime") {
            self.replicated.get().inspect(|known| known.store(true, Ordering::Relaxed));
            return Err(errors::failed(Failure::Unknown, "the server has joined a replica set"));
        }
        match reply.get_document("writeConcernError") {
            Ok(error) => Err(errors::unconfirmed(error)),
            Err(_) => Ok(reply),
        }
    }

    /// Whether an insert, update or delete of one document was applied.
    pub(super) async fn change_one(
        &self,
        name: &str,
        arguments: Document,
    ) -> Result<bool, StoreError> {
        let reply = self.change(name, arguments).await?;
        let errors = reply.get_array("writeErrors").ok();
        match errors.and_then(|errors| errors.first()?.as_document()) {
            Some(error) if errors::is_duplicate_id(error) => Ok(false),
            Some(error) => Err(errors::of_write(error)),
            None => match reply.get("n") {
                Some(Bson::Int32(count)) => Ok(*count > 0),
                Some(Bson::Int64(count)) => Ok(*count > 0),
                _ => Err(errors::malformed()),
            },
        }
    }
}

/// Makes a client, which for `mongodb+srv://` waits for DNS. The driver connects and logs in by itself,
/// in tasks that outlive a request.
async fn open(uri: String, database: String) -> Result<Fetched<Database>, StoreError> {
    let mut options = ClientOptions::parse(uri).await.map_err(|error| errors::of_driver(&error))?;
    options.server_selection_timeout.get_or_insert(SELECTION_DEADLINE);
    // A check of the server that hangs keeps it out of use until this has passed.
    options.connect_timeout.get_or_insert(SELECTION_DEADLINE);
    options.max_connecting.get_or_insert(CONNECTIONS);
    options.max_pool_size.get_or_insert(CONNECTIONS.max(options.min_pool_size.unwrap_or(0)));
    let client = Client::with_options(options).map_err(|error| errors::of_driver(&error))?;
    Ok(Fetched { value: client.database(&database), refresh_after: None })
}

pub(super) fn first_batch(mut reply: Document) -> Result<Vec<Document>, StoreError> {
    let batch =
        reply.get_document_mut("cursor").ok().and_then(|cursor| cursor.remove("firstBatch"));
    let Some(Bson::Array(batch)) = batch else { return Err(errors::malformed()) };
    let document = |item| match item {
        Bson::Document(document) => Ok(document),
        _ => Err(errors::malformed()),
    };
    batch.into_iter().map(document).collect()
}
