//! What all of one `Locker`'s calls and drivers share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use leasehold_protocol::{Backoff, Name, Record, Unreadable};

use crate::driver::Drivers;
use crate::events::Hub;
use crate::host::{Host, within};
use crate::store::{Limits, Object, Store, StoreError};
use crate::{Error, ErrorKind};

#[derive(Debug)]
pub(crate) struct Context {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) limits: Limits,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) connect_timeout: Duration,
    pub(crate) request_timeout: Duration,
    pub(crate) drivers: Drivers,
    pub(crate) events: Hub,
    /// Held while probing, so that many first claims make one probe.
    pub(crate) probing: futures_util::lock::Mutex<()>,
    pub(crate) lanes: AtomicU64,
    answered: AtomicBool,
}

impl Context {
    pub(crate) fn new(
        store: Arc<dyn Store>,
        host: Arc<dyn Host>,
        connect_timeout: Duration,
        request_timeout: Duration,
    ) -> Self {
        Self {
            limits: store.limits(),
            store,
            host,
            connect_timeout,
            request_timeout,
            drivers: Drivers::new(),
            events: Hub::default(),
            probing: futures_util::lock::Mutex::new(()),
            lanes: AtomicU64::new(1),
            answered: AtomicBool::new(false),
        }
    }

    /// Whether the store has ever answered. Until it has, silence more likely means a wrong address
    /// than an outage, and is not waited out.
    pub(crate) fn has_answered(&self) -> bool {
        self.answered.load(Ordering::Relaxed)
    }

    pub(crate) fn note_answer(&self) {
        if !self.has_answered() {
            self.answered.store(true, Ordering::Relaxed);
        }
    }

    /// Repeats a step that is safe to repeat, until it is answered or the connect timeout has passed.
    pub(crate) async fn persist<T, E, F>(
        &self,
        time_limit: Duration,
        attempt: impl Fn() -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, E>>,
        Error: From<E>,
    {
        let backoff = Backoff::up_to(Duration::from_secs(1));
        // A step of several requests gets the extra time that it needs, so that it can end at all.
        let extra = time_limit.saturating_sub(self.request_timeout);
        let give_up_at = self.host.now().monotonic + self.connect_timeout + extra;
        let left = || give_up_at.saturating_sub(self.host.now().monotonic);
        let (mut round, mut cause) = (0, None);
        while round == 0 || !left().is_zero() {
            match within(&*self.host, time_limit.min(left()), attempt())
                .await
                .map(|result| result.map_err(Error::from))
            {
                Some(Ok(answer)) => {
                    self.note_answer();
                    return Ok(answer);
                }
                Some(Err(error)) if !error.is_transient() => return Err(error),
                Some(Err(error)) => cause = Some(error),
                None => {}
            }
            self.host.sleep(backoff.delay(round, self.host.random()).min(left())).await;
            round += 1;
        }
        Err(self.unavailable("", cause.as_ref()))
    }

    /// [`Self::persist`], for a single request.
    pub(crate) async fn request<T, F>(&self, attempt: impl Fn() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        self.persist(self.request_timeout, attempt).await
    }

    pub(crate) async fn read(&self, key: &str) -> Result<Option<Object>, Error> {
        self.request(|| self.store.read(key)).await
    }

    /// The record of `name` as it is now; `None` if there is none.
    pub(crate) async fn read_record(&self, name: &Name) -> Result<Option<Record>, Error> {
        let key = name.key();
        let object = self.read(&key).await?;
        object.map(|object| self.decode(name, &key, &object)).transpose()
    }

    pub(crate) fn decode(&self, name: &Name, key: &str, object: &Object) -> Result<Record, Error> {
        match Record::decode(&object.body) {
            Ok((found, record)) if found == *name => Ok(record),
            Ok(_) => {
                Err(self.damaged(key, &Unreadable::Damaged("it is another lock's".to_owned())))
            }
            Err(why) => Err(self.damaged(key, &why)),
        }
    }

    /// Decodes a record that was found by listing, so that its name is not yet known.
    pub(crate) fn decode_listed(
        &self,
        key: &str,
        object: &Object,
    ) -> Result<(Name, Record), Error> {
        match Record::decode(&object.body) {
            Ok((name, record)) if name.key() == key => Ok((name, record)),
            Ok(_) => {
                Err(self.damaged(key, &Unreadable::Damaged("it is another lock's".to_owned())))
            }
            Err(why) => Err(self.damaged(key, &why)),
        }
    }

    pub(crate) fn damaged(&self, key: &str, why: &Unreadable) -> Error {
        let remedy = match why {
            Unreadable::Damaged(_) => "it has been left as it is; `repair` overwrites it",
            Unreadable::NewerFormat(_) => "upgrade leasehold",
        };
        Error::new(
            ErrorKind::Damaged,
            format_args!("the record at {} {why}; {remedy}", self.store.locate(key)),
        )
    }

    pub(crate) fn unavailable(&self, key: &str, cause: Option<&Error>) -> Error {
        let place = self.store.server().unwrap_or_else(|| self.store.locate(key));
        let cause = cause.map_or("its requests timed out".to_owned(), Error::to_string);
        Error::new(
            ErrorKind::Unavailable,
            format_args!("the store is not answering at {place}: {cause}"),
        )
    }
}
