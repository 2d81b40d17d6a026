//! Against dynalite, an emulator.

use aws_sdk_dynamodb::config::{BehaviorVersion, Credentials, Region};
use aws_sdk_dynamodb::types::AttributeValue;
use aws_smithy_http_client::Builder;
use leasehold::store::{Failure, Severity, Store};
use leasehold::stores::DynamoDbStore;
use leasehold_testkit::{Dynalite, FakeServer, Fault, Proxy, Vendor};

use crate::bucket::{self, failure};
use crate::common::{assert_conforms, assert_rejected, body, open, put, severity};
use crate::faults;

/// An application's own client, which retries.
fn client(address: std::net::SocketAddr) -> aws_sdk_dynamodb::Client {
    let config = aws_sdk_dynamodb::Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .http_client(Builder::new().build_http())
        .credentials_provider(Credentials::new("key", "secret", None, None, "test"))
        .region(Region::new("us-east-1"))
        .endpoint_url(format!("http://{address}"));
    aws_sdk_dynamodb::Client::from_conf(config.build())
}

#[tokio::test]
async fn conforms_and_is_examined() {
    let server = Dynalite::start();
    let no_table = open(&server.url().replace("&create_table=true", "")).await;
    assert_rejected(no_table.read("a").await, "create_table=true");
    assert_conforms(&server.url()).await;
    let store = open(&server.url()).await;
    assert_eq!(severity(&*store, "ttl").await, Severity::Ok);
    assert_eq!(severity(&*store, "replication").await, Severity::Ok);

    faults::assert_repairs(store, async |key| {
        let put = client(server.address()).put_item().table_name("locks");
        let put = put.item("key", AttributeValue::S(format!("test/{key}")));
        put.item("version", AttributeValue::N("7".into())).send().await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn requests_are_sent_once_and_reads_are_consistent() {
    let server = Dynalite::start();
    let proxy = Proxy::http(server.address(), Vendor::S3);
    bucket::assert_speaks_http(&server.url(), &proxy, Dynalite::url_via).await;
    proxy.heal();

    let store = DynamoDbStore::new(&client(proxy.address()), "locks", "own").unwrap();
    put(&store, "a").await;
    let before = proxy.requests();
    proxy.inject_always(r#""ConsistentRead":true"#, Fault::Status(500));
    assert_eq!((failure(store.read("a").await), proxy.requests() - before), (Failure::Unknown, 1));
}

#[tokio::test]
async fn errors_with_one_status_are_told_apart() {
    for (reply, expected, advice) in [
        (
            r#"{"__type":"a#ProvisionedThroughputExceededException"}"#,
            Failure::NotApplied,
            "Throughput",
        ),
        (r#"{"__type":"a#AccessDeniedException"}"#, Failure::Rejected, "dynamodb:PutItem"),
        (
            r#"{"__type":"a#UnrecognizedClientException"}"#,
            Failure::Rejected,
            "credentials are wrong",
        ),
    ] {
        let fake = FakeServer::answering(400, reply);
        let error = open(&Dynalite::url_via(fake.address()))
            .await
            .write("a", body(), None)
            .await
            .unwrap_err();
        assert!(error.failure() == expected && error.to_string().contains(advice), "{error}");
    }
}
