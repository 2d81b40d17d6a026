//! The settings of a bucket that bear on its locks.

use reqwest::Method;
use serde_json::Value;

use super::GcsStore;
use super::api::Call;
use crate::store::Finding;
use crate::stores::bucket::{self, Folder};

pub(super) async fn examine(store: &GcsStore) -> Vec<Finding> {
    let access = bucket::access(store).await;
    let call = Call::new(store, "examine the settings of", "", "storage.buckets.get");
    let reply = call.send(|| store.request(Method::GET, &[])).await;
    let settings: Value = match reply.and_then(|reply| call.parse(reply)) {
        Ok(settings) => settings,
        Err(error) => {
            let remedy = "run doctor as a user with storage.buckets.get on the bucket";
            return vec![access, Finding::unknown("settings", error).with_remedy(remedy)];
        }
    };
    let mut rules = settings["lifecycle"]["rule"].as_array().into_iter().flatten();
    vec![
        access,
        bucket::versioning(settings["versioning"]["enabled"] == true),
        bucket::lifecycle(rules.any(|rule| deletes(rule, &store.folder))),
        soft_delete(&settings),
        retention(&settings),
    ]
}

fn deletes(rule: &Value, folder: &Folder) -> bool {
    let condition = &rule["condition"];
    let noncurrent_only = condition["isLive"] == false
        || condition["numNewerVersions"].as_u64() > Some(0)
        || !condition["daysSinceNoncurrentTime"].is_null()
        || !condition["noncurrentTimeBefore"].is_null();
    let matches = |name, can_match: &dyn Fn(&str) -> bool| {
        let texts = condition[name].as_array().filter(|texts| !texts.is_empty());
        texts.is_none_or(|texts| texts.iter().filter_map(Value::as_str).any(can_match))
    };
    // Every record's name ends in `.json`.
    let reaches = matches("matchesPrefix", &|prefix| folder.is_reached_by(prefix))
        && matches("matchesSuffix", &|end| ".json".ends_with(end) || end.ends_with(".json"));
    rule["action"]["type"] == "Delete" && reaches && !noncurrent_only
}

fn soft_delete(settings: &Value) -> Finding {
    // The API writes 64-bit numbers as strings.
    let seconds = settings["softDeletePolicy"]["retentionDurationSeconds"].as_str();
    match seconds.and_then(|seconds| seconds.parse::<u64>().ok()).unwrap_or(0) / 86_400 {
        0 => Finding::ok("soft-delete", "soft delete is off"),
        days => Finding::note(
            "soft-delete",
            format!(
                "soft delete keeps, and bills, a copy of every renewal for {days} days; \
                 turn it off for this bucket, and never restore a record"
            ),
        ),
    }
}

fn retention(settings: &Value) -> Finding {
    if settings["retentionPolicy"].is_object() || settings["defaultEventBasedHold"] == true {
        Finding::risk(
            "retention",
            "a retention policy or a default hold forbids overwriting a record, \
             so a lock cannot be renewed or released",
            "keep locks in a bucket with neither",
        )
    } else {
        Finding::ok("retention", "records can be overwritten at any time")
    }
}
