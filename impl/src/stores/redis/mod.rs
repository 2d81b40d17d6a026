//! A store on Redis or Valkey: a string a key, changed by compare-and-swap.

mod batch;
mod diagnose;
mod epoch;
mod errors;
mod hints;
mod link;
mod scan;
mod script;
mod url;
mod version;

use std::fmt;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::future::join_all;
use leasehold_protocol::Recovery;
use redis::cluster::ClusterClientBuilder;
use redis::sentinel::SentinelClient;
use redis::{Client, Cmd, Value};

use self::batch::{Batcher, Write};
use self::link::{Link, Target, Topology};
use self::script::Script;
use self::version::{can_batch, object_of, version_of};
use super::feed::Feed;
use super::hint::Hint;
use super::url::OpenError;
use crate::store::{
    Bytes, Change, Deleted, Finding, Hints, Limits, Object, Page, Shortcuts, Store, StoreError,
    Version, Written, async_trait,
};

/// Sets the key to `ARGV[3]`, or without one deletes it, if its version is `ARGV[1]` and any second key's
/// is `ARGV[4]`. Publishes the [`Hint`] in `ARGV[2]`. Returns 1, or else what the key holds. A key that is
/// not a string counts as an empty one. A user who may not publish can still write.
///
/// `SET ... IFEQ` would need no script, but Redis 8.8.0 can apply it to another key while it shrinks its
/// table of keys, and still answer that it has succeeded.
const SWAP_TEXT: &str = "\
local function has(key, expected)
  local held = redis.pcall('GET', key)
  if type(held) == 'table' then held = held.err:find('WRONGTYPE') and '' or redis.call('GET', key) end
  local version = held and (expected:byte(1) == 123 and held or redis.sha1hex(held))
  return (version or 'absent') == expected, held
end
local matches, held = has(KEYS[1], ARGV[1])
if not matches or (KEYS[2] and not has(KEYS[2], ARGV[4])) then return held end
if ARGV[3] then redis.call('SET', KEYS[1], ARGV[3]) else redis.call('DEL', KEYS[1]) end
if ARGV[2] ~= 'none' then redis.pcall('PUBLISH', KEYS[1], ARGV[2]) end
return 1";

static SWAP: LazyLock<Script> = LazyLock::new(|| Script::new(SWAP_TEXT));

/// What [`SWAP`] returns for a write that it has made.
const SWAPPED: Value = Value::Int(1);

/// What [`SWAP`] would have returned, from a faster way to write; `None` if that way was not taken.
type Answer = Result<Option<Value>, StoreError>;

/// A store on Redis or Valkey.
///
/// Redis can lose writes in a crash or a failover, and two clients can then hold one lock, with the
/// same token. So use [`with_max_lease`](Self::with_max_lease), unless your server has
/// `appendfsync always` and never fails over.
///
/// Each constructor takes a `prefix`, and the store's Redis keys are `prefix:key`. The store opens
/// connections of its own, with the client's address, credentials and TLS settings.
#[derive(Clone)]
pub struct RedisStore {
    namespace: Arc<Namespace>,
    feed: Arc<Feed>,
    recovery: Option<Recovery>,
}

/// The keys under one prefix on one deployment.
struct Namespace {
    link: Link,
    batcher: Batcher,
    /// Ends with a colon, which no key contains, so that namespaces cannot overlap.
    prefix: String,
}

impl RedisStore {
    /// A store on one server.
    pub fn new(client: Client, prefix: &str) -> Self {
        let address = client.get_connection_info().addr().to_string();
        Self::on(Topology::Single(client), address, prefix)
    }

    /// A store on the primary that `client`, of type `SentinelServerType::Master`, finds.
    pub fn sentinel(client: SentinelClient, prefix: &str) -> Self {
        Self::on(Topology::Sentinel(Box::new(client.into())), "Sentinel".to_owned(), prefix)
    }

    /// A store on a cluster. Unlike one that is opened from a URL, it gets no notifications of
    /// changes, so waiters only poll.
    ///
    /// This takes a builder because it must turn off the client's resends, which would report an
    /// applied write as refused. The builder must not be set to read from replicas.
    pub fn cluster(builder: ClusterClientBuilder, prefix: &str) -> Result<Self, OpenError> {
        Ok(Self::on(Topology::cluster(builder, Vec::new())?, "Cluster".to_owned(), prefix))
    }

    fn on(topology: Topology, address: String, prefix: &str) -> Self {
        let prefix = format!("{}:", prefix.strip_suffix(':').unwrap_or(prefix));
        let link = Link::new(topology, address);
        let namespace = Namespace { link, batcher: Batcher::default(), prefix };
        Self { namespace: Arc::new(namespace), feed: Arc::default(), recovery: None }
    }

    /// Runs [`SWAP`] on the Redis key `key`.
    async fn swap(
        &self,
        key: &str,
        expected: Option<&Version>,
        body: Option<&[u8]>,
        hint: &Hint,
    ) -> Result<Value, StoreError> {
        let link = &self.namespace.link;
        let expected = expected.map_or("absent", Version::as_str);
        let arguments = |command: &mut Cmd| {
            command.arg(1).arg(key).arg(expected).arg(hint.as_str()).arg(body);
        };
        let room = (5, key.len() + expected.len() + body.map_or(0, <[u8]>::len) + 64);
        let reply = SWAP.run(link, Target::Key(key), room, arguments).await?;
        reply.map_err(|error| link.failed(&error))
    }

    async fn write_with(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
        hint: Hint,
    ) -> Result<Written, StoreError> {
        if self.recovery.is_some() {
            return Box::pin(self.write_in_epoch(key, &body, expected, None, &hint)).await;
        }
        let writing = self.namespace.batcher.begin();
        let mut reply = None;
        if let Some(expected) = expected.filter(|it| can_batch(it, &body)) {
            let (body, hint) = (&body, &hint);
            let write = || Write {
                key: key.into(),
                expected: expected.clone(),
                body: body.clone(),
                hint: hint.clone(),
            };
            reply = writing.together(&self.namespace, write).await?;
        }
        let reply = match reply {
            Some(reply) => reply,
            None => self.swap(&self.locate(key), expected, Some(&body), &hint).await?,
        };
        self.written(reply, &body)
    }

    fn written(&self, reply: Value, body: &[u8]) -> Result<Written, StoreError> {
        let swapped = self.swapped(reply)?;
        Ok(swapped.map_or_else(Written::RefusedWith, |()| Written::Applied(version_of(body))))
    }

    /// Reads a script's reply. The inner error is a refusal, with what the key holds.
    fn swapped(&self, reply: Value) -> Result<Result<(), Option<Object>>, StoreError> {
        match reply {
            Value::Int(1) => Ok(Ok(())),
            held => Ok(Err(self.namespace.link.parse::<Option<Vec<u8>>>(held)?.map(object_of))),
        }
    }
}

#[async_trait]
impl Store for RedisStore {
    async fn read(&self, key: &str) -> Result<Option<Object>, StoreError> {
        if self.recovery.is_some() {
            return Ok(self.read_in_epoch(key).await?.ok());
        }
        let (link, key) = (&self.namespace.link, self.locate(key));
        match link.send(redis::cmd("GET").arg(&key), Target::Key(&key)).await? {
            Ok(reply) => Ok(link.parse::<Option<Vec<u8>>>(reply)?.map(object_of)),
            Err(error) if error.code() == Some("WRONGTYPE") => {
                Ok(Some(Object::unreadable("its Redis type is not string", version_of(b""))))
            }
            Err(error) => Err(link.failed(&error)),
        }
    }

    async fn read_in_epoch(&self, key: &str) -> Result<Result<Object, Version>, StoreError> {
        self.look(key).await
    }

    async fn write(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
    ) -> Result<Written, StoreError> {
        self.write_with(key, body, expected, Hint::EVERYONE).await
    }

    async fn delete(&self, key: &str, expected: &Version) -> Result<Deleted, StoreError> {
        if self.recovery.is_some() {
            return self.delete_in_epoch(key, expected).await;
        }
        let reply = self.swap(&self.locate(key), Some(expected), None, &Hint::EVERYONE).await?;
        let swapped = self.swapped(reply)?;
        Ok(swapped.map_or(Deleted::Refused, |()| Deleted::Applied))
    }

    async fn list(&self, prefix: &str, cursor: Option<&str>) -> Result<Page, StoreError> {
        self.namespace.scan(prefix, cursor).await
    }

    fn locate(&self, key: &str) -> String {
        [&self.namespace.prefix, key].concat()
    }

    fn server(&self) -> Option<String> {
        Some(self.namespace.link.server.address.clone())
    }

    fn limits(&self) -> Limits {
        let max_lease = self.recovery.map(|it| it.max_lease);
        let min_replicas = self.min_replicas();
        Limits { poll: Duration::from_millis(250), max_lease, min_replicas, ..Limits::default() }
    }

    fn watch(&self, key: &str) -> Option<Hints> {
        self.namespace.link.can_subscribe().then(|| self.feed.watch(&self.namespace, key, None))?
    }

    fn shortcuts(&self) -> Shortcuts {
        // The keys of one script must be on one node of a cluster.
        let on_one_node = !self.namespace.link.is_cluster();
        let batches = on_one_node && self.recovery.is_none();
        Shortcuts { addressed_hints: true, guarded_creates: on_one_node, batches }
    }

    async fn write_many(&self, changes: Vec<Change>) -> Vec<Result<Written, StoreError>> {
        let Namespace { link, batcher, .. } = &*self.namespace;
        let mut writes = Vec::with_capacity(changes.len());
        let mut together = batcher.is_allowed(link) && self.recovery.is_none();
        for Change { key, body, expected, listeners } in changes {
            let write = Write { key, expected, body, hint: Hint::to(listeners.as_deref()) };
            together &= can_batch(&write.expected, &write.body) && write.fits_with(&writes);
            writes.push(write);
        }
        let replies =
            if together { self.namespace.swap_many(&writes).await } else { Ok(Vec::new()) };
        let mut replies = match replies {
            Ok(replies) if replies.len() == writes.len() && replies.iter().all(Option::is_some) => {
                let replies = writes.iter().zip(replies.into_iter().flatten());
                return replies.map(|(write, reply)| self.written(reply, &write.body)).collect();
            }
            Ok(replies) => replies.into_iter(),
            Err(error) => return vec![Err(error); writes.len()],
        };
        let finish = async |Write { key, expected, body, hint }, reply| match reply {
            Some(reply) => self.written(reply, &body),
            None => self.write_with(&key, body, Some(&expected), hint).await,
        };
        let finishing: Vec<_> =
            writes.into_iter().map(|it| finish(it, replies.next().flatten())).collect();
        Box::pin(join_all(finishing)).await
    }

    async fn write_for(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
        listeners: Option<&[u64]>,
    ) -> Result<Written, StoreError> {
        self.write_with(key, body, expected, Hint::to(listeners)).await
    }

    fn watch_as(&self, key: &str, listener: u64) -> Option<Hints> {
        let watch = || self.feed.watch(&self.namespace, key, Some(listener));
        self.namespace.link.can_subscribe().then(watch)?
    }

    async fn create_guarded(
        &self,
        key: &str,
        body: Bytes,
        (guard, version): (&str, &Version),
    ) -> Result<Written, StoreError> {
        let hint = Hint::to(Some(&[]));
        if self.recovery.is_some() {
            return self.write_in_epoch(key, &body, None, Some((guard, version)), &hint).await;
        }
        let (link, key, guard) = (&self.namespace.link, self.locate(key), self.locate(guard));
        let arguments = |command: &mut Cmd| {
            command.arg(2).arg(&key).arg(&guard).arg("absent").arg(hint.as_str());
            command.arg(&*body).arg(version.as_str());
        };
        let room = (7, key.len() + guard.len() + body.len() + version.as_str().len() + 16);
        match SWAP.run(link, Target::Key(&key), room, arguments).await? {
            Ok(reply) => self.written(reply, &body),
            // A proxy may spread the keys over servers, or a user may be denied scripts on two keys.
            Err(error) if link.forbids(&error) => Ok(Written::Refused),
            Err(error) => Err(link.failed(&error)),
        }
    }

    async fn diagnose(&self) -> Vec<Finding> {
        self.namespace.diagnose(self.recovery).await
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore")
            .field("address", &self.namespace.link.server.address)
            .field("prefix", &self.namespace.prefix)
            .finish_non_exhaustive()
    }
}
