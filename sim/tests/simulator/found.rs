//! Bugs that the simulator found, as scenarios that fail under any seed without their fix.

use crate::run;

fn assert_clean(scenario: &str) {
    for seed in 0..5 {
        assert_eq!(run(&format!("seed {seed}\n{scenario}")).violations, [], "{scenario}");
    }
}

#[test]
fn an_admin_operation_ends_even_if_its_target_is_due_for_eviction() {
    for operation in ["forces x", "breaks x", "releases x id job", "renews x id job"] {
        assert_clean(&format!("A detaches x for 2s, id job; at 10s B {operation}"));
        assert_clean(&format!("A acquires x for 0s, at-least 2s; at 10s B {operation}"));
    }
}

#[test]
fn a_deadlock_is_found_although_the_queues_have_no_room() {
    assert_clean(
        "store gcs, lease 12s
         A acquires x for 20s, then y
         B acquires y for 20s, then x
         at 15s C acquires x for 1s
         at 15s D acquires y for 1s",
    );
}

#[test]
fn a_pause_is_not_mistaken_for_a_slow_store() {
    let paused = run("store s3, latency 1s, lease 30s
         at 0s A's next write has its reply delayed by 3s
         at 0s A acquires for 1s
         at 2s A pauses for 200s
         at 201s A is cut off for 2s");
    assert_eq!(paused.violations, []);
    assert!(paused.duration.as_secs() < 400, "{:?}", paused.duration);
}

#[test]
fn a_detach_that_queues_again_does_not_watch_the_dead_anew() {
    assert_clean(
        "store s3
         lease 30s, request-timeout 10s
         at 0s A acquires v for 5s
         at 1s C detaches v, id job for 2s
         at 2s B acquires v
         at 3s B crashes
         at 4s C's next write is lost
         at 60s A inspects v",
    );
}

#[test]
fn a_waiter_behind_its_own_client_finds_a_break_within_a_poll() {
    for holder in ["x", "x and z"] {
        assert_clean(&format!(
            "store s3, lease 60s
             at 0s C acquires z for 40s
             at 5s B acquires {holder} for 40s
             at 8s B acquires x for 1s
             at 9s C breaks x"
        ));
    }
}

#[test]
fn a_waiter_behind_its_own_client_gets_a_lock_that_is_broken_at_once() {
    assert_clean("store s3; A acquires for 60s; A acquires for 1s; B breaks");
}
