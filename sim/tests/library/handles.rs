//! Reentrancy, several locks at once, and deadlock (rule 9).

use futures_util::future::{join_all, try_join};
use leasehold::{Error, ErrorKind, LostReason};
use leasehold_sim::Sim;

use crate::support::*;

#[test]
fn nested_holds_keep_one_token_and_release_on_the_last_exit() {
    on_redis(async |sim| {
        let handle = locker(sim, "A").handle();
        let outer = handle.lock(NAME).acquire().await.unwrap();
        let inner =
            within(sim, secs(0), handle.clone().lock(NAME).shared().acquire()).await.unwrap();
        assert_eq!(inner.token(), outer.token());
        for stranger in [lock(sim, "A"), locker(sim, "A").handle().lock(NAME)] {
            assert!(stranger.try_acquire().await.unwrap().is_none());
        }
        outer.release().await.unwrap();
        assert!(inner.is_valid() && status(sim).await.locked);
        inner.release().await.unwrap();
        assert!(!status(sim).await.locked);
    });
}

#[test]
fn a_nested_guard_that_outlives_finished_work_ends_cleanly() {
    on_redis(async |sim| {
        let handle = locker(sim, "A").handle();
        drop(handle.lock(NAME).with(|_| handle.lock(NAME).acquire()).await.unwrap().unwrap());
        assert!(!hold(sim, "B").await.after_unclean());
    });
}

#[test]
fn a_handle_neither_upgrades_nor_reenters_a_lost_lock() {
    on_redis(async |sim| {
        let handle = locker(sim, "A").handle();
        let shared = handle.lock(NAME).shared().hold_at_most(secs(5)).acquire().await.unwrap();
        fails(handle.lock(NAME).acquire().await, ErrorKind::Deadlock, "another mode");
        shared.lost().await;
        fails(handle.lock(NAME).shared().acquire().await, ErrorKind::Lost, "maximum hold");
    });
}

/// Each holds its own lock and then asks for the next one's.
async fn ring(sim: &Sim, members: [(&str, i32); 3]) -> Vec<Result<(), Error>> {
    let mut holders = Vec::new();
    for (at, (client, priority)) in members.into_iter().enumerate() {
        let handle = locker(sim, client).handle();
        let own = handle.lock(format!("lock-{at}")).acquire().await.unwrap();
        holders.push(async move {
            let _own = own;
            handle
                .lock(format!("lock-{}", (at + 1) % 3))
                .priority(priority)
                .acquire()
                .await
                .map(drop)
        });
    }
    within(sim, LEASE, join_all(holders)).await
}

#[test]
fn the_lowest_priority_in_a_deadlock_gets_an_error_that_names_the_cycle() {
    everywhere(async |sim| {
        let [first, lowest, third] =
            ring(sim, [("A", 2), ("B", 1), ("C", 3)]).await.try_into().unwrap();
        assert!(first.is_ok() && third.is_ok());
        for part in [r#""lock-2", held by "C""#, r#""lock-0", held by "A""#, r#""lock-1""#] {
            fails(lowest.clone(), ErrorKind::Deadlock, part);
        }
    });
}

#[test]
fn at_equal_priorities_exactly_one_gives_way() {
    everywhere(async |sim| {
        for clients in [["A", "B", "C"], ["A", "A", "A"], ["A", "B", "A"]] {
            let results = ring(sim, clients.map(|client| (client, 0))).await;
            assert_eq!(results.iter().filter(|result| result.is_err()).count(), 1);
        }
    });
}

#[test]
fn unrelated_tasks_of_one_locker_are_no_deadlock() {
    on_redis(async |sim| {
        let call = |client, name| locker(sim, client).handle().lock(name);
        let held =
            (call("A", "x").acquire().await.unwrap(), call("B", "y").acquire().await.unwrap());
        let crossed = [start(sim, call("A", "y")), start(sim, call("B", "x"))];
        sim.sleep(LEASE * 3).await;
        drop(held);
        join_all(crossed.map(granted)).await;
    });
}

#[test]
fn several_locks_in_opposite_orders_never_deadlock() {
    on_redis_and_s3(async |sim| {
        let orders = [["x", "y", "z"], ["z", "y", "x"], ["y", "z", "x"]];
        let visits = orders.map(|names| visit(sim, locker(sim, names[0]).lock_all(names)));
        assert!(within(sim, LEASE, join_all(visits)).await.iter().all(Option::is_some));
    });
}

#[test]
fn losing_one_of_several_loses_and_frees_all() {
    on_redis(async |sim| {
        let guard = locker(sim, "A").lock_all(["z", NAME, "z"]).acquire().await.unwrap();
        assert!(guard.tokens().map(|(name, _)| name).eq(["z", NAME]));
        locker(sim, "B").break_lock("z", None).await.unwrap();
        let lost = guard.lost().await;
        assert_eq!((lost.name(), lost.reason()), ("z", LostReason::Removed));
        assert!(between(sim, guard.margin(), secs(3), hold(sim, "B")).await.after_unclean());
    });
}

#[test]
fn a_call_that_fails_on_a_later_lock_keeps_none() {
    on_redis(async |sim| {
        let _later = locker(sim, "A").lock("z").acquire().await.unwrap();
        let both = locker(sim, "B").lock_all([NAME, "z"]);
        assert!(both.clone().try_acquire().await.unwrap().is_none());
        fails(both.timeout(secs(5)).acquire().await, ErrorKind::TimedOut, r#""z""#);
        assert!(!within(sim, secs(1), hold(sim, "C")).await.after_unclean());
    });
}

#[test]
fn handles_that_each_wait_for_two_locks_at_once_find_their_deadlock() {
    on_redis_and_s3(async |sim| {
        let gate = locker(sim, "C").lock_all(["a", "b"]).acquire().await.unwrap();
        let both = |client, priorities: [i32; 2]| {
            let handle = locker(sim, client).handle();
            let [a, b] = [("a", priorities[0]), ("b", priorities[1])]
                .map(|(name, priority)| handle.lock(name).priority(priority).acquire());
            sim.client(client).spawn(async { try_join(a, b).await.map(drop) })
        };
        let calls = [both("A", [2, 0]), both("B", [1, 3])];
        sim.sleep(secs(2)).await;
        drop(gate);
        let [lowest, other] = within(sim, LEASE, join_all(calls)).await.try_into().unwrap();
        fails(lowest.unwrap(), ErrorKind::Deadlock, r#""b", held by "B""#);
        other.unwrap().unwrap();
    });
}
