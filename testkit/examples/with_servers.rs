//! Runs a command while Redis, MinIO and MongoDB are up on loopback, and stops them afterwards. The
//! command finds them in `REDIS_URL`, `MINIO_URL` and `MONGODB_URL`.

use std::process::{Command, ExitCode};

use leasehold_testkit::{Mongo, Redis, S3Server};

fn main() -> std::io::Result<ExitCode> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let Some((program, arguments)) = arguments.split_first() else {
        eprintln!("usage: with_servers COMMAND [ARGUMENT...]");
        return Ok(ExitCode::from(2));
    };
    let (redis, minio, mongo) = (Redis::start(), S3Server::minio(), Mongo::standalone());
    let urls =
        [("REDIS_URL", redis.url()), ("MINIO_URL", minio.url()), ("MONGODB_URL", mongo.url())];
    let status = Command::new(program).args(arguments).envs(urls).envs(minio.env()).status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
