//! `max_lease` and `min_replicas`, on servers that really restart and fail over.

use std::time::Duration;

use leasehold::store::{Failure, Severity, Written};
use leasehold::{ErrorKind, Guard, Locker};
use leasehold_testkit::{Redis, RedisSentinel};
use tokio::time::sleep;

use crate::common::{assert_does_not_open, body, eventually, open, put, severity};
use crate::redis::{LEAST, assert_works, user};

const MAX_LEASE: Duration = Duration::from_secs(6);

async fn connect(url: &str) -> Locker {
    Locker::connect(url).await.unwrap()
}

/// The holder is still one after the longest lease, and its successor has a higher token.
async fn assert_outlasts(holder: Guard, url: &str) {
    let (rival, token) = (connect(url).await, holder.token());
    let next = tokio::spawn(rival.lock("a").acquire());
    sleep(MAX_LEASE + Duration::from_secs(1)).await;
    assert!(holder.is_valid() && !next.is_finished());
    assert_eq!(rival.status("a").await.unwrap().holders[0].token, Some(token));
    holder.release().await.unwrap();
    assert!(next.await.unwrap().unwrap().token() > token);
}

#[tokio::test]
async fn the_store_conforms_with_the_least_permissions() {
    for redis in [Redis::start(), Redis::valkey(), Redis::old()] {
        let url = user(&redis, "least", &format!("resetchannels {LEAST} +info +time"));
        assert_works(&format!("{url}?max_lease=1s")).await;
    }
    let primary = Redis::start();
    let _replica = primary.replica();
    let url = user(&primary, "least", &format!("{LEAST} +info +time +wait"));
    assert_works(&format!("{url}?max_lease=1s&min_replicas=1")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_holder_outlasts_a_restart_an_old_snapshot_and_a_flush() {
    let events: [fn(&mut Redis); 3] = [
        |redis| redis.server.restart(),
        |redis| {
            std::fs::remove_file(redis.server.dir().join("dump.rdb")).unwrap();
            redis.server.restart();
        },
        |redis| assert_eq!(redis.cli(&["flushall"]), "OK"),
    ];
    let trial = async |start: fn() -> Redis, event: fn(&mut Redis)| {
        let mut redis = tokio::task::block_in_place(start);
        let url = format!("{}?max_lease=6s", redis.url());
        let locks = connect(&url).await;
        locks.lock("a").await.unwrap().release().await.unwrap();
        assert_eq!(redis.cli(&["save"]), "OK");
        let holder = locks.lock("a").await.unwrap();
        tokio::task::block_in_place(|| event(&mut redis));
        assert_outlasts(holder, &url).await;
    };
    let servers: [fn() -> Redis; 3] = [Redis::start, Redis::valkey, Redis::old];
    let trials =
        servers.into_iter().flat_map(|start| events.map(|it| tokio::spawn(trial(start, it))));
    futures_util::future::try_join_all(trials.collect::<Vec<_>>()).await.unwrap();
}

#[tokio::test]
async fn without_the_option_a_restart_gives_two_holders() {
    let mut redis = Redis::start();
    let first = connect(&redis.url()).await.lock("a").await.unwrap();
    redis.server.restart();
    let second = connect(&redis.url()).await.lock("a").await.unwrap();
    assert!(first.is_valid() && second.is_valid());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_holder_follows_a_failover_by_sentinel() {
    let (servers, _second_replica) = RedisSentinel::beside(1);
    let url = format!("{}?max_lease=6s&min_replicas=1", servers.url());
    assert_eq!(severity(&*open(&url).await, "failover").await, Severity::Ok);
    let holder = connect(&url).await.lock("a").await.unwrap();
    assert_eq!(servers.sentinel.cli(&["sentinel", "failover", "locks"]), "OK");
    let is_alone = async || {
        servers.primary.cli(&["info", "replication"]).contains("connected_slaves:0").then_some(())
    };
    eventually("the replicas leave the old primary", is_alone).await;
    assert_outlasts(holder, &url).await;
}

#[tokio::test]
async fn two_primaries_never_acknowledge_in_turns_within_one_epoch() {
    let old = Redis::start();
    let (new, witness) = (old.replica(), old.replica());
    let url = |redis: &Redis| format!("{}?max_lease=1s&min_replicas=1", redis.url());
    let (on_old, on_new) = (open(&url(&old)).await, open(&url(&new)).await);
    let first = put(&*on_old, "a").await;
    assert!(on_new.read("a").await.unwrap_err().to_string().contains("is a replica"));

    new.cli(&["replicaof", "no", "one"]);
    let alone = on_new.write("a", body(), Some(&first)).await.unwrap_err();
    assert!(alone.failure() == Failure::NotApplied && alone.to_string().contains("min_replicas"));
    assert_eq!(severity(&*on_new, "failover").await, Severity::Risk);
    let last = put(&*on_old, "a").await;

    witness.follow(&new);
    put(&*on_new, "a").await;
    assert!(on_old.write("a", body(), Some(&last)).await.is_err());
    witness.follow(&old);
    let returned = on_old.write("a", body(), Some(&last)).await.unwrap();
    assert!(matches!(returned, Written::RefusedWith(Some(_))), "{returned:?}");
}

#[tokio::test]
async fn a_write_that_no_replica_confirms_has_an_unknown_outcome() {
    let primary = Redis::start();
    let replica = primary.replica();
    let store = open(&format!("{}?max_lease=1s&min_replicas=1", primary.url())).await;
    let version = put(&*store, "a").await;
    assert_eq!(severity(&*store, "failover").await, Severity::Note);
    replica.server.freeze();
    let error = store.write("a", body(), Some(&version)).await.unwrap_err();
    assert!(error.failure() == Failure::Unknown && error.to_string().contains("0 confirmed"));
}

#[tokio::test]
async fn a_namespace_moves_to_other_options_only_by_repair() {
    let redis = Redis::start();
    let urls = ["", "?max_lease=1s", "?max_lease=2s", ""].map(|it| redis.url() + it);
    let mut last = connect(&urls[0]).await.lock("a").with(async |it| it.token()).await.unwrap();
    for pair in urls.windows(2) {
        let (old, new) = (connect(&pair[0]).await, connect(&pair[1]).await);
        for name in ["a", "unused"] {
            let error = new.lock(name).await.unwrap_err();
            assert!(
                error.kind() == ErrorKind::Misconfigured && error.to_string().contains("max_lease")
            );
        }
        old.lock("a").await.unwrap().release().await.unwrap();
        old.close().await;

        assert!(new.repair("a").await.unwrap().floor);
        let token = new.lock("a").with(async |lease| lease.token()).await.unwrap();
        assert!(std::mem::replace(&mut last, token) < token);
    }
}

#[tokio::test]
async fn options_that_cannot_work_are_refused() {
    for (url, cause) in [
        ("redis+cluster://127.0.0.1?max_lease=30s", "cluster"),
        ("redis://127.0.0.1?min_replicas=1", "needs `max_lease`"),
        ("redis://127.0.0.1?max_lease=30s&min_replicas=-1", "whole number"),
        ("redis://127.0.0.1?max_lease=5ms", "from 100ms"),
        ("redis://127.0.0.1?max_lease=soon", "a time such as"),
    ] {
        assert_does_not_open(url, cause).await;
    }
}
