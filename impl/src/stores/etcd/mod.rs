//! A store on etcd, through its JSON gateway, which needs no `protoc`. A version is a `mod_revision`.

mod cluster;
mod diagnose;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use self::cluster::Cluster;
use super::bucket::Folder;
use super::errors::{Action, check_size, quote};
use super::feed::{self, Change, Feed, Source};
use super::http::json_lines;
use super::url::{OpenError, StoreUrl};
use super::watchers::Watchers;
use crate::store::{
    Bytes, Deleted, Failure, Finding, Hints, Limits, Object, Page, Shortcuts, Store, StoreError,
    Version, Written, async_trait,
};

/// By default etcd takes a request of 1.5 MiB.
const MAX_BODY: usize = 1 << 20;
const PAGE_SIZE: usize = 1000;

pub(super) struct EtcdStore {
    keys: Arc<Keys>,
    feed: Feed,
}

/// The keys under one prefix. Its folder's bucket is the list of members.
struct Keys {
    cluster: Cluster,
    folder: Folder,
}

impl EtcdStore {
    pub(super) fn from_url(url: &StoreUrl<'_>) -> Result<Self, OpenError> {
        let (cluster, prefix) = (Cluster::from_url(url)?, url.path()?);
        let folder = Folder::new(url.host, if prefix.is_empty() { "leasehold" } else { &prefix })?;
        Ok(Self { keys: Arc::new(Keys { cluster, folder }), feed: Feed::default() })
    }

    async fn call(
        &self,
        action: Action<'_>,
        method: &str,
        request: Value,
    ) -> Result<Value, StoreError> {
        self.keys.cluster.call(method, &request).await.map_err(|error| action.met(error))
    }

    /// Writes `key` if each of `conditions`, a key and its version, holds.
    async fn put(
        &self,
        key: &str,
        body: Bytes,
        conditions: &[(&str, Option<&Version>)],
    ) -> Result<Written, StoreError> {
        check_size(self, key, &body)?;
        let (action, name) = (Action { store: self, verb: "write", key }, self.keys.name(key));
        let transaction = json!({
            "compare": conditions.iter().map(|(key, it)| self.keys.has(key, *it)).collect::<Value>(),
            "success": [{ "request_put": { "key": name, "value": STANDARD.encode(&body) } }],
            "failure": [{ "request_range": { "key": name } }],
        });
        let reply = self.call(action, "kv/txn", transaction).await?;
        let written = match reply["succeeded"] == true {
            true => reply["header"]["revision"].as_str().map(Version::new).map(Written::Applied),
            false => found(&reply["responses"][0]["response_range"]).map(Written::RefusedWith),
        };
        written.ok_or_else(|| action.malformed())
    }
}

impl Keys {
    fn name(&self, key: &str) -> String {
        STANDARD.encode(self.folder.object(key))
    }

    /// An absent key's revision is 0.
    fn has(&self, key: &str, version: Option<&Version>) -> Value {
        let revision = version.map_or("0", Version::as_str);
        json!({ "key": self.name(key), "target": "MOD", "result": "EQUAL", "mod_revision": revision })
    }

    /// The range of the keys that begin with `prefix`. Every character of a key sorts before `~`.
    fn range(&self, prefix: &str) -> Value {
        json!({ "key": self.name(prefix), "range_end": self.name(&format!("{prefix}~")) })
    }

    /// Every change from now on.
    async fn changes(
        &self,
    ) -> Result<impl Stream<Item = Result<Option<Change>, StoreError>>, StoreError> {
        let response =
            self.cluster.begin("watch", &json!({ "create_request": self.range("") })).await?;
        let mut events = json_lines(response.into_body()).map(|line| events(&line?));
        events.try_next().await?;
        let change = |name: String| {
            Ok(name.strip_prefix(&self.folder.path).map(|key| (key.to_owned(), None)))
        };
        Ok(events.map_ok(move |names| stream::iter(names).map(change)).try_flatten())
    }
}

impl Source for Keys {
    async fn relay(
        &self,
        watchers: &Watchers,
        changes: impl Stream<Item = String> + Send + Unpin,
    ) -> Result<(), StoreError> {
        feed::relay_all(feed::in_time(self.changes()).await?, watchers, changes).await
    }
}

/// The names that one message of a watch tells of.
fn events(message: &Value) -> Result<Vec<String>, StoreError> {
    let result = &message["result"];
    if !result.is_object() || result["canceled"] == true {
        let why = result["cancel_reason"].as_str().or(message["error"]["message"].as_str());
        return Err(StoreError::new(
            Failure::Unknown,
            quote(why.unwrap_or("the watch was cancelled")),
        ));
    }
    Ok(result["events"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|it| name_of(&it["kv"]))
        .collect())
}

fn name_of(pair: &Value) -> Option<String> {
    let name = STANDARD.decode(pair["key"].as_str()?).ok()?;
    Some(String::from_utf8_lossy(&name).into_owned())
}

/// What the reply to a read of one key shows; `None` if it is malformed.
fn found(range: &Value) -> Option<Option<Object>> {
    let Some(pair) = range.get("kvs").and_then(|pairs| pairs.get(0)) else {
        return range.is_object().then_some(None);
    };
    let body = STANDARD.decode(pair["value"].as_str().unwrap_or_default()).ok()?;
    Some(Some(Object::new(body, Version::new(pair["mod_revision"].as_str()?))))
}

#[async_trait]
impl Store for EtcdStore {
    async fn read(&self, key: &str) -> Result<Option<Object>, StoreError> {
        let action = Action { store: self, verb: "read", key };
        let reply = self.call(action, "kv/range", json!({ "key": self.keys.name(key) })).await?;
        found(&reply).ok_or_else(|| action.malformed())
    }

    async fn write(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
    ) -> Result<Written, StoreError> {
        self.put(key, body, &[(key, expected)]).await
    }

    async fn create_guarded(
        &self,
        key: &str,
        body: Bytes,
        (guard, version): (&str, &Version),
    ) -> Result<Written, StoreError> {
        self.put(key, body, &[(key, None), (guard, Some(version))]).await
    }

    async fn delete(&self, key: &str, expected: &Version) -> Result<Deleted, StoreError> {
        let transaction = json!({
            "compare": [self.keys.has(key, Some(expected))],
            "success": [{ "request_delete_range": { "key": self.keys.name(key) } }],
        });
        let reply =
            self.call(Action { store: self, verb: "delete", key }, "kv/txn", transaction).await?;
        Ok(if reply["succeeded"] == true { Deleted::Applied } else { Deleted::Refused })
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        let mut range = self.keys.range(prefix);
        (range["keys_only"], range["limit"]) = (true.into(), PAGE_SIZE.into());
        if let Some(after) = cursor.and_then(|last| STANDARD.decode(last).ok()) {
            range["key"] = STANDARD.encode([&after[..], b"\0"].concat()).into();
        }
        let reply =
            self.call(Action { store: self, verb: "list", key: prefix }, "kv/range", range).await?;
        let pairs = reply["kvs"].as_array().map_or(&[][..], Vec::as_slice);
        let names: Vec<_> = pairs.iter().filter_map(name_of).collect();
        let last =
            pairs.last().filter(|_| reply["more"] == true).and_then(|pair| pair["key"].as_str());
        let keys = self.keys.folder.keys(prefix, names.iter().map(String::as_str));
        Ok(Page { keys, next: last.map(str::to_owned) })
    }

    fn locate(&self, key: &str) -> String {
        self.keys.folder.object(key)
    }

    fn server(&self) -> Option<String> {
        Some(self.keys.folder.bucket.clone())
    }

    fn limits(&self) -> Limits {
        Limits { poll: Duration::from_millis(250), max_body: MAX_BODY, ..Limits::default() }
    }

    fn shortcuts(&self) -> Shortcuts {
        Shortcuts { guarded_creates: true, ..Shortcuts::default() }
    }

    fn watch(&self, key: &str) -> Option<Hints> {
        self.feed.watch(&self.keys, key, None)
    }

    async fn diagnose(&self) -> Vec<Finding> {
        self.keys.diagnose().await
    }
}

impl fmt::Debug for EtcdStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EtcdStore").field(&self.locate("")).finish()
    }
}
