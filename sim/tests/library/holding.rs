//! A guard's life: renewal, minimum and maximum holds, `with`, and closing.

use leasehold::{ErrorKind, Locker, LostReason};
use leasehold_sim::{Character, Fault};

use crate::support::*;

#[test]
fn a_guard_is_renewed_at_the_lockers_interval_unless_the_call_has_its_own() {
    on(Character::S3, async |sim| {
        let client = sim.client("A");
        let locks =
            client.build(Locker::builder().lease(secs(6)).owner("billing").tag("all")).unwrap();
        let own = locks.lock(NAME).lease(secs(60)).renew_every(secs(25)).tag("one");
        for (call, lease, tag, renewals) in [(locks.lock(NAME), 6, "all", 50), (own, 60, "one", 4)]
        {
            let guard = call.acquire().await.unwrap();
            let before = client.requests().total();
            sim.sleep(secs(101)).await;
            assert_eq!(client.requests().total() - before, renewals);
            let claim = status(sim).await.holders.remove(0);
            assert_eq!(
                (claim.lease, &*claim.owner, claim.tag),
                (secs(lease), "billing", Some(tag.into()))
            );
            guard.release().await.unwrap();
        }
    });
}

#[test]
fn a_manual_lease_lasts_only_while_its_owner_renews_it() {
    everywhere(async |sim| {
        let guard = lock(sim, "A").manual_renewal().acquire().await.unwrap();
        for _ in 0..3 {
            sim.sleep(secs(20)).await;
            assert!(guard.remaining() < secs(9));
            guard.renew().await.unwrap();
            assert!(guard.remaining() > secs(27));
        }
        assert_eq!(
            between(sim, secs(27), secs(29), guard.lost()).await.reason(),
            LostReason::Expired
        );
        fails(guard.renew().await, ErrorKind::Lost, "not renewed in time");
    });
}

#[test]
fn a_longer_lease_applies_once_confirmed_and_a_shorter_one_once_sent() {
    on_redis(async |sim| {
        let guard = hold(sim, "A").await;
        guard.renew_for(HOUR).await.unwrap();
        assert!(guard.remaining() > secs(3500));
        sim.inject(Fault::Partition(HOUR));
        let result = between(sim, secs(2), secs(3), guard.renew_for(secs(3))).await;
        fails(result, ErrorKind::Lost, "not renewed in time");
    });
}

#[test]
fn a_minimum_hold_outlasts_the_release_and_the_process() {
    on_redis_and_s3(async |sim| {
        let guard = lock(sim, "A").hold_at_least(secs(100)).acquire().await.unwrap();
        sim.sleep(secs(10)).await;
        let id = guard.id().to_owned();
        within(sim, secs(1), guard.release()).await.unwrap();
        crash(sim, "A");
        let status = status(sim).await;
        assert!(status.locked && status.holders[0].lingering && !status.is_held_by(&id));
        assert!(lock(sim, "B").try_acquire().await.unwrap().is_none());
        assert!(!between(sim, secs(89), secs(92), hold(sim, "B")).await.after_unclean());
    });
}

#[test]
fn a_minimum_hold_that_has_passed_or_never_began_holds_nothing_up() {
    on_redis(async |sim| {
        let guard = lock(sim, "A").hold_at_least(secs(5)).acquire().await.unwrap();
        let cancelled = enqueue(sim, lock(sim, "B").hold_at_least(HOUR)).await;
        sim.sleep(secs(4)).await;
        sim.client("callers").inject(Fault::Pause(secs(1)));
        guard.release().await.unwrap();
        cancelled.cancel();
        drop(within(sim, secs(2), hold(sim, "C")).await);
    });
}

#[test]
fn a_maximum_hold_loses_a_hung_holder_and_lets_the_next_in() {
    on_redis_and_s3(async |sim| {
        let hung = lock(sim, "A").hold_at_most(secs(100)).acquire().await.unwrap();
        let next = start(sim, lock(sim, "B"));
        let lost = between(sim, millis(99_900), millis(100_100), hung.lost()).await;
        assert_eq!(lost.reason(), LostReason::HeldTooLong);
        assert!(
            between(sim, hung.margin() - millis(1), secs(3), granted(next)).await.after_unclean()
        );
    });
}

#[test]
fn with_drops_its_work_when_the_lease_is_lost() {
    on_redis(async |sim| {
        let work = lock(sim, "A").with(async |_| {
            sim.client("A").inject(Fault::Partition(HOUR));
            sim.sleep(LEASE).await;
            unreachable!("the work outlived its lease")
        });
        fails(between(sim, secs(28), secs(29), work).await, ErrorKind::Lost, "not renewed");
    });
}

#[test]
fn with_returns_finished_work_though_the_release_fails() {
    on_redis(async |sim| {
        let work = lock(sim, "A").with(async |_| sim.inject(Fault::Outage(secs(15))));
        work.await.unwrap();
        assert!(!within(sim, secs(8), hold(sim, "A")).await.after_unclean());
    });
}

#[test]
fn a_wall_clock_that_steps_costs_only_a_claim_that_trusts_it() {
    on_redis(async |sim| {
        let plain = hold(sim, "A").await;
        let trusting = locker(sim, "A").lock("other").max_skew(secs(1)).acquire().await.unwrap();
        sim.inject(Fault::ClockForward(HOUR));
        assert!(plain.is_valid() && !trusting.is_valid());
        assert!(lock(sim, "B").try_acquire().await.unwrap().is_none());
    });
}

#[test]
fn close_ends_waits_finishes_releases_and_leaves_live_guards_alone() {
    everywhere(async |sim| {
        let (locks, _holder) = (locker(sim, "A"), hold(sim, "B").await);
        let kept = locks.lock("kept").acquire().await.unwrap();
        let waits: Vec<_> = (0..10).map(|_| start(sim, locks.lock(NAME))).collect();
        drop(locks.lock("dropped").acquire().await.unwrap());
        locks.close().await;

        assert_eq!(owners(sim).await, ["B"]);
        assert!(!locker(sim, "B").is_locked("dropped").await.unwrap());
        for wait in waits {
            fails(wait.await.unwrap(), ErrorKind::Closed, "closed");
        }
        fails(locks.lock("new").try_acquire().await, ErrorKind::Closed, "closed");
        sim.sleep(LEASE * 2).await;
        kept.release().await.unwrap();
    });
}

#[test]
fn close_bears_a_silent_store_for_the_connect_timeout() {
    for fault in [Fault::Outage(HOUR), Fault::Partition(HOUR)] {
        on_redis(async |sim| {
            let guard = hold(sim, "A").await;
            sim.inject(fault);
            drop(guard);
            between(sim, secs(10), secs(11), locker(sim, "A").close()).await;
        });
    }
}

#[test]
fn a_margin_that_the_call_set_outlasts_a_change_of_lease() {
    on_redis(async |sim| {
        let guard = lock(sim, "A").lease(secs(4)).margin(secs(1)).manual_renewal().await.unwrap();
        fails(guard.renew_for(secs(2)).await, ErrorKind::InvalidInput, "margin");
        guard.renew_for(secs(4)).await.unwrap();
        between(sim, millis(2900), secs(3), guard.lost()).await;
    });
}

#[test]
fn a_minimum_hold_ends_on_time_and_may_be_longer_than_the_maximum() {
    on_redis_and_s3(async |sim| {
        for tick in 1..=5 {
            let call = lock(sim, &format!("host {tick}")).hold_at_most(secs(1));
            let guard = call.hold_at_least(millis(2500)).try_acquire().await.unwrap();
            guard.expect("the last tick's hold is over").release().await.unwrap();
            sim.sleep(secs(2)).await;
            assert!(lock(sim, "late").try_acquire().await.unwrap().is_none());
            sim.sleep(millis(600)).await;
        }
    });
}

#[test]
fn a_minimum_hold_from_a_clock_that_is_a_day_ahead_lasts_no_day() {
    on_redis_and_s3(async |sim| {
        sim.client("A").inject(Fault::ClockForward(HOUR * 24));
        lock(sim, "A").hold_at_least(secs(2)).await.unwrap().release().await.unwrap();
        let next = between(sim, secs(1), secs(3), lock(sim, "B").try_acquire()).await;
        assert!(!next.unwrap().unwrap().after_unclean());
    });
}
