use leasehold_protocol::Name;

use crate::runtime::Context;
use crate::runtime::host::within;
use crate::store::Finding;
use crate::types::Error;

/// What [`Locker::diagnose`](crate::Locker::diagnose) learned about a store.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnosis {
    /// Where the store is.
    pub store: String,
    /// Whether it honours conditional writes. If not, no guarantee holds and no lock is granted.
    pub conditional_writes: bool,
    /// Whether it can delete safely. If not, free records stay, and every guarantee still holds.
    pub safe_deletes: bool,
    /// What was examined, and the remedy for each risk.
    pub findings: Vec<Finding>,
}

impl Context {
    pub(crate) async fn diagnose(&self) -> Result<Diagnosis, Error> {
        let probe_timeout = self.settings.request_timeout + self.limits.write_interval * 8;
        let probe = self.persist(probe_timeout, || self.probe()).await?;
        let mut findings = vec![
            if probe.conditions {
                Finding::ok("writes", "a second create and a stale write were refused")
            } else {
                Finding::risk(
                    "writes",
                    "conditional writes are not honoured",
                    "use a server that honours them; leasehold refuses this one",
                )
            },
            if probe.safe_deletes {
                Finding::ok(
                    "deletes",
                    "a stale delete and a versioned write to a missing key were refused",
                )
            } else {
                Finding::note(
                    "deletes",
                    "deletes are not conditional or not permitted, so free records stay",
                )
            },
        ];
        let key_prefix = Name::key_prefix("");
        findings.push(match self.request(|| self.store.list(&key_prefix, None)).await {
            Ok(_) => Finding::ok("listing", "keys can be listed"),
            Err(error) => Finding::note("listing", format!("list and cleanup will fail: {error}")),
        });
        match self.read_floor().await {
            Ok(Some(floor)) if floor.safe_deletes && !probe.safe_deletes => findings.push(Finding::risk(
                "floor",
                "this namespace was first used where deletes were safe, and with these credentials or this server they are not",
                "do not run delete or cleanup here; if the data was moved, use a new prefix",
            )),
            Ok(_) => {}
            Err(error) => findings.push(Finding::risk("floor", error.to_string(), "run repair on any lock")),
        }
        let settings =
            within(&*self.host, self.settings.connect_timeout, self.store.diagnose()).await;
        findings.extend(
            settings.unwrap_or_else(|| vec![Finding::unknown("settings", "no answer in time")]),
        );
        let server = self.store.server().map(|server| format!("{server}/"));
        Ok(Diagnosis {
            store: server.unwrap_or_default() + &self.store.locate(""),
            conditional_writes: probe.conditions,
            safe_deletes: probe.safe_deletes,
            findings,
        })
    }
}
