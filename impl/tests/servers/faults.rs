//! Faults that every store must meet in the same way. Each store's tests say how to cause them.
#![allow(dead_code, reason = "which parts are used depends on the stores that are built")]

use std::sync::Arc;
use std::time::Duration;

use leasehold::store::{Failure, Store};
use leasehold::{ErrorKind, Locker};
use leasehold_testkit::{Fault, PATIENCE, Proxy};
use tokio::time::timeout;

use crate::common::{body, eventually, put};

/// How long the client of these tests waits for a request.
const IMPATIENCE: Duration = Duration::from_secs(1);
/// A login that no request of that client can wait out.
pub(crate) const SLOW_LOGIN: Duration = Duration::from_millis(1500);

/// A client that drops every slow request gets an answer in the end, and no rejection on the way.
pub(crate) async fn assert_gets_through(store: &dyn Store) {
    eventually("a read is answered", async || match timeout(IMPATIENCE, store.read("a")).await {
        Ok(Err(error)) if error.failure() == Failure::Rejected => panic!("rejected: {error}"),
        Ok(Ok(_)) => Some(()),
        _ => None,
    })
    .await;
}

/// A new store logs in although every login is slow, or the first hangs or is cut off.
///
/// Logins pass through `proxy`, and contain the text `login`.
pub(crate) async fn assert_logs_in(
    proxy: &Proxy,
    login: &str,
    open: impl AsyncFn() -> Arc<dyn Store>,
) {
    for fault in [Fault::Stall(SLOW_LOGIN), Fault::DropRequest, Fault::DropReply] {
        match fault {
            Fault::Stall(_) => proxy.inject_always(login, fault),
            _ => proxy.inject_on(login, fault),
        }
        assert_gets_through(&*open().await).await;
        assert!(proxy.fired(fault) > 0, "no login met {fault:?}");
        proxy.heal();
    }
}

/// After `spoil` has made something of a key that is no record, the other locks are listed, the error
/// names the entry, and `repair` brings the lock back with a higher token.
pub(crate) async fn assert_repairs(store: Arc<dyn Store>, spoil: impl AsyncFn(&str)) {
    let builder = Locker::builder().connect_timeout(PATIENCE).request_timeout(PATIENCE);
    let locker = builder.build(Arc::clone(&store)).unwrap();
    let hold = async |name| {
        let guard = locker.lock(name).lease(PATIENCE * 10).acquire().await.unwrap();
        let token = guard.token();
        guard.release().await.unwrap();
        token
    };
    hold("sound").await;
    let before = hold("spoilt").await;
    let keys = store.list("lock-spoilt", None).await.unwrap().keys;
    spoil(&keys[0]).await;

    let listed = locker.list("").await.unwrap().locks;
    assert_eq!(listed.iter().map(|lock| lock.name.as_str()).collect::<Vec<_>>(), ["sound"]);
    assert_eq!(locker.cleanup("").dry_run().run().await.unwrap().total, 2);
    let error = locker.status("spoilt").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Damaged, "{error}");
    assert!(error.to_string().contains(&store.locate(&keys[0])), "{error}");
    assert!(locker.repair("spoilt").await.unwrap().record);
    assert!(hold("spoilt").await > before);
}

/// While the server is full, a write is not applied and says why. `fill` turns that on and off.
pub(crate) async fn assert_outlasts_being_full(
    store: &dyn Store,
    cause: &str,
    fill: impl Fn(bool),
) {
    let version = put(store, "a").await;
    fill(true);
    for (key, expected) in [("a", Some(&version)), ("new", None)] {
        let error = store.write(key, body(), expected).await.unwrap_err();
        assert_eq!(error.failure(), Failure::NotApplied, "{error}");
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert_eq!(store.read("a").await.unwrap().unwrap().version, version);
    fill(false);
    put(store, "a").await;
}

/// A store whose address is that of a web server, which answers 404 to everything, finds no key absent.
#[cfg(feature = "_http")]
pub(crate) async fn assert_distrusts_a_stranger(url_via: fn(std::net::SocketAddr) -> String) {
    let stranger = leasehold_testkit::FakeServer::answering(404, "Not Found");
    let store = crate::common::open(&url_via(stranger.address())).await;
    let version = leasehold::store::Version::new("1");
    let outcomes = tokio::join!(store.read("a"), store.delete("a", &version), store.list("", None));
    assert!(matches!(outcomes, (Err(_), Err(_), Err(_))), "{outcomes:?}");
}
