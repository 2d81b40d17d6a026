//! The settings of a bucket that bear on its locks.

use aws_sdk_s3::types::{
    BucketVersioningStatus, ExpirationStatus, LifecycleRule, ReplicationRule, ReplicationRuleStatus,
};
use futures_util::future::join3;

use super::S3Store;
use super::error::{Action, Failed};
use crate::store::{Finding, Store};
use crate::stores::bucket::{self, Folder};

pub(super) async fn examine(store: &S3Store) -> Vec<Finding> {
    // First, since it creates the bucket if the URL says so.
    let access = bucket::access(store).await;
    let found = join3(versioning(store), lifecycle(store), replication(store)).await;
    vec![access, found.0, found.1, found.2]
}

async fn versioning(store: &S3Store) -> Finding {
    let request = store.client.get_bucket_versioning().bucket(&store.folder.bucket);
    match request.send().await {
        Ok(found) => bucket::versioning(found.status == Some(BucketVersioningStatus::Enabled)),
        Err(error) => unexamined(store, "versioning", "s3:GetBucketVersioning", error.into()),
    }
}

async fn lifecycle(store: &S3Store) -> Finding {
    let request = store.client.get_bucket_lifecycle_configuration().bucket(&store.folder.bucket);
    match request.send().await.map_err(Failed::from) {
        Ok(found) => bucket::lifecycle(found.rules().iter().any(|r| expires(r, &store.folder))),
        Err(failed) if failed.is("NoSuchLifecycleConfiguration") => bucket::lifecycle(false),
        Err(failed) => unexamined(store, "lifecycle", "s3:GetLifecycleConfiguration", failed),
    }
}

/// Records have no tags, so a rule that asks for one spares them.
fn expires(rule: &LifecycleRule, folder: &Folder) -> bool {
    let filter = rule.filter();
    let both = filter.and_then(|filter| filter.and());
    #[expect(deprecated, reason = "buckets still have rules of the old form")]
    let prefix =
        filter.and_then(|f| f.prefix()).or(both.and_then(|b| b.prefix())).or(rule.prefix());
    let tagged =
        filter.is_some_and(|f| f.tag().is_some()) || both.is_some_and(|b| !b.tags().is_empty());
    *rule.status() == ExpirationStatus::Enabled
        && rule.expiration().is_some_and(|e| e.days() > Some(0) || e.date().is_some())
        && !tagged
        && folder.is_reached_by(prefix.unwrap_or_default())
}

async fn replication(store: &S3Store) -> Finding {
    let request = store.client.get_bucket_replication().bucket(&store.folder.bucket);
    let rules = match request.send().await.map_err(Failed::from) {
        Ok(found) => found.replication_configuration.map(|found| found.rules).unwrap_or_default(),
        Err(failed) if failed.is("ReplicationConfigurationNotFoundError") => Vec::new(),
        Err(failed) => {
            return unexamined(store, "replication", "s3:GetReplicationConfiguration", failed);
        }
    };
    if rules.iter().any(|rule| replicates(rule, &store.folder)) {
        Finding::risk(
            "replication",
            "records are replicated; a replica lags, so locking on it or failing over to it \
             can grant a held lock, and replication back can overwrite a record",
            "leave this prefix out of the replication rules",
        )
    } else {
        Finding::ok("replication", "no rule of this bucket replicates records")
    }
}

fn replicates(rule: &ReplicationRule, folder: &Folder) -> bool {
    let both = || rule.filter()?.and()?.prefix();
    #[expect(deprecated, reason = "buckets still have rules of the old form")]
    let prefix = rule.filter().and_then(|f| f.prefix()).or_else(both).or(rule.prefix());
    *rule.status() == ReplicationRuleStatus::Enabled
        && folder.is_reached_by(prefix.unwrap_or_default())
}

fn unexamined(store: &S3Store, topic: &str, needs: &'static str, failed: Failed) -> Finding {
    let action = Action { verb: "examine this setting of", needs };
    Finding::unknown(topic, failed.report(action, &store.locate("")))
}

#[cfg(test)]
mod tests {
    use aws_sdk_s3::types::{LifecycleExpiration, LifecycleRuleFilter, ReplicationRuleFilter, Tag};

    use super::*;

    fn folder() -> Folder {
        Folder::new("bucket", "locks").unwrap()
    }

    #[test]
    fn a_rule_for_tagged_objects_or_delete_markers_spares_records() {
        let expires = |filter, expiration| {
            let rule = LifecycleRule::builder().status(ExpirationStatus::Enabled);
            expires(&rule.set_filter(filter).expiration(expiration).build().unwrap(), &folder())
        };
        let tag = Tag::builder().key("temporary").value("yes").build().unwrap();
        let tagged = LifecycleRuleFilter::builder().tag(tag).build();
        let month = LifecycleExpiration::builder().days(30).build();
        let markers = LifecycleExpiration::builder().expired_object_delete_marker(true).build();
        assert!(expires(None, month.clone()));
        assert!(!expires(Some(tagged), month));
        assert!(!expires(None, markers));
    }

    #[test]
    fn only_an_enabled_rule_for_this_prefix_replicates_records() {
        let replicates = |status, prefix| {
            let filter = ReplicationRuleFilter::builder().prefix(prefix).build();
            let rule = ReplicationRule::builder().status(status).filter(filter);
            replicates(&rule.build().unwrap(), &folder())
        };
        assert!(replicates(ReplicationRuleStatus::Enabled, ""));
        assert!(!replicates(ReplicationRuleStatus::Enabled, "logs/"));
        assert!(!replicates(ReplicationRuleStatus::Disabled, ""));
    }
}
