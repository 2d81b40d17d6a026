//! The emulators that stand in for two clouds: dynalite for DynamoDB, and Azurite for Azure Blob Storage.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Command;

use crate::tools::issue_certificate;
use crate::{Server, program};

/// dynalite, with no table yet. It checks that a request is signed, and not by whom.
#[derive(Debug)]
pub struct Dynalite(Server);

impl Dynalite {
    /// Starts it.
    pub fn start() -> Self {
        let command = |_: &Path, ports: &[u16]| {
            let mut command = Command::new(program("node/node_modules/.bin/dynalite"));
            command.args([
                "--host",
                "127.0.0.1",
                "--createTableMs",
                "0",
                "--port",
                &ports[0].to_string(),
            ]);
            command
        };
        Self(Server::start(1, command, Server::listens))
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.0.port()).into()
    }

    /// A complete store URL, with keys, endpoint and region, so that nothing is looked up.
    pub fn url(&self) -> String {
        Self::url_via(self.address())
    }

    /// A complete store URL that reaches the server through a proxy at `address`.
    pub fn url_via(address: SocketAddr) -> String {
        format!(
            "dynamodb://key:secret@locks/test?endpoint=http://{address}&region=us-east-1&create_table=true"
        )
    }
}

/// Azurite, with one account and no container yet.
#[derive(Debug)]
pub struct Azurite {
    /// The process. Its directory has `ca.pem`.
    pub server: Server,
}

impl Azurite {
    /// The account's name.
    pub const ACCOUNT: &str = "account";
    /// The account's key.
    pub const KEY: &str = "dGVzdHNlY3JldDEy";

    /// Over plain HTTP.
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// Over TLS. It also takes any bearer token that has the right fields, whoever signed it.
    pub fn with_tokens() -> Self {
        Self::with(&["--oauth", "basic", "--cert", "cert.pem", "--key", "key.pem"])
    }

    fn with(arguments: &[&str]) -> Self {
        let command = |dir: &Path, ports: &[u16]| {
            issue_certificate(dir);
            let mut command = Command::new(program("node/node_modules/.bin/azurite-blob"));
            command.env("AZURITE_ACCOUNTS", format!("{}:{}", Self::ACCOUNT, Self::KEY));
            command.args(["--blobHost", "127.0.0.1", "--blobPort", &ports[0].to_string()]);
            command
                .args(["--inMemoryPersistence", "--disableTelemetry", "--silent"])
                .args(arguments);
            command
        };
        Self { server: Server::start(1, command, Server::listens) }
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.server.port()).into()
    }

    /// A complete store URL, with the key.
    pub fn url(&self) -> String {
        Self::url_via(self.address())
    }

    /// A complete store URL that reaches the server through a proxy at `address`.
    pub fn url_via(address: SocketAddr) -> String {
        let (account, key) = (Self::ACCOUNT, Self::KEY);
        format!(
            "az://{account}:{key}@locks/test?endpoint=http://{address}/{account}&create_container=true"
        )
    }
}
