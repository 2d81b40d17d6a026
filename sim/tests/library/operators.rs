//! What the person on call does: watching, cancelling waiters, and forcing with a reason (rule 4).

use leasehold::ErrorKind;
use leasehold_sim::Fault;

use crate::support::*;

#[test]
fn a_holder_is_told_who_forced_it_out_and_why() {
    on_redis_and_s3(async |sim| {
        let force = || locker(sim, "ops").force(NAME).reason("stuck");
        let guard = hold(sim, "A").await;
        force().run().await.unwrap();
        guard.revoked().await;
        assert!(guard.forced().unwrap().by.starts_with("ops@"));
        assert_eq!(status(sim).await.holders[0].forced, guard.forced());
        assert!(guard.lost().await.to_string().ends_with(": stuck"));

        let guard = hold(sim, "B").await;
        assert_eq!(guard.forced(), None);
        force().reason("urgent").now().run().await.unwrap();
        assert_eq!(guard.lost().await.forced().unwrap().reason.as_deref(), Some("urgent"));

        for force in [force(), force().now()] {
            lock(sim, "C").id("run").acquire_detached(LEASE).await.unwrap();
            force.run().await.unwrap();
            fails(locker(sim, "C").renew(NAME, "run", None).await, ErrorKind::Lost, ": stuck");
        }
        lock(sim, "C").id("run").acquire_detached(LEASE).await.unwrap();
        sim.sleep(LEASE * 2).await;
        drop(hold(sim, "D").await);
        fails(locker(sim, "C").renew(NAME, "run", None).await, ErrorKind::Lost, "has run out");
        fails(force().reason("two\nlines").run().await, ErrorKind::InvalidInput, "one line");
    });
}

#[test]
fn a_release_by_id_cancels_a_queued_detached_lease_even_if_the_lock_is_freed_at_once() {
    everywhere(async |sim| {
        let holder = hold(sim, "A").await;
        let queued = sim.client("B").spawn(lock(sim, "B").id("deploy-7").acquire_detached(HOUR));
        sim.sleep(secs(3)).await;
        let next = enqueue(sim, lock(sim, "C")).await;
        let other = status(sim).await.waiters.remove(1).id;
        fails(
            locker(sim, "ops").release(NAME, &other).await,
            ErrorKind::NotHeld,
            "no detached lease",
        );
        sim.client("B").inject(Fault::Pause(secs(5)));
        locker(sim, "ops").release(NAME, "deploy-7").await.unwrap();
        holder.release().await.unwrap();
        fails(queued.await.unwrap(), ErrorKind::Cancelled, "by ops@");
        assert!(!within(sim, secs(4), granted(next)).await.after_unclean());
        lock(sim, "B").id("deploy-7").acquire_detached(HOUR).await.unwrap();
    });
}

#[test]
fn a_cancellation_reaches_a_waiter_that_was_paused_until_it_was_evicted() {
    on_redis_and_s3(async |sim| {
        let _holder = hold(sim, "A").await;
        let queued = enqueue(sim, lock(sim, "B")).await;
        sim.client("B").inject(Fault::Pause(LEASE * 3));
        let id = status(sim).await.waiters.remove(0).id;
        let cancelled =
            locker(sim, "ops").force(NAME).id(id).reason("unwanted").run().await.unwrap();
        assert_eq!(cancelled[0].token, None);
        sim.sleep(LEASE * 2).await;
        assert_eq!(owners(sim).await, ["A"]);
        fails(queued.await.unwrap(), ErrorKind::Cancelled, ": unwanted");
    });
}

#[test]
fn a_bare_force_leaves_waiters_alone() {
    on_redis(async |sim| {
        let holder = hold(sim, "A").await;
        let queued = enqueue(sim, lock(sim, "B")).await;
        assert_eq!(locker(sim, "ops").force(NAME).run().await.unwrap().len(), 1);
        drop(holder);
        assert_eq!(granted(queued).await.forced(), None);
    });
}

#[test]
fn a_watch_reports_changes_and_outages_and_not_renewals() {
    on_redis_and_s3(async |sim| {
        let mut watch = locker(sim, "ops").watch(NAME);
        assert!(!watch.next().await.unwrap().exists);
        let _holder = hold(sim, "A").await;
        assert!(watch.next().await.unwrap().locked);
        assert!(until(sim, LEASE * 2, watch.next()).await.is_none());
        sim.client("ops").inject(Fault::Outage(secs(15)));
        fails(watch.next().await, ErrorKind::Unavailable, "not answering");
        assert!(watch.next().await.unwrap().locked);
        crash(sim, "A");
        assert!(within(sim, LEASE + secs(2), watch.next()).await.unwrap().holders[0].overdue);
    });
}
