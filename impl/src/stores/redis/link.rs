//! One multiplexed connection, made on first use and replaced whenever it is in doubt.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Once};
use std::time::Duration;

use redis::aio::{MultiplexedConnection, PubSub};
use redis::cluster::{ClusterClient, ClusterClientBuilder};
use redis::cluster_async::ClusterConnection;
use redis::cluster_routing::{Route, RoutingInfo, SingleNodeRoutingInfo, SlotAddr};
use redis::sentinel::SentinelClient;
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue, RedisError, RedisResult, Value};

use super::errors;
use crate::store::{Failure, StoreError};
use crate::stores::cached::{Cached, Fetched};
use crate::stores::url::OpenError;

/// The limit on connecting, and on any exchange that no caller is timing.
pub(super) const DEADLINE: Duration = Duration::from_secs(5);
/// The limit on connecting to one node of a cluster. The client waits for every seed and then for every
/// node, so a frozen one costs this twice, which must fit within a request.
pub(super) const NODE_DEADLINE: Duration = Duration::from_secs(2);
const SLOW_CONNECT: Duration = Duration::from_secs(2);

#[expect(clippy::large_enum_variant, reason = "a store has only one")]
pub(super) enum Topology {
    Single(Client),
    Sentinel(Box<tokio::sync::Mutex<SentinelClient>>),
    /// Any of the `seeds` serves for hints, since a cluster passes each message to every node.
    Cluster {
        client: Box<ClusterClient>,
        seeds: Vec<Client>,
    },
}

impl Topology {
    pub(super) fn cluster(
        builder: ClusterClientBuilder,
        seeds: Vec<Client>,
    ) -> Result<Self, OpenError> {
        let client = builder.retries(0).build().map_err(|error| errors::unusable(&error))?;
        Ok(Self::Cluster { client: Box::new(client), seeds })
    }
}

/// Which primary of a cluster a command is for.
#[derive(Clone, Copy)]
pub(super) enum Target<'a> {
    Key(&'a str),
    Slot(u16),
    /// Not on a cluster.
    Same(&'a Pinned),
}

/// A connection that several commands must share.
pub(super) struct Pinned(Arc<Connection>);

#[derive(Clone)]
enum Connection {
    Node(MultiplexedConnection),
    Cluster(ClusterConnection),
}

pub(super) struct Link {
    pub(super) server: Arc<Server>,
    connection: Cached<Connection>,
}

/// What a connection is made to.
pub(super) struct Server {
    pub(super) topology: Topology,
    /// For messages.
    pub(super) address: String,
    next_seed: AtomicUsize,
    warning: Once,
}

impl Link {
    pub(super) fn new(topology: Topology, address: String) -> Self {
        let connection = Cached::new(format!("Redis ({address}): connecting"), SLOW_CONNECT);
        let server =
            Server { topology, address, next_seed: AtomicUsize::new(0), warning: Once::new() };
        Self { server: Arc::new(server), connection }
    }

    pub(super) async fn query<T: FromRedisValue>(
        &self,
        command: &Cmd,
        target: Target<'_>,
    ) -> Result<T, StoreError> {
        self.parse(self.send(command, target).await?.map_err(|error| self.failed(&error))?)
    }

    /// Sends `command` once. The outer error means that it could not be sent.
    pub(super) async fn send(
        &self,
        command: &Cmd,
        target: Target<'_>,
    ) -> Result<RedisResult<Value>, StoreError> {
        let connection = match target {
            Target::Same(pinned) => Arc::clone(&pinned.0),
            Target::Key(_) | Target::Slot(_) => self.pin().await?.0,
        };
        let handle = Connection::clone(&connection);
        let doubt = Doubt { link: self, connection: Some(connection) };
        let reply = match handle {
            Connection::Node(mut node) => node.send_packed_command(command).await,
            Connection::Cluster(cluster) => Box::pin(route(cluster, command, target)).await,
        };
        let reply = reply.and_then(Value::extract_error);
        if !reply.as_ref().is_err_and(errors::spoils_connection) {
            doubt.dispel();
        }
        Ok(reply)
    }

    pub(super) async fn pin(&self) -> Result<Pinned, StoreError> {
        self.connection.get(|| Arc::clone(&self.server).connect()).await.map(Pinned)
    }

    pub(super) fn retire(&self, pinned: &Pinned) {
        self.connection.discard(&pinned.0);
    }

    /// Its locks outlast a failover, so there is nothing to warn of.
    pub(super) fn spare_warning(&self) {
        self.server.warning.call_once(|| ());
    }

    /// For a request that another sends on its behalf.
    pub(super) fn doubt(&self) -> Doubt<'_> {
        Doubt { link: self, connection: self.connection.peek() }
    }

    pub(super) fn parse<T: FromRedisValue>(&self, reply: Value) -> Result<T, StoreError> {
        T::from_redis_value(reply).map_err(|error| self.failed(&error.into()))
    }

    pub(super) fn failed(&self, error: &RedisError) -> StoreError {
        if error.code() == Some("MOVED") && !self.is_cluster() {
            return self.error(Failure::Rejected, "this is a cluster; use redis+cluster://");
        }
        self.error(errors::of_request(error), &errors::describe(error))
    }

    pub(super) fn error(&self, failure: Failure, cause: &str) -> StoreError {
        self.server.error(failure, cause)
    }

    /// Whether `error` says that a command on several keys will never be allowed here.
    pub(super) fn forbids(&self, error: &RedisError) -> bool {
        self.failed(error).failure() == Failure::Rejected || error.code() == Some("CROSSSLOT")
    }

    pub(super) fn is_cluster(&self) -> bool {
        matches!(self.server.topology, Topology::Cluster { .. })
    }

    pub(super) fn can_subscribe(&self) -> bool {
        !matches!(&self.server.topology, Topology::Cluster { seeds, .. } if seeds.is_empty())
    }

    pub(super) async fn subscriber(&self) -> RedisResult<PubSub> {
        self.server.node().await?.get_async_pubsub().await
    }
}

impl Server {
    fn error(&self, failure: Failure, cause: &str) -> StoreError {
        StoreError::new(failure, format!("Redis ({}): {cause}", self.address))
    }

    /// The server, the sentinels' current primary, or the next seed of the cluster.
    async fn node(&self) -> RedisResult<Client> {
        match &self.topology {
            Topology::Single(client) => Ok(client.clone()),
            Topology::Sentinel(sentinels) => sentinels.lock().await.async_get_client().await,
            Topology::Cluster { seeds, .. } => {
                Ok(seeds[self.next_seed.fetch_add(1, Ordering::Relaxed) % seeds.len()].clone())
            }
        }
    }

    async fn connect(self: Arc<Self>) -> Result<Fetched<Connection>, StoreError> {
        let value = self.dial().await.map_err(|error| {
            self.error(errors::of_connecting(&error), &errors::describe(&error))
        })?;
        if !matches!(self.topology, Topology::Single(_)) {
            self.warning.call_once(|| {
                tracing::warn!(
                    "Redis Sentinel and Cluster replicate asynchronously: after a failover, two clients \
                     can hold one lock, unless the URL has max_lease and min_replicas"
                );
            });
        }
        Ok(Fetched { value, refresh_after: None })
    }

    async fn dial(&self) -> RedisResult<Connection> {
        if let Topology::Cluster { client, .. } = &self.topology {
            return client.get_async_connection().await.map(Connection::Cluster);
        }
        // The caller times each request, where the crate would give up after half a second.
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(DEADLINE))
            .set_response_timeout(None)
            .set_pipeline_buffer_size(1024);
        let node = self.node().await?;
        // Nagle's algorithm would hold each request back until the one before is acknowledged.
        let info = node.get_connection_info().clone();
        let tcp = info.tcp_settings().clone().set_nodelay(true);
        let node = Client::open(info.set_tcp_settings(tcp))?;
        node.get_multiplexed_async_connection_with_config(&config).await.map(Connection::Node)
    }
}

/// Retires a connection whose request failed or was dropped, as it may have gone silent.
/// Requests that are already on it carry on.
pub(super) struct Doubt<'a> {
    link: &'a Link,
    connection: Option<Arc<Connection>>,
}

impl Doubt<'_> {
    pub(super) fn dispel(mut self) {
        self.connection = None;
    }
}

impl Drop for Doubt<'_> {
    fn drop(&mut self) {
        if let Some(doubted) = &self.connection {
            self.link.connection.discard(doubted);
        }
    }
}

/// Follows a redirect, which the client does not do once its resends are off. A redirected
/// command was not run, so this cannot apply it twice.
async fn route(
    mut cluster: ClusterConnection,
    command: &Cmd,
    target: Target<'_>,
) -> RedisResult<Value> {
    let primary = SingleNodeRoutingInfo::SpecificNode(match target {
        Target::Key(key) => Route::with_key(key, SlotAddr::Master),
        Target::Slot(slot) => Route::new(slot, SlotAddr::Master),
        Target::Same(_) => Route::new(0, SlotAddr::Master),
    });
    let reply = cluster.route_command(command.clone(), RoutingInfo::SingleNode(primary)).await;
    let Some(node) = reply.as_ref().err().and_then(redirect) else { return reply };
    let mut asking = redis::pipe();
    asking.cmd("ASKING").add_command(command.clone());
    let mut replies = cluster.route_pipeline(asking, 1, 1, node).await?;
    replies.pop().ok_or_else(|| (redis::ErrorKind::Parse, "no reply to a redirect").into())
}

fn redirect(error: &RedisError) -> Option<SingleNodeRoutingInfo> {
    let (host, port) = error.redirect_node()?.0.rsplit_once(':')?;
    Some(SingleNodeRoutingInfo::ByAddress { host: host.to_owned(), port: port.parse().ok()? })
}
