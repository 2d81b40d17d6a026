//! What is measured: leasehold, and the baselines beside it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use leasehold::Locker;
use leasehold::store::{Failure, Store, StoreError, Version, Written};
use serde::{Serialize, Serializer};

use crate::{Error, Site, Workload};

/// How long a bare request may take, and how often it is sent before its failure ends the run.
const PATIENCE: Duration = Duration::from_secs(10);
const ATTEMPTS: u32 = 4;

/// A way to take and release a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    /// A `Locker` on its default settings.
    Leasehold,
    /// Two conditional writes of a few bytes, with no lock. No lock of this design can be faster.
    BareWrites,
    /// The rslock crate, retrying every 5 ms.
    #[cfg(feature = "rslock")]
    Rslock,
}

impl Subject {
    /// Those that can run `workload` on `site`.
    pub fn all(site: &Site, workload: Workload) -> Vec<Self> {
        let mut all = vec![Self::Leasehold];
        all.extend((!workload.shares_a_name()).then_some(Self::BareWrites));
        #[cfg(feature = "rslock")]
        all.extend((site.scheme() == "redis" && workload.is_usual()).then_some(Self::Rslock));
        let _ = site;
        all
    }

    /// Its name in tables and JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Leasehold => "leasehold",
            Self::BareWrites => "bare-writes",
            #[cfg(feature = "rslock")]
            Self::Rslock => "rslock",
        }
    }

    /// Whether its requests pass the store boundary, where they are counted.
    pub(crate) fn is_metered(self) -> bool {
        matches!(self, Self::Leasehold | Self::BareWrites)
    }

    /// A client with connections of its own, unless it is one of a crowd.
    pub(crate) async fn connect(self, site: &Site, workload: Workload) -> Result<Client, Error> {
        Ok(match self {
            Self::Leasehold if workload == Workload::Crowd => {
                Client::Leasehold(Locker::builder().build(site.shared())?)
            }
            Self::Leasehold if workload == Workload::EphemeralNames => {
                Client::Leasehold(Locker::builder().ephemeral().build(site.connect().await?)?)
            }
            Self::Leasehold => Client::Leasehold(site.locker().await?),
            Self::BareWrites => Client::Bare(Bare::new(site.connect().await?)),
            #[cfg(feature = "rslock")]
            Self::Rslock => Client::Rslock(crate::rslock::Rslock::new(site)?),
        })
    }
}

impl Serialize for Subject {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// One task's end of a subject. Clones share their connections.
#[derive(Clone)]
pub(crate) enum Client {
    Leasehold(Locker),
    Bare(Bare),
    #[cfg(feature = "rslock")]
    Rslock(crate::rslock::Rslock),
}

impl Client {
    /// Takes `name`, holds it and releases it. Returns when it was granted.
    pub(crate) async fn cycle(&mut self, name: &str, hold: Duration) -> Result<Instant, Error> {
        match self {
            Self::Leasehold(locker) => {
                let guard = locker.lock(name).acquire().await?;
                let granted = hold_for(hold).await;
                guard.release().await?;
                Ok(granted)
            }
            Self::Bare(bare) => {
                bare.write(name).await?;
                let granted = hold_for(hold).await;
                bare.write(name).await?;
                Ok(granted)
            }
            #[cfg(feature = "rslock")]
            Self::Rslock(rslock) => rslock.cycle(name, hold).await,
        }
    }

    pub(crate) async fn close(&self) {
        if let Self::Leasehold(locker) = self {
            locker.close().await;
        }
    }
}

/// Returns when it began.
pub(crate) async fn hold_for(time: Duration) -> Instant {
    let began = Instant::now();
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
    began
}

#[derive(Clone)]
pub(crate) struct Bare {
    store: Arc<dyn Store>,
    /// The key last written, and its version.
    key: String,
    version: Option<Version>,
    writes: u64,
}

impl Bare {
    fn new(store: Arc<dyn Store>) -> Self {
        Self { store, key: String::new(), version: None, writes: 0 }
    }

    async fn write(&mut self, key: &str) -> Result<(), Error> {
        if self.key != key {
            (self.key, self.version) = (key.to_owned(), None);
        }
        for _ in 0..ATTEMPTS {
            if self.version.is_some() {
                hold_for(self.store.limits().write_interval).await;
            }
            self.writes += 1;
            let body = format!(r#"{{"write":{}}}"#, self.writes);
            match in_time(self.store.write(key, body.into(), self.version.as_ref())).await {
                Ok(Written::Applied(version)) => {
                    self.version = Some(version);
                    return Ok(());
                }
                Err(error) if error.failure() == Failure::Rejected => return Err(error.into()),
                _ => {}
            }
            self.version = in_time(self.store.read(key)).await?.map(|object| object.version);
        }
        Err(Error::Failed(format!("writes to {} keep failing", self.store.locate(key))))
    }
}

async fn in_time<T>(request: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
    let silent = |_| Err(StoreError::new(Failure::Unknown, "the store is not answering"));
    tokio::time::timeout(PATIENCE, request).await.unwrap_or_else(silent)
}
