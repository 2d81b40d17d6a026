//! A lock's history (rule 13).

use leasehold::HoldOutcome::{self, Broken, Expired, Released, Revoked};
use leasehold::{HistoryEntry, Lock};
use leasehold_sim::Sim;

use crate::support::*;

fn recorded(sim: &Sim, client: &str) -> Lock {
    lock(sim, client).history()
}

async fn history(sim: &Sim) -> Vec<HistoryEntry> {
    locker(sim, "onlooker").history(NAME).await.unwrap()
}

async fn latest(sim: &Sim) -> (Option<HoldOutcome>, Option<String>) {
    let hold = history(sim).await.remove(0);
    (hold.outcome, hold.forced.and_then(|forced| forced.reason))
}

#[test]
fn each_way_for_a_guard_to_end_is_told_apart() {
    everywhere(async |sim| {
        let guard = recorded(sim, "A").tag("v1").await.unwrap();
        assert_eq!(latest(sim).await, (None, None));
        guard.finish(7).await.unwrap();
        let first = history(sim).await.remove(0);
        assert_eq!(
            (first.outcome, first.exit_status, &*first.owner),
            (Some(Released), Some(7), "A")
        );
        assert!(first.until > Some(first.since) && first.tag.as_deref() == Some("v1"));

        let guard = recorded(sim, "A").await.unwrap();
        locker(sim, "B").force(NAME).reason("stuck").run().await.unwrap();
        guard.release().await.unwrap();
        assert_eq!(latest(sim).await, (Some(Revoked), Some("stuck".into())));

        let guard = recorded(sim, "A").await.unwrap();
        locker(sim, "B").force(NAME).reason("now").now().run().await.unwrap();
        guard.release().await.unwrap_err();
        assert_eq!(latest(sim).await, (Some(Broken), Some("now".into())));

        die_holding(sim, Lock::history).await;
        sim.sleep(LEASE).await;
        assert_eq!(latest(sim).await, (Some(Expired), None));
        drop(recorded(sim, "C").await.unwrap());
        locker(sim, "C").close().await;
        locker(sim, "B").cleanup("").run().await.unwrap();
        let outcomes = history(sim).await.into_iter().map(|hold| hold.until.and(hold.outcome));
        assert!(outcomes.eq([Released, Expired, Broken, Revoked, Released].map(Some)));
    });
}

#[test]
fn a_detached_lease_is_one_hold_whoever_renews_resumes_or_ends_it() {
    on_redis_and_s3(async |sim| {
        let (take, locks) =
            (|| recorded(sim, "A").id("run").acquire_detached(LEASE), locker(sim, "B"));
        take().await.unwrap();
        take().await.unwrap();
        locks.release(NAME, "run").await.unwrap();
        take().await.unwrap();
        lock(sim, "B").resume("run").await.unwrap().finish(0).await.unwrap();
        take().await.unwrap();
        locks.force(NAME).reason("unwanted").run().await.unwrap();
        assert_eq!(latest(sim).await, (Some(Revoked), Some("unwanted".into())));
        locks.release(NAME, "run").await.unwrap();
        take().await.unwrap();
        sim.sleep(LEASE * 2).await;
        let outcomes = history(sim).await.into_iter().map(|hold| hold.until.and(hold.outcome));
        assert!(outcomes.eq([Expired, Revoked, Released, Released].map(Some)));
    });
}

#[test]
fn the_last_twenty_are_kept_and_readers_do_not_end_each_others() {
    on_redis(async |sim| {
        for number in 0..25 {
            recorded(sim, "A").await.unwrap().finish(number).await.unwrap();
        }
        let _readers = (recorded(sim, "A").shared().await, recorded(sim, "B").shared().await);
        let statuses =
            history(sim).await.into_iter().map(|hold| hold.outcome.and(hold.exit_status));
        assert!(statuses.eq([None; 2].into_iter().chain((7..25).rev().map(Some))));
    });
}

#[test]
fn it_costs_four_requests_a_hold_and_nothing_without_it() {
    on_redis(async |sim| {
        let cost = async |call: Lock| {
            let before = sim.requests();
            call.await.unwrap().release().await.unwrap();
            (sim.requests().reads - before.reads, sim.requests().writes - before.writes)
        };
        cost(lock(sim, "A")).await;
        assert_eq!((cost(recorded(sim, "A")).await, cost(lock(sim, "A")).await), ((2, 4), (0, 2)));
        assert_eq!(history(sim).await.len(), 1);
    });
}
