//! The settings of a bucket that bear on its locks.

use aws_sdk_s3::types::{
    BucketVersioningStatus, ExpirationStatus, LifecycleRule, ReplicationRule,
    ReplicationRuleStatus, TransitionDefaultMinimumObjectSize, TransitionStorageClass,
};
use futures_util::FutureExt;
use futures_util::future::join3;

use super::S3Store;
use super::error::{Action, Failed};
use crate::store::{Finding, MAX_BODY, Store};
use crate::stores::bucket::{self, Folder};
use crate::stores::examine::examined;

pub(super) async fn examine(store: &S3Store) -> Vec<Finding> {
    // First, since it creates the bucket if the URL says so.
    let access = examined("permissions", bucket::access(store).map(Ok)).await;
    let found = join3(
        examined("versioning", versioning(store).map(Ok)),
        examined("lifecycle", lifecycle(store).map(Ok)),
        examined("replication", replication(store).map(Ok)),
    )
    .await;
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
        Ok(found) => {
            let spares_small = found.transition_default_minimum_object_size()
                == Some(&TransitionDefaultMinimumObjectSize::AllStorageClasses128K);
            judge_lifecycle(found.rules(), spares_small, &store.folder)
        }
        Err(failed) if failed.is("NoSuchLifecycleConfiguration") => bucket::lifecycle(false),
        Err(failed) => unexamined(store, "lifecycle", "s3:GetLifecycleConfiguration", failed),
    }
}

/// `spares_small` is the bucket's default of leaving objects under 128 KB in their storage class.
fn judge_lifecycle(rules: &[LifecycleRule], spares_small: bool, folder: &Folder) -> Finding {
    let rules = || rules.iter().filter(|rule| reaches_records(rule, folder));
    let expires = rules().any(expires);
    // A rule's own filter on size replaces that default.
    let moves_small = |rule| !spares_small || size_filter(rule) != (None, None);
    if !expires && rules().any(|rule| archives(rule) && moves_small(rule)) {
        return Finding::risk(
            "lifecycle",
            "a lifecycle rule can archive records, and an archived lock cannot be read or taken",
            "limit the rule to other prefixes, or to noncurrent versions",
        );
    }
    bucket::lifecycle(expires)
}

fn expires(rule: &LifecycleRule) -> bool {
    rule.expiration().is_some_and(|e| e.days() > Some(0) || e.date().is_some())
}

/// Objects in the other storage classes can still be read at once.
fn archives(rule: &LifecycleRule) -> bool {
    use TransitionStorageClass::{DeepArchive, Glacier};
    rule.transitions().iter().any(|to| matches!(to.storage_class(), Some(Glacier | DeepArchive)))
}

/// The sizes that an object must be above and below.
fn size_filter(rule: &LifecycleRule) -> (Option<i64>, Option<i64>) {
    let Some(filter) = rule.filter() else { return (None, None) };
    match filter.and() {
        Some(both) => (both.object_size_greater_than(), both.object_size_less_than()),
        None => (filter.object_size_greater_than(), filter.object_size_less_than()),
    }
}

/// Records have no tags and are small, so a rule that asks otherwise spares them.
fn reaches_records(rule: &LifecycleRule, folder: &Folder) -> bool {
    let filter = rule.filter();
    let both = filter.and_then(|filter| filter.and());
    #[expect(deprecated, reason = "buckets still have rules of the old form")]
    let prefix =
        filter.and_then(|f| f.prefix()).or(both.and_then(|b| b.prefix())).or(rule.prefix());
    let tagged =
        filter.is_some_and(|f| f.tag().is_some()) || both.is_some_and(|b| !b.tags().is_empty());
    *rule.status() == ExpirationStatus::Enabled
        && size_filter(rule).0 < Some(MAX_BODY as i64)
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
    let is_forbidden = failed.is("AccessDenied");
    let finding = Finding::unknown(topic, failed.report(action, &store.locate("")));
    if is_forbidden {
        finding.with_remedy(format!("run doctor as a user with {needs}"))
    } else {
        finding
    }
}

#[cfg(test)]
mod tests {
    use aws_sdk_s3::types::{
        LifecycleExpiration, LifecycleRuleFilter, ReplicationRuleFilter, Tag, Transition,
    };

    use super::*;
    use crate::store::Severity;

    fn folder() -> Folder {
        Folder::new("bucket", "locks").unwrap()
    }

    #[test]
    fn a_rule_for_tagged_objects_or_delete_markers_spares_records() {
        let expires = |filter, expiration| {
            let rule = LifecycleRule::builder().status(ExpirationStatus::Enabled);
            let rule = rule.set_filter(filter).expiration(expiration).build().unwrap();
            judge_lifecycle(&[rule], true, &folder()).severity == Severity::Risk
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
    fn a_transition_is_a_risk_if_it_archives_objects_as_small_as_records() {
        use TransitionStorageClass::{DeepArchive, Glacier, GlacierIr};
        for (class, above, spares_small, expected) in [
            (Glacier, None, false, Severity::Risk),
            (DeepArchive, Some(1), true, Severity::Risk),
            (Glacier, None, true, Severity::Ok),
            (Glacier, Some(1 << 30), false, Severity::Ok),
            (GlacierIr, None, false, Severity::Ok),
        ] {
            let rule = LifecycleRule::builder()
                .status(ExpirationStatus::Enabled)
                .filter(LifecycleRuleFilter::builder().set_object_size_greater_than(above).build())
                .transitions(Transition::builder().days(30).storage_class(class).build());
            let rules = [rule.build().unwrap()];
            let found = judge_lifecycle(&rules, spares_small, &folder());
            assert_eq!(found.severity, expected, "{rules:?}");
        }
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
