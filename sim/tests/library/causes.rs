//! A call that cannot get anywhere says why.

use std::error::Error as _;

use leasehold::store::StoreError;
use leasehold::{ErrorKind, LostReason};
use leasehold_sim::{Character, Fault, Sim};

use crate::support::*;

fn store_error(sim: &Sim, client: &str) -> String {
    locker(sim, client).store_error(NAME).map(|error| error.to_string()).unwrap_or_default()
}

#[test]
fn a_wait_offers_the_stores_error_until_the_store_works_again() {
    let cases = [
        (Fault::Throttle(secs(20)), "answers reads but refuses writes: slow down"),
        (Fault::Outage(secs(20)), "not answering at : the store is down"),
        (Fault::Partition(secs(20)), "not answering at : its requests timed out"),
    ];
    for (fault, cause) in cases {
        on_redis_and_s3(async |sim| {
            hold(sim, "A").await.release().await.unwrap();
            sim.inject(fault);
            let wait = start(sim, lock(sim, "A"));
            for _ in 0..3 {
                sim.sleep(secs(6)).await;
                assert!(store_error(sim, "A").contains(cause), "{}", store_error(sim, "A"));
                assert!(locker(sim, "A").store_error("another").is_none());
            }
            let _guard = granted(wait).await;
            assert_eq!(store_error(sim, "A"), "");
        });
    }
}

#[test]
fn a_namespace_that_is_new_to_a_full_store_is_told_that_writes_are_refused() {
    on_redis(async |sim| {
        sim.inject(Fault::Throttle(HOUR));
        let error = lock(sim, "A").timeout(secs(3)).acquire().await.unwrap_err();
        fails::<()>(Err(error.clone()), ErrorKind::Unavailable, "refuses writes");
        let source = error.source().and_then(|source| source.downcast_ref::<StoreError>());
        assert_eq!(source.map(ToString::to_string).as_deref(), Some("slow down"));
    });
}

#[test]
fn a_loss_names_the_stores_error_even_after_the_store_is_back() {
    on_redis_and_s3(async |sim| {
        let guard = hold(sim, "A").await;
        sim.inject(Fault::Throttle(secs(40)));
        sim.sleep(secs(60)).await;
        let lost = guard.check().unwrap_err();
        assert_eq!(lost.reason(), LostReason::Expired);
        assert!(lost.store_error().unwrap().to_string().contains("refuses writes"), "{lost}");
        let error = guard.release().await.unwrap_err();
        assert_eq!(error.source().map(ToString::to_string).as_deref(), Some("slow down"));
    });
}

#[test]
fn a_loss_by_a_pause_does_not_blame_the_store() {
    on_redis_and_s3(async |sim| {
        let guard = hold(sim, "A").await;
        sim.client("A").inject(Fault::Pause(secs(40)));
        sim.sleep(secs(60)).await;
        assert!(guard.lost().await.source().is_none());
    });
}

#[test]
fn a_wait_on_a_store_that_was_never_fast_enough_fails_at_once() {
    let mut slow = Character::S3;
    slow.latency = millis(1200);
    on(slow, async |sim| {
        let call = lock(sim, "A").lease(secs(1)).acquire();
        fails(within(sim, secs(10), call).await, ErrorKind::Unavailable, "use a longer lease");
        assert!(within(sim, LEASE, hold(sim, "A")).await.is_valid());
    });
}

#[test]
fn a_timeout_on_a_slow_but_healthy_store_says_that_the_lock_is_held() {
    let mut slow = Character::S3;
    slow.latency = millis(1600);
    on(slow, async |sim| {
        let _holder = hold(sim, "A").await;
        for _ in 0..10 {
            fails(lock(sim, "B").timeout(secs(8)).acquire().await, ErrorKind::TimedOut, NAME);
        }
    });
}
