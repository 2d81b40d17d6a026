//! What the tests of several stores share.
#![allow(dead_code, reason = "which parts are used depends on the stores that are built")]

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use leasehold::store::conformance::{self, Report};
use leasehold::store::{Bytes, Failure, Hints, Severity, Store, StoreError, Version, Written};
use leasehold_testkit::PATIENCE;
use tokio::time::{sleep, timeout};

/// The password of every test server that has one, and part of every wrong password.
pub(crate) const SECRET: &str = "hunter2";

pub(crate) async fn open(url: &str) -> Arc<dyn Store> {
    leasehold::stores::open(url).await.expect("the URL opens")
}

pub(crate) async fn conform(store: &dyn Store) -> Report {
    conformance::run(store).await.unwrap_or_else(|failed| panic!("{failed}"))
}

/// The store at `url` passes the suite, and deletes safely.
pub(crate) async fn assert_conforms(url: &str) {
    assert!(conform(&*open(url).await).await.safe_deletes);
}

/// A body that has never been written.
pub(crate) fn body() -> Bytes {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    format!(r#"{{"write":{}}}"#, SERIAL.fetch_add(1, Ordering::Relaxed)).into()
}

/// Overwrites `key`, retrying through any outage.
pub(crate) async fn put(store: &dyn Store, key: &str) -> Version {
    let attempt = async || {
        let version = store.read(key).await?.map(|object| object.version);
        store.write(key, body(), version.as_ref()).await
    };
    eventually("a write is applied", async || match attempt().await {
        Ok(Written::Applied(version)) => Some(version),
        Err(error) if error.failure() == Failure::Rejected => panic!("rejected: {error}"),
        _ => None,
    })
    .await
}

pub(crate) async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Option<T>) -> T {
    let attempts = async {
        loop {
            if let Some(done) = attempt().await {
                return done;
            }
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(PATIENCE, attempts).await.unwrap_or_else(|_| panic!("gave up waiting until {what}"))
}

pub(crate) async fn next_hint(hints: &mut Hints) {
    timeout(PATIENCE, hints.next()).await.expect("a hint comes").expect("the hints go on");
}

/// Takes hints until there is a lull.
pub(crate) async fn drain(hints: &mut Hints) {
    while let Ok(Some(())) = timeout(Duration::from_millis(300), hints.next()).await {}
}

/// `hints` tells of each write to `key`, and of its delete.
pub(crate) async fn assert_hinted(hints: &mut Hints, writer: &dyn Store, key: &str) {
    // More writes than the hints that a subscription gives unprompted.
    for _ in 0..4 {
        drain(hints).await;
        put(writer, key).await;
        next_hint(hints).await;
    }
    let version = put(writer, key).await;
    drain(hints).await;
    writer.delete(key, &version).await.expect("the delete is answered");
    next_hint(hints).await;
}

/// The request was rejected for `cause`, and the message gives no secret away.
#[track_caller]
pub(crate) fn assert_rejected<T: std::fmt::Debug>(outcome: Result<T, StoreError>, cause: &str) {
    let error = outcome.expect_err("the request fails");
    assert_eq!(error.failure(), Failure::Rejected, "{error}");
    assert!(error.to_string().contains(cause), "{error}");
    assert!(!format!("{error:?}").contains(SECRET), "{error}");
}

/// The worst that `diagnose` says on `topic`.
pub(crate) async fn severity(store: &dyn Store, topic: &str) -> Severity {
    let findings = store.diagnose().await;
    let worst = findings.iter().filter(|f| f.topic == topic).map(|f| f.severity).max();
    worst.unwrap_or_else(|| panic!("nothing on {topic} in {findings:#?}"))
}

pub(crate) async fn assert_does_not_open(url: &str, cause: &str) {
    let error = leasehold::stores::open(url).await.expect_err(url).to_string();
    assert!(error.contains(cause) && !error.contains(SECRET), "{url}: {error}");
}

/// The first block of code in `language` on a page of the manual.
pub(crate) fn block<'a>(page: &'a str, language: &str) -> &'a str {
    let rest = page.split_once(&format!("```{language}\n")).expect("the page has such a block").1;
    rest.split_once("```").expect("the block ends").0
}
