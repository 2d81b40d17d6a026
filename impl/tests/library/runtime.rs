use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::FutureExt;
use leasehold::stores::MemoryStore;
use leasehold::{ErrorKind, Locker, LostReason};
use tokio::runtime::Runtime;

use crate::support::*;

#[test]
fn a_locker_needs_a_runtime_and_says_so() {
    assert!(Locker::new(MemoryStore::new()).unwrap_err().to_string().contains("blocking"));
}

#[tokio::test]
async fn a_store_whose_limits_would_overflow_a_timer_is_refused() {
    let error = Locker::new(Broken(MemoryStore::new(), Defect::NeverPolled)).unwrap_err();
    assert!(error.to_string().contains("at most a day"), "{error}");
}

#[test]
fn a_runtime_that_stops_loses_its_guards_and_fails_its_calls() {
    let first = Runtime::new().unwrap();
    let locks = first.block_on(async { locker(&MemoryStore::new()) });
    let guard = first.block_on(locks.lock(NAME).acquire()).unwrap();
    let mut waiter = locks.lock(NAME).acquire().boxed();
    assert!((&mut waiter).now_or_never().is_none());
    drop(first);

    Runtime::new().unwrap().block_on(async {
        assert_eq!(guard.lost().await.reason(), LostReason::Stopped);
        assert_eq!(guard.release().await.unwrap_err().kind(), ErrorKind::Lost);
        assert_eq!(waiter.await.unwrap_err().kind(), ErrorKind::Closed);
        assert_eq!(locks.lock("new").acquire().await.unwrap_err().kind(), ErrorKind::Closed);
        // A call that needs no driver still works, timers and all.
        let brief = Some(std::time::Duration::from_millis(10));
        assert_eq!(locks.wait(NAME, brief).await.unwrap_err().kind(), ErrorKind::TimedOut);
        locks.close().await;
    });
}

#[test]
fn close_finishes_a_release_before_the_runtime_stops() {
    let store = MemoryStore::new();
    let run = || tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    run().block_on(async {
        let locks = locker(&store);
        drop(locks.lock(NAME).acquire().await.unwrap());
        locks.close().await;
    });
    assert!(!run().block_on(async { locker(&store).is_locked(NAME).await.unwrap() }));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn tasks_on_many_threads_see_rising_tokens_one_at_a_time() {
    let (store, last) = (MemoryStore::new(), Arc::new(AtomicU64::new(0)));
    let mut tasks = tokio::task::JoinSet::new();
    for locks in [locker(&store), locker(&store)].iter().cycle().take(200) {
        let last = Arc::clone(&last);
        tasks.spawn(locks.lock(NAME).with(async move |lease| {
            let token = lease.token().get();
            assert!(last.swap(token, Ordering::SeqCst) < token);
            tokio::task::yield_now().await;
            assert_eq!(last.load(Ordering::SeqCst), token);
        }));
    }
    tasks.join_all().await.into_iter().for_each(Result::unwrap);
}

#[tokio::test]
async fn a_loop_on_a_store_that_answers_at_once_lets_other_tasks_run() {
    let locks = locker(&MemoryStore::new());
    // By its second use, a name has a driver that stays, and that its caller runs.
    for _ in 0..2 {
        locks.lock(NAME).acquire().await.unwrap().release().await.unwrap();
    }
    let other = tokio::spawn(async {});
    for _ in 0..1000 {
        locks.lock(NAME).try_acquire().await.unwrap().unwrap().release().await.unwrap();
    }
    assert!(other.is_finished());
}

/// This one passes by compiling.
#[test]
fn handles_can_be_shared_and_futures_sent() {
    use leasehold::*;

    fn shared<T: Send + Sync + 'static>() {}
    fn sent(_: impl Future + Send) {}

    shared::<(Locker, Builder, Lock, Guard, Lease, Handle, Cleanup, Election, Observer, Events)>();
    shared::<(Error, Lost, Status, DetachedLease, blocking::Locker, blocking::Lock, blocking::Guard)>(
    );
    let _ = |locks: Locker, guard: Guard, other: Guard| {
        sent(async move {
            let (call, election) = (locks.lock(NAME), locks.election(NAME));
            drop((Locker::connect("").await, locks.close().await, locks.events().next().await));
            drop((call.clone().acquire().await, call.clone().try_acquire().await));
            drop((call.clone().acquire_detached(LEASE).await, call.could_acquire().await));
            drop((call.clone().resume("").await, call.with(async |_| ()).await));
            drop((guard.renew().await, guard.lost().await, guard.revoked().await));
            drop((guard.changed().await, guard.release().await, other.detach(LEASE).await));
            drop((locks.status("").await, locks.list("").await, locks.wait("", None).await));
            drop((locks.renew("", "", None).await, locks.release("", "").await));
            drop((locks.force_release("", None).await, locks.break_lock("", None).await));
            drop((locks.repair("").await, locks.cleanup("").run().await));
            drop((election.leader().await, election.observe().next().await));
        });
    };
}
