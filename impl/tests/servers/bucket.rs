//! What the tests of the stores that speak HTTP share.
#![allow(dead_code, reason = "which parts are used depends on the stores that are built")]

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use leasehold::store::{Deleted, Failure, Store, StoreError, Written};
use leasehold_testkit::{ClosedPort, FakeServer, Fault, Proxy};
use tokio::time::timeout;

use crate::common::{assert_rejected, body, eventually, open, put};

pub(crate) fn failure<T: std::fmt::Debug>(outcome: Result<T, StoreError>) -> Failure {
    outcome.expect_err("the request fails").failure()
}

/// Each fault gives an error that is true of the request, which is never sent twice.
pub(crate) async fn assert_classifies(store: &dyn Store, proxy: &Proxy) {
    for (fault, expected, applied) in [
        (Fault::DropReply, Failure::Unknown, true),
        (Fault::Reset, Failure::Unknown, false),
        (Fault::Status(403), Failure::Rejected, false),
        (Fault::Status(408), Failure::Unknown, false),
        (Fault::Status(409), Failure::NotApplied, false),
        (Fault::Status(429), Failure::NotApplied, false),
        (Fault::Status(501), Failure::Rejected, false),
        (Fault::Status(503), Failure::Unknown, false),
        (Fault::StatusAfter(500), Failure::Unknown, true),
        (Fault::StatusAfter(503), Failure::Unknown, true),
    ] {
        let (version, body) = (put(store, "faults").await, body());
        let before = proxy.requests();
        proxy.inject(fault);
        let written = store.write("faults", body.clone(), Some(&version)).await;
        assert_eq!((failure(written), proxy.requests() - before), (expected, 1), "{fault:?}");
        let found = store.read("faults").await.unwrap().unwrap();
        assert_eq!(found.body == body, applied, "{fault:?}");

        let before = proxy.requests();
        (0..3).for_each(|_| proxy.inject(fault));
        let read = failure(store.read("faults").await);
        let listed = failure(store.list("", None).await);
        let deleted = failure(store.delete("faults", &found.version).await);
        assert_eq!([read, listed, deleted], [expected; 3], "{fault:?}");
        assert_eq!(proxy.requests() - before, 3, "{fault:?}");
        assert_eq!(store.read("faults").await.unwrap().is_none(), applied, "{fault:?}");
    }
}

/// A request whose credentials are denied with `status` is sent once more. If it is denied again, a
/// store that has worked before does not give up.
pub(crate) async fn assert_outlasts_a_denial(url: &str, proxy: &Proxy, status: u16) {
    let (store, denial) = (open(url).await, Fault::Status(status));
    proxy.inject(denial);
    let key = format!("denied-{status}");
    assert!(matches!(store.write(&key, body(), None).await, Ok(Written::Applied(_))));

    proxy.inject_always("", denial);
    let error = store.read(&key).await.unwrap_err();
    assert_eq!(error.failure(), Failure::NotApplied, "{error}");
    assert!(error.to_string().contains("the credentials are"), "{error}");
    assert_rejected(open(url).await.read(&key).await, "the credentials are");
    proxy.heal();
    assert!(store.read(&key).await.unwrap().is_some());
}

/// A write that was given up holds up no other, and may still land.
pub(crate) async fn assert_outlives_abandoned_writes(store: &dyn Store, proxy: &Proxy) {
    for fault in [Fault::DropRequest, Fault::Stall(Duration::from_millis(300))] {
        let (version, body) = (put(store, "late").await, body());
        proxy.inject(fault);
        tokio::select! {
            biased;
            () = eventually("the write is out", async || (proxy.fired(fault) > 0).then_some(())) => {}
            _ = store.write("late", body.clone(), Some(&version)) => {}
        }
        let expected = fault != Fault::DropRequest;
        let landed = async || store.read("late").await.unwrap().unwrap().body == body;
        eventually("a read agrees", async || (landed().await == expected).then_some(())).await;
    }
}

/// Under a mix of every fault, no write that was reported as refused or not applied is ever read.
pub(crate) async fn assert_truthful_under_faults(store: &dyn Store, proxy: &Proxy) {
    let faults = Fault::http(Duration::from_millis(20));
    let mut object = None;
    let mut disowned = BTreeSet::new();
    put(store, "mixed").await;
    proxy.mix(1, 0.25, &faults);
    while faults.iter().any(|&fault| proxy.fired(fault) < 3) {
        let patience = Duration::from_millis(500);
        if let Ok(Ok(found)) = timeout(patience, store.read("mixed")).await {
            object = Some(found.expect("the record stays"));
        }
        let Some(object) = &object else { continue };
        assert!(!disowned.contains(&object.body), "{object:?}");
        let body = body();
        match timeout(patience, store.write("mixed", body.clone(), Some(&object.version))).await {
            Ok(Ok(Written::Applied(_))) | Err(_) => {}
            Ok(Err(error)) if error.failure() == Failure::Unknown => {}
            Ok(Err(error)) if error.failure() == Failure::Rejected => panic!("{error}"),
            Ok(_) => drop(disowned.insert(body)),
        }
    }
    assert!(!disowned.is_empty());
}

/// Opening `url` makes no request, and then each operation makes one.
pub(crate) async fn assert_one_request_each(url: &str, proxy: &Proxy) {
    let before = proxy.requests();
    let store = open(url).await;
    assert_eq!(proxy.requests(), before);
    assert_eq!(store.read("once").await.unwrap(), None);
    let written = store.write("once", body(), None).await.unwrap();
    let Written::Applied(version) = written else { panic!("{written:?}") };
    assert_eq!(store.list("once", None).await.unwrap().keys, ["once"]);
    assert_eq!(store.delete("once", &version).await.unwrap(), Deleted::Applied);
    assert_eq!(proxy.requests() - before, 4);

    let huge = vec![b'0'; store.limits().max_body + 1];
    assert_rejected(store.write("once", huge.into(), None).await, "iB, too large for a record");
    assert_eq!(proxy.requests() - before, 4);
}

/// Prefixes that begin alike, nest or need escaping are separate namespaces. `url`'s is `test`.
pub(crate) async fn assert_prefixes_are_separate(url: &str) {
    let prefixes = ["/", "/p", "/p2", "/p/q", "/P", "/a%20b+%25%3F%26%23%C3%A9"];
    let mut stores = Vec::new();
    for (index, prefix) in prefixes.iter().enumerate() {
        let store = open(&url.replace("/test?", &format!("{prefix}?"))).await;
        put(&*store, &format!("key-{index}")).await;
        stores.push(store);
    }
    for (index, store) in stores.iter().enumerate() {
        assert_eq!(store.list("", None).await.unwrap().keys, [format!("key-{index}")]);
    }
    assert!(stores[5].locate("k").ends_with("a b+%?&#é/k"), "{}", stores[5].locate("k"));
    let same = open(&url.replace("/test?", "/p/?")).await;
    assert!(same.read("key-1").await.unwrap().is_some());
}

/// All of the above that needs no more than a server at `url`, and a way to reach it through `proxy`.
pub(crate) async fn assert_speaks_http(
    url: &str,
    proxy: &Proxy,
    url_via: fn(SocketAddr) -> String,
) {
    put(&*open(url).await, "first").await;
    let proxied = url_via(proxy.address());
    assert_one_request_each(&proxied, proxy).await;
    let store = open(&proxied).await;
    assert_classifies(&*store, proxy).await;
    assert_outlives_abandoned_writes(&*store, proxy).await;
    assert_truthful_under_faults(&*store, proxy).await;
    assert_prefixes_are_separate(url).await;

    let (closed, agreeable) = (ClosedPort::reserve(), FakeServer::answering(200, ""));
    assert_eq!(
        failure(open(&url_via(closed.address())).await.read("a").await),
        Failure::NotApplied
    );
    let store = open(&url_via(agreeable.address())).await;
    let outcomes =
        tokio::join!(store.read("a"), store.write("a", body(), None), store.list("", None));
    assert!(matches!(outcomes, (Err(_), Err(_), Err(_))), "{outcomes:?}");
}
