//! The Google Cloud Storage store against a fake of its JSON API.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use google_cloud_auth::credentials::anonymous;
use leasehold::store::{Deleted, Failure, Severity, Store, Version, Written};
use leasehold::stores::GcsStore;
use leasehold_testkit::{ClosedPort, Fault, GcsFake, Proxy, Vendor};
use serde_json::json;

use crate::bucket::{self, failure};
use crate::child::create_in_child;
use crate::common::{
    SECRET, assert_conforms, assert_does_not_open, assert_rejected, body, open, put, severity,
};
use crate::faults;

/// The fake behind a fault proxy.
pub(crate) struct Proxied {
    pub(crate) fake: GcsFake,
    pub(crate) proxy: Proxy,
    /// The store URL that goes through the proxy.
    pub(crate) url: String,
}

impl Proxied {
    pub(crate) fn new(fake: GcsFake) -> Self {
        let proxy = Proxy::http(fake.address(), Vendor::Gcs);
        Self { url: GcsFake::url_via(proxy.address()), fake, proxy }
    }
}

/// A fake without the rate limit.
fn unhurried() -> GcsFake {
    let fake = GcsFake::start();
    fake.set_write_interval(Duration::ZERO);
    fake
}

async fn open_as(fake: &GcsFake, credentials: &Path) -> Arc<dyn Store> {
    open(&format!("{}&credentials={}", fake.url(), credentials.display())).await
}

#[tokio::test]
async fn conforms_on_the_fake() {
    let fake = GcsFake::start();
    assert_conforms(&fake.url()).await;
    bucket::assert_prefixes_are_separate(&fake.url()).await;
}

#[tokio::test]
async fn errors_are_true_and_nothing_is_retried() {
    let Proxied { fake: _fake, proxy, url } = Proxied::new(unhurried());
    let store = open(&url).await;
    bucket::assert_one_request_each(&url, &proxy).await;
    bucket::assert_classifies(&*store, &proxy).await;
    bucket::assert_outlives_abandoned_writes(&*store, &proxy).await;
    bucket::assert_truthful_under_faults(&*store, &proxy).await;
}

#[tokio::test]
async fn an_applications_client_does_not_retry_either() {
    let Proxied { fake: _fake, proxy, .. } = Proxied::new(unhurried());
    let retry = reqwest::retry::for_host("127.0.0.1").no_budget().classify_fn(|attempt| {
        if attempt.error().is_some() { attempt.retryable() } else { attempt.success() }
    });
    let (http, credentials) = (reqwest::Client::builder(), anonymous::Builder::new().build());
    let store = GcsStore::new(http.retry(retry), credentials, GcsFake::BUCKET, "own").unwrap();
    let store = store.with_endpoint(&format!("http://{}", proxy.address())).unwrap();
    bucket::assert_classifies(&store, &proxy).await;
}

#[tokio::test]
async fn a_write_that_comes_too_soon_is_not_applied() {
    let fake = GcsFake::start();
    fake.set_write_interval(Duration::from_secs(3600));
    let store = open(&fake.url()).await;
    assert_eq!(store.limits().write_interval, Duration::from_secs(1));
    let version = put(&*store, "key").await;
    assert_eq!(failure(store.write("key", body(), Some(&version)).await), Failure::NotApplied);
    assert_eq!(failure(store.delete("key", &version).await), Failure::NotApplied);
    assert_eq!(store.read("key").await.unwrap().unwrap().version, version);
    assert_eq!(fake.throttled(), 2);
}

#[tokio::test]
async fn a_record_is_never_cached() {
    let fake = GcsFake::start();
    put(&*open(&fake.url()).await, "key").await;
    assert_eq!(fake.object_metadata("test/key").unwrap()["cacheControl"], "no-store");
}

#[tokio::test]
async fn version_zero_does_not_mean_absent() {
    let fake = GcsFake::start();
    let (store, zero) = (open(&fake.url()).await, Version::new("0"));
    assert_eq!(store.write("key", body(), Some(&zero)).await.unwrap(), Written::Refused);
    assert_eq!(store.delete("key", &zero).await.unwrap(), Deleted::Refused);
}

#[tokio::test]
async fn a_refused_connection_is_not_applied() {
    let closed = ClosedPort::reserve();
    let store = open(&GcsFake::url_via(closed.address())).await;
    assert_eq!(failure(store.write("key", body(), None).await), Failure::NotApplied);
}

#[tokio::test]
async fn a_missing_bucket_and_a_missing_permission_are_named() {
    let fake = unhurried();
    let store = open(&fake.url()).await;
    let version = put(&*store, "key").await;

    let lost = open(&fake.url().replace(GcsFake::BUCKET, "absent")).await;
    assert_rejected(lost.read("key").await, "bucket does not exist");
    assert_rejected(lost.write("key", body(), None).await, "bucket does not exist");
    assert_rejected(lost.delete("key", &version).await, "bucket does not exist");
    assert_rejected(lost.list("", None).await, "bucket does not exist");

    fake.deny("storage.objects.delete");
    assert_rejected(store.write("key", body(), Some(&version)).await, "delete to overwrite");
    fake.deny("storage.objects.get");
    assert_rejected(store.read("key").await, "needs storage.objects.get");
    assert_eq!(severity(&*store, "permissions").await, Severity::Note);
}

#[tokio::test]
async fn a_service_account_signs_its_own_token() {
    let fake = GcsFake::start();
    fake.require_token();
    put(&*open_as(&fake, &fake.service_account(true)).await, "key").await;
    let stranger = open_as(&fake, &fake.service_account(false)).await;
    assert_rejected(stranger.read("key").await, "credentials are missing or wrong");
    assert_rejected(open(&fake.url()).await.read("key").await, "credentials are missing or wrong");
}

#[tokio::test]
async fn a_user_trades_a_refresh_token() {
    let Proxied { fake, proxy, .. } = Proxied::new(GcsFake::start());
    fake.require_token();
    let revoked = open_as(&fake, &fake.user(SECRET, fake.address())).await;
    assert_rejected(revoked.read("key").await, "invalid_grant");

    proxy.mix(0, 1.0, &[Fault::Status(503)]);
    let store = open_as(&fake, &fake.user(GcsFake::REFRESH_TOKEN, proxy.address())).await;
    assert_eq!(failure(store.write("key", body(), None).await), Failure::NotApplied);
    proxy.heal();
    put(&*store, "key").await;
    assert!(!format!("{store:?}").contains("token"), "{store:?}");
}

#[tokio::test]
async fn a_workforce_user_trades_one_too() {
    let fake = GcsFake::start();
    fake.require_token();
    put(&*open_as(&fake, &fake.workforce_user()).await, "key").await;
}

#[tokio::test]
async fn slow_hung_and_broken_token_fetches_are_outlasted() {
    let Proxied { fake, proxy, .. } = Proxied::new(GcsFake::start());
    fake.require_token();
    let user = fake.user(GcsFake::REFRESH_TOKEN, proxy.address());
    faults::assert_logs_in(&proxy, "/token", async || open_as(&fake, &user).await).await;
    // These replies hold no token, like one that was cut short.
    (0..3).for_each(|_| proxy.inject(Fault::Status(200)));
    faults::assert_gets_through(&*open_as(&fake, &user).await).await;
}

#[tokio::test]
async fn a_token_that_is_revoked_or_expires_is_fetched_anew() {
    const LIFETIME: Duration = Duration::from_secs(2);
    let Proxied { fake, proxy, .. } = Proxied::new(GcsFake::start());
    fake.require_token();
    let store = open_as(&fake, &fake.user(GcsFake::REFRESH_TOKEN, proxy.address())).await;
    store.read("a").await.unwrap();
    fake.revoke_tokens();
    fake.set_token_lifetime(LIFETIME);
    faults::assert_gets_through(&*store).await;

    fake.set_token_lifetime(LIFETIME * 1000);
    proxy.inject(Fault::DropRequest);
    tokio::time::sleep(LIFETIME).await;
    faults::assert_gets_through(&*store).await;
    assert_eq!(proxy.fired(Fault::DropRequest), 1);
}

#[tokio::test]
async fn a_rewritten_key_file_is_read_again() {
    let fake = GcsFake::start();
    fake.require_token();
    let file = fake.user(SECRET, fake.address());
    let store = open_as(&fake, &file).await;
    assert_rejected(store.read("key").await, "invalid_grant");
    std::fs::rename(fake.user(GcsFake::REFRESH_TOKEN, fake.address()), file).unwrap();
    put(&*store, "key").await;
}

#[tokio::test]
async fn denied_credentials_are_not_final_at_first_sight() {
    let Proxied { fake: _fake, proxy, url } = Proxied::new(GcsFake::start());
    bucket::assert_outlasts_a_denial(&url, &proxy, 401).await;
}

#[tokio::test]
async fn a_bare_404_is_believed_only_if_a_listing_agrees() {
    let Proxied { fake, proxy, url } = Proxied::new(unhurried());
    let store = open(&url).await;
    let version = put(&*store, "key").await;
    let misdirected = open(&format!("{url}/storage/v1")).await;
    assert_rejected(misdirected.read("key").await, "/storage/v1");
    assert_rejected(misdirected.delete("key", &version).await, "/storage/v1");
    proxy.inject(Fault::Status(404));
    assert_eq!(failure(store.read("key").await), Failure::NotApplied);

    fake.be_terse();
    assert_eq!(store.read("ke").await.unwrap(), None);
    assert_eq!(store.delete("other", &version).await.unwrap(), Deleted::Refused);
    let lost = open(&url.replace(GcsFake::BUCKET, "absent")).await;
    assert_rejected(lost.read("key").await, "check the bucket");
}

#[tokio::test]
async fn an_oversized_object_can_be_repaired() {
    let fake = GcsFake::start();
    let spoil = async |key: &str| fake.overwrite(&format!("test/{key}"), vec![b'0'; 5 << 20]);
    faults::assert_repairs(open(&fake.url()).await, spoil).await;
}

#[tokio::test]
async fn the_environment_names_an_emulator_or_a_key_file() {
    let fake = GcsFake::start();
    let absent = ("GOOGLE_APPLICATION_CREDENTIALS", "/absent.json".to_owned());
    let emulator = ("STORAGE_EMULATOR_HOST", fake.address().to_string());
    let printed = create_in_child("gs://locks/test", [absent.clone(), emulator]);
    assert!(printed.contains("Ok(Applied"), "{printed}");

    let url = fake.url().replace("http:", "https:");
    let printed = create_in_child(&url, [absent]);
    assert!(printed.contains("Rejected") && printed.contains("/absent.json"), "{printed}");
}

#[tokio::test]
async fn diagnose_reads_the_buckets_settings() {
    let fake = GcsFake::start();
    let store = open(&fake.url()).await;
    let rule = |action: &str, condition| json!({ "lifecycle": { "rule": [{ "action": { "type": action }, "condition": condition }] } });
    let week = json!({ "retentionDurationSeconds": "604800" });
    assert!(store.diagnose().await.iter().all(|finding| finding.severity == Severity::Ok));
    for (settings, topic, expected) in [
        (json!({ "versioning": { "enabled": true } }), "versioning", Severity::Note),
        (json!({ "softDeletePolicy": week }), "soft-delete", Severity::Note),
        (json!({ "retentionPolicy": { "retentionPeriod": "60" } }), "retention", Severity::Risk),
        (json!({ "defaultEventBasedHold": true }), "retention", Severity::Risk),
        (rule("Delete", json!({ "age": 30 })), "lifecycle", Severity::Risk),
        (rule("Delete", json!({ "matchesPrefix": ["x", "te"] })), "lifecycle", Severity::Risk),
        (rule("Delete", json!({ "matchesPrefix": ["logs/"] })), "lifecycle", Severity::Ok),
        (rule("Delete", json!({ "matchesSuffix": [".log"] })), "lifecycle", Severity::Ok),
        (rule("Delete", json!({ "matchesSuffix": [".log", "son"] })), "lifecycle", Severity::Risk),
        (rule("Delete", json!({ "matchesSuffix": ["r.json"] })), "lifecycle", Severity::Risk),
        (rule("Delete", json!({ "age": 1, "isLive": false })), "lifecycle", Severity::Ok),
        (rule("SetStorageClass", json!({ "age": 30 })), "lifecycle", Severity::Ok),
    ] {
        fake.set_metadata(settings.clone());
        assert_eq!(severity(&*store, topic).await, expected, "{settings}");
    }
    fake.deny("storage.buckets.get");
    assert_eq!(severity(&*store, "settings").await, Severity::Unknown);
}

#[tokio::test]
async fn bad_urls_are_explained() {
    for (url, cause) in [
        ("gs:///prefix", "bucket's name"),
        ("gs://user:hunter2@bucket", "no user or password"),
        ("gs://bucket/a%0Ab", "control character"),
        ("gs://bucket?endpoint=localhost:4443", "http://host:port"),
        ("gs://bucket?credentials=/absent/hunter2", "`credentials` option"),
        ("gs://bucket?region=europe", "unknown option"),
    ] {
        assert_does_not_open(url, cause).await;
    }
}
