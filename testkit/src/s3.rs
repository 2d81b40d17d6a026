//! Two servers that speak S3.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Command;

use crate::tools::answers;
use crate::{Server, program};

/// MinIO or SeaweedFS, with a user and no bucket yet.
#[derive(Debug)]
pub struct S3Server {
    /// The process, to kill or restart.
    pub server: Server,
}

impl S3Server {
    /// The bucket in [`S3Server::url`], which the first request creates.
    pub const BUCKET: &str = "locks";
    /// The user's access key.
    pub const ACCESS_KEY: &str = "testkey";
    /// The user's secret key.
    pub const SECRET_KEY: &str = "testsecret123";

    /// The access key of a user of SeaweedFS who has the same secret key and may only read.
    pub const READER_KEY: &str = "testreader";

    /// MinIO, which is quick under contention but ignores the condition on a delete.
    pub fn minio() -> Self {
        let command = |dir: &Path, ports: &[u16]| {
            let mut command = Command::new(program("main/bin/minio"));
            command.env("MINIO_ROOT_USER", Self::ACCESS_KEY);
            command.env("MINIO_ROOT_PASSWORD", Self::SECRET_KEY);
            command.env("MINIO_UPDATE", "off").env("MINIO_BROWSER", "off");
            command.args(["server", "--quiet", "--address", &format!("127.0.0.1:{}", ports[0])]);
            command.arg("--certs-dir").arg(dir.join("certs")).arg(dir.join("data"));
            command
        };
        let ready = |server: &Server| answers(server.port(), "/minio/health/cluster");
        Self { server: Server::start(1, command, ready) }
    }

    /// SeaweedFS, which honours every condition but is slow under contention.
    pub fn seaweedfs() -> Self {
        const FLAGS: &str = "server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -filer -s3 \
            -master.telemetry=false -master.peers=none -master.volumeSizeLimitMB=64 \
            -volume.max=100 -volume.preStopSeconds=0 -s3.port.iceberg=0 \
            -filer.localSocket=filer.sock -s3.localSocket=s3.sock -s3.config=users.json";
        let command = |dir: &Path, ports: &[u16]| {
            let admin = user(Self::ACCESS_KEY, r#""Admin","Read","Write","List""#);
            let reader = user(Self::READER_KEY, r#""Read""#);
            let users = format!(r#"{{"identities":[{admin},{reader}]}}"#);
            std::fs::write(dir.join("users.json"), users).expect("a configuration file");
            let mut command = Command::new(program("main/bin/weed"));
            command.args(FLAGS.split_whitespace());
            for (part, port) in ["s3", "master", "volume", "filer"].iter().zip(ports) {
                command.arg(format!("-{part}.port={port}"));
            }
            command
        };
        // The master assigns a file only once a volume server has joined.
        let ready = |server: &Server| {
            answers(server.port(), "/healthz") && answers(server.ports()[1], "/dir/assign")
        };
        Self { server: Server::start(4, command, ready) }
    }

    /// Where the S3 API listens.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.server.port()).into()
    }

    /// A complete store URL, with keys, endpoint and region, so that nothing is looked up.
    pub fn url(&self) -> String {
        Self::url_via(self.address())
    }

    /// A complete store URL that reaches the server through a proxy at `address`.
    pub fn url_via(address: SocketAddr) -> String {
        let (key, secret, bucket) = (Self::ACCESS_KEY, Self::SECRET_KEY, Self::BUCKET);
        format!(
            "s3://{key}:{secret}@{bucket}/test?endpoint=http://{address}\
             &region=us-east-1&create_bucket=true"
        )
    }

    /// What a child process needs to reach this server by a bare `s3://bucket/prefix`.
    pub fn env(&self) -> [(&'static str, String); 7] {
        let absent = || self.server.dir().join("absent").display().to_string();
        [
            ("AWS_ACCESS_KEY_ID", Self::ACCESS_KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", Self::SECRET_KEY.into()),
            ("AWS_ENDPOINT_URL", format!("http://{}", self.address())),
            ("AWS_REGION", "us-east-1".into()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            ("AWS_CONFIG_FILE", absent()),
            ("AWS_SHARED_CREDENTIALS_FILE", absent()),
        ]
    }
}

/// An entry of SeaweedFS's list of users.
fn user(key: &str, actions: &str) -> String {
    let keys = format!(r#"{{"accessKey":"{key}","secretKey":"{}"}}"#, S3Server::SECRET_KEY);
    format!(r#"{{"name":"{key}","credentials":[{keys}],"actions":[{actions}]}}"#)
}
