//! Failures that other lock libraries have had, each tested as a whole kind. Two more need a real
//! runtime or a broken store, and are in the `leasehold` crate's own `trackers` tests.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{join, join_all};
use leasehold::LostReason;
use leasehold_sim::history::{Answer, Event};
use leasehold_sim::{Character, Fault, Mishap, Sim};

use crate::support::*;

const MISHAPS: [Mishap; 5] = [
    Mishap::Lost,
    Mishap::ReplyLost,
    Mishap::Late(secs(3)),
    Mishap::Delayed(secs(7)),
    Mishap::ReplyDelayed(secs(7)),
];

/// Has `mishap` befall the request of this client's that follows `sound` others.
fn strike(sim: &Sim, client: &str, sound: usize, mishap: Mishap) {
    let mishaps = std::iter::repeat_n(Mishap::Delayed(Duration::ZERO), sound).chain([mishap]);
    mishaps.for_each(|mishap| sim.client(client).inject(Fault::NextRequest(mishap)));
}

/// redisson/redisson#2714. Each of the call's requests meets each mishap, and the call is dropped
/// at every point: a request takes at least 15 ms.
#[test]
fn an_acquire_dropped_at_any_point_is_withdrawn() {
    let strikes = (0..4).flat_map(|sound| MISHAPS.map(|mishap| Some((sound, mishap))));
    for (struck, held, detached) in strikes
        .chain([None])
        .flat_map(|it| [(it, false, false), (it, true, false), (it, false, true)])
    {
        for dropped_after in (0..160).step_by(7) {
            on(Character::S3, async |sim| {
                let holder =
                    locker(sim, "A").lock(if held { NAME } else { "other" }).acquire().await;
                struck.into_iter().for_each(|(sound, mishap)| strike(sim, "B", sound, mishap));
                let (call, limit) = (lock(sim, "B").lease(HOUR), millis(dropped_after));
                if !detached {
                    drop(until(sim, limit, call.acquire()).await);
                } else if until(sim, limit, call.acquire_detached(HOUR)).await.is_some() {
                    return;
                }
                sim.sleep(secs(9)).await;
                holder.unwrap().release().await.unwrap();
                assert_eq!(owners(sim).await, [""; 0], "{struck:?} {held} {detached} {limit:?}");
            });
        }
    }
}

/// redisson/redisson#2714, where the call's own timeout ends it.
#[test]
fn an_acquire_that_times_out_after_its_write_was_sent_is_withdrawn() {
    for mishap in MISHAPS {
        on_redis_and_s3(async |sim| {
            hold(sim, "A").await.release().await.unwrap();
            sim.client("B").inject(Fault::NextWrite(mishap));
            drop(lock(sim, "B").lease(HOUR).timeout(millis(100)).acquire().await);
            sim.sleep(secs(9)).await;
            assert_eq!(owners(sim).await, [""; 0], "{mishap:?}");
        });
    }
}

/// redisson/redisson#775
#[test]
fn a_renewal_that_times_out_is_retried_until_the_deadline() {
    for (mishap, times) in MISHAPS.into_iter().flat_map(|it| [1, 2, 5].map(|times| (it, times))) {
        everywhere(async |sim| {
            let holder = hold(sim, "A").await;
            (0..times).for_each(|_| sim.client("A").inject(Fault::NextWrite(mishap)));
            sim.sleep(LEASE * 3).await;
            assert!(holder.is_valid(), "{mishap:?} {times} times");
        });
    }
}

/// redisson/redisson#5698, with the waiter's clock as fast as `max_drift` allows.
#[test]
fn loss_is_signalled_a_margin_before_anyone_else_is_granted() {
    for stall in [Fault::Partition(HOUR), Fault::Outage(HOUR), Fault::Throttle(HOUR)] {
        for begins in (0..11).map(secs) {
            on_redis_and_s3(async |sim| {
                sim.client("B").inject(Fault::Drift(10_000));
                let holder = hold(sim, "A").await;
                let waiter = granted(start(sim, lock(sim, "B"))).map(|_| sim.now());
                sim.sleep(begins).await;
                sim.client("A").inject(stall);
                let (lost_at, granted_at) = join(holder.lost().map(|_| sim.now()), waiter).await;
                assert!(lost_at + holder.margin() <= granted_at, "{stall:?} after {begins:?}");
            });
        }
    }
}

/// etcd-io/etcd#22082
#[test]
fn a_retried_release_spares_the_same_clients_newer_hold() {
    for mishap in MISHAPS {
        everywhere(async |sim| {
            let old = hold(sim, "A").await;
            sim.client("A").inject(Fault::NextWrite(mishap));
            drop(old);
            let new = hold(sim, "A").await;
            sim.sleep(LEASE).await;
            assert!(new.is_valid() && status(sim).await.is_held_by(new.id()), "{mishap:?}");
        });
    }
}

/// hashicorp/terraform#32690, for each way of acquiring.
#[test]
fn a_record_that_vanishes_after_a_refused_write_is_tried_again() {
    for timeout in [secs(60), Duration::ZERO] {
        on_redis_and_s3(async |sim| {
            hold(sim, "A").await.release().await.unwrap();
            let other = hold(sim, "B").await;
            let token = other.token();
            other.release().await.unwrap();

            // A's remembered version is stale, and its refusal takes long enough for a delete.
            sim.client("A").inject(Fault::NextWrite(Mishap::ReplyDelayed(secs(3))));
            let again = enqueue(sim, lock(sim, "A").timeout(timeout)).await;
            assert_eq!(locker(sim, "B").delete(NAME).run().await.unwrap().cleaned, 1);
            assert!(granted(again).await.token() > token);
        });
    }
}

/// lukas-krecan/ShedLock#3662. The S3 store reports a 409 as not applied, as throttling is here.
#[test]
fn a_write_that_is_not_applied_is_contention_and_no_error() {
    everywhere(async |sim| {
        let (locks, conflict) = (locker(sim, "A"), || sim.inject(Fault::Throttle(secs(2))));
        hold(sim, "A").await.release().await.unwrap();
        conflict();
        let guard = locks.lock(NAME).try_acquire().await.unwrap().unwrap();
        conflict();
        guard.renew().await.unwrap();
        conflict();
        let lease = guard.detach(HOUR).await.unwrap();
        conflict();
        locks.release(NAME, &lease.id).await.unwrap();
        conflict();
        assert_eq!(locks.delete(NAME).run().await.unwrap().stale, 1);
    });
}

/// GlareDB/glaredb#2773
#[test]
fn waiters_that_run_into_the_write_limit_do_not_cost_the_holder_its_lease() {
    for (lease, waiters) in [(6, 10), (12, 30), (30, 60)] {
        on(Character::GCS, async |sim| {
            let call = |client: &str| lock(sim, client).lease(secs(lease));
            let holder = call("A").acquire().await.unwrap();
            let _crowd: Vec<_> = (0..waiters)
                .map(|at| start(sim, call(&format!("W{at}")).priority(at % 3)))
                .collect();
            sim.sleep(secs(lease * 5)).await;
            assert!(holder.is_valid(), "{waiters} waiters on a lease of {lease} s");
            let throttled = sim
                .history()
                .entries
                .iter()
                .any(|it| matches!(it.event, Event::Served(_, Answer::TooSoon)));
            assert!(throttled || lease == 6, "the limit was never reached");
        });
    }
}

/// redisson/redisson#2099
#[test]
fn any_number_of_dead_waiters_cost_one_lease_together() {
    for dead in [1, 5, 40] {
        on_redis_and_s3(async |sim| {
            let _holder = hold(sim, "A").await;
            let _waiters: Vec<_> =
                (0..dead).map(|at| start(sim, lock(sim, &format!("W{at}")))).collect();
            sim.sleep(secs(15)).await;
            assert!(owners(sim).await.len() > dead.min(23));
            sim.inject(Fault::Crash(Duration::ZERO));
            drop(between(sim, LEASE, LEASE + secs(1), hold(sim, "B")).await);
        });
    }
}

/// redisson/redisson#3004
#[test]
fn a_waiter_keeps_its_place_for_many_leases() {
    everywhere(async |sim| {
        let _holder = hold(sim, "A").await;
        let _first = enqueue(sim, lock(sim, "B").lease(secs(15)).poll(HOUR)).await;
        let _second = enqueue(sim, lock(sim, "C").manual_renewal()).await;
        let _third = enqueue(sim, lock(sim, "D")).await;
        // With one write a second, its join gives way to the holder's renewal.
        sim.sleep(secs(2)).await;
        let joined = async || -> Vec<_> {
            status(sim).await.waiters.into_iter().map(|claim| (claim.owner, claim.since)).collect()
        };
        let before = joined().await;
        sim.sleep(LEASE * 30).await;
        assert_eq!((before.len(), joined().await), (3, before));
    });
}

/// etcd-io/etcd#11456. The waiter is granted while it is paused, and wakes at every age of its lease.
#[test]
fn no_guard_is_handed_out_on_a_lapsed_lease() {
    for pause in (1..45).map(secs) {
        on_redis_and_s3(async |sim| {
            let holder = hold(sim, "A").await;
            let waiter = enqueue(sim, lock(sim, "B")).await;
            let _rival = visit(sim, lock(sim, "C"));
            sim.client("B").inject(Fault::Pause(pause));
            holder.release().await.unwrap();
            let guard = granted(waiter).await;
            assert!(guard.remaining() + guard.margin() >= millis(14_800), "{pause:?}");
            assert!(status(sim).await.is_held_by(guard.id()), "{pause:?}");
        });
    }
}

/// redisson/redisson#2575. Memory is measured in the benchmarks.
#[test]
fn names_that_come_and_go_leave_no_task_or_subscription() {
    on_redis(async |sim| {
        let calls = (0..200).flat_map(|job| {
            ["A", "A", "B"].map(|client| locker(sim, client).lock(job.to_string()))
        });
        let visits: Vec<_> = calls.map(|call| visit(sim, call)).collect();
        sim.sleep(millis(900)).await;
        assert!(sim.tasks() >= 600 && sim.subscriptions() >= 200);
        visits.iter().step_by(4).for_each(|visit| visit.cancel());
        join_all(visits).await;
        sim.sleep(secs(2)).await;
        assert_eq!((sim.tasks(), sim.subscriptions()), (0, 0));
    });
}

/// restic/restic#3569
#[test]
fn a_guard_is_invalid_on_waking_from_a_sleep_past_its_lease() {
    for (begins, stop) in (0..11).flat_map(|at| [Fault::Suspend, Fault::Pause].map(|it| (at, it))) {
        on_redis(async |sim| {
            let (holder, client) = (hold(sim, "A").await, sim.client("A"));
            let lease = holder.lease();
            let signal = client.spawn(async move { lease.lost().await.reason() });
            sim.sleep(secs(begins)).await;
            client.inject(stop(LEASE));
            let lease = holder.lease();
            assert_eq!(client.spawn(async move { lease.is_valid() }).await, Some(false));
            assert_eq!(within(sim, millis(251), signal).await, Some(LostReason::Expired));
            sim.sleep(LEASE).await;
            assert!(!holder.is_valid());
        });
    }
}

/// opentofu/opentofu#1222
#[test]
fn the_next_holder_is_told_however_the_last_one_failed_and_only_the_next() {
    let failures: [fn(&Sim) -> futures_util::future::LocalBoxFuture<'_, ()>; 6] = [
        |sim| die_holding(sim, |call| call).map(drop).boxed_local(),
        |sim| hold(sim, "A").map(|guard| guard.abandon()).boxed_local(),
        |sim| lock(sim, "A").acquire_detached(secs(5)).map(drop).boxed_local(),
        |sim| {
            until(sim, secs(20), lock(sim, "A").with(|_| sim.sleep(HOUR))).map(drop).boxed_local()
        },
        |sim| lock(sim, "A").manual_renewal().with(|_| sim.sleep(HOUR)).map(drop).boxed_local(),
        |sim| {
            let broken = async |_| drop(locker(sim, "B").break_lock(NAME, None).await);
            lock(sim, "A").with(broken).map(drop).boxed_local()
        },
    ];
    for (number, failure) in failures.into_iter().enumerate() {
        everywhere(async |sim| {
            failure(sim).await;
            for unclean in [true, false] {
                let told = lock(sim, "B").with(async |lease| lease.after_unclean()).await;
                assert_eq!(told.unwrap(), unclean, "failure {number}");
            }
        });
    }
}

/// opentofu/opentofu#1222, where the news first goes to a caller that has given up.
#[test]
fn the_news_of_a_failed_holder_is_not_lost_with_a_cancelled_claim() {
    on_redis(async |sim| {
        die_holding(sim, |call| call).await;
        let never_told = enqueue(sim, lock(sim, "B")).await;
        sim.client("callers").inject(Fault::Pause(LEASE * 2));
        never_told.cancel();
        assert!(hold(sim, "C").await.after_unclean());
    });
}
