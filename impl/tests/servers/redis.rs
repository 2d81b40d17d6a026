use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use leasehold::store::{Change, Failure, Severity, Store, Written};
use leasehold::stores::RedisStore;
use leasehold_testkit::{Proxy, Redis, RedisCluster, RedisSentinel};
use tokio::time::timeout;

use crate::common::{
    SECRET, assert_conforms, assert_hinted, assert_rejected, body, conform, drain, eventually,
    next_hint, open, put, severity,
};
use crate::faults;

/// The rules that docs/stores/redis.md gives as the least permissions.
pub(crate) const LEAST: &str = "~leasehold:* &leasehold:* +get +set +del +eval +evalsha +scan \
                     +publish +subscribe +unsubscribe +ping";

/// Adds a user with these ACL rules, and returns the store URL for it.
pub(crate) fn user(redis: &Redis, name: &str, rules: &str) -> String {
    let command = format!("acl setuser {name} on >{SECRET} {rules}");
    assert_eq!(redis.cli(&command.split_whitespace().collect::<Vec<_>>()), "OK");
    format!("redis://{name}:{SECRET}@{}", redis.address())
}

fn least_cluster_url(cluster: &RedisCluster) -> String {
    for node in &cluster.nodes {
        user(node, "least", &format!("{LEAST} +cluster|slots +asking"));
    }
    cluster.url().replace("://", &format!("://least:{SECRET}@"))
}

/// The store conforms, and hears of another client's writes.
pub(crate) async fn assert_works(url: &str) {
    assert_conforms(url).await;
    let store = open(url).await;
    assert_hinted(&mut store.watch("a").unwrap(), &*open(url).await, "a").await;
}

#[tokio::test]
async fn plain() {
    let redis = Redis::start();
    assert_works(&format!("{}/3", redis.url())).await;
    assert_eq!(redis.cli(&["-n", "3", "dbsize"]), "0");
}

#[tokio::test]
async fn valkey() {
    let valkey = Redis::valkey();
    assert_works(&valkey.url()).await;
}

#[tokio::test]
async fn redis_6() {
    let redis = Redis::old();
    assert_works(&redis.url()).await;
}

/// `SET` and the script take the versions that the other gives, and refuse stale ones.
#[tokio::test]
async fn short_and_long_bodies_follow_each_other() {
    for redis in [Redis::start(), Redis::valkey(), Redis::old()] {
        let store = open(&redis.url()).await;
        let mut versions = vec![put(&*store, "a").await];
        for (number, length) in [0, 1009, 1010, 1011, 5000, 0, 0].into_iter().enumerate() {
            let body = format!(r#"{{"{number}":"{}"}}"#, "x".repeat(length + 6));
            let held = store.read("a").await.unwrap();
            for stale in &versions[..number] {
                let written = store.write("a", body.clone().into(), Some(stale)).await.unwrap();
                assert_eq!(written, Written::RefusedWith(held.clone()));
            }
            match store.write("a", body.into(), versions.last()).await.unwrap() {
                Written::Applied(version) => versions.push(version),
                refused => panic!("{refused:?}"),
            }
        }
        redis.cli(&["config", "resetstat"]);
        let written = store.write("a", body(), versions.last()).await.unwrap();
        assert!(matches!(written, Written::Applied(_)));
        assert!(redis.cli(&["info", "commandstats"]).contains("cmdstat_evalsha"));
    }
}

#[tokio::test]
async fn password() {
    let redis = Redis::with(&["--requirepass", "p@ss/hunter2"]);
    assert_works(&format!("redis://:p%40ss%2Fhunter2@{}", redis.address())).await;
    let wrong = open(&format!("redis://:{SECRET}@{}", redis.address())).await;
    assert_rejected(wrong.read("a").await, "WRONGPASS");
    assert_rejected(open(&redis.url()).await.read("a").await, "NOAUTH");
}

#[tokio::test]
async fn least_permissions() {
    let redis = Redis::start();
    let url = user(&redis, "least", LEAST);
    assert_works(&url).await;
    assert_eq!(severity(&*open(&url).await, "eviction").await, Severity::Unknown);
    assert_eq!(severity(&*open(&url).await, "hints").await, Severity::Ok);
}

#[tokio::test]
async fn missing_permissions_are_named() {
    let redis = Redis::start();
    for (name, rule, cause) in
        [("a", "-set", "'set'"), ("b", "-evalsha", "'evalsha'"), ("c", "resetkeys", "key")]
    {
        let store = open(&user(&redis, name, &format!("{LEAST} {rule}"))).await;
        assert_rejected(store.write("a", body(), None).await, cause);
    }
    let mute = open(&user(&redis, "mute", &format!("{LEAST} resetchannels"))).await;
    let version = put(&*mute, "a").await;
    assert!(matches!(mute.write("a", body(), Some(&version)).await, Ok(Written::Applied(_))));
    assert_eq!(severity(&*mute, "hints").await, Severity::Note);
}

#[tokio::test]
async fn a_server_without_auth_does_not_echo_the_password() {
    let redis = Redis::with(&["--rename-command", "AUTH", "", "--rename-command", "CONFIG", ""]);
    let store = open(&format!("redis://:{SECRET}@{}", redis.address())).await;
    assert_rejected(store.read("a").await, "AUTH");
    assert_eq!(severity(&*open(&redis.url()).await, "eviction").await, Severity::Ok);
}

#[tokio::test]
async fn tls() {
    let redis = Redis::tls();
    let url = redis.tls_url();
    assert_works(&url).await;
    let (untrusted, _) = url.split_once('?').unwrap();
    assert_rejected(open(untrusted).await.read("a").await, "certificate");

    assert_eq!(redis.cli(&["config", "set", "tls-auth-clients", "yes"]), "OK");
    assert!(open(&url).await.read("a").await.is_err());
    let dir = redis.server.dir().display();
    put(&*open(&format!("{url}&cert_file={dir}/cert.pem&key_file={dir}/key.pem")).await, "a").await;
}

#[tokio::test]
async fn sentinel_and_its_failover() {
    let mut servers = RedisSentinel::start();
    assert_works(&servers.url()).await;
    let store = open(&servers.url()).await;
    assert_eq!(severity(&*store, "failover").await, Severity::Risk);
    let misnamed = open(&format!("{}s", servers.url())).await;
    assert!(misnamed.read("a").await.unwrap_err().to_string().contains("not found in sentinel"));

    let mut hints = store.watch("b").unwrap();
    next_hint(&mut hints).await;
    servers.primary.server.kill();
    put(&*store, "b").await;
    assert_eq!(servers.replica.cli(&["exists", "leasehold:b"]), "1");
    assert_hinted(&mut hints, &*store, "b").await;
}

#[tokio::test]
async fn sentinel_and_primary_have_their_own_passwords() {
    let servers = RedisSentinel::start();
    user(&servers.primary, "least", &format!("{LEAST} +role +select"));
    let password = format!(">sentinel-{SECRET}");
    assert_eq!(servers.sentinel.cli(&["acl", "setuser", "default", &password]), "OK");
    let url = |login: &str, sentinel: &str| {
        let url = servers.url().replace("://", &format!("://{login}{SECRET}@"));
        format!("{url}/2?sentinel_password={sentinel}{SECRET}")
    };
    put(&*open(&url("least:", "sentinel-")).await, "a").await;
    assert_eq!(servers.primary.cli(&["-n", "2", "dbsize"]), "1");
    assert_rejected(open(&url("least:wrong", "sentinel-")).await.read("a").await, "WRONGPASS");
    assert_rejected(open(&url("least:", "wrong")).await.read("a").await, "WRONGPASS");
}

#[tokio::test]
async fn cluster() {
    let cluster = RedisCluster::start();
    assert_works(&least_cluster_url(&cluster)).await;
    assert_eq!(severity(&*open(&cluster.url()).await, "failover").await, Severity::Risk);

    let builder = redis::cluster::ClusterClient::builder([cluster.nodes[0].url()]);
    assert!(conform(&RedisStore::cluster(builder, "own").unwrap()).await.safe_deletes);

    let wrong = cluster.url().replace("://", &format!("://nobody:{SECRET}@"));
    assert_rejected(open(&wrong).await.read("a").await, "WRONGPASS");
    put(&*open(&cluster.url()).await, "a").await;
    let other = cluster.nodes.iter().find(|node| node.cli(&["dbsize"]) == "0").unwrap();
    assert_rejected(open(&other.url()).await.read("a").await, "redis+cluster://");
}

#[tokio::test]
async fn cluster_follows_a_key_to_another_node() {
    let cluster = RedisCluster::start();
    let store = open(&least_cluster_url(&cluster)).await;
    let mut version = put(&*store, "a").await;
    let holds = |node: &&Redis| node.cli(&["dbsize"]) == "1";
    let from = cluster.nodes.iter().find(holds).unwrap();
    let to = cluster.nodes.iter().find(|node| !holds(node)).unwrap();
    let slot = from.cli(&["cluster", "keyslot", "leasehold:a"]);
    let set_slot = |node: &Redis, state, other: &Redis| {
        let id = other.cli(&["cluster", "myid"]);
        assert_eq!(node.cli(&["cluster", "setslot", &slot, state, &id]), "OK");
    };
    let mut assert_writes = async || {
        assert_eq!(store.read("a").await.unwrap().unwrap().version, version);
        match store.write("a", body(), Some(&version)).await.unwrap() {
            Written::Applied(next) => version = next,
            refused => panic!("{refused:?}"),
        }
    };

    set_slot(to, "importing", from);
    set_slot(from, "migrating", to);
    let port = to.port().to_string();
    assert_eq!(from.cli(&["migrate", "127.0.0.1", &port, "leasehold:a", "0", "60000"]), "OK");
    assert_writes().await;
    set_slot(to, "node", to);
    set_slot(from, "node", to);
    assert_writes().await;
}

#[tokio::test]
async fn prefixes_are_plain_text_and_do_not_overlap() {
    let redis = Redis::start();
    let client = redis::Client::open(redis.url()).unwrap();
    let prefixes = ["a", "ab", "a:b", "a*", "[a]", "a?", r"\a"];
    let stores = prefixes.map(|prefix| RedisStore::new(client.clone(), prefix));
    for (index, store) in stores.iter().enumerate() {
        put(store, &format!("key{index}")).await;
    }
    for (index, store) in stores.iter().enumerate() {
        assert_eq!(store.list("", None).await.unwrap().keys, [format!("key{index}")]);
    }
}

#[tokio::test]
async fn a_restart_is_outlasted() {
    let mut redis = Redis::with(&["--appendonly", "yes", "--appendfsync", "always"]);
    let store = open(&redis.url()).await;
    let version = put(&*store, "a").await;
    let mut hints = store.watch("a").unwrap();
    next_hint(&mut hints).await;

    redis.server.kill();
    assert_ne!(store.read("a").await.unwrap_err().failure(), Failure::Rejected);
    let refused = store.write("a", body(), Some(&version)).await.unwrap_err();
    assert_eq!(refused.failure(), Failure::NotApplied, "{refused}");

    redis.server.restart();
    assert_eq!(store.read("a").await.unwrap().unwrap().version, version);
    next_hint(&mut hints).await;
    assert_hinted(&mut hints, &*store, "a").await;
}

#[tokio::test]
async fn requests_do_not_queue_behind_a_dropped_one() {
    let redis = Redis::start();
    let store = open(&redis.url()).await;
    let version = put(&*store, "a").await;
    // The write blocks its connection, as silence would, while the server still answers reads.
    assert_eq!(redis.cli(&["client", "pause", "3600000", "write"]), "OK");
    let write = store.write("a", body(), Some(&version));
    assert!(timeout(Duration::from_millis(700), write).await.is_err());
    let read = timeout(leasehold_testkit::PATIENCE, store.read("a")).await.unwrap();
    assert_eq!(read.unwrap().unwrap().version, version);
}

#[tokio::test]
async fn watchers_share_a_connection_and_leave_when_dropped() {
    let redis = Redis::start();
    let store: Arc<dyn Store> = open(&redis.url()).await;
    let mut streams = ["a", "a", "b"].map(|key| store.watch(key).unwrap());
    for hints in &mut streams {
        next_hint(hints).await;
    }
    assert_eq!(redis.cli(&["client", "list", "type", "pubsub"]).lines().count(), 1);

    let [first, mut second, third] = streams;
    drop((first, third));
    let channels = async |expected| (redis.cli(&["pubsub", "channels"]) == expected).then_some(());
    eventually("only one channel is left", async || channels("leasehold:a").await).await;
    drain(&mut second).await;
    put(&*store, "a").await;
    next_hint(&mut second).await;
    drop(second);
    eventually("no channel is left", async || channels("").await).await;
}

#[tokio::test]
async fn opening_sends_nothing_and_a_write_is_one_command() {
    let redis = Redis::start();
    let stats = || redis.cli(&["info", "commandstats"]);
    let store = open(&redis.url()).await;
    store.write("a", body(), None).await.unwrap();
    redis.cli(&["config", "resetstat"]);
    let store = open(&redis.url()).await;
    assert_eq!(stats().matches("cmdstat").count(), 1, "{}", stats());
    assert!(matches!(store.write("a", body(), None).await, Ok(Written::RefusedWith(Some(_)))));
    assert!(stats().contains("cmdstat_evalsha:calls=1,") && !stats().contains("cmdstat_eval:"));
}

#[tokio::test]
async fn risky_settings_are_found() {
    let redis = Redis::start();
    let store = open(&redis.url()).await;
    for (setting, value, topic, expected) in [
        ("appendonly", "no", "persistence", Severity::Risk),
        ("appendonly", "yes", "persistence", Severity::Risk),
        ("appendfsync", "always", "persistence", Severity::Ok),
        ("no-appendfsync-on-rewrite", "yes", "persistence", Severity::Risk),
        ("maxmemory-policy", "volatile-lru", "eviction", Severity::Ok),
        ("maxmemory-policy", "allkeys-lru", "eviction", Severity::Risk),
    ] {
        assert_eq!(redis.cli(&["config", "set", setting, value]), "OK");
        assert_eq!(severity(&*store, topic).await, expected, "{setting} {value}");
    }
    assert_eq!(severity(&*store, "failover").await, Severity::Ok);
    let _replica = Redis::with(&["--replicaof", "127.0.0.1", &redis.port().to_string()]);
    let is_risk = async || (severity(&*store, "failover").await == Severity::Risk).then_some(());
    eventually("the replica is seen", is_risk).await;
}

/// With `SET ... IFEQ`, Redis 8.8.0 puts about one of these writes in fifty under another key.
#[tokio::test]
async fn a_write_reaches_its_own_key_while_the_server_shrinks_its_table() {
    let redis = Redis::start();
    let store = open(&redis.url()).await;
    let body = |key: &str, step: u8| format!(r#"{{"key":"{key}","step":{step}}}"#);
    for round in 0..40 {
        let mut keys = Vec::new();
        for key in (0..140).map(|number| format!("k{round}-{number}")) {
            let written = store.write(&key, body(&key, 1).into(), None).await;
            let Ok(Written::Applied(version)) = written else { panic!("{written:?}") };
            keys.push((key, version));
        }
        for (key, version) in keys.split_off(31) {
            store.delete(&key, &version).await.unwrap();
        }
        for (key, version) in &keys {
            store.write(key, body(key, 2).into(), Some(version)).await.unwrap();
        }
        for (key, _) in &keys {
            assert_eq!(store.read(key).await.unwrap().unwrap().body, body(key, 2));
        }
        redis.cli(&["flushall"]);
    }
}

#[tokio::test]
async fn a_hint_wakes_only_its_listeners_and_those_who_watch_the_whole_key() {
    let redis = Redis::start();
    let store = open(&redis.url()).await;
    let [mut one, mut two] = [1, 2].map(|listener| store.watch_as("a", listener).unwrap());
    let mut all = store.watch("a").unwrap();
    for hints in [&mut one, &mut two, &mut all] {
        next_hint(hints).await;
    }
    let Ok(Written::Applied(version)) = store.write_for("a", body(), None, Some(&[1])).await else {
        panic!()
    };
    next_hint(&mut one).await;
    next_hint(&mut all).await;
    assert!(timeout(Duration::from_millis(200), next_hint(&mut two)).await.is_err());

    // An older client's write names no listeners.
    store.write("a", body(), Some(&version)).await.unwrap();
    for hints in [&mut one, &mut two, &mut all] {
        next_hint(hints).await;
    }
}

#[tokio::test]
async fn a_guarded_create_needs_both_of_its_conditions() {
    let redis = Redis::start();
    let store = open(&user(&redis, "least", LEAST)).await;
    let Ok(Written::Applied(stale)) = store.write("guard", body(), None).await else { panic!() };
    let Ok(Written::Applied(fresh)) = store.write("guard", body(), Some(&stale)).await else {
        panic!()
    };
    let create = async |guard| store.create_guarded("a", body(), guard).await.unwrap();
    assert_eq!(create(("guard", &stale)).await, Written::RefusedWith(None));
    assert_eq!(create(("missing", &fresh)).await, Written::RefusedWith(None));
    assert!(matches!(create(("guard", &fresh)).await, Written::Applied(_)));
    let held = store.read("a").await.unwrap();
    assert_eq!(create(("guard", &fresh)).await, Written::RefusedWith(held));
}

#[tokio::test]
async fn writes_that_are_handed_over_together_each_have_their_own_outcome() {
    let redis = Redis::start();
    for url in [user(&redis, "least", LEAST), redis.url()] {
        // The second key is stale and the third is gone. Then the first is also written twice.
        for keys in [&["a", "b", "c", "d"][..], &["a", "b", "c", "a"]] {
            redis.cli(&["flushall"]);
            let (store, mut changes) = (open(&url).await, Vec::new());
            for key in keys {
                store.write(key, body(), None).await.unwrap();
                let expected = store.read(key).await.unwrap().unwrap().version;
                changes.push(Change {
                    key: (*key).into(),
                    body: body(),
                    expected,
                    listeners: None,
                });
            }
            redis.cli(&["set", "leasehold:b", "{}"]);
            redis.cli(&["del", "leasehold:c"]);
            let mut applied = 0;
            for (change, outcome) in changes.iter().zip(store.write_many(changes.clone()).await) {
                let expected = match store.read(&change.key).await.unwrap() {
                    Some(held) if held.body == change.body => Written::Applied(held.version),
                    held => Written::RefusedWith(held),
                };
                applied += usize::from(matches!(expected, Written::Applied(_)));
                assert_eq!(outcome.unwrap(), expected, "{}", change.key);
            }
            assert_eq!(applied, if keys[3] == "d" { 2 } else { 1 });
        }
    }
}

#[tokio::test]
async fn a_service_with_ephemeral_names_leaves_only_the_floor() {
    let redis = Redis::start();
    let locks = leasehold::Locker::builder().ephemeral().connect(&redis.url()).await.unwrap();
    let orders = (0..2000).map(|order| locks.lock(format!("order-{order}")).with(|_| async {}));
    futures_util::future::try_join_all(orders).await.unwrap();
    locks.close().await;
    assert_eq!(redis.cli(&["keys", "*"]), "leasehold:floor.json");
}

/// Many writes at once, two of them to each key, share commands where the server allows it.
#[tokio::test]
async fn simultaneous_writes_have_one_winner_a_key() {
    let redis = Redis::start();
    for (url, batched) in [(user(&redis, "least", LEAST), false), (redis.url(), true)] {
        redis.cli(&["flushall"]);
        let store = open(&url).await;
        let mut writes = Vec::new();
        for key in (0..40).map(|number| format!("k{number}")) {
            let Ok(Written::Applied(old)) = store.write(&key, "{}".into(), None).await else {
                panic!()
            };
            writes.extend(["[1]", "[2]"].map(|body| (key.clone(), body, old.clone())));
        }
        redis.cli(&["del", "leasehold:k39"]);
        // Some rivals are next to each other, and the others far apart.
        writes[..40].sort_by_key(|(_, body, _)| *body);
        let sent =
            writes.iter().map(|(key, body, old)| store.write(key, (*body).into(), Some(old)));
        let outcomes = futures_util::future::join_all(sent).await;
        for ((key, body, _), outcome) in writes.iter().zip(outcomes) {
            let expected = match store.read(key).await.unwrap() {
                Some(held) if held.body == body => Written::Applied(held.version),
                held => Written::RefusedWith(held),
            };
            assert_eq!(outcome.unwrap(), expected, "{key}");
        }
        assert_eq!(redis.cli(&["get", "leasehold:k39"]), "");
        assert!(!redis.cli(&["mget", "leasehold:k5", "leasehold:k30"]).contains("{}"));
        assert_eq!(redis.cli(&["info", "commandstats"]).contains("cmdstat_mset:calls="), batched);
    }
}

#[tokio::test]
async fn slow_hung_and_broken_logins_are_outlasted() {
    let redis = Redis::with(&["--requirepass", SECRET]);
    let proxy = Proxy::tcp((Ipv4Addr::LOCALHOST, redis.port()).into());
    let url = format!("redis://:{SECRET}@{}", proxy.address());
    faults::assert_logs_in(&proxy, "AUTH", async || open(&url).await).await;
}

#[tokio::test]
async fn a_frozen_replica_among_the_seeds_is_passed_over() {
    let cluster = RedisCluster::start();
    let replica = cluster.add_replica();
    replica.server.freeze();
    let store = open(&format!("{},{}", cluster.url(), replica.address())).await;
    faults::assert_gets_through(&*store).await;
    put(&*store, "a").await;
}

#[tokio::test]
async fn a_primary_that_becomes_a_replica_is_left() {
    for redis in [Redis::old(), Redis::start()] {
        let store = open(&redis.url()).await;
        // From the second write on, an old server is sent scripts.
        put(&*store, "a").await;
        let version = put(&*store, "a").await;
        let nobody = leasehold_testkit::ClosedPort::reserve();
        let port = nobody.address().port().to_string();
        assert_eq!(redis.cli(&["replicaof", "127.0.0.1", &port]), "OK");
        let error = store.write("a", body(), Some(&version)).await.unwrap_err();
        assert_eq!(error.failure(), Failure::NotApplied, "{error}");
        assert!(error.to_string().contains("): READONLY"), "{error}");
        // Only `redis-cli` is still connected, so the next request looks the name up again.
        let is_alone = async || (redis.cli(&["client", "list"]).lines().count() == 1).then_some(());
        eventually("the connection is closed", is_alone).await;
    }
}

#[tokio::test]
async fn a_full_server_says_so() {
    for redis in [Redis::old(), Redis::start(), Redis::valkey()] {
        let fill = |full| {
            assert_eq!(
                redis.cli(&["config", "set", "maxmemory", if full { "1" } else { "0" }]),
                "OK"
            );
        };
        faults::assert_outlasts_being_full(&*open(&redis.url()).await, "maxmemory", fill).await;
    }
}

#[tokio::test]
async fn a_key_of_another_type_can_be_repaired() {
    for redis in [Redis::old(), Redis::start()] {
        let store = open(&redis.url()).await;
        let spoil = async |key: &str| {
            redis.cli(&["del", &store.locate(key)]);
            assert_eq!(redis.cli(&["hset", &store.locate(key), "field", "value"]), "1");
        };
        faults::assert_repairs(store.clone(), spoil).await;

        // Nor is such a key reported as absent, by a write that goes alone or by those in a batch.
        let mut versions = Vec::new();
        for key in ["a", "b", "c"] {
            versions.push((key, put(&*store, key).await));
            spoil(key).await;
        }
        let writes = versions.iter().map(|(key, version)| store.write(key, body(), Some(version)));
        for written in futures_util::future::join_all(writes).await {
            assert!(matches!(written, Ok(Written::RefusedWith(Some(_)))), "{written:?}");
        }
    }
}
