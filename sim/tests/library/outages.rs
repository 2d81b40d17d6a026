//! A store that refuses, or is silent, or is slow.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use leasehold::{ErrorKind, Locker};
use leasehold_sim::{Character, Fault};

use crate::support::*;

const REFUSED_AND_SILENT: [fn(Duration) -> Fault; 2] = [Fault::Outage, Fault::Partition];

#[test]
fn a_store_that_has_never_answered_fails_every_call_at_the_connect_timeout() {
    for (fault, timeout) in
        REFUSED_AND_SILENT.into_iter().flat_map(|it| [1, 7, 10].map(|t| (it, secs(t))))
    {
        on_redis(async |sim| {
            sim.inject(fault(HOUR));
            let locks = sim.client("A").build(Locker::builder().connect_timeout(timeout)).unwrap();
            let calls = [
                locks.lock(NAME).acquire().map(|it| it.map(drop)).boxed_local(),
                locks.lock(NAME).try_acquire().map(|it| it.map(drop)).boxed_local(),
                locks.status(NAME).map(|it| it.map(drop)).boxed_local(),
                locks.list("").map(|it| it.map(drop)).boxed_local(),
                locks.repair(NAME).map(|it| it.map(drop)).boxed_local(),
                locks.wait(NAME, None).boxed_local(),
                locks.release(NAME, "id").boxed_local(),
            ];
            for call in calls {
                let result = between(sim, timeout, timeout + millis(100), call).await;
                fails(result, ErrorKind::Unavailable, "not answering");
            }
        });
    }
}

#[test]
fn a_later_outage_is_waited_out() {
    for fault in REFUSED_AND_SILENT {
        everywhere(async |sim| {
            hold(sim, "A").await.release().await.unwrap();
            sim.inject(fault(secs(300)));
            between(sim, secs(300), secs(310), locker(sim, "A").wait(NAME, None)).await.unwrap();
            sim.inject(fault(secs(300)));
            drop(between(sim, secs(300), secs(310), hold(sim, "A")).await);
        });
    }
}

#[test]
fn a_timeout_during_an_outage_is_unavailable_and_never_timed_out() {
    for (fault, begins) in
        REFUSED_AND_SILENT.into_iter().flat_map(|it| [0, 1000, 2999].map(|t| (it, t)))
    {
        on_redis_and_s3(async |sim| {
            let (_holder, locks) = (hold(sim, "A").await, locker(sim, "B"));
            assert!(locks.is_locked(NAME).await.unwrap());
            // Most of these tasks queue locally.
            let crowd: Vec<_> =
                (0..10).map(|_| start(sim, locks.lock(NAME).timeout(secs(3)))).collect();
            let watcher =
                sim.client("B").spawn(async move { locks.wait(NAME, Some(secs(3))).await });
            sim.sleep(millis(begins)).await;
            sim.inject(fault(HOUR));

            let limit = millis(4100 - begins);
            let (crowd, watcher) =
                within(sim, limit, futures_util::future::join(join_all(crowd), watcher)).await;
            for result in crowd.into_iter().map(|it| it.unwrap().map(drop)).chain(watcher) {
                fails(result, ErrorKind::Unavailable, "not answering");
            }
        });
    }
}

#[test]
fn a_free_lock_that_takes_no_writes_is_unavailable_and_not_held() {
    on_redis_and_s3(async |sim| {
        hold(sim, "A").await.release().await.unwrap();
        sim.inject(Fault::Throttle(HOUR));
        let crowd = (0..10).map(|_| lock(sim, "B").timeout(secs(3)).acquire());
        for result in within(sim, secs(5), join_all(crowd)).await {
            fails(result, ErrorKind::Unavailable, "slow down");
        }
        fails(lock(sim, "C").try_acquire().await, ErrorKind::Unavailable, "slow down");
    });
}

#[test]
fn an_outage_of_half_a_lease_costs_nothing_whenever_it_begins() {
    for fault in REFUSED_AND_SILENT {
        for store in [Character::REDIS, Character::S3, Character::GCS] {
            for begins in (0..=10_100).step_by(100) {
                on(store, async |sim| {
                    let holder = hold(sim, "A").await;
                    let _waiter = start(sim, lock(sim, "B"));
                    sim.sleep(millis(begins)).await;
                    sim.inject(fault(LEASE / 2));
                    sim.sleep(LEASE + secs(1)).await;
                    assert!(holder.is_valid(), "{:?} after {begins} ms", fault(LEASE / 2));
                });
            }
        }
    }
}

#[test]
fn a_release_that_the_store_misses_fails_and_is_finished_later() {
    for fault in REFUSED_AND_SILENT {
        on_redis_and_s3(async |sim| {
            let guard = hold(sim, "A").await;
            sim.inject(fault(secs(12)));
            let result = between(sim, secs(10), secs(11), guard.release()).await;
            fails(result, ErrorKind::Unavailable, "not answering");
            sim.sleep(secs(8)).await;
            assert_eq!(owners(sim).await, [""; 0]);
        });
    }
}

#[test]
fn the_first_lock_of_a_namespace_is_taken_on_a_slow_store() {
    for mut store in [Character::S3, Character::GCS] {
        store.latency = secs(2);
        on(store, async |sim| drop(within(sim, LEASE * 2, hold(sim, "A")).await));
    }
}

#[test]
fn a_store_too_slow_for_the_lease_ends_a_call_that_has_a_limit() {
    let mut slow = Character::S3;
    slow.latency = millis(400);
    on(slow, async |sim| {
        let call = lock(sim, "A").lease(millis(300));
        let result = within(sim, secs(12), call.clone().timeout(secs(10)).acquire()).await;
        fails(result, ErrorKind::Unavailable, "half the lease");
        fails(
            within(sim, secs(12), call.try_acquire()).await,
            ErrorKind::Unavailable,
            "half the lease",
        );
        sim.sleep(secs(5)).await;
        assert_eq!(owners(sim).await, [""; 0]);
    });
}

#[test]
fn finished_work_is_kept_though_its_claim_is_evicted_before_the_release_lands() {
    on_redis(async |sim| {
        let work = lock(sim, "A").lease(secs(2)).with(async |_| {
            let next = enqueue(sim, lock(sim, "B")).await;
            sim.client("A").inject(Fault::Throttle(secs(4)));
            [next]
        });
        let [next] = within(sim, secs(11), work).await.unwrap();
        assert!(granted(next).await.after_unclean());
    });
}
