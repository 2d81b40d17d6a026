//! The settings of a table under which DynamoDB loses a record.

use aws_sdk_dynamodb::types::{
    MultiRegionConsistency, TableDescription, TimeToLiveDescription, TimeToLiveStatus,
};
use futures_util::future::join;

use super::DynamoDbStore;
use crate::store::Finding;
use crate::stores::errors::{Action, quote};
use crate::stores::examine::examined;

const TTL: &str = "ttl";
const REPLICATION: &str = "replication";

pub(super) async fn examine(store: &DynamoDbStore) -> Vec<Finding> {
    let (action, table) =
        (Action { store, verb: "examine the table of", key: "" }, &store.folder.bucket);
    let ttl = async {
        let request = || store.client.describe_time_to_live().table_name(table).send();
        let found = store.send(action, "dynamodb:DescribeTimeToLive", request).await?;
        Ok(ttl(&found
            .and_then(|it| it.time_to_live_description)
            .ok_or_else(|| action.malformed())?))
    };
    let replication = async {
        let request = || store.client.describe_table().table_name(table).send();
        let found = store.send(action, "dynamodb:DescribeTable", request).await?;
        Ok(replication(&found.and_then(|it| it.table).ok_or_else(|| action.malformed())?))
    };
    <[_; 2]>::from(join(examined(TTL, ttl), examined(REPLICATION, replication)).await).into()
}

fn ttl(setting: &TimeToLiveDescription) -> Finding {
    match setting.time_to_live_status() {
        None | Some(TimeToLiveStatus::Disabled) => Finding::ok(TTL, "no item expires"),
        Some(_) => Finding::risk(
            TTL,
            format!(
                "items expire by the attribute {}; leasehold never sets it, but if anything else does, \
                 DynamoDB deletes held locks and forgets their tokens",
                quote(setting.attribute_name().unwrap_or_default())
            ),
            "turn Time to Live off, or keep locks in a table of their own",
        ),
    }
}

fn replication(table: &TableDescription) -> Finding {
    if table.replicas().is_empty() && table.global_table_version().is_none() {
        Finding::ok(REPLICATION, "the table is in one region")
    } else if table.multi_region_consistency() == Some(&MultiRegionConsistency::Strong) {
        Finding::ok(REPLICATION, "the global table is strongly consistent")
    } else {
        Finding::risk(
            REPLICATION,
            "the global table is eventually consistent, so each region can grant the same lock",
            "use a table in one region, or one with multi-Region strong consistency",
        )
    }
}

#[cfg(test)]
mod tests {
    use aws_sdk_dynamodb::types::ReplicaDescription;

    use super::*;
    use crate::store::Severity;

    #[test]
    fn expiry_is_a_risk_until_it_is_off() {
        for (status, severity) in [
            (TimeToLiveStatus::Enabled, Severity::Risk),
            (TimeToLiveStatus::Disabling, Severity::Risk),
            (TimeToLiveStatus::Disabled, Severity::Ok),
        ] {
            let setting = TimeToLiveDescription::builder().time_to_live_status(status);
            assert_eq!(ttl(&setting.attribute_name("expires").build()).severity, severity);
        }
    }

    #[test]
    fn a_global_table_must_be_strongly_consistent() {
        let global = TableDescription::builder().replicas(ReplicaDescription::builder().build());
        let with = |consistency| global.clone().multi_region_consistency(consistency);
        for (table, severity) in [
            (TableDescription::builder(), Severity::Ok),
            (global.clone(), Severity::Risk),
            (with(MultiRegionConsistency::Eventual), Severity::Risk),
            (with(MultiRegionConsistency::Strong), Severity::Ok),
        ] {
            assert_eq!(replication(&table.build()).severity, severity);
        }
    }
}
