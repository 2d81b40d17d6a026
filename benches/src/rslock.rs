//! The rslock crate as a baseline. It has no queue, renewal or fencing token.

use std::time::{Duration, Instant};

use rslock::LockManager;

use crate::subject::hold_for;
use crate::{Error, Site};

const LEASE: Duration = Duration::from_secs(30);
const RETRY: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub(crate) struct Rslock {
    manager: LockManager,
    prefix: String,
}

impl Rslock {
    pub(crate) fn new(site: &Site) -> Result<Self, Error> {
        let unusable = |_| Error::Invalid(format!("rslock cannot use {}", site.label));
        let client = redis::Client::open(site.url.as_str()).map_err(unusable)?;
        // The socket option that leasehold's own connections have.
        let info = client.get_connection_info().clone();
        let tcp = info.tcp_settings().clone().set_nodelay(true);
        let client = redis::Client::open(info.set_tcp_settings(tcp)).map_err(unusable)?;
        let mut manager = LockManager::from_clients(vec![client]);
        // Its own retries come after a random delay, so they are left to `cycle`.
        manager.set_retry(1, RETRY);
        Ok(Self { manager, prefix: site.shared().locate("") })
    }

    pub(crate) async fn cycle(&self, name: &str, hold: Duration) -> Result<Instant, Error> {
        let key = [&self.prefix, name].concat();
        // It reports a failed request as a busy lock.
        for _ in 0..LEASE.as_millis() / RETRY.as_millis() {
            if let Ok(lock) = self.manager.lock(key.as_bytes(), LEASE).await {
                let granted = hold_for(hold).await;
                self.manager.unlock(&lock).await;
                return Ok(granted);
            }
            tokio::time::sleep(RETRY).await;
        }
        Err(Error::Failed(format!("rslock could not take {key}")))
    }
}
