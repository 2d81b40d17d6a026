use leasehold_protocol::Name;

use crate::host::within;
use crate::store::Finding;
use crate::{Error, Locker};

/// What [`Locker::diagnose`] learned about a store.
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

impl Locker {
    /// Tests the store's conditional writes and deletes on a scratch key, and examines its permissions
    /// and settings.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the scratch key may be left behind.
    pub async fn diagnose(&self) -> Result<Diagnosis, Error> {
        let context = &*self.context;
        let probe = context.persist(context.probe_timeout(), || context.probe()).await?;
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
        findings.push(match context.request(|| context.store.list(&key_prefix, None)).await {
            Ok(_) => Finding::ok("listing", "keys can be listed"),
            Err(error) => Finding::note("listing", format!("list and cleanup will fail: {error}")),
        });
        match context.persist(context.request_timeout, || context.read_floor()).await {
            Ok(Some((floor, _))) if floor.safe_deletes && !probe.safe_deletes => findings.push(Finding::risk(
                "floor",
                "this namespace was first used where deletes were safe, and with these credentials or this server they are not",
                "do not run delete or cleanup here; if the data was moved, use a new prefix",
            )),
            Ok(_) => {}
            Err(error) => findings.push(Finding::risk("floor", error.to_string(), "run repair on any lock")),
        }
        let settings =
            within(&*context.host, context.connect_timeout, context.store.diagnose()).await;
        findings.extend(
            settings.unwrap_or_else(|| vec![Finding::unknown("settings", "no answer in time")]),
        );
        let server = context.store.server().map(|server| format!("{server}/"));
        Ok(Diagnosis {
            store: server.unwrap_or_default() + &context.store.locate(""),
            conditional_writes: probe.conditions,
            safe_deletes: probe.safe_deletes,
            findings,
        })
    }
}
