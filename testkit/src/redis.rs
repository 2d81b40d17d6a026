//! Redis and Valkey: alone, behind Sentinel, and as a cluster.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::tools::issue_certificate;
use crate::{Server, program, wait_until};

const SYNC_AT_ONCE: [&str; 2] = ["--repl-diskless-sync-delay", "0"];

/// One Redis or Valkey process.
#[derive(Debug)]
pub struct Redis {
    /// The process, to kill or restart.
    pub server: Server,
}

impl Redis {
    /// Redis on its default settings.
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// Redis with more arguments, such as `["--appendonly", "yes"]`.
    pub fn with(arguments: &[&str]) -> Self {
        Self::launch("main/bin/redis-server", "", arguments)
    }

    /// Valkey on its default settings.
    pub fn valkey() -> Self {
        Self::launch("valkey/bin/valkey-server", "", &[])
    }

    /// Redis 6.2, whose `SET` cannot compare.
    pub fn old() -> Self {
        Self::launch("old/bin/redis-server", "", &[])
    }

    /// Redis that also speaks TLS, at [`Redis::tls_url`].
    pub fn tls() -> Self {
        let command = |dir: &Path, ports: &[u16]| {
            issue_certificate(dir);
            let mut command = server_command("main/bin/redis-server", "", dir, ports[0]);
            command.args(["--tls-port", &ports[1].to_string(), "--tls-auth-clients", "no"]);
            command.args(["--tls-cert-file", "cert.pem", "--tls-key-file", "key.pem"]);
            command.args(["--tls-ca-cert-file", "ca.pem"]);
            command
        };
        Self { server: Server::start(2, command, is_ready) }
    }

    fn launch(path: &str, config: &str, arguments: &[&str]) -> Self {
        let command = |dir: &Path, ports: &[u16]| {
            let mut command = server_command(path, config, dir, ports[0]);
            command.args(arguments);
            command
        };
        Self { server: Server::start(1, command, is_ready) }
    }

    /// Starts a replica of this server, and waits until it is in sync.
    pub fn replica(&self) -> Self {
        let replica = Self::with(&SYNC_AT_ONCE);
        replica.follow(self);
        replica
    }

    /// Makes this server a replica of `primary`, and waits until it is in sync.
    pub fn follow(&self, primary: &Self) {
        primary.cli(&["config", "set", "repl-diskless-sync-delay", "0"]);
        self.cli(&["replicaof", "127.0.0.1", &primary.port().to_string()]);
        wait_until("the replica is in sync", || {
            let listed = format!("port={},state=online", self.port());
            primary.cli(&["info", "replication"]).contains(&listed)
                && self.cli(&["info", "replication"]).contains("master_link_status:up")
        });
    }

    /// The plain TCP port.
    pub fn port(&self) -> u16 {
        self.server.port()
    }

    /// `127.0.0.1:PORT`.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port())
    }

    /// The store URL.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    /// The store URL of a server from [`Redis::tls`], naming its certificate authority.
    pub fn tls_url(&self) -> String {
        let ca: PathBuf = self.server.dir().join("ca.pem");
        format!("rediss://127.0.0.1:{}?ca_file={}", self.server.ports()[1], ca.display())
    }

    /// What `redis-cli` prints for these arguments, trimmed.
    pub fn cli(&self, arguments: &[&str]) -> String {
        cli(self.port(), arguments)
    }
}

/// A primary and a replica, watched by one sentinel under the name `locks`.
#[derive(Debug)]
pub struct RedisSentinel {
    /// The server that began as the primary.
    pub primary: Redis,
    /// The server that began as the replica.
    pub replica: Redis,
    /// The sentinel.
    pub sentinel: Redis,
}

impl RedisSentinel {
    /// Starts all three, and waits until a failover is possible.
    pub fn start() -> Self {
        Self::beside(0).0
    }

    /// [`start`](Self::start), with this many more replicas.
    pub fn beside(more: usize) -> (Self, Vec<Redis>) {
        let primary = Redis::with(&SYNC_AT_ONCE);
        let (port, replica) = (primary.port(), primary.replica());
        let others: Vec<_> = (0..more).map(|_| primary.replica()).collect();
        let config = format!(
            "sentinel monitor locks 127.0.0.1 {port} 1\n\
             sentinel down-after-milliseconds locks 3000\n\
             sentinel failover-timeout locks 5000\n"
        );
        let sentinel = Redis::launch("main/bin/redis-server", &config, &["--sentinel"]);
        wait_until("the sentinel knows the replica", || {
            let known = sentinel.cli(&["sentinel", "replicas", "locks"]);
            known.matches("master-link-status\nok").count() > more
        });
        (Self { primary, replica, sentinel }, others)
    }

    /// The store URL.
    pub fn url(&self) -> String {
        format!("redis+sentinel://{}/locks", self.sentinel.address())
    }
}

/// A Redis Cluster of three primaries.
#[derive(Debug)]
pub struct RedisCluster {
    /// The primaries.
    pub nodes: [Redis; 3],
}

impl RedisCluster {
    /// Starts the nodes, and waits until each serves its slots.
    pub fn start() -> Self {
        let nodes = [(); 3].map(|()| Redis::with(&["--cluster-enabled", "yes"]));
        let [a, b, c] = nodes.each_ref().map(Redis::address);
        nodes[0].cli(&["--cluster", "create", &a, &b, &c, "--cluster-yes"]);
        wait_until("the cluster is up", || {
            nodes.iter().all(|node| node.cli(&["cluster", "info"]).contains("cluster_state:ok"))
        });
        Self { nodes }
    }

    /// Starts a replica of the first primary, and waits until every primary lists it.
    pub fn add_replica(&self) -> Redis {
        let replica = Redis::with(&["--cluster-enabled", "yes"]);
        let primary = self.nodes[0].cli(&["cluster", "myid"]);
        self.nodes[0].cli(&["config", "set", "repl-diskless-sync-delay", "0"]);
        replica.cli(&["cluster", "meet", "127.0.0.1", &self.nodes[0].port().to_string()]);
        wait_until("the replica joins", || {
            replica.cli(&["cluster", "replicate", &primary]) == "OK"
        });
        let id = replica.cli(&["cluster", "myid"]);
        wait_until("the replica is listed", || {
            // A replica is listed only once it has been sent something.
            self.nodes[0].cli(&["publish", "replica", ""]);
            self.nodes.iter().all(|node| node.cli(&["cluster", "slots"]).contains(&id))
        });
        replica
    }

    /// The store URL.
    pub fn url(&self) -> String {
        format!("redis+cluster://{}", self.nodes.each_ref().map(Redis::address).join(","))
    }
}

fn server_command(path: &str, config: &str, dir: &Path, port: u16) -> Command {
    let config_file = dir.join("redis.conf");
    fs::write(&config_file, config).expect("a configuration file");
    let mut command = Command::new(program(path));
    command.arg(config_file).args(["--bind", "127.0.0.1", "--port", &port.to_string()]);
    command
}

fn is_ready(server: &Server) -> bool {
    let reply = cli(server.port(), &["ping"]);
    reply == "PONG" || reply.starts_with("NOAUTH")
}

fn cli(port: u16, arguments: &[&str]) -> String {
    let mut cli = Command::new(program("main/bin/redis-cli"));
    cli.args(["-h", "127.0.0.1", "-p", &port.to_string()]).args(arguments);
    String::from_utf8_lossy(&cli.output().expect("redis-cli runs").stdout).trim().to_owned()
}
