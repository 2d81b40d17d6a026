use futures_util::FutureExt;
use leasehold::{EventKind, Events};
use leasehold_sim::Fault;

use crate::support::*;

/// What has happened since the last call, with repeats left out.
fn drain(events: &mut Events) -> Vec<String> {
    let happened = std::iter::from_fn(|| events.next().now_or_never().flatten());
    let mut kinds: Vec<_> = happened
        .map(|event| match event.kind {
            EventKind::RenewalFailed(_) => "RenewalFailed".to_owned(),
            kind => format!("{kind:?}"),
        })
        .collect();
    kinds.dedup();
    kinds
}

#[test]
fn each_guard_is_granted_and_then_either_released_or_lost() {
    on_redis_and_s3(async |sim| {
        let mut events = locker(sim, "A").events();
        let guard = hold(sim, "A").await;
        let first = events.next().await.unwrap();
        assert_eq!((&*first.name, first.token), (NAME, guard.token()));
        assert!(matches!(first.kind, EventKind::Granted { after_unclean: false, .. }));
        locker(sim, "B").force_release(NAME, None).await.unwrap();
        guard.revoked().await;
        guard.release().await.unwrap();
        assert_eq!(drain(&mut events), ["Revoked", "Released"]);

        let guard = hold(sim, "A").await;
        sim.inject(Fault::Outage(secs(40)));
        sim.sleep(secs(45)).await;
        drop((guard, hold(sim, "A").await));
        sim.sleep(secs(1)).await;
        let expected = [
            "Granted { after_unclean: false }",
            "RenewalFailed",
            "Lost(Expired)",
            "Granted { after_unclean: true }",
            "Released",
        ];
        assert_eq!(drain(&mut events), expected);
    });
}

#[test]
fn a_lock_that_is_lost_with_its_companion_has_an_event_of_its_own() {
    on_redis_and_s3(async |sim| {
        let mut events = locker(sim, "A").events();
        let guard = locker(sim, "A").lock_all(["a", "b"]).acquire().await.unwrap();
        locker(sim, "B").break_lock("a", None).await.unwrap();
        guard.lost().await;
        drop(guard);
        sim.sleep(secs(1)).await;
        let expected = ["Granted { after_unclean: false }", "Lost(Removed)", "Lost(CompanionLost)"];
        assert_eq!(drain(&mut events), expected);
    });
}

#[test]
fn a_subscriber_that_falls_behind_holds_nothing_up_and_is_told_what_it_missed() {
    on_redis(async |sim| {
        let mut events = locker(sim, "A").events();
        for _ in 0..600 {
            hold(sim, "A").await.release().await.unwrap();
        }
        assert_eq!((drain(&mut events).len(), events.missed()), (1024, 1200 - 1024));
    });
}
