//! Every store against its real server, in one binary so that the SDKs are linked once.

mod broken;
mod common;
mod file;
mod memory;
#[cfg(feature = "mongodb")]
mod mongodb;
#[cfg(feature = "redis")]
mod redis;
mod urls;

/// `LEASEHOLD_TEST_STORE=URL cargo test -p leasehold --all-features --test servers -- --ignored own_store`
#[tokio::test]
#[ignore = "needs the URL of a store in LEASEHOLD_TEST_STORE"]
async fn own_store() {
    let url = std::env::var("LEASEHOLD_TEST_STORE").expect("LEASEHOLD_TEST_STORE is set");
    println!("{:?}", common::conform(&*common::open(&url).await).await);
}
