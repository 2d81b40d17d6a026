//! What can stop etcd from taking writes. It has no setting under which it loses one that a client can see.

use futures_util::future::join3;
use serde_json::json;

use super::Keys;
use crate::store::{Finding, StoreError};
use crate::stores::errors::quote;
use crate::stores::examine::{self, examined};
use crate::stores::http::client;

const ALARMS: &str = "alarms";
const COMPACTION: &str = "compaction";

impl Keys {
    pub(super) async fn diagnose(&self) -> Vec<Finding> {
        let findings = join3(
            examined(ALARMS, self.alarms()),
            examined(COMPACTION, self.compaction()),
            examine::hints("a watch", self.changes()),
        );
        <[_; 3]>::from(findings.await).into()
    }

    async fn alarms(&self) -> Result<Finding, StoreError> {
        // Unlike other replies, one that lists no alarm may have no header.
        let reply = self.cluster.begin("maintenance/alarm", &json!({ "action": "GET" })).await?;
        let reply = client::finish(reply).await?.json();
        Ok(match reply["alarms"][0]["alarm"].as_str().map(quote) {
            None => Finding::ok(ALARMS, "no alarm is raised"),
            Some(alarm) => Finding::risk(
                ALARMS,
                format!(
                    "the alarm {alarm} is raised, so no lock can be taken, renewed or released"
                ),
                "mend its cause, and run etcdctl alarm disarm",
            ),
        })
    }

    /// The setting cannot be read, but the first revision shows whether it has had any effect.
    async fn compaction(&self) -> Result<Finding, StoreError> {
        let oldest = json!({ "key": self.name("probe-absent.json"), "revision": "1" });
        match self.cluster.call("kv/range", &oldest).await {
            Err(error) if error.to_string().contains("has been compacted") => {
                Ok(Finding::ok(COMPACTION, "old revisions are compacted"))
            }
            outcome => outcome.map(|_| {
                let detail = "nothing has been compacted yet, and every renewal is a revision; unless \
                              auto-compaction-retention is set, the database will fill up";
                Finding::note(COMPACTION, detail)
            }),
        }
    }
}
