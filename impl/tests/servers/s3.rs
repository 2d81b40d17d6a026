//! The S3 store against MinIO and SeaweedFS.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, SystemTime};

use aws_credential_types::credential_fn::provide_credentials_fn;
use aws_sdk_s3::Client;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::config::{BehaviorVersion, Credentials, Region};
use aws_sdk_s3::types::{
    BucketLifecycleConfiguration, BucketVersioningStatus, ExpirationStatus, LifecycleExpiration,
    LifecycleRule, LifecycleRuleFilter, VersioningConfiguration,
};
use futures_util::future::join_all;
use leasehold::Locker;
use leasehold::store::{Deleted, Failure, Severity, Store, Written};
use leasehold::stores::S3Store;
use leasehold_testkit::{Fault, PATIENCE, Proxy, S3Server, Vendor};
use tokio::time::{sleep, timeout};

use crate::bucket::{self, failure};
use crate::child::create_in_child;
use crate::common::{
    SECRET, assert_conforms, assert_does_not_open, assert_rejected, body, conform, eventually,
    open, put, severity,
};
use crate::faults::{self, SLOW_LOGIN};

/// MinIO behind a fault proxy, with its bucket made.
pub(crate) struct Proxied {
    pub(crate) server: S3Server,
    pub(crate) proxy: Proxy,
    /// The store URL that goes through the proxy.
    pub(crate) url: String,
    pub(crate) store: Arc<dyn Store>,
}

impl Proxied {
    pub(crate) async fn minio() -> Self {
        let server = S3Server::minio();
        let proxy = Proxy::http(server.address(), Vendor::S3);
        let url = S3Server::url_via(proxy.address());
        let store = open(&url).await;
        put(&*store, "first").await;
        Self { server, proxy, url, store }
    }

    /// An application's client, which retries.
    fn client(&self) -> Client {
        let keys = Credentials::new(S3Server::ACCESS_KEY, S3Server::SECRET_KEY, None, None, "test");
        let config = aws_sdk_s3::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .http_client(aws_smithy_http_client::Builder::new().build_http())
            .endpoint_url(format!("http://{}", self.proxy.address()))
            .region(Region::new("us-east-1"))
            .credentials_provider(keys)
            .retry_config(RetryConfig::standard().with_max_attempts(5));
        Client::from_conf(config.force_path_style(true).build())
    }

    /// A store whose credentials last `lifetime`, and take `delay(n)` to fetch for the nth time.
    fn store_fetching(
        &self,
        lifetime: Duration,
        delay: fn(usize) -> Duration,
    ) -> (S3Store, Arc<AtomicUsize>) {
        let fetches = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&fetches);
        let provider = provide_credentials_fn(move || {
            let delay = delay(counter.fetch_add(1, Ordering::Relaxed));
            async move {
                sleep(delay).await;
                let (key, secret) = (S3Server::ACCESS_KEY, S3Server::SECRET_KEY);
                Ok(Credentials::new(key, secret, None, Some(SystemTime::now() + lifetime), "test"))
            }
        });
        let config = self.client().config().to_builder().credentials_provider(provider).build();
        (S3Store::new(&Client::from_conf(config), S3Server::BUCKET, "test").unwrap(), fetches)
    }
}

#[tokio::test]
async fn minio_conforms_but_cannot_delete_safely() {
    let server = S3Server::minio();
    assert!(!conform(&*open(&server.url()).await).await.safe_deletes);
    bucket::assert_prefixes_are_separate(&server.url()).await;
}

#[tokio::test]
async fn seaweedfs_conforms() {
    let server = S3Server::seaweedfs();
    assert_conforms(&server.url()).await;
}

#[tokio::test]
async fn errors_are_true_and_nothing_is_retried() {
    let Proxied { server: _server, proxy, url, store } = Proxied::minio().await;
    bucket::assert_one_request_each(&url, &proxy).await;
    bucket::assert_classifies(&*store, &proxy).await;
    bucket::assert_outlives_abandoned_writes(&*store, &proxy).await;
    bucket::assert_truthful_under_faults(&*store, &proxy).await;
}

#[tokio::test]
async fn an_applications_client_does_not_retry_either() {
    let minio = Proxied::minio().await;
    let store = S3Store::new(&minio.client(), S3Server::BUCKET, "own").unwrap();
    bucket::assert_classifies(&store, &minio.proxy).await;
}

/// AWS answers so; neither local server does.
#[tokio::test]
async fn no_such_key_on_a_condition_is_a_refusal() {
    let Proxied { server: _server, proxy, store, .. } = Proxied::minio().await;
    let version = put(&*store, "key").await;
    (0..2).for_each(|_| proxy.inject(Fault::Status(404)));
    assert_eq!(store.write("key", body(), Some(&version)).await.unwrap(), Written::Refused);
    assert_eq!(store.delete("key", &version).await.unwrap(), Deleted::Refused);
}

#[tokio::test]
async fn a_refusal_does_not_break_the_next_request() {
    let server = S3Server::minio();
    let store = open(&server.url()).await;
    put(&*store, "key").await;
    for _ in 0..100 {
        assert_eq!(store.write("key", body(), None).await.unwrap(), Written::Refused);
    }
}

#[tokio::test]
async fn a_region_that_is_no_host_name_is_rejected() {
    // The SDK checks it only for an endpoint that has a name.
    let server = S3Server::minio();
    let url = server.url().replace("us-east-1", "us%20east").replace("127.0.0.1", "localhost");
    assert_rejected(open(&url).await.read("key").await, "region");
}

#[tokio::test]
async fn a_refused_connection_is_not_applied() {
    let mut server = S3Server::minio();
    server.server.kill();
    let store = open(&server.url()).await;
    assert_eq!(failure(store.write("key", body(), None).await), Failure::NotApplied);
    server.server.restart();
    put(&*store, "key").await;
}

#[tokio::test]
async fn wrong_credentials_and_a_missing_bucket_are_named() {
    let server = S3Server::minio();
    let url = server.url();
    for (url, cause) in [
        (url.replace(S3Server::SECRET_KEY, SECRET), "credentials are wrong"),
        (url.replace(S3Server::ACCESS_KEY, "stranger"), "credentials are wrong"),
        (url.replace("&create_bucket=true", ""), "NoSuchBucket"),
    ] {
        let store = open(&url).await;
        assert_rejected(store.read("key").await, cause);
        assert_rejected(store.write("key", body(), None).await, cause);
        assert_rejected(store.list("", None).await, cause);
        let shown = format!("{store:?} {:?}", store.diagnose().await);
        assert!(!shown.contains(SECRET) && !shown.contains(S3Server::SECRET_KEY), "{shown}");
    }
}

#[tokio::test]
async fn a_missing_permission_is_named() {
    let server = S3Server::seaweedfs();
    let version = put(&*open(&server.url()).await, "key").await;
    let reader = open(&server.url().replace(S3Server::ACCESS_KEY, S3Server::READER_KEY)).await;
    assert_eq!(reader.read("key").await.unwrap().unwrap().version, version);
    assert_rejected(reader.write("key", body(), Some(&version)).await, "s3:PutObject");
    assert_rejected(reader.delete("key", &version).await, "s3:DeleteObject");
    assert_rejected(reader.list("", None).await, "s3:ListBucket");
    assert_eq!(severity(&*reader, "permissions").await, Severity::Note);
}

#[tokio::test]
async fn racing_clients_create_the_bucket() {
    let server = S3Server::minio();
    let store = open(&server.url()).await;
    join_all(["a", "b", "c", "d"].map(|key| put(&*store, key))).await;
    assert_eq!(store.list("", None).await.unwrap().keys, ["a", "b", "c", "d"]);
}

#[tokio::test]
async fn an_oversized_object_can_be_repaired() {
    let minio = Proxied::minio().await;
    faults::assert_repairs(minio.store.clone(), async |key| {
        let put = minio.client().put_object().bucket(S3Server::BUCKET).key(format!("test/{key}"));
        put.body(vec![b'0'; 5 << 20].into()).send().await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn slow_and_hung_sources_of_credentials_are_outlasted() {
    const HOUR: Duration = Duration::from_secs(3600);
    let hangs_first = |fetch| if fetch == 0 { HOUR } else { Duration::ZERO };
    let hangs_later = |fetch| if fetch == 0 { Duration::ZERO } else { HOUR };
    let minio = Proxied::minio().await;
    faults::assert_gets_through(&minio.store_fetching(HOUR, |_| SLOW_LOGIN).0).await;
    faults::assert_gets_through(&minio.store_fetching(HOUR, hangs_first).0).await;

    let (store, fetches) = minio.store_fetching(Duration::from_secs(10), hangs_later);
    let read = async || timeout(PATIENCE / 2, store.read("a")).await.unwrap().unwrap();
    eventually("a refresh hangs", async || {
        read().await;
        (fetches.load(Ordering::Relaxed) > 1).then_some(())
    })
    .await;
    read().await;
}

#[tokio::test]
async fn denied_credentials_are_not_final_at_first_sight() {
    let Proxied { server: _server, proxy, url, .. } = Proxied::minio().await;
    for status in [400, 401] {
        bucket::assert_outlasts_a_denial(&url, &proxy, status).await;
    }
}

#[tokio::test]
async fn a_rewritten_credentials_file_is_read_again() {
    let Proxied { server, .. } = Proxied::minio().await;
    let path = server.server.dir().join("credentials").display().to_string();
    let keys = |key| {
        let secret = S3Server::SECRET_KEY;
        format!("[default]\naws_access_key_id={key}\naws_secret_access_key={secret}\n")
    };
    for options in ["", "?profile=default"] {
        std::fs::write(&path, keys("retired")).unwrap();
        std::fs::write(format!("{path}.new"), keys(S3Server::ACCESS_KEY)).unwrap();
        let env = server.env().into_iter().filter(|(name, _)| !name.contains("ACCESS_KEY"));
        let files =
            ["AWS_SHARED_CREDENTIALS_FILE", "CHILD_ROTATES"].map(|name| (name, path.clone()));
        let printed = create_in_child(&format!("s3://locks/test{options}"), env.chain(files));
        assert!(printed.contains("InvalidAccessKeyId"), "{printed}");
        assert!(printed.contains("then Ok(Applied"), "{printed}");
    }
}

#[tokio::test]
async fn a_server_that_allows_one_write_a_second_holds_locks() {
    const SECOND: Duration = Duration::from_secs(1);
    let Proxied { server, .. } = Proxied::minio().await;
    let proxy = Proxy::rate_limited(server.address(), Vendor::S3, SECOND);
    for (prefix, option, interval) in
        [("told", "&write_interval=1s", SECOND), ("untold", "", Duration::ZERO)]
    {
        let url = S3Server::url_via(proxy.address()).replace("/test?", &format!("/{prefix}?"));
        let store = open(&(url + option)).await;
        assert_eq!(store.limits().write_interval, interval);
        let builder = Locker::builder().connect_timeout(PATIENCE).request_timeout(PATIENCE);
        let locker = builder.timeout(PATIENCE).build(store).unwrap();
        locker.lock("a").acquire().await.unwrap().release().await.unwrap();
    }
    proxy.inject(Fault::Status(429));
    let throttled = open(&S3Server::url_via(proxy.address())).await.write("a", body(), None).await;
    assert!(throttled.unwrap_err().to_string().contains("write_interval=1s"));
}

#[tokio::test]
async fn a_directory_bucket_is_asked_for_whole_folders() {
    let minio = Proxied::minio().await;
    let config = minio.client().config().to_builder().disable_s3_express_session_auth(true);
    let client = Client::from_conf(config.build());
    for (count, bucket) in (1..).zip(["a--usw2-az1--x-s3", "a--usw2-az1--xa-s3"]) {
        minio.proxy.inject_always("prefix=test%2Flock", Fault::Status(501));
        minio.proxy.inject_always("prefix=test%2F", Fault::Status(409));
        let listed = S3Store::new(&client, bucket, "test").unwrap().list("lock", None).await;
        assert_eq!(minio.proxy.fired(Fault::Status(409)), count, "{listed:?}");
    }
}

#[tokio::test]
async fn credentials_come_from_the_vendors_chain() {
    let Proxied { server, .. } = Proxied::minio().await;
    let config = server.server.dir().join("config");
    let (key, secret) = (S3Server::ACCESS_KEY, S3Server::SECRET_KEY);
    let profiles = format!(
        "[profile good]\naws_access_key_id={key}\naws_secret_access_key={secret}\n\
         [profile flaky]\ncredential_process=exit 1\n"
    );
    std::fs::write(&config, profiles).unwrap();
    let wrong = [("AWS_SECRET_ACCESS_KEY", SECRET), ("AWS_CONFIG_FILE", config.to_str().unwrap())];
    let none = [("AWS_ACCESS_KEY_ID", ""), ("AWS_SECRET_ACCESS_KEY", "")];
    for (options, changes, expected) in [
        ("", &[][..], "Ok(Applied"),
        ("", &wrong, "Rejected"),
        ("", &none, "Rejected"),
        ("?profile=good", &wrong, "Ok(Applied"),
        ("?profile=flaky", &wrong, "NotApplied"),
        ("?profile=absent", &wrong, "Rejected"),
    ] {
        let changes = changes.iter().map(|&(name, value)| (name, value.to_owned()));
        let env = server.env().into_iter().chain(changes);
        let printed = create_in_child(&format!("s3://locks/test{options}"), env);
        assert!(printed.contains(expected) && !printed.contains(SECRET), "{options}: {printed}");
    }
}

#[tokio::test]
async fn diagnose_finds_versioning_and_rules_that_expire_records() {
    let minio = Proxied::minio().await;
    let (store, client) = (&*minio.store, minio.client());
    for topic in ["permissions", "versioning", "lifecycle", "replication"] {
        assert_eq!(severity(store, topic).await, Severity::Ok, "{topic}");
    }

    let enabled = VersioningConfiguration::builder().status(BucketVersioningStatus::Enabled);
    let request = client.put_bucket_versioning().bucket(S3Server::BUCKET);
    request.versioning_configuration(enabled.build()).send().await.unwrap();
    assert_eq!(severity(store, "versioning").await, Severity::Note);

    for (prefix, status, expected) in [
        ("te", ExpirationStatus::Enabled, Severity::Risk),
        ("te", ExpirationStatus::Disabled, Severity::Ok),
        ("logs/", ExpirationStatus::Enabled, Severity::Ok),
    ] {
        let rule = LifecycleRule::builder()
            .status(status)
            .filter(LifecycleRuleFilter::builder().prefix(prefix).build())
            .expiration(LifecycleExpiration::builder().days(30).build());
        let rules = BucketLifecycleConfiguration::builder().rules(rule.build().unwrap());
        let request = client.put_bucket_lifecycle_configuration().bucket(S3Server::BUCKET);
        request.lifecycle_configuration(rules.build().unwrap()).send().await.unwrap();
        assert_eq!(severity(store, "lifecycle").await, expected, "{prefix}");
    }

    minio.proxy.inject_on("?lifecycle", Fault::Status(403));
    assert_eq!(severity(store, "lifecycle").await, Severity::Unknown);

    minio.proxy.inject_on("?replication", Fault::DropRequest);
    let findings = store.diagnose().await;
    let severities: Vec<_> = findings.iter().map(|finding| finding.severity).collect();
    assert_eq!(severities, [Severity::Ok, Severity::Note, Severity::Ok, Severity::Unknown]);
}

#[tokio::test]
async fn bad_urls_are_explained() {
    for (url, cause) in [
        ("s3://", "bucket's name"),
        ("s3://key:hunter2", "bucket's name"),
        ("s3://localhost:9000/bucket", "`endpoint` option"),
        ("s3://hunter2@bucket", "ACCESS_KEY:SECRET_KEY"),
        ("s3://key:hunter2@bucket?profile=p", "not both"),
        ("s3://bucket/a//b", "prefix"),
        ("s3://bucket/a/../b", "prefix"),
        ("s3://bucket?endpoint=localhost:9000", "http://host:port"),
        ("s3://bucket?endpoint=http://key:hunter2@localhost", "http://host:port"),
        ("s3://bucket?path_style=maybe", "true or false"),
        ("s3://bucket?write_interval=1", "a time such as 1s"),
        ("s3://bucket?write_interval=2d", "up to a day"),
        ("s3://bucket?colour=red", "unknown option"),
        ("s3://mfzwi23gnjvgw.mrap/locks", "Multi-Region Access Point"),
    ] {
        assert_does_not_open(url, cause).await;
    }
}
