use std::time::Duration;

use leasehold::{ErrorKind, Mode};
use leasehold_sim::{Character, Fault};

use crate::support::*;

#[test]
fn a_name_never_used_is_free_and_looking_writes_nothing() {
    on_redis(async |sim| {
        let locks = locker(sim, "A");
        let status = locks.status(NAME).await.unwrap();
        assert!(!status.locked && status.holders.is_empty() && status.key == key(sim));
        assert!(locks.lock(NAME).could_acquire().await.unwrap());
        assert!(locks.list("").await.unwrap().locks.is_empty());
        within(sim, millis(2), locks.wait(NAME, Some(Duration::ZERO))).await.unwrap();
        assert_eq!(sim.requests().writes, 0);
    });
}

#[test]
fn a_live_holder_and_its_waiter_are_shown() {
    on_redis_and_s3(async |sim| {
        let holder = lock(sim, "A").shared().tag("v2").acquire().await.unwrap();
        assert!(lock(sim, "B").shared().could_acquire().await.unwrap());
        assert!(!lock(sim, "B").could_acquire().await.unwrap());
        let _waiter = enqueue(sim, lock(sim, "B").priority(4)).await;

        let status = status(sim).await;
        let ([held], [waits]) = (&status.holders[..], &status.waiters[..]) else { panic!() };
        assert!(status.locked && status.is_held_by(holder.id()) && !status.is_held_by(&waits.id));
        assert_eq!(
            (held.token, held.mode, held.tag.as_deref()),
            (Some(holder.token()), Mode::Shared, Some("v2"))
        );
        assert_eq!((&*waits.owner, waits.priority, waits.token), ("B", 4, None));
        assert!(!lock(sim, "C").shared().could_acquire().await.unwrap());
        assert!(lock(sim, "C").shared().priority(5).could_acquire().await.unwrap());
    });
}

#[test]
fn wait_returns_on_release_or_at_its_timeout_and_takes_nothing() {
    on_redis_and_s3(async |sim| {
        let (holder, locks) = (hold(sim, "A").await, locker(sim, "B"));
        for timeout in [secs(0), secs(45)] {
            let result =
                between(sim, timeout, timeout + secs(1), locks.wait(NAME, Some(timeout))).await;
            fails(result, ErrorKind::TimedOut, NAME);
        }
        drop(holder);
        within(sim, secs(1), locks.wait(NAME, None)).await.unwrap();
        assert_eq!(sim.client("B").requests().writes, 0);
    });
}

#[test]
fn a_holder_that_died_long_ago_is_overdue_and_wait_watches_it_out() {
    everywhere(async |sim| {
        die_holding(sim, |call| call).await;
        sim.sleep(HOUR).await;
        let (status, locks) = (status(sim).await, locker(sim, "B"));
        assert!(
            status.locked && status.holders[0].overdue && !status.is_held_by(&status.holders[0].id)
        );
        assert!(
            locks.is_locked(NAME).await.unwrap() && locks.lock(NAME).could_acquire().await.unwrap()
        );
        assert_eq!(locks.list("").await.unwrap().locks, [status]);
        assert_eq!(locks.election(NAME).leader().await.unwrap(), None);

        between(sim, LEASE, LEASE + secs(1), locks.wait(NAME, None)).await.unwrap();
        assert!(!locks.is_locked(NAME).await.unwrap() && hold(sim, "B").await.after_unclean());
    });
}

#[test]
fn with_max_skew_nothing_has_to_watch_it() {
    on_redis_and_s3(async |sim| {
        let locks = locker(sim, "B");
        die_holding(sim, |call| call.max_skew(secs(2))).await;
        sim.sleep(HOUR).await;
        assert!(status(sim).await.holders[0].overdue && !locks.is_locked(NAME).await.unwrap());
        within(sim, secs(1), locks.wait(NAME, None)).await.unwrap();

        die_holding(sim, |call| call.max_skew(secs(2))).await;
        sim.sleep(secs(31)).await;
        assert!(lock(sim, "B").try_acquire().await.unwrap().is_none());
        sim.sleep(secs(1)).await;
        assert!(within(sim, secs(1), lock(sim, "B").try_acquire()).await.unwrap().is_some());
    });
}

#[test]
fn try_watches_a_claim_that_looks_dead_by_either_clock_until_it_beats_or_runs_out() {
    for step in [Fault::ClockForward(HOUR), Fault::ClockBack(HOUR)] {
        on_redis_and_s3(async |sim| {
            let _holder = hold(sim, "A").await;
            sim.client("B").inject(step);
            assert!(
                between(sim, secs(9), secs(12), lock(sim, "B").try_acquire())
                    .await
                    .unwrap()
                    .is_none()
            );
            crash(sim, "A");
            let at_once = lock(sim, "B").timeout(secs(0)).try_acquire();
            assert!(within(sim, secs(1), at_once).await.unwrap().is_none());
            assert!(
                between(sim, secs(29), secs(31), lock(sim, "B").try_acquire())
                    .await
                    .unwrap()
                    .is_some()
            );
        });
    }
}

#[test]
fn list_goes_by_the_exact_prefix_through_every_page() {
    let mut store = Character::S3;
    store.page_size = 2;
    on(store, async |sim| {
        let (locks, long) = (locker(sim, "A"), "x".repeat(70));
        let names =
            ["a/2", "A/1", "a_1", "a/1", "a/é", "b", &format!("{long}1"), &format!("{long}2")];
        let _guard = locks.lock_all(names).acquire().await.unwrap();
        let listed = async |prefix| -> Vec<_> {
            locks.list(prefix).await.unwrap().locks.into_iter().map(|lock| lock.name).collect()
        };
        assert_eq!(listed("a/").await, ["a/1", "a/2", "a/é"]);
        assert_eq!(listed(names[7]).await, [names[7]]);
        assert_eq!(listed("").await.len(), names.len());
    });
}

#[test]
fn an_observer_follows_leaders_through_a_death_and_an_outage() {
    on_redis_and_s3(async |sim| {
        let mut observer = locker(sim, "onlooker").election(NAME).observe();
        let mut next = async || observer.next().await.unwrap().and_then(|leader| leader.tag);
        let campaign = |node| locker(sim, node).election(NAME).campaign(node);
        assert_eq!(next().await, None);
        let _first = campaign("A").acquire().await.unwrap();
        assert_eq!(next().await.as_deref(), Some("A"));

        let _second = enqueue(sim, campaign("B")).await;
        crash(sim, "A");
        sim.client("onlooker").inject(Fault::Outage(secs(40)));
        assert_eq!(within(sim, secs(45), next()).await.as_deref(), Some("B"));
        crash(sim, "B");
        assert_eq!(within(sim, LEASE + secs(1), next()).await, None);
    });
}
