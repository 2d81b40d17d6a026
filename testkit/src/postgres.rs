//! PostgreSQL, its replicas, and pgbouncer.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::tools::{issue_certificate, output};
use crate::{Server, program};

const NOBODY: u32 = 65534;

/// A server that trusts the user `postgres`, asks others for a password, and offers TLS.
#[derive(Debug)]
pub struct Postgres {
    /// The process, to kill. Its directory has its socket and `ca.pem`.
    pub server: Server,
}

impl Postgres {
    /// A primary with these settings, such as `fsync=off`.
    pub fn with(settings: &[&str]) -> Self {
        Self::launch(settings, |dir| {
            let mut initdb = unprivileged("more/bin/initdb", dir);
            output(initdb.args([
                "-D",
                "data",
                "-U",
                "postgres",
                "-E",
                "UTF8",
                "--no-locale",
                "-N",
            ]))
            .expect("initdb works");
            let rules = "local all all trust\nhost all,replication postgres 127.0.0.1/32 trust\n\
                         host all all 127.0.0.1/32 scram-sha-256\n";
            fs::write(dir.join("data/pg_hba.conf"), rules).expect("the rules are written");
        })
    }

    /// A primary on its default settings.
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// A streaming replica of this server.
    pub fn replica(&self) -> Self {
        Self::launch(&[], |dir| {
            let mut backup = unprivileged("more/bin/pg_basebackup", dir);
            output(backup.args(["-d", &self.url(), "-D", "data", "-R", "-c", "fast", "-N"]))
                .expect("the backup works");
        })
    }

    fn launch(settings: &[&str], make_data: impl Fn(&Path)) -> Self {
        let command = |dir: &Path, ports: &[u16]| {
            issue_certificate(dir);
            make_data(dir);
            let mut command = unprivileged("more/bin/postgres", dir);
            command
                .args(["-D", "data", "-h", "127.0.0.1", "-p", &ports[0].to_string(), "-k"])
                .arg(dir);
            let tls = ["ssl=on", "ssl_cert_file=../cert.pem", "ssl_key_file=../key.pem"];
            // A killed server would leave the other kinds of shared memory behind.
            let memory = ["shared_buffers=16MB", "dynamic_shared_memory_type=mmap"];
            command.args(tls.iter().chain(&memory).chain(settings).flat_map(|it| ["-c", it]));
            command
        };
        Self { server: Server::start(1, command, |server| psql(server.port(), "SELECT 1").is_ok()) }
    }

    /// pgbouncer in transaction mode before this server, with fewer connections than it will have clients.
    pub fn pooler(&self) -> Server {
        let command = |dir: &Path, ports: &[u16]| {
            let config = format!(
                "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr=127.0.0.1\n\
                 listen_port={}\nunix_socket_dir=\nauth_type=trust\nauth_file=users\n\
                 pool_mode=transaction\ndefault_pool_size=3\n",
                self.server.port(),
                ports[0]
            );
            fs::write(dir.join("pooler.ini"), config).expect("a configuration file");
            fs::write(dir.join("users"), r#""postgres" """#).expect("a list of users");
            let mut command = unprivileged("pooler/pgbouncer", dir);
            command.env("LD_LIBRARY_PATH", program("pooler")).arg("pooler.ini");
            command
        };
        Server::start(1, command, Server::listens)
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.server.port()).into()
    }

    /// The store URL, without TLS.
    pub fn url(&self) -> String {
        Self::url_via(self.address())
    }

    /// A store URL that reaches the server through a proxy or a pooler at `address`.
    pub fn url_via(address: SocketAddr) -> String {
        format!("postgres://postgres@{address}/postgres?sslmode=disable")
    }

    /// The rows that these statements give, one on a line.
    pub fn sql(&self, statements: &str) -> String {
        psql(self.server.port(), statements).unwrap_or_else(|why| panic!("{statements}: {why}"))
    }
}

fn psql(port: u16, statements: &str) -> Result<String, String> {
    let url = Postgres::url_via((Ipv4Addr::LOCALHOST, port).into());
    output(Command::new(program("more/bin/psql")).args(["-XAtq", "-d", &url, "-c", statements]))
}

/// Neither PostgreSQL nor pgbouncer runs as root, so root lends them `dir` under another user.
fn unprivileged(path: &str, dir: &Path) -> Command {
    let mut command = Command::new(program(path));
    command.current_dir(dir).env_clear();
    if matches!(fs::metadata(dir).expect("the directory is there").uid(), 0 | NOBODY) {
        let files = fs::read_dir(dir).expect("a listing").flatten().map(|file| file.path());
        for path in files.chain([dir.to_owned()]) {
            chown(path, Some(NOBODY), Some(NOBODY)).expect("the owner changes");
        }
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}
