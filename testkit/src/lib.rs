//! What the tests of leasehold run against.

mod emulators;
mod etcd;
#[cfg(feature = "http")]
mod gcs;
#[cfg(feature = "http")]
mod http;
mod kubernetes;
mod listener;
#[cfg(feature = "mongodb")]
mod mongo;
mod postgres;
mod proxy;
mod redis;
mod s3;
mod server;
mod tools;

pub use emulators::{Azurite, Dynalite};
pub use etcd::Etcd;
#[cfg(feature = "http")]
pub use gcs::GcsFake;
#[cfg(feature = "http")]
pub use http::FakeServer;
pub use kubernetes::Kubernetes;
pub use listener::ClosedPort;
#[cfg(feature = "mongodb")]
pub use mongo::Mongo;
pub use postgres::Postgres;
#[cfg(feature = "http")]
pub use proxy::Vendor;
pub use proxy::{Fault, Proxy};
pub use redis::{Redis, RedisCluster, RedisSentinel};
pub use s3::S3Server;
pub use server::{PATIENCE, Server, program, wait_until};
