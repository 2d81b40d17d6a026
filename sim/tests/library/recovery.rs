//! A store that forgets, with a `max_lease`.

use std::time::Duration;

use leasehold::{ErrorKind, LostReason};
use leasehold_sim::{Character, Fault, Mishap, Property, Scenario, Sim};

use crate::support::*;

const MAX_LEASE: Duration = secs(20);
const LOSSES: [Fault; 3] =
    [Fault::Rollback(millis(0)), Fault::Rollback(secs(9)), Fault::Rollback(HOUR)];

fn forgetful(min_replicas: u16, test: impl AsyncFnOnce(&Sim)) {
    let mut store = Character::REDIS;
    (store.max_lease, store.min_replicas) = (Some(MAX_LEASE), min_replicas);
    on(store, async |sim| {
        let first = between(sim, MAX_LEASE, MAX_LEASE + millis(20), hold(sim, "first")).await;
        first.release().await.unwrap();
        test(sim).await;
    });
}

#[test]
fn a_holder_keeps_its_lock_and_its_token() {
    for fault in LOSSES.into_iter().chain([Fault::Failover(HOUR)]) {
        forgetful(1, async |sim| {
            let holder = hold(sim, "A").await;
            let waiter = enqueue(sim, lock(sim, "B")).await;
            sim.inject(fault);
            sim.sleep(MAX_LEASE * 3).await;
            let token = holder.token();
            assert!(holder.is_valid() && status(sim).await.holders[0].token == Some(token));
            holder.release().await.unwrap();
            let next = within(sim, millis(20), granted(waiter)).await;
            assert!(next.token() > token && !next.after_unclean(), "{fault:?}");
        });
    }
}

#[test]
fn readers_all_return_and_keep_a_writer_out() {
    forgetful(0, async |sim| {
        let first = lock(sim, "A").shared().await.unwrap();
        let second = lock(sim, "B").shared().await.unwrap();
        let _writer = enqueue(sim, lock(sim, "C")).await;
        sim.inject(Fault::Rollback(HOUR));
        sim.sleep(MAX_LEASE * 3).await;
        assert!(first.is_valid() && second.is_valid());
        let status = status(sim).await;
        assert_eq!((status.holders.len(), status.waiters.len()), (2, 1));
    });
}

#[test]
fn grants_pause_for_max_lease_and_waiters_are_told_why() {
    for fault in LOSSES {
        forgetful(0, async |sim| {
            let token = die_holding(sim, |call| call).await;
            sim.inject(fault);
            let waiter = enqueue(sim, lock(sim, "B")).await;
            let why = locker(sim, "B").store_error(NAME).unwrap();
            fails(Err::<(), _>(why), ErrorKind::Unavailable, "max_lease of 20s");
            let left = MAX_LEASE - secs(2);
            let guard = between(sim, left, left + millis(20), granted(waiter)).await;
            assert!(guard.token().get() > token && locker(sim, "B").store_error(NAME).is_none());
        });
    }
}

#[test]
fn nobody_is_told_held_or_free_while_nobody_can_know() {
    forgetful(0, async |sim| {
        sim.inject(Fault::Rollback(HOUR));
        let ahead = enqueue(sim, lock(sim, "ahead").timeout(secs(10))).await;
        let locks = locker(sim, "B");
        for timeout in [Duration::ZERO, secs(1)] {
            let tried = locks.lock(NAME).timeout(timeout).try_acquire().await;
            fails(tried, ErrorKind::Unavailable, "restarted");
            fails(locks.wait("other", Some(timeout)).await, ErrorKind::Unavailable, "restarted");
        }
        let tried = within(sim, MAX_LEASE, locks.lock(NAME).try_acquire()).await;
        assert!(tried.unwrap().is_some());
        fails(ahead.await.unwrap(), ErrorKind::Unavailable, "restarted");
        within(sim, millis(20), locks.wait("other", None)).await.unwrap();
    });
}

#[test]
fn a_try_is_busy_as_soon_as_the_holder_is_back() {
    forgetful(0, async |sim| {
        let _holder = hold(sim, "A").await;
        sim.inject(Fault::Rollback(HOUR));
        let tried = within(sim, MAX_LEASE / 2, lock(sim, "B").try_acquire()).await;
        assert!(tried.unwrap().is_none());
    });
}

#[test]
fn an_old_primary_extends_no_lease() {
    forgetful(1, async |sim| {
        let holder = hold(sim, "A").await;
        sim.inject(Fault::Failover(Duration::ZERO));
        sim.client("A").inject(Fault::Misroute(HOUR));
        let waiter = start(sim, lock(sim, "B"));
        assert_eq!(within(sim, MAX_LEASE, holder.lost()).await.reason(), LostReason::Expired);
        assert!(within(sim, secs(2), granted(waiter)).await.token() > holder.token());
    });
}

#[test]
fn a_detached_lease_cannot_be_renewed_afterwards_but_keeps_its_time() {
    forgetful(0, async |sim| {
        let lease = lock(sim, "A").acquire_detached(MAX_LEASE).await.unwrap();
        sim.inject(Fault::Rollback(Duration::ZERO));
        fails(locker(sim, "A").renew(NAME, &lease.id, None).await, ErrorKind::Lost, "run out");
        assert!(between(sim, MAX_LEASE, MAX_LEASE + secs(1), hold(sim, "B")).await.after_unclean());
    });
}

#[test]
fn a_cancelled_create_that_lands_late_leaves_no_claim() {
    forgetful(0, async |sim| {
        let locks = locker(sim, "first");
        sim.client("first").inject(Fault::NextWrite(Mishap::Late(secs(2))));
        assert!(until(sim, millis(5), locks.lock("new").acquire()).await.is_none());
        sim.sleep(secs(3)).await;
        assert!(!locks.status("new").await.unwrap().locked);
    });
}

#[test]
fn nothing_may_outlast_max_lease() {
    forgetful(0, async |sim| {
        let (long, call) = (MAX_LEASE + millis(1), || lock(sim, "A"));
        let guard = call().await.unwrap();
        assert_eq!(status(sim).await.holders[0].lease, MAX_LEASE);
        let refused = [
            call().lease(long).await.map(drop),
            call().hold_at_least(long).await.map(drop),
            call().acquire_detached(long).await.map(drop),
            locker(sim, "A").renew(NAME, "id", Some(long)).await.map(drop),
            guard.renew_for(long).await.map(drop),
            guard.detach(long).await.map(drop),
        ];
        refused.into_iter().for_each(|it| fails(it, ErrorKind::InvalidInput, "max_lease of 20s"));
    });
}

#[test]
fn it_costs_no_request_while_nothing_happens() {
    forgetful(0, async |sim| {
        for name in [NAME, NAME, "new", "newer"] {
            let before = sim.requests().total();
            locker(sim, "first").lock(name).await.unwrap().release().await.unwrap();
            assert_eq!(sim.requests().total() - before, 2, "{name}");
        }
    });
}

#[test]
fn each_option_is_needed() {
    let restart = "at 40s A acquires, pauses 10s; the store rolls back 1h; B acquires";
    let split = "at 40s A acquires; the store fails over losing 0s; A is misrouted for 5m; \
                 B acquires; at 200s A releases";
    for (options, steps, is_safe) in [
        ("", restart, false),
        ("max-lease 30s", restart, true),
        ("max-lease 30s", split, false),
        ("max-lease 30s, min-replicas 1", split, true),
    ] {
        let text = format!("{options}\nC acquires other for 1s\n{steps}");
        let run = text.parse::<Scenario>().unwrap().run().unwrap();
        let found = run.violations.first().map(|violation| violation.property);
        assert_eq!(found, (!is_safe).then_some(Property::Exclusion), "{text}");
    }
}
