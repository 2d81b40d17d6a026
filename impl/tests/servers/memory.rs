use leasehold::store::Store;
use leasehold::stores::MemoryStore;

use crate::common::{assert_conforms, assert_hinted};

#[tokio::test]
async fn conforms() {
    // Spawned, to show that the suite's future is `Send`.
    tokio::spawn(assert_conforms("memory://")).await.unwrap();
}

#[tokio::test]
async fn clones_share_records_and_hints() {
    let store = MemoryStore::new();
    assert_hinted(&mut store.watch("a").unwrap(), &store.clone(), "a").await;
}
