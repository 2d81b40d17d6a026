//! What the tests of leasehold run against.

#[cfg(feature = "mongodb")]
mod mongo;
mod redis;
mod server;

#[cfg(feature = "mongodb")]
pub use mongo::Mongo;
pub use redis::{Redis, RedisCluster, RedisSentinel};
pub use server::{PATIENCE, Server, program, wait_until};
