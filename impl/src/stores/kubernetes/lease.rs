//! How a key and its body are kept as a Lease.

use std::time::SystemTime;

use leasehold_protocol::{Claim, Record, WallTime};
use serde_json::{Value, json};

use crate::store::{Object, Version};
use crate::stores::content::version_of;

const KEY: &str = "leasehold-key";
const BODY: &str = "leasehold-record";
/// The label that a namespace's Leases have in common.
const PREFIX: &str = "leasehold-prefix";

/// The most characters of a prefix and a key that a name shows.
const MAX_SLUG: usize = 80;
/// The most holders that `holderIdentity` names.
const MAX_SHOWN: usize = 8;

/// A name allows fewer characters than a key. So it has a slug for people, and a hash that tells it apart.
pub(super) fn name(prefix: &str, key: &str) -> String {
    let readable = format!("{prefix}{}", key.split('.').next().unwrap_or_default());
    let words = readable.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    let slug: String = words.flat_map(|word| word.chars().chain(['-'])).take(MAX_SLUG).collect();
    slug.to_ascii_lowercase() + &hash(&format!("{prefix}{key}"))
}

pub(super) fn selector(prefix: &str) -> String {
    format!("{PREFIX}%3D{}", hash(prefix))
}

fn hash(text: &str) -> String {
    version_of(text.as_bytes()).as_str().chars().take(32).collect()
}

pub(super) fn encode(prefix: &str, key: &str, body: &str, expected: Option<&Version>) -> Value {
    let mut metadata = expected.map_or_else(|| json!({}), conditions);
    metadata["name"] = name(prefix, key).into();
    metadata["labels"] =
        json!({ "app.kubernetes.io/managed-by": "leasehold", PREFIX: hash(prefix) });
    metadata["annotations"] = json!({ KEY: key, BODY: body });
    let spec = Record::decode(body.as_bytes()).map_or_else(|_| json!({}), |(_, it)| summary(&it));
    json!({ "apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec })
}

/// A `resourceVersion` alone is no condition: a `PUT` with one creates a Lease that is missing.
pub(super) fn conditions(version: &Version) -> Value {
    let (uid, resource_version) = version.as_str().split_once('/').unwrap_or(("none", "1"));
    json!({ "uid": uid, "resourceVersion": resource_version })
}

pub(super) fn version(lease: &Value) -> Option<Version> {
    let field = |name| lease["metadata"][name].as_str().filter(|text| !text.is_empty());
    Some(Version::new(format!("{}/{}", field("uid")?, field("resourceVersion")?)))
}

pub(super) fn key(lease: &Value) -> Option<&str> {
    lease["metadata"]["annotations"][KEY].as_str()
}

pub(super) fn object(lease: &Value) -> Option<Object> {
    Some(match lease["metadata"]["annotations"][BODY].as_str() {
        Some(body) => Object::new(body.to_owned(), version(lease)?),
        None => Object::unreadable(&format!("the Lease has no annotation {BODY}"), version(lease)?),
    })
}

/// What `kubectl` shows. No client reads it.
fn summary(record: &Record) -> Value {
    let Some(first) = record.holders().next() else { return json!({}) };
    let who = |claim: &Claim| claim.label.as_ref().map(|it| format!("{}@{}", it.owner, it.host));
    let mut holders: Vec<_> = record.holders().take(MAX_SHOWN).filter_map(who).collect();
    let more = record.holders().count().saturating_sub(MAX_SHOWN);
    holders.extend((more > 0).then(|| format!("+{more}")));
    let time = |at: WallTime| humantime::format_rfc3339_micros(SystemTime::from(at)).to_string();
    json!({
        "holderIdentity": holders.join(","),
        "leaseDurationSeconds": first.lease.as_secs().clamp(1, i32::MAX as u64),
        "acquireTime": time(first.since),
        "renewTime": time(first.stamp),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_readable_and_valid_whatever_the_prefix() {
        assert!(name("Team/é_1/", "lock-a__b.0f.json").starts_with("team-1-lock-a-b-"));
        assert_eq!(name(&"x".repeat(800), "a").len(), MAX_SLUG + 32);
        assert_ne!(name("a/", "b"), name("", "a-b"));
    }
}
