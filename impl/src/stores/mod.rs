//! The stores that ship with leasehold.

#[cfg(any(feature = "gcs", feature = "s3"))]
mod bucket;
#[cfg(any(feature = "gcs", feature = "mongodb", feature = "redis", feature = "s3"))]
#[allow(dead_code, reason = "which parts are used depends on the stores that are built")]
mod cached;
mod content;
#[cfg(any(feature = "gcs", feature = "s3"))]
mod credentials;
#[cfg(any(feature = "mongodb", feature = "s3"))]
mod examine;
#[cfg(any(feature = "mongodb", feature = "redis"))]
mod feed;
mod file;
#[cfg(feature = "gcs")]
mod gcs;
mod memory;
#[cfg(feature = "mongodb")]
mod mongodb;
mod prefixed;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "s3")]
mod s3;
mod url;
mod watchers;

use std::sync::Arc;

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
pub use self::url::OpenError;
use self::url::StoreUrl;
use crate::store::Store;

/// Opens the store that `url` names.
///
/// | URL | cargo feature |
/// |---|---|
/// | `memory://` | |
/// | `file:///var/lib/locks`, or `local` for a directory of this user's | |
/// | `redis://host`, `rediss://`, `redis+cluster://`, `redis+sentinel://` | `redis` |
/// | `mongodb://host/database`, `mongodb+srv://` | `mongodb` |
/// | `s3://bucket/prefix` | `s3` |
/// | `gs://bucket/prefix` | `gcs` |
///
/// This only checks the URL. A store connects when it is first used.
///
/// # Cancel safety
///
/// Safe to cancel: no request is made to the store.
pub async fn open(url: &str) -> Result<Arc<dyn Store>, OpenError> {
    if url.trim().eq_ignore_ascii_case("local") {
        return Ok(Arc::new(FileStore::local()?));
    }
    let url = StoreUrl::parse(url)?;
    match url.scheme.as_str() {
        "memory" => Ok(Arc::new(MemoryStore::from_url(&url)?)),
        "file" => Ok(Arc::new(FileStore::from_url(&url)?)),
        #[cfg(feature = "mongodb")]
        "mongodb" | "mongodb+srv" => Ok(Arc::new(MongoStore::from_url(&url)?)),
        #[cfg(feature = "redis")]
        "redis" | "rediss" | "redis+cluster" | "rediss+cluster" | "redis+sentinel"
        | "rediss+sentinel" => Ok(Arc::new(RedisStore::from_url(&url)?)),
        #[cfg(feature = "s3")]
        "s3" => Ok(Arc::new(Box::pin(S3Store::from_url(&url)).await?)),
        #[cfg(feature = "gcs")]
        "gs" => Ok(Arc::new(GcsStore::from_url(&url)?)),
        scheme => Err(unsupported(scheme)),
    }
}

fn unsupported(scheme: &str) -> OpenError {
    let feature = match scheme {
        "redis" | "rediss" | "redis+cluster" | "rediss+cluster" | "redis+sentinel"
        | "rediss+sentinel" => "redis",
        "mongodb" | "mongodb+srv" => "mongodb",
        "s3" => "s3",
        "gs" => "gcs",
        _ => {
            return OpenError::new(format!(
                "unknown kind of store `{scheme}://`; use file, memory, redis, rediss, \
                 redis+cluster, redis+sentinel, mongodb, mongodb+srv, s3 or gs"
            ));
        }
    };
    OpenError::new(format!("{scheme}:// stores need the `{feature}` cargo feature of leasehold"))
}
