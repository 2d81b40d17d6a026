//! What no wait can mend fails `acquire` without one.

use std::sync::Arc;

use leasehold::store::Store;
use leasehold::{ErrorKind, Locker};
use leasehold_testkit::PATIENCE;
use tokio::time::timeout;

use super::site::LONG_LEASE;
use crate::broken::{Flaw, Flawed};
use crate::common::{SECRET, open};

/// Returns all that a user could be shown. Both of the call's own limits lie beyond the test's.
async fn assert_store_fails(store: Arc<dyn Store>, cause: &str) -> String {
    let locker = Locker::builder().connect_timeout(LONG_LEASE).build(store).unwrap();
    let acquired = timeout(PATIENCE, locker.lock("a").acquire()).await.expect("it does not wait");
    let error = acquired.expect_err("no lock is granted");
    assert_eq!(error.kind(), ErrorKind::Misconfigured, "{error}");
    assert!(error.to_string().contains(cause), "{error}");
    let shown = format!("{error:?} {locker:?} {:?}", locker.key("a"));
    assert!(!shown.contains(SECRET), "{shown}");
    shown
}

async fn assert_fails(url: &str, cause: &str) -> String {
    assert_store_fails(open(url).await, cause).await
}

#[tokio::test]
async fn a_store_that_ignores_conditions() {
    let store = Arc::new(Flawed::new(Flaw::IgnoresConditions));
    assert_store_fails(store.clone(), "does not honour conditional writes").await;
    let diagnosis = Locker::builder().build(store).unwrap().diagnose().await.unwrap();
    assert!(!diagnosis.conditional_writes);
}

#[tokio::test]
async fn file() {
    let not_a_directory = tempfile::NamedTempFile::new().unwrap();
    assert_fails(&format!("file://{}/locks", not_a_directory.path().display()), "directory").await;
}

#[cfg(feature = "s3")]
#[tokio::test]
async fn s3() {
    use leasehold_testkit::S3Server;

    let server = S3Server::seaweedfs();
    let url = server.url();
    crate::common::put(&*open(&url).await, "makes-the-bucket").await;
    for (url, cause) in [
        (url.replace(S3Server::SECRET_KEY, SECRET), "credentials are wrong"),
        (url.replace("@locks/", "@absent/").replace("&create_bucket=true", ""), "NoSuchBucket"),
        (url.replace(S3Server::ACCESS_KEY, S3Server::READER_KEY), "s3:PutObject"),
    ] {
        assert!(!assert_fails(&url, cause).await.contains(S3Server::SECRET_KEY));
    }
}

#[cfg(feature = "gcs")]
#[tokio::test]
async fn gcs_fake() {
    use leasehold_testkit::GcsFake;

    let fake = GcsFake::start();
    assert_fails(&fake.url().replace(GcsFake::BUCKET, "absent"), "bucket does not exist").await;
    fake.deny("storage.objects.create");
    assert_fails(&fake.url(), "storage.objects.create").await;
    fake.require_token();
    let revoked = fake.user(SECRET, fake.address());
    assert_fails(&format!("{}&credentials={}", fake.url(), revoked.display()), "invalid_grant")
        .await;
}

#[cfg(feature = "redis")]
#[tokio::test]
async fn redis() {
    let redis = leasehold_testkit::Redis::start();
    let url = crate::redis::user(&redis, "reader", "~* &* +@all -set");
    assert_fails(&url, "'set'").await;
    assert_fails(&url.replace("reader:", "reader:wrong"), "WRONGPASS").await;
}

#[cfg(feature = "mongodb")]
#[tokio::test]
async fn mongodb() {
    let mongo = leasehold_testkit::Mongo::with(&["--auth"]);
    let user = mongodb::bson::doc! { "createUser": "admin", "pwd": SECRET, "roles": ["userAdmin"] };
    mongo.run(0, "admin", user).await.unwrap();
    let url = mongo.url().replace("://", &format!("://admin:{SECRET}@")) + "?authSource=admin";
    assert_fails(&url, "not authorized").await;
    assert_fails(&url.replace("admin:", "admin:wrong"), "Authentication failed").await;
}
