//! Reading and raising a namespace's floor, and probing the store when there is none yet.

use std::time::Duration;

use leasehold_protocol::{ConfirmedFloor, FLOOR_KEY, Floor, Raise, RaiseStep, Token};

use crate::context::Context;
use crate::store::probe::{Probe, probe};
use crate::store::{Version, Written};
use crate::{Error, ErrorKind};

impl Context {
    /// The floor as it is now. It is made if need be, and only on a store that passes the probe.
    pub(crate) async fn floor(&self) -> Result<(Floor, Version), Error> {
        if let Some(found) = self.read_floor().await? {
            return Ok(found);
        }
        let _only_prober = self.probing.lock().await;
        if let Some(found) = self.read_floor().await? {
            return Ok(found);
        }
        let floor = Floor::new(self.require_conditions().await?.safe_deletes);
        match self.write_floor(&floor, None).await? {
            Some(version) => Ok((floor, version)),
            None => self.read_floor().await?.ok_or_else(|| self.contradiction(FLOOR_KEY)),
        }
    }

    /// How long a step that may include a probe can take.
    pub(crate) fn probe_timeout(&self) -> Duration {
        self.request_timeout + self.limits.write_interval * 8
    }

    pub(crate) async fn probe(&self) -> Result<Probe, Error> {
        Ok(probe(&*self.store, self.host.random(), |time| self.host.sleep(time)).await?)
    }

    pub(crate) async fn require_conditions(&self) -> Result<Probe, Error> {
        let probe = self.probe().await?;
        if probe.conditions {
            return Ok(probe);
        }
        let place = self.store.locate("");
        let message = format!(
            "the store at {place} does not honour conditional writes, so it cannot hold a lock"
        );
        Err(Error::new(ErrorKind::Misconfigured, message))
    }

    /// Raises the floor to `target`; `None` if the store cannot delete safely.
    pub(crate) async fn raise_floor(&self, target: Token) -> Result<Option<ConfirmedFloor>, Error> {
        self.persist(self.probe_timeout(), || async {
            let mut raise = Raise::to(target);
            let mut version = None;
            loop {
                match raise.step() {
                    RaiseStep::Read => {
                        let (floor, read) = self.floor().await?;
                        if version.replace(read.clone()) == Some(read) {
                            return Err(self.contradiction(FLOOR_KEY));
                        }
                        raise.stored(floor);
                    }
                    RaiseStep::Write(floor) => {
                        match self.write_floor(&floor, version.as_ref()).await? {
                            Some(_) => raise.stored(floor),
                            None => raise.failed(),
                        }
                    }
                    RaiseStep::Confirmed(floor) => return Ok(Some(floor)),
                    RaiseStep::Unsafe => return Ok(None),
                }
            }
        })
        .await
    }

    pub(crate) fn contradiction(&self, key: &str) -> Error {
        let place = self.store.locate(key);
        let message = format!(
            "the store refuses writes to {place} as if it had changed, but reads show that it has not; \
             its conditional writes are broken, or its reads are stale"
        );
        Error::new(ErrorKind::Misconfigured, message)
    }

    pub(crate) async fn read_floor(&self) -> Result<Option<(Floor, Version)>, Error> {
        let Some(object) = self.store.read(FLOOR_KEY).await? else { return Ok(None) };
        let floor = Floor::decode(&object.body).map_err(|why| self.damaged(FLOOR_KEY, &why))?;
        Ok(Some((floor, object.version)))
    }

    async fn write_floor(
        &self,
        floor: &Floor,
        expected: Option<&Version>,
    ) -> Result<Option<Version>, Error> {
        let body = floor.encode(self.host.random()).into();
        match self.store.write(FLOOR_KEY, body, expected).await? {
            Written::Applied(version) => Ok(Some(version)),
            Written::Refused | Written::RefusedWith(_) => Ok(None),
        }
    }
}
