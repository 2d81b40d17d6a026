//! Testing a store, and examining its settings. A step that fails is a finding, and stops no other.

use std::time::Duration;

use futures_util::future::join3;
use leasehold_protocol::{FLOOR_KEY, Floor, Name, Trouble};

use crate::runtime::Context;
use crate::runtime::host::within;
use crate::store::probe::Probe;
use crate::store::{Failure, Finding, StoreError};
use crate::types::{Error, ErrorKind};

/// The probe is allowed this much between its requests, in case the server has a limit that the store
/// does not know of.
const LIKELY_WRITE_INTERVAL: Duration = Duration::from_secs(1);

/// What [`Locker::diagnose`](crate::Locker::diagnose) learned about a store.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnosis {
    /// Where the store is.
    pub store: String,
    /// Whether it honours conditional writes. If not, no guarantee holds and no lock is granted.
    pub conditional_writes: bool,
    /// Whether it can delete a record only if that is unchanged. If not, the records of free locks
    /// are never cleaned up, but every guarantee still holds.
    pub safe_deletes: bool,
    /// What was examined, and the remedy for each risk.
    pub findings: Vec<Finding>,
}

impl Context {
    /// The error is that of the probe.
    pub(crate) async fn examine(&self) -> (Diagnosis, Option<Error>) {
        // First and alone, since it waits for the connection and may create the bucket.
        let probed = self.patient_probe().await;
        let probe = probed.as_ref().ok().copied();
        let mut findings = match &probed {
            Ok(probe) => vec![writes(*probe), deletes(*probe)],
            Err(error) => vec![untested(error)],
        };
        if self.require_same_process().is_ok() {
            let (listing, floor, settings) =
                join3(self.listing(probe), self.floor_finding(probe), self.settings_findings())
                    .await;
            findings.extend([listing].into_iter().chain(floor).chain(settings));
        }
        let server = self.store.server().map(|server| format!("{server}/"));
        let diagnosis = Diagnosis {
            store: server.unwrap_or_default() + &self.store.locate(""),
            conditional_writes: probe.is_some_and(|probe| probe.conditions),
            safe_deletes: probe.is_some_and(|probe| probe.safe_deletes),
            findings,
        };
        (diagnosis, probed.err())
    }

    /// Only a store that has answered is given the longer time, so that a silent one fails at the
    /// connect timeout.
    async fn patient_probe(&self) -> Result<Probe, Error> {
        if let Err(silent) = self.read(FLOOR_KEY).await
            && silent.kind() == ErrorKind::Unavailable
        {
            return Err(silent);
        }
        let pauses = self.limits.write_interval.max(LIKELY_WRITE_INTERVAL) * 8;
        self.persist(self.settings.request_timeout + pauses, || self.probe()).await
    }

    /// A store that has just failed the probe is asked only once.
    async fn ask<T, F>(&self, probe: Option<Probe>, request: impl Fn() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, StoreError>>,
    {
        if probe.is_some() {
            return self.request(request).await;
        }
        let limit = self.settings.request_timeout.min(self.settings.connect_timeout);
        let answer = within(&*self.host, limit, request()).await;
        Ok(answer.unwrap_or_else(|| Err(StoreError::new(Failure::Unknown, "no answer in time")))?)
    }

    async fn listing(&self, probe: Option<Probe>) -> Finding {
        let prefix = Name::key_prefix("");
        match self.ask(probe, || self.store.list(&prefix, None)).await {
            Ok(_) => Finding::ok("listing", "keys can be listed"),
            Err(error) => Finding::note("listing", format!("list and cleanup will fail: {error}")),
        }
    }

    /// The floor records what the namespace's first user found out about deletes.
    async fn floor_finding(&self, probe: Option<Probe>) -> Option<Finding> {
        let object = match self.ask(probe, || self.store.read(FLOOR_KEY)).await {
            Ok(object) => object?,
            Err(error) => return Some(Finding::unknown("floor", error)),
        };
        let floor = match Floor::decode(&object.body) {
            Ok(floor) => floor,
            Err(why) => {
                let error = self.unreadable(FLOOR_KEY, why);
                return Some(Finding::risk("floor", error.to_string(), "run repair on any lock"));
            }
        };
        let written_on = floor.epoch.map(|epoch| epoch.recovery);
        if written_on != self.settings.recovery {
            let error = self.explain_trouble(&Trouble::Mismatch(FLOOR_KEY.into(), written_on));
            return Some(Finding::risk("floor", error.to_string(), "correct the URL"));
        }
        match (floor.safe_deletes, probe?.safe_deletes) {
            (true, false) => Some(Finding::risk(
                "floor",
                "this namespace has been used where deletes were safe, and with these credentials \
                 or this server they are not",
                "do not run delete or cleanup here; if the data was moved, use a new prefix",
            )),
            (false, true) => Some(Finding::note(
                "floor",
                "this namespace's first user could not delete safely, and this one can; the next \
                 delete or cleanup that has a record to remove tests again and corrects that",
            )),
            _ => None,
        }
    }

    async fn settings_findings(&self) -> Vec<Finding> {
        let findings = within(&*self.host, self.settings.connect_timeout, self.store.diagnose());
        findings.await.unwrap_or_else(|| vec![Finding::unknown("settings", "no answer in time")])
    }
}

fn writes(probe: Probe) -> Finding {
    if probe.conditions {
        return Finding::ok("writes", "a second create and a stale write were refused");
    }
    Finding::risk(
        "writes",
        "conditional writes are not honoured",
        "use a server that honours them; leasehold refuses this one",
    )
}

fn deletes(probe: Probe) -> Finding {
    if probe.safe_deletes {
        let detail = "a stale delete and a versioned write to a missing key were refused";
        return Finding::ok("deletes", detail);
    }
    Finding::note("deletes", "deletes are not conditional or not permitted, so free records stay")
}

fn untested(error: &Error) -> Finding {
    Finding::unknown("writes", error).with_remedy(match error.kind() {
        ErrorKind::Misconfigured => {
            "check the URL and the credentials, and that they may read and write here"
        }
        _ => "check that the server can be reached, and is not full, read-only or overloaded",
    })
}
