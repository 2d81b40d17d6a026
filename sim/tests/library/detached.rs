use std::time::Duration;

use futures_util::future::{join, join_all};
use leasehold::{DetachedLease, ErrorKind};
use leasehold_sim::{Character, Fault, Sim};

use crate::support::*;

const LONG: Duration = secs(600);

async fn detached(sim: &Sim) -> DetachedLease {
    let lease = lock(sim, "A").password("open sesame").acquire_detached(LONG).await.unwrap();
    crash(sim, "A");
    lease
}

#[test]
fn it_outlives_its_process_and_any_other_renews_or_releases_it() {
    everywhere(async |sim| {
        let (lease, other) = (detached(sim).await, locker(sim, "B"));
        sim.sleep(LONG - secs(20)).await;
        assert!(status(sim).await.is_held_by(&lease.id));
        let renewed = other.renew(NAME, &lease.id, Some(HOUR)).await.unwrap();
        let left = renewed.expires_at.duration_since(sim.client("B").wall_clock()).unwrap();
        assert!(renewed.token == lease.token && (secs(3560)..secs(3565)).contains(&left));

        sim.sleep(LONG).await;
        assert!(lock(sim, "C").try_acquire().await.unwrap().is_none());
        other.release(NAME, &lease.id).await.unwrap();
        fails(other.release(NAME, &lease.id).await, ErrorKind::NotHeld, &lease.id);
        assert!(!hold(sim, "C").await.after_unclean());
    });
}

#[test]
fn once_it_has_run_out_it_is_lost_and_needs_no_watching() {
    on_redis_and_s3(async |sim| {
        let (lease, other) = (detached(sim).await, locker(sim, "B"));
        sim.sleep(LONG + secs(2)).await;
        fails(other.renew(NAME, &lease.id, None).await, ErrorKind::Lost, "run out");
        fails(other.lock(NAME).resume(&lease.id).await, ErrorKind::Lost, "run out");
        let next = within(sim, secs(1), lock(sim, "C").try_acquire()).await.unwrap().unwrap();
        assert!(next.after_unclean());
        fails(other.release(NAME, &lease.id).await, ErrorKind::Lost, "run out");
        assert_eq!(owners(sim).await, ["C"]);
    });
}

#[test]
fn of_two_that_resume_it_one_gets_a_guard_with_its_token() {
    on_redis_and_s3(async |sim| {
        let lease = detached(sim).await;
        let mut results =
            join_all(["B", "C"].map(|client| lock(sim, client).resume(&lease.id))).await;
        results.sort_by_key(Result::is_ok);
        let guard = results.pop().unwrap().unwrap();
        fails(results.pop().unwrap(), ErrorKind::NotHeld, &lease.id);
        sim.sleep(LONG * 2).await;
        assert!(guard.is_valid() && guard.token() == lease.token);
        assert_eq!(guard.detach(LONG).await.unwrap().id, lease.id);
    });
}

#[test]
fn an_id_controls_no_claim_that_has_a_process() {
    on_redis(async |sim| {
        let (guard, other) = (hold(sim, "A").await, locker(sim, "B"));
        fails(other.release(NAME, guard.id()).await, ErrorKind::NotHeld, guard.id());
        fails(other.renew(NAME, guard.id(), None).await, ErrorKind::NotHeld, guard.id());
        fails(other.lock(NAME).resume(guard.id()).await, ErrorKind::NotHeld, guard.id());
        assert_eq!(sim.client("B").requests().writes, 0);
    });
}

#[test]
fn taking_a_chosen_id_again_gives_the_same_lease_even_at_once() {
    everywhere(async |sim| {
        let take = |client| lock(sim, client).id("run-42").acquire_detached(LONG);
        let (one, other) = within(sim, LEASE, join(take("A"), take("B"))).await;
        let again = take("A").await.unwrap();
        assert_eq!([one.unwrap().token, other.unwrap().token], [again.token; 2]);
        assert_eq!(lock(sim, "C").id("run-43").try_acquire_detached(LONG).await.unwrap(), None);
    });
}

#[test]
fn it_waits_on_the_short_lease() {
    on_redis(async |sim| {
        let holder = hold(sim, "A").await;
        sim.client("B").spawn(lock(sim, "B").acquire_detached(HOUR));
        sim.sleep(secs(1)).await;
        crash(sim, "B");
        drop(holder);
        drop(within(sim, LEASE + secs(2), hold(sim, "C")).await);
    });
}

#[test]
fn preemption_takeover_and_force_revoke_it_and_it_keeps_the_lock_to_its_end() {
    for (way, released) in [0, 1, 2].into_iter().flat_map(|way| [(way, false), (way, true)]) {
        on(Character::S3, async |sim| {
            let (lease, owner, rival) = (detached(sim).await, locker(sim, "A"), lock(sim, "B"));
            let rival = match way {
                0 => rival.priority(1).preempt(),
                1 => rival.password("open sesame"),
                _ => locker(sim, "B").force_release(NAME, None).await.map(|_| rival).unwrap(),
            };
            let rival = enqueue(sim, rival).await;
            fails(owner.renew(NAME, &lease.id, None).await, ErrorKind::Lost, "revoked");
            fails(owner.lock(NAME).resume(&lease.id).await, ErrorKind::Lost, "revoked");
            if released {
                owner.release(NAME, &lease.id).await.unwrap();
                assert!(!within(sim, secs(2), granted(rival)).await.after_unclean());
            } else {
                assert!(within(sim, LONG + secs(2), granted(rival)).await.after_unclean());
                assert!(sim.client("A").wall_clock() > lease.expires_at);
            }
        });
    }
}

#[test]
fn a_break_removes_it_and_its_owner_is_told() {
    on_redis(async |sim| {
        let lease = detached(sim).await;
        locker(sim, "B").break_lock(NAME, None).await.unwrap();
        assert!(lock(sim, "B").try_acquire().await.unwrap().is_some());
        fails(locker(sim, "A").renew(NAME, &lease.id, None).await, ErrorKind::Lost, &lease.id);
    });
}

#[test]
fn detaching_through_an_outage_fails_and_leaves_no_long_lease() {
    on_redis_and_s3(async |sim| {
        let guard = hold(sim, "A").await;
        sim.inject(Fault::NextWrite(leasehold_sim::Mishap::Late(secs(20))));
        sim.inject(Fault::Outage(secs(15)));
        fails(guard.detach(HOUR).await, ErrorKind::Unavailable, "not answering");
        sim.sleep(secs(15)).await;
        assert_eq!(owners(sim).await, [""; 0]);
    });
}

#[test]
fn a_lease_shorter_than_a_round_trip_is_an_error_and_no_endless_loop() {
    let mut slow = Character::S3;
    slow.latency = millis(400);
    on(slow, async |sim| {
        let result = within(sim, LEASE, lock(sim, "A").acquire_detached(millis(100))).await;
        fails(result, ErrorKind::Lost, "run out");
        assert_eq!(owners(sim).await, [""; 0]);
    });
}

#[test]
fn taking_an_id_again_shows_the_new_tag_and_keeps_the_old_one_if_there_is_none() {
    on_redis(async |sim| {
        let take = |call: leasehold::Lock| call.id("run-42").acquire_detached(LONG);
        take(lock(sim, "A").tag("one")).await.unwrap();
        for (call, owner) in [(lock(sim, "B").tag("two"), "B"), (lock(sim, "C"), "C")] {
            take(call).await.unwrap();
            let claim = status(sim).await.holders.remove(0);
            assert_eq!((claim.tag.as_deref(), &*claim.owner), (Some("two"), owner));
        }
    });
}

#[test]
fn a_call_that_starts_again_keeps_its_one_timeout() {
    on_redis(async |sim| {
        let (holder, began) = (hold(sim, "A").await, sim.now());
        let call = sim.client("B").spawn(lock(sim, "B").timeout(secs(10)).acquire_detached(LONG));
        sim.sleep(secs(1)).await;
        let rival = enqueue(sim, lock(sim, "C")).await;
        sim.sleep(secs(4)).await;
        // It is revoked between its grant and its write to detach.
        sim.client("B").inject(Fault::NextWrite(leasehold_sim::Mishap::Delayed(secs(1))));
        holder.release().await.unwrap();
        sim.sleep(millis(500)).await;
        assert_eq!(locker(sim, "A").force_release(NAME, None).await.unwrap()[0].owner, "B");
        let _rival = granted(rival).await;
        fails(call.await.unwrap(), ErrorKind::TimedOut, NAME);
        assert!(sim.now() - began < secs(11), "{:?}", sim.now() - began);
    });
}
