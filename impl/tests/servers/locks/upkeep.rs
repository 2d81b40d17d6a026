//! Delete, cleanup, breaks and `diagnose`.

use leasehold::store::Severity;
use leasehold::{CleanupReport, KeptBecause, LostReason};
use leasehold_testkit::PATIENCE;
use tokio::time::timeout;

use super::site::{Site, take};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Deletes {
    Safe,
    Unsafe,
}

/// A new record takes its first token from the wall clock, so only the floor can save a client whose
/// clock is behind. Nothing else may clean up meanwhile, or it would raise the floor for this test.
pub(super) async fn tokens_rise(site: &Site, deletes: Deletes) {
    let (name, operator) = ("tokens/a", site.locker());
    let mut last = take(operator.lock(name)).await;
    for removal in [operator.delete(name), operator.cleanup("tokens/")] {
        let token = last.token();
        last.release().await.unwrap();
        assert_removed(&removal.run().await.unwrap(), deletes);
        let listed = operator.list("tokens/").await.unwrap().locks;
        assert_eq!(listed.is_empty(), deletes == Deletes::Safe);
        last = take(site.locker_ahead_by(-1).lock(name).renew_every(site.quick_beat())).await;
        assert!(last.token() > token);
    }

    assert_eq!(operator.break_lock(name, None).await.unwrap()[0].id, last.id());
    let next = take(site.locker_ahead_by(-1).lock(name)).await;
    assert!(next.token() > last.token() && next.after_unclean());
    assert_eq!(timeout(PATIENCE, last.lost()).await.unwrap().reason(), LostReason::Removed);
}

fn assert_removed(report: &CleanupReport, deletes: Deletes) {
    assert_eq!((report.total, report.stale), (1, 1), "{report:?}");
    match (deletes, report.cleaned, report.kept.as_slice()) {
        (Deletes::Safe, 1, []) => {}
        (Deletes::Unsafe, 0, [kept]) => {
            assert!(matches!(kept.reason, KeptBecause::UnsafeDeletes), "{kept:?}");
            assert!(kept.reason.to_string().contains("cannot delete safely"));
        }
        _ => panic!("{report:?}"),
    }
}

/// Also where the cleaner's clock makes the claim look long dead.
pub(super) async fn cleanup_spares_a_live_lock(site: &Site) {
    let guard = take(site.locker().lock("live/a").renew_every(site.quick_beat())).await;
    for cleaner in [site.locker(), site.locker_ahead_by(24)] {
        for cleanup in [cleaner.cleanup("live/"), cleaner.delete("live/a")] {
            let report = timeout(PATIENCE, cleanup.run()).await.unwrap().unwrap();
            assert_eq!((report.total, report.cleaned), (1, 0), "{report:?}");
            assert!(matches!(report.kept[0].reason, KeptBecause::InUse), "{report:?}");
        }
    }
    guard.renew().await.unwrap();
    assert!(site.locker().status("live/a").await.unwrap().is_held_by(guard.id()));
}

/// `risks` are the topics on which this server, as the tests start it, puts the guarantees at risk.
pub(super) async fn diagnosis(site: &Site, deletes: Deletes, risks: &[&str]) {
    let diagnosis = site.locker().diagnose().await.unwrap();
    assert!(diagnosis.conditional_writes);
    assert_eq!(diagnosis.safe_deletes, deletes == Deletes::Safe);
    let found = diagnosis.findings.iter().filter(|finding| finding.severity == Severity::Risk);
    assert!(found.clone().all(|risk| risk.remedy.is_some()));
    let mut topics: Vec<_> = found.map(|risk| risk.topic.as_str()).collect();
    topics.sort_unstable();
    topics.dedup();
    assert_eq!(topics, risks, "{diagnosis:#?}");
}
