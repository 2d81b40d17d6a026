//! etcd: one member or several.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Command;

use crate::tools::{answers, issue_certificate, output};
use crate::{Server, program};

/// A cluster.
#[derive(Debug)]
pub struct Etcd {
    /// The processes, to kill or restart. Each has a port for clients, one for peers and one for TLS, which
    /// demands a certificate. Its directory has `ca.pem`, and a `cert.pem` and `key.pem` that will do.
    pub members: Vec<Server>,
}

impl Etcd {
    /// One member.
    pub fn start() -> Self {
        Self::cluster(1, &[])
    }

    /// This many members, each with these arguments too.
    pub fn cluster(size: usize, arguments: &[&str]) -> Self {
        let mut cluster = Self { members: Vec::new() };
        for number in 0..size {
            let member = cluster.join(&format!("m{number}"), arguments);
            cluster.members.push(member);
        }
        cluster
    }

    fn join(&self, name: &str, arguments: &[&str]) -> Server {
        let command = |dir: &Path, ports: &[u16]| {
            issue_certificate(dir);
            let [client, peer] = [0, 1].map(|it| format!("http://127.0.0.1:{}", ports[it]));
            let mut command = Command::new(program("more/bin/etcd"));
            command.args(["--name", name, "--data-dir", "data", "--strict-reconfig-check=false"]);
            command.args([
                "--listen-client-urls",
                &format!("{client},https://127.0.0.1:{}", ports[2]),
            ]);
            command.args(["--advertise-client-urls", &client, "--listen-peer-urls", &peer]);
            command.args([
                "--cert-file=cert.pem",
                "--key-file=key.pem",
                "--trusted-ca-file=ca.pem",
            ]);
            command.args(["--initial-advertise-peer-urls", &peer]).args(arguments);
            if self.members.is_empty() {
                command.args(["--initial-cluster", &format!("{name}={peer}")]);
            } else {
                let added = self.ctl(&["member", "add", name, "--peer-urls", &peer]);
                let all = added.lines().find_map(|line| line.strip_prefix("ETCD_INITIAL_CLUSTER="));
                command.args(["--initial-cluster", all.expect("the members").trim_matches('"')]);
                command.arg("--initial-cluster-state=existing");
            }
            command
        };
        Server::start(3, command, |server| answers(server.port(), "/health"))
    }

    /// Where the first member listens for clients.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.members[0].port()).into()
    }

    /// The store URL, with every member.
    pub fn url(&self) -> String {
        let members = self.members.iter().map(|member| format!("127.0.0.1:{}", member.port()));
        format!("etcd://{}/test?", members.collect::<Vec<_>>().join(","))
    }

    /// A store URL that reaches a member through a proxy at `address`.
    pub fn url_via(address: SocketAddr) -> String {
        format!("etcd://{address}/test?")
    }

    /// What `etcdctl` prints for these arguments, on the first member.
    pub fn ctl(&self, arguments: &[&str]) -> String {
        let mut command = Command::new(program("more/bin/etcdctl"));
        command.args(["--command-timeout=60s", "--endpoints", &self.address().to_string()]);
        output(command.args(arguments)).unwrap_or_else(|why| panic!("{arguments:?}: {why}"))
    }
}
