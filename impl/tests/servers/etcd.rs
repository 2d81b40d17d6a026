use leasehold::store::{Failure, Severity, Written};
use leasehold_testkit::{Etcd, Proxy, Vendor};

use crate::common::{
    SECRET, assert_conforms, assert_hinted, assert_rejected, block, body, eventually, next_hint,
    open, put, severity,
};
use crate::{bucket, faults};

#[tokio::test]
async fn three_members_and_a_dead_one() {
    let mut etcd = Etcd::cluster(3, &[]);
    assert_conforms(&etcd.url()).await;
    let (store, other) = (open(&etcd.url()).await, open(&etcd.url()).await);
    let mut hints = store.watch("a").unwrap();
    next_hint(&mut hints).await;
    assert_hinted(&mut hints, &*other, "a").await;

    let version = put(&*other, "b").await;
    etcd.members[0].kill();
    let object = eventually("there is a new leader", async || store.read("b").await.ok()).await;
    assert_eq!(object.unwrap().version, version);
    next_hint(&mut hints).await;
    assert_hinted(&mut hints, &*other, "a").await;
}

#[tokio::test]
async fn requests_are_sent_once() {
    let etcd = Etcd::start();
    let proxy = Proxy::http(etcd.address(), Vendor::S3);
    bucket::assert_speaks_http(&etcd.url(), &proxy, Etcd::url_via).await;
    faults::assert_repairs(open(&etcd.url()).await, async |key| {
        etcd.ctl(&["put", &format!("test/{key}"), ""]);
    })
    .await;
}

#[tokio::test]
async fn a_guarded_create_needs_its_floor_unchanged() {
    let etcd = Etcd::start();
    let store = open(&etcd.url()).await;
    let (old, new) = (put(&*store, "floor").await, put(&*store, "floor").await);
    let create = async |floor| store.create_guarded("a", body(), ("floor", floor)).await.unwrap();
    assert_eq!(create(&old).await, Written::RefusedWith(None));
    assert!(matches!(create(&new).await, Written::Applied(_)));
    assert!(matches!(create(&new).await, Written::RefusedWith(Some(_))));
}

#[tokio::test]
async fn tls_with_a_clients_certificate() {
    let etcd = Etcd::cluster(1, &["--client-cert-auth"]);
    let (dir, port) = (etcd.members[0].dir().display(), etcd.members[0].ports()[2]);
    let url = format!("etcds://127.0.0.1:{port}");
    assert_rejected(open(&url).await.read("a").await, "invalid peer certificate");
    let url = format!("{url}?ca_file={dir}/ca.pem");
    assert!(open(&url).await.read("a").await.is_err());
    put(&*open(&format!("{url}&cert_file={dir}/cert.pem&key_file={dir}/key.pem")).await, "a").await;
}

#[tokio::test]
async fn passwords_and_the_manuals_role() {
    let mut etcd = Etcd::cluster(1, &["--bcrypt-cost=4"]);
    let url = format!("etcd://app:{SECRET}@{}", etcd.address());
    put(&*open(&url).await, "before").await;
    etcd.ctl(&["user", "add", &format!("root:{SECRET}")]);
    etcd.ctl(&["user", "add", &format!("app:{SECRET}")]);
    for line in block(include_str!("../../../docs/stores/etcd.md"), "sh").lines() {
        etcd.ctl(&line.split(' ').skip(1).collect::<Vec<_>>());
    }
    etcd.ctl(&["auth", "enable"]);

    assert_conforms(&url).await;
    let store = open(&url).await;
    assert_eq!(severity(&*store, "hints").await, Severity::Ok);
    // A restart forgets every token.
    etcd.members[0].restart();
    put(&*store, "a").await;

    assert_rejected(
        open(&url.replace(":hun", ":wronghun")).await.read("a").await,
        "authentication failed",
    );
    assert_rejected(open(&etcd.url()).await.read("a").await, "put a user in the URL");
    let elsewhere = open(&format!("{url}/other")).await;
    assert_rejected(elsewhere.read("a").await, "permission denied");
    assert_eq!(severity(&*elsewhere, "hints").await, Severity::Note);

    let proxy = Proxy::tcp(etcd.address());
    let url = format!("etcd://app:{SECRET}@{}", proxy.address());
    faults::assert_logs_in(&proxy, "authenticate", async || open(&url).await).await;
}

#[tokio::test]
async fn a_full_database_is_named() {
    let etcd = Etcd::cluster(1, &["--quota-backend-bytes=2000000"]);
    let store = open(&etcd.url()).await;
    assert_eq!(severity(&*store, "alarms").await, Severity::Ok);
    assert_eq!(severity(&*store, "compaction").await, Severity::Note);
    put(&*store, "a").await;
    etcd.ctl(&["compact", put(&*store, "a").await.as_str()]);
    assert_eq!(severity(&*store, "compaction").await, Severity::Ok);

    let mut keys = (0..).map(|number| format!("big-{number}"));
    let fill = async || store.write(&keys.next()?, vec![b'0'; 500_000].into(), None).await.err();
    let error = eventually("it is full", fill).await;
    assert!(
        error.failure() == Failure::Unknown && error.to_string().contains("defragment"),
        "{error}"
    );
    eventually("doctor says so", async || {
        (severity(&*store, "alarms").await == Severity::Risk).then_some(())
    })
    .await;
}
