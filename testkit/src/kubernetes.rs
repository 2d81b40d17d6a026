//! A real Kubernetes API server, on an etcd of its own, with no nodes.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::tools::{answers, issue_certificate, openssl, output};
use crate::{Etcd, Server, program};

const ADMIN: &str = "admin-token";

/// An API server with the namespace `locks`.
#[derive(Debug)]
pub struct Kubernetes {
    /// The process. Its directory has `ca.pem`.
    pub server: Server,
    _etcd: Etcd,
}

impl Kubernetes {
    /// Starts it, which takes some seconds.
    pub fn start() -> Self {
        const FLAGS: &str = "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
            --endpoint-reconciler-type=none --tls-cert-file=cert.pem --tls-private-key-file=key.pem \
            --token-auth-file=tokens.csv --authorization-mode=RBAC --cert-dir=. \
            --service-cluster-ip-range=10.0.0.0/24 --service-account-issuer=https://localhost \
            --service-account-key-file=sa.key --service-account-signing-key-file=sa.key";
        let etcd = Etcd::start();
        let command = |dir: &Path, ports: &[u16]| {
            issue_certificate(dir);
            openssl(dir, "genrsa -out sa.key 2048");
            fs::write(dir.join("tokens.csv"), format!("{ADMIN},admin,1,system:masters\n"))
                .expect("a list of tokens");
            kubeconfig(dir, ports[0], "admin", &format!("token: {ADMIN}"));
            let mut command = Command::new(program("more/bin/kube-apiserver"));
            command.args(FLAGS.split_whitespace()).arg(format!("--secure-port={}", ports[0]));
            command.arg(format!("--etcd-servers=http://{}", etcd.address()));
            command
        };
        let ready = |server: &Server| {
            server.listens()
                && output(kubectl(server.dir()).args(["get", "--raw", "/readyz"])).is_ok()
        };
        let cluster = Self { server: Server::start(1, command, ready), _etcd: etcd };
        cluster.kubectl("create namespace locks");
        cluster
    }

    /// The store URL of an administrator.
    pub fn url(&self) -> String {
        format!("k8s://locks/test?kubeconfig={}", self.server.dir().join("admin.yaml").display())
    }

    /// Writes a kubeconfig whose user has these fields, such as `token: abc`, and returns its path.
    pub fn kubeconfig(&self, name: &str, user: &str) -> PathBuf {
        kubeconfig(self.server.dir(), self.server.port(), name, user)
    }

    /// `kubectl proxy`, which serves the API as an administrator, over plain HTTP.
    pub fn plain(&self) -> (Server, SocketAddr) {
        let command = |_: &Path, ports: &[u16]| {
            let mut command = kubectl(self.server.dir());
            command.args(["proxy", "--address=127.0.0.1", &format!("--port={}", ports[0])]);
            command
        };
        let proxy = Server::start(1, command, |server| answers(server.port(), "/readyz"));
        let address = (Ipv4Addr::LOCALHOST, proxy.port()).into();
        (proxy, address)
    }

    /// A store URL that reaches the API over plain HTTP at `address`.
    pub fn url_via(address: SocketAddr) -> String {
        format!("k8s://locks/test?endpoint=http://{address}")
    }

    /// What `kubectl` prints for these words, as an administrator in the namespace `locks`.
    pub fn kubectl(&self, words: &str) -> String {
        let printed = output(kubectl(self.server.dir()).args(words.split_whitespace()));
        printed.unwrap_or_else(|why| panic!("{words}: {why}"))
    }
}

fn kubectl(dir: &Path) -> Command {
    let mut command = Command::new(program("more/bin/kubectl"));
    command.env_clear().current_dir(dir).env("HOME", dir).env("KUBECONFIG", dir.join("admin.yaml"));
    command
}

fn kubeconfig(dir: &Path, port: u16, name: &str, user: &str) -> PathBuf {
    let text = format!(
        "apiVersion: v1\nkind: Config\ncurrent-context: test\n\
         clusters: [{{ name: c, cluster: {{ server: 'https://127.0.0.1:{port}', certificate-authority: ca.pem }} }}]\n\
         contexts: [{{ name: test, context: {{ cluster: c, user: u, namespace: locks }} }}]\n\
         users: [{{ name: u, user: {{ {user} }} }}]\n"
    );
    let path = dir.join(name).with_extension("yaml");
    fs::write(&path, text).expect("a kubeconfig");
    path
}
