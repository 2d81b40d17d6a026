//! The part of a store in which a benchmark runs.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use leasehold::Locker;
use leasehold::store::{Severity, Store};
use leasehold::stores::{self, Prefixed};
use tokio::time::timeout;

use crate::meter::{Meter, Metered};
use crate::{Error, Requests};

const DIAGNOSIS: Duration = Duration::from_secs(20);

/// The keys of one store under a random prefix. They include a floor, so no real lock's record or
/// token is ever touched.
pub struct Site {
    pub(crate) url: String,
    prefix: String,
    meter: Arc<Meter>,
    store: Arc<Prefixed>,
    /// What tables call it; at first, the URL without its credentials and options.
    pub label: String,
}

impl Site {
    /// Checks `url`, and makes no request.
    pub async fn open(url: &str) -> Result<Self, Error> {
        let prefix = format!("bench-{:08x}.", rand::random::<u32>());
        let meter = Arc::default();
        let store = connect(url, &prefix, &meter).await?;
        Ok(Self { url: url.trim().to_owned(), prefix, meter, store, label: without_secrets(url) })
    }

    /// The URL's scheme, in lower case.
    pub fn scheme(&self) -> String {
        self.url.split(':').next().unwrap_or_default().to_ascii_lowercase()
    }

    /// Where its keys are, as the store's own tools would name them.
    pub fn place(&self) -> String {
        self.store.locate("*")
    }

    /// The requests made here so far.
    pub fn requests(&self) -> Requests {
        self.meter.reading()
    }

    pub(crate) fn meter(&self) -> Arc<Meter> {
        Arc::clone(&self.meter)
    }

    /// A `Locker` that remembers nothing and has connections of its own, as a new process would.
    pub async fn locker(&self) -> Result<Locker, Error> {
        Ok(Locker::builder().build(self.connect().await?)?)
    }

    /// The same keys, over connections of their own.
    pub async fn connect(&self) -> Result<Arc<dyn Store>, Error> {
        if self.scheme() == "memory" {
            return Ok(self.shared());
        }
        Ok(connect(&self.url, &self.prefix, &self.meter).await?)
    }

    /// The same keys, over this site's connections.
    pub fn shared(&self) -> Arc<dyn Store> {
        self.store.clone()
    }

    /// The topics on which `doctor` finds the store's settings at risk.
    pub(crate) async fn risks(&self) -> Vec<String> {
        let Ok(store) = stores::open(&self.url).await else { return Vec::new() };
        let findings = timeout(DIAGNOSIS, store.diagnose()).await.unwrap_or_default();
        let risks = findings.into_iter().filter(|finding| finding.severity == Severity::Risk);
        risks.map(|finding| finding.topic).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Deletes every key. These names are never used again, so no token has to outlive them.
    pub async fn clean(&self) -> Result<(), Error> {
        Ok(self.store.clear().await?)
    }
}

impl fmt::Debug for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Site").field(&self.place()).finish()
    }
}

async fn connect(url: &str, prefix: &str, meter: &Arc<Meter>) -> Result<Arc<Prefixed>, Error> {
    let metered = Metered { store: stores::open(url).await?, meter: Arc::clone(meter) };
    Ok(Arc::new(Prefixed::new(Arc::new(metered), prefix)))
}

/// `url` has been opened, so a `?` in it can only begin its options.
fn without_secrets(url: &str) -> String {
    let url = url.trim().split('?').next().unwrap_or_default();
    match url.split_once("://") {
        Some((scheme, rest)) if !rest.starts_with('/') => {
            format!("{scheme}://{}", rest.rsplit('@').next().unwrap_or_default())
        }
        _ => url.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_label_has_no_credentials_or_options() {
        for (url, label) in [
            ("redis://me:p@ss@host:1/0?sentinel_password=x", "redis://host:1/0"),
            (" s3://key:secret@bucket/prefix\n", "s3://bucket/prefix"),
            ("file:///home/a@b", "file:///home/a@b"),
            ("local", "local"),
        ] {
            assert_eq!(super::without_secrets(url), label);
        }
    }
}
