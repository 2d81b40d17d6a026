//! Runs a command while a server of each kind is up on loopback, and stops them afterwards. The command
//! finds their store URLs in `STORES`, with spaces between.

use std::process::{Command, ExitCode};

use leasehold_testkit::{Azurite, Dynalite, Etcd, Kubernetes, Mongo, Postgres, Redis, S3Server};

fn main() -> std::io::Result<ExitCode> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let Some((program, arguments)) = arguments.split_first() else {
        eprintln!("usage: with_servers COMMAND [ARGUMENT...]");
        return Ok(ExitCode::from(2));
    };
    let (redis, minio, mongo) = (Redis::start(), S3Server::minio(), Mongo::standalone());
    let (postgres, kubernetes, etcd) = (Postgres::start(), Kubernetes::start(), Etcd::start());
    let (dynalite, azurite) = (Dynalite::start(), Azurite::start());
    let urls = [
        redis.url(),
        minio.url(),
        mongo.url(),
        postgres.url(),
        kubernetes.url(),
        dynalite.url(),
        azurite.url(),
        etcd.url(),
    ];
    let mut command = Command::new(program);
    let status =
        command.args(arguments).env("STORES", urls.join(" ")).envs(minio.env()).status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
