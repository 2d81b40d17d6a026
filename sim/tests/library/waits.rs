//! Every wait ends when it should, no sooner, and at a fair cost.

use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use futures_util::FutureExt;
use futures_util::future::join_all;
use leasehold::ErrorKind;
use leasehold_sim::{Character, Fault};

use crate::support::*;

#[test]
fn a_timeout_ends_the_watch_of_a_try() {
    on_redis_and_s3(async |sim| {
        die_holding(sim, |call| call).await;
        sim.sleep(LEASE * 2).await;
        let attempt = |limit| lock(sim, "A").timeout(limit).try_acquire();
        assert!(between(sim, secs(1), secs(2), attempt(secs(1))).await.unwrap().is_none());
        assert!(within(sim, LEASE + secs(2), attempt(HOUR)).await.unwrap().is_some());
    });
}

#[test]
fn a_call_for_several_locks_fails_as_lost_if_it_keeps_losing_one() {
    on_redis(async |sim| {
        let _later = locker(sim, "A").lock("z").acquire().await.unwrap();
        let both = enqueue(sim, locker(sim, "B").lock_all([NAME, "z"])).await;
        for _ in 0..3 {
            assert_eq!(locker(sim, "A").break_lock(NAME, None).await.unwrap().len(), 1);
            sim.sleep(secs(1)).await;
        }
        fails(within(sim, secs(1), both).await.unwrap(), ErrorKind::Lost, NAME);
    });
}

#[test]
fn the_hold_of_several_locks_begins_when_the_call_has_them_all() {
    on_redis(async |sim| {
        let later = locker(sim, "A").lock("z").acquire().await.unwrap();
        let call = locker(sim, "B").lock_all([NAME, "z"]).manual_renewal();
        let both = enqueue(sim, call.hold_at_most(secs(5)).hold_at_least(secs(9))).await;
        let first = status(sim).await.holders[0].token;
        sim.sleep(LEASE * 2).await;
        drop(later);
        let guard = granted(both).await;
        assert_eq!(Some(guard.token()), first);
        between(sim, millis(4990), millis(5010), guard.lost()).await;
    });
}

#[test]
fn a_call_for_several_locks_makes_way_for_a_preemption_at_once_and_waits_on() {
    on_redis(async |sim| {
        let later = locker(sim, "A").lock("z").acquire().await.unwrap();
        let both = enqueue(sim, locker(sim, "B").lock_all([NAME, "z"])).await;
        for _ in 0..5 {
            let urgent = within(sim, secs(1), lock(sim, "C").priority(1).preempt().acquire()).await;
            assert!(!urgent.unwrap().after_unclean());
            sim.sleep(secs(1)).await;
        }
        drop(later);
        assert!(granted(both).await.is_valid());
    });
}

#[test]
fn one_close_finishes_the_withdrawals_of_a_call_for_several_locks() {
    on_redis_and_s3(async |sim| {
        let _later = locker(sim, "A").lock("z").acquire().await.unwrap();
        let locks = locker(sim, "B");
        let both = enqueue(sim, locks.lock_all([NAME, "z"])).await;
        sim.client("callers").inject(Fault::Pause(secs(5)));
        locks.close().await;
        crash(sim, "B");
        assert_eq!(owners(sim).await, [""; 0]);
        fails(both.await.unwrap(), ErrorKind::Closed, "closed");
    });
}

#[test]
fn waiters_whose_locks_nobody_wants_do_not_read_each_others_records() {
    let reads_each = |crowd: u64| {
        on(Character::REDIS, async |sim| {
            let (_holder, locks) = (hold(sim, "A").await, locker(sim, "B"));
            for own in 0..crowd {
                start(sim, locks.lock_all([&own.to_string(), NAME]));
            }
            sim.sleep(secs(10)).await;
            let before = sim.requests().reads;
            sim.sleep(secs(20)).await;
            (sim.requests().reads - before) / crowd
        })
    };
    assert!(reads_each(24) < reads_each(4) * 2);
}

#[test]
fn overlapping_renewals_do_not_starve_each_other() {
    let mut store = Character::S3;
    store.latency = millis(100);
    on(store, async |sim| {
        let guard = &hold(sim, "A").await;
        let renewals = (0..300).map(|turn| async move {
            sim.sleep(millis(10 * turn)).await;
            let renewal =
                async { if turn == 1 { guard.renew_for(HOUR).await } else { guard.renew().await } };
            within(sim, secs(1), renewal).await.unwrap();
        });
        join_all(renewals).await;
        assert!(guard.remaining() > HOUR / 2);
    });
}

#[test]
fn a_cancelled_wait_leaves_no_waker_behind() {
    struct Task;
    impl Wake for Task {
        fn wake(self: Arc<Self>) {}
    }

    on_redis(async |sim| {
        let (guard, task) = (hold(sim, "A").await, Arc::new(Task));
        let mut changed = guard.changed().boxed();
        let waker = Waker::from(Arc::clone(&task));
        assert!(changed.poll_unpin(&mut Context::from_waker(&waker)).is_pending());
        drop((changed, waker));
        assert_eq!(Arc::strong_count(&task), 1);
    });
}

#[test]
fn clocks_that_disagree_slightly_are_no_change() {
    on_redis(async |sim| {
        let guard = lock(sim, "A").max_skew(secs(1)).acquire().await.unwrap();
        sim.inject(Fault::Drift(20));
        between(sim, secs(9), secs(11), guard.changed()).await;
        sim.inject(Fault::ClockForward(millis(1) / 5));
        between(sim, secs(9), secs(11), guard.changed()).await;
        sim.inject(Fault::ClockForward(secs(3)));
        within(sim, secs(2), guard.changed()).await;
    });
}
