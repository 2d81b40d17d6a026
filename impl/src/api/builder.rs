use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::Settings;

use super::locker::{Defaults, Locker};
use super::options::{Options, shared_setters};
use crate::runtime::host::{Host, System};
use crate::runtime::{Client, Context};
use crate::store::{LEAST_MAX_BODY, MAX_BODY, Store};
use crate::types::{Error, require};
use crate::{admin, stores};

/// Makes a [`Locker`], with the settings that all its locks start from.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), leasehold::Error> {
/// use std::time::Duration;
///
/// let locks = leasehold::Locker::builder().lease(Duration::from_secs(10)).owner("billing").connect("memory://").await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use = "a builder does nothing until it connects"]
pub struct Builder {
    options: Options,
    connect_timeout: Duration,
    request_timeout: Duration,
    cleanup: Option<(Duration, Duration)>,
    host: Option<Arc<dyn Host>>,
    callers_block: bool,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            options: Options::default(),
            connect_timeout: Duration::from_secs(10),
            request_timeout: Duration::from_secs(5),
            cleanup: None,
            host: None,
            callers_block: false,
        }
    }
}

impl Builder {
    shared_setters!();

    /// How long a call waits for a store that does not answer, before it fails as `Unavailable`;
    /// 10 s by default.
    ///
    /// Once the store has answered, a call that is waiting for a lock keeps waiting through any
    /// outage, until its own timeout.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.connect_timeout = timeout;
        self
    }

    /// The longest that one request to the store may take before it is tried again; 5 s by default.
    /// Requests are given less time when a lease is near its end.
    pub fn request_timeout(mut self, timeout: Duration) -> Self {
        self.request_timeout = timeout;
        self
    }

    /// Runs [`Locker::cleanup`] in the background at this interval, so that the records of names
    /// that were used once do not pile up. It leaves alone any record that was written within
    /// `older_than`.
    pub fn cleanup_every(mut self, interval: Duration, older_than: Duration) -> Self {
        self.cleanup = Some((interval, older_than));
        self
    }

    #[doc(hidden)]
    pub fn host(mut self, host: Arc<dyn Host>) -> Self {
        self.host = Some(host);
        self
    }

    /// Opens the store that `url` names, as [`stores::open`] does. No request is made yet.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn connect(self, url: &str) -> Result<Locker, Error> {
        let host = self.host_or_system()?;
        self.host(host).build(stores::open(url).await.map_err(Error::invalid)?)
    }

    /// Uses a store that is already open. Call it inside a tokio runtime, on which renewals will run.
    pub fn build(self, store: Arc<dyn Store>) -> Result<Locker, Error> {
        let day = Duration::from_secs(24 * 3600);
        for (what, timeout) in
            [("connect", self.connect_timeout), ("request", self.request_timeout)]
        {
            require!(
                !timeout.is_zero() && timeout <= day,
                "the {what} timeout must be above zero and at most a day, not {timeout:?}"
            );
        }
        let limits = store.limits();
        require!(
            limits.poll.max(limits.write_interval) <= day,
            "a store's poll and write interval must be at most a day: {limits:?}"
        );
        require!(
            (LEAST_MAX_BODY..=MAX_BODY).contains(&limits.max_body),
            "a store's largest body must be from 64 KiB to 4 MiB: {limits:?}"
        );
        let host = self.host_or_system()?;
        let identity = host.identity();
        let mut terms = self.options.terms(limits)?;
        terms.label = Some(Arc::new(self.options.label(&identity)?));
        let settings = Settings {
            write_interval: limits.write_interval,
            max_bytes: limits.max_body,
            poll: limits.poll,
            connect_timeout: self.connect_timeout,
            request_timeout: self.request_timeout,
            addressed_hints: store.shortcuts().addressed_hints,
            guarded_creates: store.shortcuts().guarded_creates,
            recovery: limits.recovery(),
        };
        let client = Client::new(Arc::new(Context::new(store, host, settings)));
        if let Some((interval, older_than)) = self.cleanup {
            require!(!interval.is_zero(), "the interval between cleanups must be above zero");
            admin::start_in_background(&client, interval, older_than);
        }
        let defaults = Defaults { options: self.options, identity, terms: Arc::new(terms) };
        Ok(Locker { client, defaults: Arc::new(defaults) })
    }

    pub(super) fn for_blocking_callers(self) -> Self {
        Self { callers_block: true, ..self }
    }

    fn host_or_system(&self) -> Result<Arc<dyn Host>, Error> {
        if let Some(host) = &self.host {
            return Ok(Arc::clone(host));
        }
        let mut system = System::current()?;
        system.callers_block = self.callers_block;
        Ok(Arc::new(system))
    }

    fn options(&mut self) -> &mut Options {
        &mut self.options
    }
}
