//! Running a job once a period (rule 13).

use futures_util::future::join_all;
use leasehold::{Error, ErrorKind, Schedule};
use leasehold_sim::{Fault, Sim};

use crate::support::*;

/// Whether this client ran the job, which takes a second.
async fn nightly(sim: &Sim, client: &str) -> bool {
    let call = lock(sim, client).once_per(&Schedule::every(HOUR * 24).unwrap());
    let work = async |_| {
        sim.sleep(secs(1)).await;
        Ok::<_, Error>(())
    };
    call.run_once(work).await.unwrap().is_some()
}

#[test]
fn one_host_runs_each_day_and_a_late_run_cancels_no_other() {
    everywhere(async |sim| {
        sim.sleep(HOUR * 23).await;
        for _ in 0..2 {
            let ran = join_all(["A", "B", "C"].map(|host| nightly(sim, host))).await;
            assert_eq!(ran.into_iter().filter(|ran| *ran).count(), 1);
            sim.sleep(HOUR).await;
        }
        locker(sim, "A").cleanup("").run().await.unwrap();
        let before = sim.requests();
        assert!(!nightly(sim, "D").await);
        assert_eq!(
            (sim.requests().reads, sim.requests().writes),
            (before.reads + 1, before.writes)
        );
    });
}

#[test]
fn a_host_whose_clock_is_a_day_ahead_cancels_no_other_day() {
    on_redis(async |sim| {
        sim.client("fast").inject(Fault::ClockForward(HOUR * 24));
        assert!(nightly(sim, "fast").await && nightly(sim, "A").await && !nightly(sim, "B").await);
    });
}

#[test]
fn a_failure_or_a_death_is_retried_unless_either_host_says_not_to() {
    on_redis_and_s3(async |sim| {
        let call = |client, period| lock(sim, client).once(period);
        call("A", "failed").await.unwrap().finish(3).await.unwrap();
        fails(call("B", "failed").no_retry().await, ErrorKind::AlreadyDone, "not retried");
        call("B", "failed").await.unwrap().release().await.unwrap();
        call("C", "failed").await.unwrap().finish(0).await.unwrap();
        fails(call("D", "failed").await, ErrorKind::AlreadyDone, "has succeeded");

        die_holding(sim, |call| call.once("died")).await;
        assert!(call("B", "died").await.unwrap().after_unclean());
        die_holding(sim, |call| call.once("at most once").no_retry()).await;
        fails(call("B", "at most once").await, ErrorKind::AlreadyDone, "not retried");
    });
}

#[test]
fn a_success_is_recorded_through_an_outage_before_anyone_else_is_granted() {
    on_redis_and_s3(async |sim| {
        let guard = lock(sim, "A").once("today").await.unwrap();
        let next = enqueue(sim, lock(sim, "B").once("today")).await;
        sim.client("A").inject(Fault::Outage(secs(15)));
        guard.finish(0).await.unwrap();
        fails(next.await.unwrap(), ErrorKind::AlreadyDone, "today");
    });
}

#[test]
fn a_success_that_cannot_be_recorded_is_an_error_and_an_unclean_end() {
    on_redis_and_s3(async |sim| {
        let guard = lock(sim, "A").once("today").await.unwrap();
        sim.client("A").inject(Fault::Outage(LEASE + secs(5)));
        fails(guard.finish(0).await, ErrorKind::Unavailable, "may be run again");
        assert!(lock(sim, "B").once("today").await.unwrap().after_unclean());
    });
}

#[test]
fn calls_that_could_never_record_a_success_are_refused() {
    on_redis(async |sim| {
        let call = || lock(sim, "A").once("today");
        fails(call().with(async |_| ()).await, ErrorKind::InvalidInput, "run_once");
        fails(call().shared().await, ErrorKind::InvalidInput, "exclusive");
        fails(call().acquire_detached(LEASE).await, ErrorKind::InvalidInput, "detached");
        fails(lock(sim, "A").once("").await, ErrorKind::InvalidInput, "1 to 64");
        fails(lock(sim, "A").no_retry().await, ErrorKind::InvalidInput, "needs a period");
    });
}
