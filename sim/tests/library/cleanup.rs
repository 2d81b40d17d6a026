use futures_util::future::join;
use leasehold::{CleanupReport, KeptBecause, Locker};
use leasehold_sim::{Character, Fault, Sim};

use crate::support::*;

async fn use_once(sim: &Sim, name: &str) -> u64 {
    locker(sim, "A").lock(name).with(async |lease| lease.token().get()).await.unwrap()
}

fn counts(report: &CleanupReport) -> [usize; 4] {
    [report.total, report.stale, report.cleaned, report.kept.len()]
}

async fn remaining(sim: &Sim) -> Vec<String> {
    let listing = locker(sim, "onlooker").list("").await.unwrap();
    listing.locks.into_iter().map(|lock| lock.name).collect()
}

#[test]
fn prefix_age_and_dry_run_choose_what_goes() {
    on_redis_and_s3(async |sim| {
        use_once(sim, "job/old").await;
        use_once(sim, "other").await;
        let _held = locker(sim, "A").lock("job/held").acquire().await.unwrap();
        die_holding(sim, |call| call).await;
        sim.sleep(secs(600)).await;
        use_once(sim, "job/new").await;

        let cleanup = locker(sim, "B").cleanup("job").older_than(secs(300));
        assert_eq!(counts(&cleanup.clone().dry_run().run().await.unwrap()), [4, 2, 0, 2]);
        assert_eq!(sim.client("B").requests().writes + sim.client("B").requests().deletes, 0);
        let report = between(sim, LEASE, LEASE + secs(2), cleanup.run()).await.unwrap();
        assert_eq!(counts(&report), [4, 2, 2, 2]);
        assert!(matches!(
            [&report.kept[0].reason, &report.kept[1].reason],
            [KeptBecause::InUse, KeptBecause::TooRecent]
        ));
        assert_eq!(remaining(sim).await, ["job/held", "job/new", "other"]);
    });
}

#[test]
fn tokens_rise_across_delete_and_cleanup_with_a_clock_an_hour_behind() {
    everywhere(async |sim| {
        let (locks, mut last) = (locker(sim, "B"), use_once(sim, NAME).await);
        for cleanup in [locks.delete(NAME), locks.cleanup("")] {
            assert_eq!(cleanup.run().await.unwrap().stale, 1);
            sim.inject(Fault::ClockBack(HOUR));
            let next = use_once(sim, NAME).await;
            assert!(std::mem::replace(&mut last, next) < next);
        }
    });
}

#[test]
fn a_store_that_cannot_delete_safely_keeps_the_record_and_says_why() {
    on(Character::MINIO, async |sim| {
        use_once(sim, NAME).await;
        let delete = locker(sim, "B").delete(NAME);
        for cleanup in [delete.clone().dry_run(), delete] {
            let report = cleanup.run().await.unwrap();
            assert_eq!(counts(&report), [1, 1, 0, 1]);
            assert!(matches!(report.kept[0].reason, KeptBecause::UnsafeDeletes));
        }
        assert_eq!(remaining(sim).await, [NAME]);
    });
}

#[test]
fn a_live_lock_is_kept_though_it_looks_dead() {
    everywhere(async |sim| {
        let holder = hold(sim, "A").await;
        sim.client("B").inject(Fault::ClockForward(HOUR));
        let report = locker(sim, "B").cleanup("").run().await.unwrap();
        assert_eq!(counts(&report), [1, 0, 0, 1]);
        holder.release().await.unwrap();
    });
}

#[test]
fn a_lock_taken_at_any_moment_of_a_cleanup_is_kept() {
    for delay in (0..200).step_by(5) {
        on(Character::S3, async |sim| {
            let last = use_once(sim, NAME).await;
            sim.inject(Fault::ClockBack(HOUR));
            let take = async {
                sim.sleep(millis(delay)).await;
                hold(sim, "A").await
            };
            let (report, guard) = join(locker(sim, "B").cleanup("").run(), take).await;
            assert_eq!(report.unwrap().total, 1);
            assert!(guard.token().get() > last && status(sim).await.is_held_by(guard.id()));
        });
    }
}

#[test]
fn background_cleanup_keeps_names_from_piling_up_until_the_locker_closes() {
    on_redis(async |sim| {
        let locks =
            sim.client("B").build(Locker::builder().cleanup_every(secs(60), secs(10))).unwrap();
        for job in 0..20 {
            use_once(sim, &format!("job-{job}")).await;
        }
        sim.inject(Fault::Outage(secs(100)));
        sim.sleep(secs(140)).await;
        assert_eq!(remaining(sim).await, [""; 0]);
        locks.close().await;
        use_once(sim, NAME).await;
        sim.sleep(secs(300)).await;
        assert_eq!(remaining(sim).await, [NAME]);
    });
}
