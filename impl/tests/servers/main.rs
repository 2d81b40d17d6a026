//! Every store against its real server, in one binary so that the SDKs are linked once.

#[cfg(feature = "azure")]
mod azure;
mod broken;
#[cfg(feature = "_http")]
mod bucket;
mod child;
mod common;
#[cfg(feature = "dynamodb")]
mod dynamodb;
#[cfg(feature = "etcd")]
mod etcd;
mod faults;
mod file;
#[cfg(feature = "gcs")]
mod gcs;
#[cfg(feature = "kubernetes")]
mod kubernetes;
mod locks;
mod memory;
#[cfg(feature = "mongodb")]
mod mongodb;
#[cfg(feature = "postgres")]
mod postgres;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "redis")]
mod redis_recovery;
#[cfg(feature = "s3")]
mod s3;
mod urls;

/// `LEASEHOLD_TEST_STORE=URL cargo test -p leasehold --all-features --test servers -- --ignored own_store`
#[tokio::test]
#[ignore = "needs the URL of a store in LEASEHOLD_TEST_STORE"]
async fn own_store() {
    let url = std::env::var("LEASEHOLD_TEST_STORE").expect("LEASEHOLD_TEST_STORE is set");
    println!("{:?}", common::conform(&*common::open(&url).await).await);
}
