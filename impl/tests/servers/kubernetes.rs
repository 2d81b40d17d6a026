use std::fs;

use leasehold::store::Severity;
use leasehold::{ErrorKind, Locker};
use leasehold_testkit::{Kubernetes, Proxy, Vendor};

use crate::child::create_in_child;
use crate::common::{
    SECRET, assert_conforms, assert_does_not_open, assert_hinted, assert_rejected, block, body,
    next_hint, open, put, severity,
};
use crate::{bucket, faults};

/// The URL of a user with these fields in its kubeconfig.
fn url_of(cluster: &Kubernetes, name: &str, user: &str) -> String {
    format!("k8s://locks/test?kubeconfig={}", cluster.kubeconfig(name, user).display())
}

/// An API server takes long to start, so one serves for all of these.
#[tokio::test]
async fn a_real_api_server() {
    let cluster = Kubernetes::start();
    the_manuals_role_is_enough(&cluster).await;
    a_rotated_token_is_read_again(&cluster).await;
    wrong_settings_are_named(&cluster).await;
    kubectl_shows_the_holder(&cluster).await;
    a_full_lease_refuses_a_claim_and_still_releases(&cluster).await;

    let store = open(&cluster.url()).await;
    faults::assert_repairs(open(&cluster.url().replace("/test?", "/repair?")).await, async |key| {
        let place = open(&cluster.url().replace("/test?", "/repair?")).await.locate(key);
        cluster
            .kubectl(&format!("annotate {} leasehold-record-", place.trim_start_matches("locks/")));
    })
    .await;
    assert_eq!(severity(&*store, "hints").await, Severity::Ok);
    let (_plain, address) = cluster.plain();
    let proxy = Proxy::http(address, Vendor::S3);
    bucket::assert_speaks_http(&cluster.url(), &proxy, Kubernetes::url_via).await;
}

async fn the_manuals_role_is_enough(cluster: &Kubernetes) {
    let role = block(include_str!("../../../docs/stores/kubernetes.md"), "yaml");
    fs::write(cluster.server.dir().join("role.yaml"), role).unwrap();
    cluster.kubectl("create serviceaccount app");
    let url = url_of(cluster, "app", &format!("token: {}", cluster.kubectl("create token app")));
    assert_rejected(open(&url).await.read("a").await, "cannot get resource \"leases\"");
    cluster.kubectl("apply -f role.yaml");

    let store = open(&url).await;
    crate::common::eventually("the role applies", async || store.read("a").await.ok()).await;
    assert_conforms(&url).await;
    let mut hints = store.watch("a").unwrap();
    next_hint(&mut hints).await;
    assert_hinted(&mut hints, &*open(&cluster.url()).await, "a").await;
}

/// A pod's token is such a file.
async fn a_rotated_token_is_read_again(cluster: &Kubernetes) {
    let file = cluster.server.dir().join("token");
    fs::write(&file, SECRET).unwrap();
    let store = open(&url_of(cluster, "rotating", &format!("tokenFile: {}", file.display()))).await;
    assert_rejected(store.read("a").await, "the credentials are");
    fs::write(&file, cluster.kubectl("create token app")).unwrap();
    put(&*store, "rotated").await;
}

async fn wrong_settings_are_named(cluster: &Kubernetes) {
    let nowhere = open(&cluster.url().replace("//locks", "//nowhere")).await;
    assert_rejected(nowhere.write("a", body(), None).await, "namespaces \"nowhere\" not found");
    assert_does_not_open(&format!("{}&context=other", cluster.url()), "context: other").await;
    assert_does_not_open(&url_of(cluster, "broken", &format!("token: {SECRET} ]")), "not valid")
        .await;
    let plugin = format!(
        "exec: {{ apiVersion: client.authentication.k8s.io/v1, interactiveMode: Never, command: sh, \
         args: ['-c', 'echo {SECRET}; echo log in again >&2; exit 1'] }}"
    );
    assert_rejected(
        open(&url_of(cluster, "plugin", &plugin)).await.read("a").await,
        "log in again",
    );

    let usual = [("KUBECONFIG", cluster.server.dir().join("admin.yaml"))];
    assert!(create_in_child("k8s:///child", usual).contains("Applied("));
    assert!(cluster.kubectl("get leases -o name").contains("/child-child-"));
}

async fn kubectl_shows_the_holder(cluster: &Kubernetes) {
    let locker = Locker::builder().owner("billing").connect(&cluster.url()).await.unwrap();
    let guard = locker.lock("Nightly/Report").await.unwrap();
    let row = || {
        let table = cluster.kubectl("get leases");
        table.lines().find(|line| line.starts_with("test-lock-nightly-report-")).unwrap().to_owned()
    };
    assert!(row().contains(" billing@"), "{}", row());
    guard.release().await.unwrap();
    assert!(!row().contains("billing"), "{}", row());
}

/// This store has the smallest records.
async fn a_full_lease_refuses_a_claim_and_still_releases(cluster: &Kubernetes) {
    let locker = Locker::connect(&cluster.url()).await.unwrap();
    let (tag, mut guards) = ("\u{1}".repeat(4096), Vec::new());
    let refusal = loop {
        match locker.lock("full").shared().tag(&tag).await {
            Ok(guard) => guards.push(guard),
            Err(refusal) => break refusal,
        }
    };
    assert_eq!((refusal.kind(), guards.len()), (ErrorKind::QueueFull, 9), "{refusal}");
    for guard in guards {
        guard.release().await.unwrap();
    }
    assert!(!locker.lock("full").await.unwrap().after_unclean());
}
