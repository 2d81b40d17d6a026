//! From a URL's scheme to the store that it stands for.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::url::{StoreUrl, is_scheme};
use super::{FileStore, MemoryStore, OpenError};
use crate::store::Store;

type Opened = Result<Arc<dyn Store>, OpenError>;
type Opener = Arc<dyn Fn(String) -> BoxFuture<'static, Opened> + Send + Sync>;

/// Each kind of store, by the name of its cargo feature if it has one, with its schemes.
const KINDS: [(&str, &str); 11] = [
    ("azure", "az"),
    ("dynamodb", "dynamodb"),
    ("etcd", "etcd etcds"),
    ("file", "file"),
    ("gcs", "gs"),
    ("kubernetes", "k8s"),
    ("memory", "memory"),
    ("mongodb", "mongodb mongodb+srv"),
    ("postgres", "postgres postgresql"),
    ("redis", "redis rediss redis+cluster rediss+cluster redis+sentinel rediss+sentinel"),
    ("s3", "s3"),
];

/// Opens the store that `url` names.
///
/// | URL | cargo feature |
/// |---|---|
/// | `memory://` | |
/// | `file:///var/lib/locks`, or `local` for a directory of this user's | |
/// | `redis://host`, `rediss://`, `redis+cluster://`, `redis+sentinel://` | `redis` |
/// | `postgres://host/database`, `postgresql://` | `postgres` |
/// | `mongodb://host/database`, `mongodb+srv://` | `mongodb` |
/// | `etcd://host/prefix`, `etcds://` | `etcd` |
/// | `k8s://namespace/prefix` | `kubernetes` |
/// | `s3://bucket/prefix` | `s3` |
/// | `dynamodb://table/prefix` | `dynamodb` |
/// | `gs://bucket/prefix` | `gcs` |
/// | `az://container/prefix` | `azure` |
///
/// An application can [`register`] more. This only checks the URL. A store connects when it is first
/// used.
///
/// # Cancel safety
///
/// Safe to cancel: no request is made to the store.
pub async fn open(url: &str) -> Result<Arc<dyn Store>, OpenError> {
    let url = url.trim();
    if url.eq_ignore_ascii_case("local") {
        return Ok(Arc::new(FileStore::local()?));
    }
    let scheme = url.split_once("://").unwrap_or_default().0.to_ascii_lowercase();
    let opener = registered().get(&scheme).cloned();
    if let Some(opener) = opener {
        return opener(url.to_owned()).await;
    }
    let url = StoreUrl::parse(url)?;
    let has_scheme = |(_, schemes): &(_, &str)| schemes.split(' ').any(|it| it == scheme);
    let (kind, _) = KINDS.into_iter().find(has_scheme).ok_or_else(|| unknown(&scheme))?;
    Ok(match kind {
        #[cfg(feature = "azure")]
        "azure" => Arc::new(super::azure::AzureStore::from_url(&url)?),
        #[cfg(feature = "dynamodb")]
        "dynamodb" => Arc::new(Box::pin(super::DynamoDbStore::from_url(&url)).await?),
        #[cfg(feature = "etcd")]
        "etcd" => Arc::new(super::etcd::EtcdStore::from_url(&url)?),
        "file" => Arc::new(FileStore::from_url(&url)?),
        #[cfg(feature = "gcs")]
        "gcs" => Arc::new(super::GcsStore::from_url(&url)?),
        #[cfg(feature = "kubernetes")]
        "kubernetes" => Arc::new(Box::pin(super::kubernetes::LeaseStore::from_url(&url)).await?),
        "memory" => Arc::new(MemoryStore::from_url(&url)?),
        #[cfg(feature = "mongodb")]
        "mongodb" => Arc::new(super::MongoStore::from_url(&url)?),
        #[cfg(feature = "postgres")]
        "postgres" => Arc::new(super::postgres::PostgresStore::from_url(&url)?),
        #[cfg(feature = "redis")]
        "redis" => Arc::new(super::RedisStore::from_url(&url)?),
        #[cfg(feature = "s3")]
        "s3" => Arc::new(Box::pin(super::S3Store::from_url(&url)).await?),
        _ => {
            let message =
                format!("{scheme}:// stores need the `{kind}` cargo feature of leasehold");
            return Err(OpenError::new(message));
        }
    })
}

/// Adds a URL scheme for a store of your own. In this process, [`open`] and `Locker::connect` then
/// pass each URL of that scheme to `opener`.
///
/// The scheme may be one of leasehold's own, which it then replaces. So a program keeps working if a later
/// release adds the same scheme. It fails if the scheme has already been registered, or is not made of
/// letters, digits, `+` and `-`.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use leasehold::stores::{self, MemoryStore, OpenError};
///
/// stores::register("scratch", |url| async move {
///     match url.split_once("://") {
///         Some((_, "")) => Ok(MemoryStore::new()),
///         _ => Err(OpenError::new("scratch:// takes no name")),
///     }
/// })?;
/// let locks = leasehold::Locker::connect("scratch://").await?;
/// # locks.lock("a").await?.release().await?;
/// # Ok(())
/// # }
/// ```
pub fn register<S, F>(
    scheme: &str,
    opener: impl Fn(String) -> F + Send + Sync + 'static,
) -> Result<(), OpenError>
where
    S: Store,
    F: Future<Output = Result<S, OpenError>> + Send + 'static,
{
    let scheme = scheme.trim().trim_end_matches("://").to_ascii_lowercase();
    if scheme.is_empty() || !is_scheme(&scheme) {
        let message =
            format!("a scheme is made of letters, digits, `+` and `-`, unlike {scheme:?}");
        return Err(OpenError::new(message));
    }
    let mut registered = registered();
    if registered.contains_key(&scheme) {
        return Err(OpenError::new(format!("{scheme}:// has already been registered")));
    }
    let share = |opened: Result<S, OpenError>| -> Opened { Ok(Arc::new(opened?)) };
    registered.insert(scheme, Arc::new(move |url| opener(url).map(share).boxed()));
    Ok(())
}

fn registered() -> MutexGuard<'static, BTreeMap<String, Opener>> {
    static REGISTERED: Mutex<BTreeMap<String, Opener>> = Mutex::new(BTreeMap::new());
    REGISTERED.lock().unwrap_or_else(PoisonError::into_inner)
}

fn unknown(scheme: &str) -> OpenError {
    let registered = registered();
    let usual = KINDS.iter().filter_map(|(_, schemes)| schemes.split(' ').next());
    let known: Vec<_> = usual.chain(registered.keys().map(String::as_str)).collect();
    OpenError::new(format!("unknown kind of store `{scheme}://`; use one of {}", known.join(", ")))
}
