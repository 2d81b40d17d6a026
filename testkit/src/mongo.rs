//! MongoDB: standalone, and as a replica set.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use mongodb::Client;
use mongodb::bson::{Document, doc};

use crate::{PATIENCE, Server, program};

/// A MongoDB deployment.
#[derive(Debug)]
pub struct Mongo {
    /// The processes, to kill or restart.
    pub nodes: Vec<Server>,
}

impl Mongo {
    /// One server without replication.
    pub fn standalone() -> Self {
        Self::with(&[])
    }

    /// One server with more arguments, such as `["--auth"]`.
    pub fn with(arguments: &[&str]) -> Self {
        Self { nodes: vec![mongod(arguments)] }
    }

    /// A replica set of `size` nodes, once it has a primary.
    pub async fn replica_set(size: usize) -> Self {
        let set = Self { nodes: (0..size).map(|_| mongod(&["--replSet", "rs0"])).collect() };
        let members: Vec<_> = (0..)
            .zip(&set.nodes)
            .map(|(id, node)| doc! { "_id": id, "host": address(node) })
            .collect();
        let settings = doc! { "electionTimeoutMillis": 4000, "heartbeatIntervalMillis": 500 };
        let config = doc! { "_id": "rs0", "members": members, "settings": settings };
        set.run(0, "admin", doc! { "replSetInitiate": config }).await.expect("the set forms");
        set.primary().await;
        set
    }

    /// The store URL, for the database `test`.
    pub fn url(&self) -> String {
        format!("mongodb://{}/test", self.nodes.iter().map(address).collect::<Vec<_>>().join(","))
    }

    /// Runs a command on one node.
    pub async fn run(
        &self,
        node: usize,
        database: &str,
        command: Document,
    ) -> mongodb::error::Result<Document> {
        let url = format!("mongodb://{}/?directConnection=true", address(&self.nodes[node]));
        Client::with_uri_str(url).await?.database(database).run_command(command).await
    }

    /// Waits for a primary, and returns its index in `nodes`.
    pub async fn primary(&self) -> usize {
        let start = Instant::now();
        loop {
            for node in (0..self.nodes.len()).filter(|&node| self.nodes[node].listens()) {
                let hello = self.run(node, "admin", doc! { "hello": 1 }).await;
                if hello.is_ok_and(|hello| hello.get_bool("isWritablePrimary") == Ok(true)) {
                    return node;
                }
            }
            assert!(start.elapsed() < PATIENCE, "no primary was elected");
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// Kills the primary as `kill -9` does, and returns its index in `nodes`.
    pub async fn kill_primary(&mut self) -> usize {
        let primary = self.primary().await;
        self.nodes[primary].kill();
        primary
    }
}

fn address(node: &Server) -> String {
    format!("127.0.0.1:{}", node.port())
}

fn mongod(arguments: &[&str]) -> Server {
    let command = |dir: &Path, ports: &[u16]| {
        let mut command = Command::new(program("main/bin/mongod"));
        command.args(["--bind_ip", "127.0.0.1", "--port", &ports[0].to_string(), "--nounixsocket"]);
        command.args(["--wiredTigerCacheSizeGB", "0.25", "--setParameter", "enableTestCommands=1"]);
        command.arg("--dbpath").arg(dir).args(arguments);
        command
    };
    Server::start(1, command, Server::listens)
}
