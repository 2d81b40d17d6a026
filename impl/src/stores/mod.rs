//! The stores that ship with leasehold, and the URLs that open them.
#![cfg_attr(
    not(all(
        feature = "azure",
        feature = "dynamodb",
        feature = "etcd",
        feature = "gcs",
        feature = "kubernetes",
        feature = "mongodb",
        feature = "postgres",
        feature = "redis",
        feature = "s3"
    )),
    allow(dead_code, reason = "which shared parts are used depends on the stores that are built")
)]

#[cfg(feature = "azure")]
mod azure;
#[cfg(feature = "dynamodb")]
mod dynamodb;
#[cfg(feature = "etcd")]
mod etcd;
mod file;
#[cfg(feature = "gcs")]
mod gcs;
#[cfg(feature = "kubernetes")]
mod kubernetes;
mod memory;
#[cfg(feature = "mongodb")]
mod mongodb;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "s3")]
mod s3;

// What they share.
#[cfg(feature = "_aws")]
mod aws;
mod bucket;
mod cached;
mod content;
mod credentials;
mod errors;
mod examine;
mod feed;
mod hint;
#[cfg(feature = "_http")]
mod http;
mod prefixed;
mod schemes;
#[cfg(feature = "_tls")]
mod tls;
mod url;
mod watchers;

#[cfg(feature = "dynamodb")]
pub use self::dynamodb::DynamoDbStore;
pub use self::file::FileStore;
#[cfg(feature = "gcs")]
pub use self::gcs::GcsStore;
pub use self::memory::MemoryStore;
#[cfg(feature = "mongodb")]
pub use self::mongodb::MongoStore;
#[doc(hidden)]
pub use self::prefixed::Prefixed;
#[cfg(feature = "redis")]
pub use self::redis::RedisStore;
#[cfg(feature = "s3")]
pub use self::s3::S3Store;
pub use self::schemes::{open, register};
pub use self::url::OpenError;
