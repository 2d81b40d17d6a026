use std::net::Ipv4Addr;
use std::time::Duration;

use leasehold::store::{Failure, Severity, Store, Written};
use leasehold::stores::MongoStore;
use leasehold_testkit::{Mongo, PATIENCE, Proxy};
use mongodb::bson::{Document, doc};
use tokio::time::timeout;

use crate::common::{
    SECRET, assert_conforms, assert_hinted, assert_rejected, body, eventually, next_hint, open,
    put, severity,
};
use crate::faults;

async fn database(url: &str) -> mongodb::Database {
    mongodb::Client::with_uri_str(url).await.unwrap().database("test")
}

/// Makes the next `command` on the first node misbehave as `data` says.
async fn fail_once(mongo: &Mongo, command: &str, mut data: Document) {
    data.insert("failCommands", vec![command]);
    let point = doc! { "configureFailPoint": "failCommand", "mode": { "times": 1 }, "data": data };
    mongo.run(0, "admin", point).await.unwrap();
}

#[tokio::test]
async fn standalone() {
    let mut mongo = Mongo::standalone();
    assert_conforms(&format!("{}/?collection=other&retryWrites=true&w=1", mongo.url())).await;
    let store = open(&mongo.url()).await;
    assert_eq!(severity(&*store, "hints").await, Severity::Note);
    assert_eq!(severity(&*store, "write-concern").await, Severity::Ok);
    assert!(store.watch("a").is_none());

    mongo.nodes[0].kill();
    let unreachable = open(&mongo.url()).await.read("a").await.unwrap_err();
    assert_eq!(unreachable.failure(), Failure::NotApplied);
    assert!(unreachable.to_string().contains("refused"), "{unreachable}");
}

#[tokio::test]
async fn an_acknowledged_write_outlasts_a_crash() {
    for mut mongo in [Mongo::standalone(), Mongo::replica_set(1).await] {
        let store = open(&mongo.url()).await;
        // A crash loses most unjournaled writes, but not every one.
        for _ in 0..4 {
            let version = put(&*store, "a").await;
            mongo.nodes[0].restart();
            let found = eventually("the server is back", async || store.read("a").await.ok()).await;
            assert_eq!(found.map(|object| object.version), Some(version));
        }
    }
}

#[tokio::test]
async fn a_standalone_that_joins_a_replica_set_is_noticed() {
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, "systemLog: { quiet: true }").unwrap();
    let mut mongo = Mongo::with(&["--config", config.path().to_str().unwrap()]);
    let store = open(&mongo.url()).await;
    put(&*store, "a").await;

    std::fs::write(&config, "replication: { replSetName: rs0 }").unwrap();
    mongo.nodes[0].restart();
    mongo.run(0, "admin", doc! { "replSetInitiate": {} }).await.unwrap();
    put(&*store, "a").await;
    assert!(store.watch("a").is_some());
}

#[tokio::test]
async fn three_nodes_and_a_killed_primary() {
    let mut mongo = Mongo::replica_set(3).await;
    assert_conforms(&mongo.url()).await;
    let (store, other) = (open(&mongo.url()).await, open(&mongo.url()).await);
    assert_eq!(severity(&*store, "hints").await, Severity::Ok);
    let mut hints = store.watch("a").unwrap();
    next_hint(&mut hints).await;
    assert_hinted(&mut hints, &*other, "a").await;

    let version = put(&*other, "b").await;
    mongo.kill_primary().await;
    let object = eventually("there is a new primary", async || store.read("b").await.ok()).await;
    assert_eq!(object.unwrap().version, version);
    assert_hinted(&mut hints, &*other, "a").await;
}

#[tokio::test]
async fn doubtful_writes_are_unknown_and_never_resent() {
    let mongo = Mongo::replica_set(1).await;
    // The application's client would retry writes, and acknowledge none.
    let store = MongoStore::new(database(&format!("{}?w=0", mongo.url())).await, "locks");
    let version = put(&store, "a").await;

    fail_once(&mongo, "update", doc! { "closeConnection": true }).await;
    let reset = store.write("a", body(), Some(&version)).await.unwrap_err();
    assert_eq!(reset.failure(), Failure::Unknown, "{reset}");
    assert_eq!(store.read("a").await.unwrap().unwrap().version, version);

    let timed_out = doc! { "writeConcernError": { "code": 64, "errmsg": "timed out" } };
    fail_once(&mongo, "update", timed_out).await;
    let unconfirmed = store.write("a", body(), Some(&version)).await.unwrap_err();
    assert_eq!(unconfirmed.failure(), Failure::Unknown, "{unconfirmed}");
    assert_ne!(store.read("a").await.unwrap().unwrap().version, version);

    fail_once(&mongo, "delete", doc! { "blockConnection": true, "blockTimeMS": 3_600_000 }).await;
    assert!(timeout(Duration::from_millis(500), store.delete("a", &version)).await.is_err());
    assert!(timeout(PATIENCE, store.read("a")).await.unwrap().unwrap().is_some());
}

#[tokio::test]
async fn credentials_and_permissions() {
    let mongo = Mongo::with(&["--auth"]);
    let root = doc! { "createUser": "root", "pwd": SECRET, "roles": ["root"] };
    mongo.run(0, "admin", root).await.unwrap();
    let url = |login: &str| mongo.url().replace("://", &format!("://{login}{SECRET}@"));
    let admin = database(&format!("{}?authSource=admin", url("root:"))).await;
    // The first role is what docs/stores/mongodb.md gives as the least permissions.
    for (name, actions) in
        [("least", vec!["find", "insert", "update", "remove"]), ("partial", vec!["find"])]
    {
        let privilege =
            doc! { "resource": { "db": "test", "collection": "locks" }, "actions": actions };
        let role = doc! { "createRole": name, "privileges": [privilege], "roles": [] };
        admin.run_command(role).await.unwrap();
        admin
            .run_command(doc! { "createUser": name, "pwd": SECRET, "roles": [name] })
            .await
            .unwrap();
    }

    assert_conforms(&url("least:")).await;
    assert_eq!(severity(&*open(&url("least:")).await, "eviction").await, Severity::Unknown);
    assert_rejected(open(&url("least:wrong")).await.read("a").await, "Authentication failed");
    assert_rejected(open(&mongo.url()).await.read("a").await, "requires authentication");
    let denied = open(&url("partial:")).await.write("a", body(), None).await;
    assert_rejected(denied, "not authorized on test to execute command insert");
}

#[tokio::test]
async fn foreign_documents_and_collections() {
    let mongo = Mongo::standalone();
    let database = database(&mongo.url()).await;
    let store = MongoStore::new(database.clone(), "locks");
    let foreign = [doc! { "_id": "a", "owner": "x" }, doc! { "_id": "b", "version": 7, "body": 1 }];
    database.collection("locks").insert_many(foreign).await.unwrap();
    for key in ["a", "b"] {
        let damaged = store.read(key).await.unwrap().unwrap();
        assert!(damaged.body.is_empty());
        let repair = async || store.write(key, body(), Some(&damaged.version)).await.unwrap();
        assert!(matches!(repair().await, Written::Applied(_)));
        assert_eq!(repair().await, Written::Refused);
    }

    assert_eq!(severity(&store, "eviction").await, Severity::Ok);
    database.run_command(doc! { "create": "ring", "capped": true, "size": 4096 }).await.unwrap();
    assert_eq!(severity(&MongoStore::new(database, "ring"), "eviction").await, Severity::Risk);
}

#[tokio::test]
async fn a_foreign_document_can_be_repaired() {
    let mongo = Mongo::standalone();
    let locks = database(&mongo.url()).await.collection("locks");
    faults::assert_repairs(open(&mongo.url()).await, async |key| {
        locks.replace_one(doc! { "_id": key }, doc! { "body": [1] }).await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn slow_hung_and_interrupted_logins_are_outlasted() {
    let mongo = Mongo::standalone();
    mongo.run(0, "test", doc! { "createUser": "u", "pwd": SECRET, "roles": [] }).await.unwrap();
    let proxy = Proxy::tcp((Ipv4Addr::LOCALHOST, mongo.nodes[0].port()).into());
    let url = format!("mongodb://u:{SECRET}@{}/test", proxy.address());
    faults::assert_logs_in(&proxy, "saslContinue", async || open(&url).await).await;

    const SHUTDOWN_IN_PROGRESS: i32 = 91;
    fail_once(&mongo, "saslContinue", doc! { "errorCode": SHUTDOWN_IN_PROGRESS }).await;
    let store = open(&url).await;
    let error = store.read("a").await.unwrap_err();
    assert_eq!(error.failure(), Failure::NotApplied, "{error}");
    put(&*store, "a").await;
}

#[tokio::test]
async fn the_drivers_optional_parts_are_there() {
    let mongo = Mongo::standalone();
    for compressor in ["snappy", "zlib", "zstd"] {
        put(&*open(&format!("{}?compressors={compressor}", mongo.url())).await, "a").await;
        let status = mongo.run(0, "admin", doc! { "serverStatus": 1 }).await.unwrap();
        let path = ["network", "compression", compressor, "decompressor"];
        let counts = path.iter().fold(&status, |parent, name| parent.get_document(name).unwrap());
        assert!(counts.get_i64("bytesIn").unwrap() > 0, "{compressor}");
    }

    let url = mongo.url().replace("://", &format!("://key:{SECRET}@"));
    let url = format!("{url}?authMechanism=MONGODB-AWS&authSource=%24external");
    let opened = leasehold::stores::open(&url).await;
    if cfg!(feature = "mongodb-aws") {
        // The login reaches the server, whose community edition lacks the mechanism.
        assert_rejected(opened.unwrap().read("a").await, "mechanism MONGODB-AWS");
    } else {
        assert!(opened.unwrap_err().to_string().contains("`mongodb-aws` cargo feature"));
    }
}

#[tokio::test]
async fn a_set_that_commits_before_it_journals_is_a_risk() {
    let mongo = Mongo::replica_set(1).await;
    let store = open(&mongo.url()).await;
    put(&*store, "a").await;
    assert_eq!(severity(&*store, "journal").await, Severity::Ok);
    let reconfigure = async || {
        let reply = mongo.run(0, "admin", doc! { "replSetGetConfig": 1 }).await.ok()?;
        let mut config = reply.get_document("config").unwrap().clone();
        config.insert("writeConcernMajorityJournalDefault", false);
        config.insert("version", config.get_i32("version").unwrap() + 1);
        mongo.run(0, "admin", doc! { "replSetReconfig": config }).await.ok()
    };
    eventually("the set is reconfigured", reconfigure).await;
    assert_eq!(severity(&*store, "journal").await, Severity::Risk);
}

#[tokio::test]
async fn a_listing_names_no_collation_and_is_right_under_any() {
    let mongo = Mongo::standalone();
    let database = database(&mongo.url()).await;
    let collation = doc! { "locale": "en", "numericOrdering": true };
    database.run_command(doc! { "create": "locks", "collation": collation }).await.unwrap();
    database.run_command(doc! { "profile": 2 }).await.unwrap();
    let store = MongoStore::new(database.clone(), "locks");
    for key in ["a.1", "a.z", "ax", "b"] {
        put(&store, key).await;
    }
    assert_eq!(store.list("a.", None).await.unwrap().keys, ["a.1", "a.z"]);
    let sent = database.collection::<Document>("system.profile");
    let find = sent.find_one(doc! { "command.find": "locks" }).await.unwrap().unwrap();
    assert!(!find.get_document("command").unwrap().contains_key("collation"), "{find}");
}
