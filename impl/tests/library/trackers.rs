//! Failures that other lock libraries have had. The rest are in the simulator's `trackers` tests.

use std::sync::Arc;

use leasehold::stores::MemoryStore;
use leasehold::{ErrorKind, Locker};

use crate::support::*;

/// hexcowboy/rslock#30
#[tokio::test(flavor = "multi_thread")]
async fn a_guard_dropped_by_an_early_return_a_panic_or_an_abort_is_released() {
    let store = MemoryStore::new();
    let (locks, next) = (locker(&store), locker(&store));
    let next_is_told = async || next.lock(NAME).with(async |it| it.after_unclean()).await.unwrap();
    let hold = async || locks.lock(NAME).acquire().await.unwrap();

    let guard = hold().await;
    let returns_early = move || guard.name().parse::<u32>().map(|_| drop(guard));
    assert!(returns_early().is_err() && !next_is_told().await);

    let guard = hold().await;
    let task = tokio::spawn(async move { panic!("in a task that holds {guard:?}") });
    assert!(task.await.is_err() && next_is_told().await);

    let guard = hold().await;
    let thread = std::thread::spawn(move || panic!("on a thread with no runtime: {guard:?}"));
    assert!(thread.join().is_err() && next_is_told().await);

    let task = tokio::spawn(locks.lock(NAME).with(async |_| panic!("in the work")));
    assert!(task.await.is_err() && next_is_told().await);

    let guard = hold().await;
    tokio::spawn(async move { guard.lost().await }).abort();
    assert!(!next_is_told().await);
}

/// rustfs/rustfs#1610, for a create, a replacement, and the floor.
#[tokio::test]
async fn a_store_that_refuses_what_reads_allow_gets_bounded_retries_and_a_diagnosis() {
    for (prefix, exists) in [("lock-", false), ("lock-", true), ("floor", false)] {
        let store = MemoryStore::new();
        if exists {
            locker(&store).lock(NAME).with(async |_| ()).await.unwrap();
        }
        let locks = Locker::new(Broken(store, Defect::Refuses(prefix))).unwrap();
        let error = locks.lock(NAME).timeout(PATIENCE).acquire().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Misconfigured, "{error}");
        assert!(error.to_string().contains("reads show that it has not"), "{error}");
    }
}

#[tokio::test]
async fn what_retrying_cannot_mend_is_not_waited_out() {
    for (defect, cause) in
        [(Defect::ReadOnly, "access denied"), (Defect::Unconditional, "does not honour")]
    {
        let locks = builder().build(Arc::new(Broken(MemoryStore::new(), defect))).unwrap();
        let error = locks.lock(NAME).acquire().await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Misconfigured && error.to_string().contains(cause),
            "{error}"
        );
    }
}
