//! What the tests of leasehold run against.

#[cfg(feature = "http")]
mod gcs;
#[cfg(feature = "http")]
mod http;
mod listener;
#[cfg(feature = "mongodb")]
mod mongo;
mod proxy;
mod redis;
mod s3;
mod server;

#[cfg(feature = "http")]
pub use gcs::GcsFake;
#[cfg(feature = "http")]
pub use http::NotFoundServer;
pub use listener::ClosedPort;
#[cfg(feature = "mongodb")]
pub use mongo::Mongo;
#[cfg(feature = "http")]
pub use proxy::Vendor;
pub use proxy::{Fault, Proxy};
pub use redis::{Redis, RedisCluster, RedisSentinel};
pub use s3::S3Server;
pub use server::{PATIENCE, Server, program, wait_until};
