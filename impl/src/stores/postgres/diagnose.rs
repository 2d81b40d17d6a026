//! The settings under which PostgreSQL loses a record.

use futures_util::future::join5;

use super::table::{Table, column};
use crate::store::{Finding, StoreError};
use crate::stores::examine::{self, examined};

const FSYNC: &str = "fsync";
const COMMIT: &str = "synchronous-commit";
const FAILOVER: &str = "failover";
const TABLE: &str = "table";

impl Table {
    pub(super) async fn diagnose(&self) -> Vec<Finding> {
        let findings = join5(
            examined(FSYNC, self.fsync()),
            examined(COMMIT, self.commit()),
            examined(FAILOVER, self.failover()),
            examined(TABLE, self.logging()),
            examine::hints("LISTEN", self.listen()),
        );
        <[_; 5]>::from(findings.await).into()
    }

    async fn setting(&self, name: &str) -> Result<String, StoreError> {
        column(&self.query_one("SELECT current_setting($1)", &[name]).await?, 0)
    }

    async fn fsync(&self) -> Result<Finding, StoreError> {
        Ok(if self.setting("fsync").await? == "on" {
            Finding::ok(FSYNC, "every commit is synced to disk")
        } else {
            let detail =
                "fsync is off, so a power cut loses commits and can grant a held lock again";
            Finding::risk(FSYNC, detail, "set fsync = on")
        })
    }

    async fn commit(&self) -> Result<Finding, StoreError> {
        Ok(match self.setting("synchronous_commit").await?.as_str() {
            level @ ("on" | "remote_apply") => {
                Finding::ok(COMMIT, format!("synchronous_commit is {level}"))
            }
            level => Finding::note(
                COMMIT,
                format!(
                    "synchronous_commit is {level}; writes of locks turn it on for themselves, but a \
                     crash can still lose the work that they protect"
                ),
            ),
        })
    }

    /// Without the role `pg_monitor`, a replica's row is there and its state is not.
    async fn failover(&self) -> Result<Finding, StoreError> {
        let statement = "SELECT count(*), count(*) FILTER (WHERE sync_state IN ('async', 'potential')), \
                         count(*) FILTER (WHERE sync_state IS NULL) FROM pg_stat_replication \
                         WHERE pid NOT IN (SELECT active_pid FROM pg_replication_slots \
                         WHERE slot_type = 'logical' AND active)";
        let row = self.query_one(statement, &[]).await?;
        let (all, lagging, hidden): (i64, i64, i64) =
            (column(&row, 0)?, column(&row, 1)?, column(&row, 2)?);
        let waits_for_none = self.setting("synchronous_standby_names").await?.is_empty();
        Ok(if all == 0 {
            Finding::ok(FAILOVER, "no replica is connected that could be failed over to")
        } else if lagging > 0 || waits_for_none {
            Finding::risk(
                FAILOVER,
                "a replica is asynchronous, so once promoted it can grant a held lock again",
                "name it in synchronous_standby_names, or make sure that it is never promoted",
            )
        } else if hidden > 0 {
            Finding::unknown(FAILOVER, "this user cannot see which replicas are synchronous")
                .with_remedy("run doctor as a user with the role pg_monitor")
        } else {
            Finding::ok(
                FAILOVER,
                "every replica is synchronous; promote the one that is furthest on",
            )
        })
    }

    async fn logging(&self) -> Result<Finding, StoreError> {
        let statement = "SELECT format('%s.%s', relnamespace::regnamespace, relname), \
                         relpersistence = 'p' FROM pg_class WHERE oid = $1::regclass";
        let row = self.query_one(statement, &[&self.sql()]).await?;
        let name: String = column(&row, 0)?;
        Ok(if column(&row, 1)? {
            Finding::ok(TABLE, format!("records are in {name}, which is logged"))
        } else {
            let detail = format!("{name} is unlogged, so a crash empties it");
            Finding::risk(TABLE, detail, format!("ALTER TABLE {name} SET LOGGED"))
        })
    }
}
