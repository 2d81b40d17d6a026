//! Each race is found with the steps that make it that race, and is gone once mended.

use leasehold_model::races;

/// Asserts that the trace has these steps in this order, and these faults and no others.
///
/// A step is "LANE: WORDS", or "LANE! WORDS" for a fault. Its words may be part of the step's.
#[track_caller]
fn finds(name: &str, library: &str, violated: &str, expected: &[&str]) {
    let cases = races::named(name).unwrap().cases;
    let report = cases.iter().find(|case| case.library.name == library).unwrap().find();
    assert_eq!(report.violated(), Some(violated), "{report}");
    let timeline = report.timeline.as_ref().unwrap();
    let mut steps = timeline.steps.iter();
    for wanted in expected {
        let (lane, words) = wanted.split_once([':', '!']).unwrap();
        let found = steps.any(|step| {
            let name = step.lane.map_or("time", |lane| &timeline.lanes[lane].name);
            name.starts_with(lane)
                && step.text.contains(words.trim())
                && step.fault == wanted.contains('!')
        });
        assert!(found, "no {wanted:?} in its place in\n{report}");
    }
    let faults = timeline.steps.iter().filter(|step| step.fault).count();
    assert_eq!(faults, expected.iter().filter(|step| step.contains('!')).count(), "{report}");
}

macro_rules! races {
    ($($test:ident: $name:literal in $library:literal violates $property:literal $steps:expr;)*) => {
        $(#[test]
        fn $test() {
            finds($name, $library, $property, &$steps);
        })*

        #[test]
        fn every_case_of_every_race_has_its_steps_asserted() {
            let cases = races::all().iter().flat_map(|race| {
                race.cases.iter().map(|case| (race.name, case.library.name))
            });
            assert_eq!(cases.collect::<Vec<_>>(), [$(($name, $library)),*]);
            assert_eq!(races::all().len(), 25);
        }
    };
}

races! {
    cleanup_removes_live_lock: "cleanup-removes-live-lock" in "s3-mutex" violates "Exclusion" [
        "A: HOLDS", "A: renews", "C: since 0s, until 120s”; finds it stale",
        "store: applies C's DELETE", "B: HOLDS",
    ];
    cleanup_deletes_successor: "cleanup-deletes-successor" in "s3-mutex" violates "Exclusion" [
        "A! crashes", "store: serves C's GET", "store: applies B's SET", "store: applies C's DELETE",
        "D: HOLDS",
    ];
    late_grant: "late-grant" in "s3-mutex" violates "Exclusion" [
        "store: applies A's SET", "A! reply is delayed", "B: finds it expired", "B: HOLDS",
        "A: HOLDS",
    ];
    shared_owner_id: "shared-owner-id" in "s3-mutex" violates "Exclusion" [
        "A: HOLDS", "B: takes it for its own; HOLDS",
    ];
    heartbeat_gives_up_on_s3: "heartbeat-gives-up" in "s3-mutex" violates "Exclusion" [
        "A: HOLDS", "A! request is lost", "A: stops renewing", "B: finds it expired", "B: HOLDS",
    ];
    heartbeat_gives_up_on_gcs: "heartbeat-gives-up" in "GcsLock" violates "Exclusion" [
        "A: HOLDS", "A! request is lost", "A: stops renewing", "B: finds it expired", "B: HOLDS",
    ];
    release_loses_to_renewal: "release-loses-to-renewal" in "s3-mutex" violates "NoOrphan" [
        "A: renews", "A: releases; GET", "store: serves A's GET", "store: applies A's SET",
        "A: frees it", "store: refuses A's SET", "A: gives up releasing",
    ];
    lost_reply_orphan_on_s3: "lost-reply-orphan" in "s3-mutex" violates "NoOrphan" [
        "A: SET lock if unchanged", "store: applies A's SET", "A! reply is lost", "A: is told no",
    ];
    lost_reply_orphan_on_redis: "lost-reply-orphan" in "Lockedb" violates "NoOrphan" [
        "store: applies A's SET", "A! reply is lost", "A: is told no",
    ];
    clock_skew_takeover_on_s3: "clock-skew-takeover" in "s3-mutex" violates "Exclusion" [
        "B! wall clock 80s ahead", "A: HOLDS", "B: finds it expired", "B: HOLDS",
    ];
    clock_skew_takeover_on_gcs: "clock-skew-takeover" in "GcsLock" violates "Exclusion" [
        "B! wall clock 80s ahead", "A: HOLDS", "B: finds it expired", "B: HOLDS",
    ];
    undetected_deadlock: "undetected-deadlock" in "s3-mutex" violates "NoDeadlock" [
        "A: HOLDS x", "A: acquires y", "B: HOLDS y", "B: acquires x", "A: sees “B", "B: sees “A",
    ];
    release_deletes_successor_on_redis: "release-deletes-successor" in "redis-reservation"
    violates "Exclusion" [
        "A: releases", "A! request is delayed", "store: TTL runs out", "B: HOLDS",
        "store: applies A's DELETE", "C: HOLDS",
    ];
    release_deletes_successor_on_files: "release-deletes-successor" in "sema" violates "Exclusion" [
        "A: releases", "A! request is delayed", "B: finds it stale", "B: HOLDS",
        "store: applies A's DELETE", "C: HOLDS",
    ];
    renewal_retimes_successor: "renewal-retimes-successor" in "redis-reservation"
    violates "FullLease" [
        "A: sees “A”; EXPIRE", "A! request is delayed", "store: TTL runs out", "B: HOLDS",
        "store: applies A's EXPIRE", "store: TTL runs out",
    ];
    lost_wakeup_before_registering: "lost-wakeup" in "Lockedb" violates "Progress" [
        "store: refuses B's SET", "store: applies A's DELETE", "B: waits for a notification",
    ];
    lost_wakeup_when_the_watcher_dies: "lost-wakeup" in "GcsLock" violates "Progress" [
        "store: refuses B's SET", "store: applies A's DELETE", "B! request is lost",
        "B: its watcher dies; waits for ever",
    ];
    two_stale_breakers: "two-stale-breakers" in "sema" violates "Exclusion" [
        "C! crashes", "store: serves A's GET", "store: serves B's GET", "store: applies A's DELETE",
        "store: applies A's SET", "store: applies B's DELETE", "store: applies B's SET",
    ];
    stale_at_birth: "stale-at-birth" in "sema" violates "Exclusion" [
        "A: acquires", "C! crashes", "time: pass", "A: HOLDS",
        "B: sees “A, since 0s”; finds it stale", "B: HOLDS",
    ];
    password_takeover: "password-takeover" in "Lockedb" violates "Exclusion" [
        "A: HOLDS", "B: has the password", "store: applies B's SET", "B: HOLDS",
    ];
    check_then_set: "check-then-set" in "Lockedb" violates "Exclusion" [
        "store: serves A's GET", "store: serves B's GET", "store: applies A's SET", "B: sees nothing",
        "store: applies B's SET",
    ];
    paused_holder: "paused-holder" in "redis-reservation" violates "NoLostUpdate" [
        "resource: serves A's READ", "A! is paused", "store: TTL runs out", "B: HOLDS",
        "resource: applies B's WRITE", "A: runs again", "resource: applies A's WRITE",
    ];
    paused_holder_of_redlock: "paused-holder" in "Redlock" violates "NoLostUpdate" [
        "A: HOLDS", "A! is paused", "node 0: TTL runs out", "B: HOLDS", "resource: applies A's WRITE",
    ];
    failover_loses_lock: "failover-loses-lock" in "redis-reservation" violates "Exclusion" [
        "A: HOLDS", "store! fails over", "B: HOLDS",
    ];
    token_restarts: "token-restarts" in "textbook" violates "Fencing" [
        "A: HOLDS", "store: applies A's DELETE", "B: sees nothing", "B: HOLDS",
    ];
    watchdog_cut_off: "watchdog-cut-off" in "watchdog" violates "Exclusion" [
        "store! cannot be reached", "store: does not answer A's EXPIRE", "store: TTL runs out", "B: HOLDS",
    ];
    one_of_three_restarts: "restart-forgets-lock" in "Redlock" violates "Exclusion" [
        "A! request is lost", "node! restarts", "B: HOLDS",
    ];
    the_only_server_restarts: "restart-forgets-lock" in "watchdog" violates "Exclusion" [
        "store: applies A's SET", "store! restarts", "B: HOLDS",
    ];
    one_of_three_clocks_jumps: "server-clock-jumps" in "Redlock" violates "Exclusion" [
        "A! request is lost", "node! jumps 30s", "B: HOLDS",
    ];
    the_databases_clock_jumps: "server-clock-jumps" in "lease-row" violates "Exclusion" [
        "store: applies A's UPDATE", "store! jumps 30s", "store: applies B's UPDATE",
    ];
    slow_clock_overstays: "slow-clock-overstays" in "Redlock" violates "Exclusion" [
        "A! run at 90%", "A: HOLDS", "node 2: TTL runs out", "B: HOLDS",
    ];
    work_outlasts_lease: "work-outlasts-lease" in "lease-row" violates "Exclusion" [
        "A: HOLDS", "time: 30s pass", "B: HOLDS",
    ];
    row_timed_by_client: "row-timed-by-client" in "lease-row" violates "Exclusion" [
        "B! 20s ahead", "A: HOLDS", "time: 10s pass", "B: HOLDS",
    ];
}

#[test]
fn every_mended_recipe_passes_and_still_grants_the_lock() {
    let mut unmended = Vec::new();
    for race in races::all() {
        for case in race.cases {
            let Some(mended) = case.check_mended() else {
                unmended.push(race.name);
                continue;
            };
            assert!(mended.holds(), "{} in {}: {mended}", race.name, case.library);
            let granted = case.find().granted;
            assert!(granted.iter().all(|client| mended.granted.contains(client)), "{}", race.name);
        }
    }
    assert_eq!(
        unmended,
        ["paused-holder", "failover-loses-lock", "server-clock-jumps", "server-clock-jumps"]
    );
}
