//! The settings under which MongoDB loses a record.

use mongodb::bson::{Document, doc};

use super::errors;
use super::table::{Table, first_batch};
use crate::store::{Finding, StoreError};
use crate::stores::examine::{self, examined};

const CONCERN: &str = "write-concern";
const JOURNAL: &str = "journal";

impl Table {
    pub(super) async fn diagnose(&self) -> Vec<Finding> {
        let findings = futures_util::future::join4(
            examined(CONCERN, self.write_concern()),
            examined(JOURNAL, self.journal()),
            examined("eviction", self.eviction()),
            examine::hints("a change stream", self.change_stream()),
        );
        <[_; 4]>::from(findings.await).into()
    }

    async fn write_concern(&self) -> Result<Finding, StoreError> {
        if !self.is_replicated().await? {
            return Ok(Finding::ok(CONCERN, "a standalone server, which journals every write"));
        }
        let hello = self.run(doc! { "hello": 1 }).await?;
        if hello.get_array("arbiters").is_ok_and(|arbiters| !arbiters.is_empty()) {
            let detail = "an arbiter holds no data, so losing one other node can stop all writes";
            return Ok(Finding::note(CONCERN, detail));
        }
        let detail = "writes wait for a majority's journals and reads are linearizable, \
                      whatever the URL or the client asks for";
        Ok(Finding::ok(CONCERN, detail))
    }

    /// Writes ask for the journal themselves, but reads see whatever the set counts as committed.
    async fn journal(&self) -> Result<Finding, StoreError> {
        const SETTING: &str = "writeConcernMajorityJournalDefault";
        if !self.is_replicated().await? {
            return Ok(Finding::ok(JOURNAL, "reads wait for the journal"));
        }
        let admin = self.database().await?.client().database("admin");
        let reply = match admin.run_command(doc! { "replSetGetConfig": 1 }).await {
            Ok(reply) => reply,
            Err(error) => {
                let remedy = format!(
                    "run doctor with the clusterMonitor role, or see in rs.conf() of each \
                     replica set that {SETTING} is true"
                );
                return Ok(Finding::unknown(JOURNAL, errors::of_driver(&error)).with_remedy(remedy));
            }
        };
        let config = reply.get_document("config").map_err(|_| errors::malformed())?;
        Ok(if config.get_bool(SETTING) == Ok(false) {
            let detail =
                format!("{SETTING} is false, so a read can show a grant that a crash undoes");
            Finding::risk(JOURNAL, detail, format!("set {SETTING} to true with rs.reconfig()"))
        } else {
            Finding::ok(JOURNAL, "a write is committed only once a majority has journaled it")
        })
    }

    /// Records have no date, so a TTL index spares them. A cap does not.
    async fn eviction(&self) -> Result<Finding, StoreError> {
        let list = doc! { "listCollections": 1, "filter": { "name": &self.collection } };
        let collections = first_batch(self.run(list).await?)?;
        let options = match collections.first() {
            Some(found) => found.get_document("options").map_err(|_| errors::malformed())?,
            None => &Document::new(),
        };
        Ok(if options.get_bool("capped") == Ok(true) {
            let detail =
                format!("{} is capped, so new records push out held ones", self.namespace());
            Finding::risk("eviction", detail, "use an ordinary collection")
        } else {
            Finding::ok("eviction", format!("{} is not capped", self.namespace()))
        })
    }
}
