//! Requests that only look, or that use a scratch key. They change no lock, so they need no endpoint.

use std::time::Duration;

use leasehold_protocol::{Backoff, FLOOR_KEY, Floor, Name, Record, Trouble, Unreadable};

use crate::runtime::Context;
use crate::runtime::host::within;
use crate::store::{Failure, Object, StoreError};
use crate::types::Error;

impl Context {
    /// Repeats a step that is safe to repeat, until it is answered or the connect timeout has passed.
    pub(super) async fn persist<T, F>(
        &self,
        time_limit: Duration,
        attempt: impl Fn() -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        self.require_same_process()?;
        let backoff = Backoff::up_to(Duration::from_secs(1));
        // A step of several requests gets the extra time that it needs, so that it can end at all.
        let extra = time_limit.saturating_sub(self.settings.request_timeout);
        let give_up_at = self.host.now().monotonic + self.settings.connect_timeout + extra;
        let left = || give_up_at.saturating_sub(self.host.now().monotonic);
        let (mut round, mut cause) = (0, None);
        while round == 0 || !left().is_zero() {
            match within(&*self.host, time_limit.min(left()), attempt()).await {
                Some(Ok(answer)) => {
                    self.note_answer();
                    return Ok(answer);
                }
                Some(Err(error)) if error.failure() == Failure::Rejected => {
                    return Err(error.into());
                }
                Some(Err(error)) => cause = Some(error.into_protocol()),
                None => {}
            }
            self.host.sleep(backoff.delay(round, self.host.random()).min(left())).await;
            round += 1;
        }
        Err(self.explain_trouble(&Trouble::Silent(cause)))
    }

    /// [`Self::persist`], for a single request.
    pub(super) async fn request<T, F>(&self, attempt: impl Fn() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        self.persist(self.settings.request_timeout, attempt).await
    }

    pub(super) async fn read(&self, key: &str) -> Result<Option<Object>, Error> {
        self.request(|| self.store.read(key)).await
    }

    /// The record of `name` as it is now, and its bytes; `None` if there is none.
    pub(crate) async fn read_record(&self, name: &Name) -> Result<Option<(Record, Object)>, Error> {
        let key = name.key();
        let Some(object) = self.read(&key).await.map_err(|error| error.on_lock(name))? else {
            return Ok(None);
        };
        let record = Record::decode_for(name, &object.body);
        Ok(Some((record.map_err(|why| self.unreadable(&key, why).on_lock(name))?, object)))
    }

    /// The value or the history that is kept beside the record of `name`.
    pub(crate) async fn read_beside<T>(
        &self,
        name: &Name,
        key: fn(&Name) -> String,
        decode: fn(&Name, Option<&[u8]>) -> Result<T, Unreadable>,
    ) -> Result<T, Error> {
        let key = key(name);
        let body = self.read(&key).await.map_err(|error| error.on_lock(name))?.map(|it| it.body);
        decode(name, body.as_deref()).map_err(|why| self.unreadable(&key, why).on_lock(name))
    }

    pub(super) async fn read_floor(&self) -> Result<Option<Floor>, Error> {
        let floor = self.read(FLOOR_KEY).await?.map(|object| Floor::decode(&object.body));
        floor.transpose().map_err(|why| self.unreadable(FLOOR_KEY, why))
    }

    pub(super) fn unreadable(&self, key: &str, why: Unreadable) -> Error {
        self.explain_trouble(&Trouble::Unreadable(key.into(), why))
    }
}
