//! Finds out, on a scratch key, which conditions a store really enforces.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::{BoxFuture, Either, select};

use super::{Deleted, Failure, Store, StoreError, Version, Written};

/// How long to wait after each "slow down" in a row. A server may limit writes to a key without the
/// store knowing, and starting again on a new key would only meet the same limit.
const THROTTLE_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(2)];

/// What a store was seen to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Probe {
    /// A second create and a stale write were refused, and the good writes applied.
    pub(crate) conditions: bool,
    /// A stale delete and a versioned write to a missing key were both refused.
    pub(crate) safe_deletes: bool,
}

/// Probes `store` in seven requests, and removes the key where the store allows it.
///
/// `pause` keeps to the store's write interval, and waits out a limit that the store did not declare.
/// One write a second then makes the probe take up to seven seconds. It also times each request against
/// `timeout`, if there is one, so that a lost request does not cost the time of a whole probe.
///
/// After an error, retry with a new `nonce`: a write to the old key may still land, and that key may
/// be left behind.
pub(crate) async fn probe(
    store: &dyn Store,
    nonce: u64,
    timeout: Option<Duration>,
    pause: impl Fn(Duration) -> BoxFuture<'static, ()>,
) -> Result<Probe, StoreError> {
    let key = format!("probe-{nonce:016x}.json");
    let mut scratch = Scratch { store, key, timeout, pause, requests: 0, current: None };
    let probe = scratch.examine().await;
    if let Some(version) = scratch.current.clone() {
        // A key that is left behind is only litter, and must not hide the result.
        let _ = scratch.delete(&version).await;
    }
    probe
}

struct Scratch<'a, P> {
    store: &'a dyn Store,
    key: String,
    timeout: Option<Duration>,
    pause: P,
    requests: u32,
    /// The version to remove at the end.
    current: Option<Version>,
}

impl<P: Fn(Duration) -> BoxFuture<'static, ()>> Scratch<'_, P> {
    async fn examine(&mut self) -> Result<Probe, StoreError> {
        let broken = Ok(Probe { conditions: false, safe_deletes: false });
        let Some(stale) = self.write(None).await? else { return broken };
        let None = self.write(None).await? else { return broken };
        let Some(fresh) = self.write(Some(&stale)).await? else { return broken };
        let None = self.write(Some(&stale)).await? else { return broken };
        let safe_deletes = self.delete(&stale).await? == Some(Deleted::Refused)
            && self.delete(&fresh).await? == Some(Deleted::Applied)
            && self.write(Some(&fresh)).await?.is_none();
        Ok(Probe { conditions: true, safe_deletes })
    }

    /// The new version, or `None` if the write was refused.
    async fn write(&mut self, expected: Option<&Version>) -> Result<Option<Version>, StoreError> {
        self.pace().await;
        let body = format!(r#"{{"probe":"{}","request":{}}}"#, self.key, self.requests);
        let (store, key) = (self.store, self.key.clone());
        let written = self.send(|| store.write(&key, body.clone().into(), expected)).await?;
        let Written::Applied(version) = written else { return Ok(None) };
        self.current = Some(version.clone());
        Ok(Some(version))
    }

    /// `None` if deleting is not permitted.
    async fn delete(&mut self, expected: &Version) -> Result<Option<Deleted>, StoreError> {
        self.pace().await;
        let (store, key) = (self.store, self.key.clone());
        let deleted = match self.send(|| store.delete(&key, expected)).await {
            Err(error) if error.failure() == Failure::Rejected => None,
            deleted => Some(deleted?),
        };
        if deleted != Some(Deleted::Refused) {
            self.current = None;
        }
        Ok(deleted)
    }

    /// A limit on one key cannot stop the first request, so that one's error is returned at once.
    async fn send<T, F>(&mut self, request: impl Fn() -> F) -> Result<T, StoreError>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        let pauses = if self.requests > 1 { &THROTTLE_PAUSES[..] } else { &[] };
        for &pause in pauses {
            match self.timed(request()).await {
                Err(error) if error.failure() == Failure::NotApplied => (self.pause)(pause).await,
                outcome => return outcome,
            }
        }
        self.timed(request()).await
    }

    async fn timed<T>(
        &self,
        request: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let Some(timeout) = self.timeout else { return request.await };
        match select(pin!(request), (self.pause)(timeout)).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right(_) => {
                Err(StoreError::new(Failure::Unknown, format!("no answer within {timeout:?}")))
            }
        }
    }

    /// Refused requests are paced too, since a store may count them against its limit.
    async fn pace(&mut self) {
        let interval = self.store.limits().write_interval;
        if self.requests > 0 && !interval.is_zero() {
            (self.pause)(interval).await;
        }
        self.requests += 1;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use futures_util::FutureExt;

    use super::*;
    use crate::store::{Bytes, Limits, Object, Page, async_trait};
    use crate::stores::MemoryStore;

    /// Logs `w` for a write and `d` for a delete, beside the probe's `.` for a pause.
    #[derive(Debug, Default)]
    struct Logged {
        inner: MemoryStore,
        deletes_fail: Option<Failure>,
        log: Mutex<String>,
    }

    impl Logged {
        fn probe(&self) -> Result<Probe, Failure> {
            let pause = |_| {
                self.log.lock().unwrap().push('.');
                async {}.boxed()
            };
            probe(self, 7, None, pause).now_or_never().unwrap().map_err(|error| error.failure())
        }
    }

    #[async_trait]
    impl Store for Logged {
        async fn read(&self, _: &str) -> Result<Option<Object>, StoreError> {
            unreachable!("the probe does not read")
        }

        async fn write(
            &self,
            key: &str,
            body: Bytes,
            expected: Option<&Version>,
        ) -> Result<Written, StoreError> {
            self.log.lock().unwrap().push('w');
            self.inner.write(key, body, expected).await
        }

        async fn delete(&self, key: &str, expected: &Version) -> Result<Deleted, StoreError> {
            self.log.lock().unwrap().push('d');
            match self.deletes_fail {
                Some(failure) => Err(StoreError::new(failure, "no")),
                None => self.inner.delete(key, expected).await,
            }
        }

        async fn list(&self, _: &str, _: Option<&str>) -> Result<Page, StoreError> {
            unreachable!("the probe does not list")
        }

        fn locate(&self, key: &str) -> String {
            key.to_owned()
        }

        fn limits(&self) -> Limits {
            Limits { write_interval: Duration::from_secs(1), ..Limits::default() }
        }
    }

    #[test]
    fn a_sound_store_takes_seven_paced_requests() {
        let store = Logged::default();
        assert_eq!(store.probe(), Ok(Probe { conditions: true, safe_deletes: true }));
        assert_eq!(*store.log.lock().unwrap(), "w.w.w.w.d.d.w");
    }

    #[test]
    fn a_throttled_request_is_repeated_but_not_for_ever() {
        let store = Logged { deletes_fail: Some(Failure::NotApplied), ..Logged::default() };
        assert_eq!(store.probe(), Err(Failure::NotApplied));
        assert_eq!(*store.log.lock().unwrap(), "w.w.w.w.d.d.d.d.d.d");
    }

    #[test]
    fn a_forbidden_delete_is_a_result_and_a_doubtful_one_an_error() {
        let probe = |failure| Logged { deletes_fail: Some(failure), ..Logged::default() }.probe();
        assert_eq!(probe(Failure::Rejected), Ok(Probe { conditions: true, safe_deletes: false }));
        assert_eq!(probe(Failure::Unknown), Err(Failure::Unknown));
    }
}
