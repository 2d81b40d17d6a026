//! Bugs that the simulator found, as scenarios that fail under any seed without their fix.

use leasehold::ErrorKind;
use leasehold_sim::history::{Event, Outcome};

use crate::run;

fn assert_clean(scenario: &str) {
    for seed in 0..5 {
        assert_eq!(run(&format!("seed {seed}\n{scenario}")).violations, [], "{scenario}");
    }
}

/// How the calls of a clean run ended, in the order of their ends.
fn outcomes(scenario: &str) -> Vec<Outcome> {
    assert_clean(scenario);
    let ends = run(scenario).history.entries.into_iter().filter_map(|entry| match entry.event {
        Event::Finished(_, outcome) => Some(outcome),
        _ => None,
    });
    ends.collect()
}

fn assert_all_succeed(scenario: &str) {
    let outcomes = outcomes(scenario);
    assert!(outcomes.iter().all(|outcome| *outcome == Outcome::Done), "{outcomes:?}");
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

#[test]
fn a_preemptor_in_the_local_queue_revokes() {
    assert_all_succeed(&format!(
        "store redis
         at 0s H acquires for 10m, yielding
         {}
         at 10s A acquires for 1s, priority 1, preempt",
        "A acquires for 1s, priority 1; ".repeat(4)
    ));
}

#[test]
fn lost_writes_are_not_a_broken_store() {
    assert_all_succeed(&format!(
        "store s3
         at 0s B detaches x for 10m, id j
         at 2s A's next write is delayed by 2s
         {}
         at 3s A acquires x for 1s
         at 4s B renews x id j
         at 200s B releases x id j",
        "at 2s A's next write is lost; ".repeat(10)
    ));
}

#[test]
fn a_deadlock_is_found_between_waits_that_began_together() {
    let outcomes = outcomes(
        "C acquires a and b for 0s
         at 5s A's next request is delayed by 1s
         at 5s B's next request is delayed by 1s
         at 5s A acquires a and b for 1s, together
         at 5s B acquires b and a for 1s, together",
    );
    assert!(outcomes.contains(&Outcome::Failed(ErrorKind::Deadlock)), "{outcomes:?}");
}

#[test]
fn a_margin_outlasts_a_change_of_lease() {
    assert_clean(
        "at 0s A acquires for 20s, lease 4s, margin 1s, manual, renew-for 4s
         at 0.2s B acquires for 1s
         at 1s A is cut off for 20s",
    );
}

#[test]
fn a_detach_that_starts_again_keeps_its_timeout() {
    assert_clean(
        "at 0s H acquires for 48s
         at 1s A detaches for 10s, timeout 60s
         at 2s C acquires for 200s
         at 47s A's next write is delayed by 2s
         at 49s B forces",
    );
}

#[test]
fn one_close_withdraws_all_claims_of_a_call_for_several_locks() {
    assert_clean(
        "store s3
         at 0s B acquires y for 60s
         at 20s A acquires x and y
         at 35s C acquires x for 1s
         at 36s A closes",
    );
}

#[test]
fn hold_limits_count_from_when_all_locks_are_held() {
    for limit in ["at-most 4s", "at-least 4s, max-skew 1s"] {
        assert_all_succeed(&format!(
            "at 0s B acquires b for 3s; at 0.1s A acquires a and b for 2s, {limit}"
        ));
    }
}

#[test]
fn earlier_locks_are_renewed_for_a_caller_that_renews_by_hand() {
    assert_all_succeed("B acquires b for 200s; at 20s A acquires a and b for 1s, manual");
}

#[test]
fn a_minimum_hold_ends_on_time() {
    assert_all_succeed("at 0s A tries for 0s, at-least 2500ms; at 3s B tries for 0s");
}

#[test]
fn a_minimum_hold_from_a_fast_clock_is_watched() {
    for skew in ["", ", max-skew 1s"] {
        assert_all_succeed(&format!(
            "A's clock jumps by 24h; A tries for 0s, at-least 2s{skew}; at 60s B tries for 0s"
        ));
    }
}

#[test]
fn a_maximum_hold_outlasts_a_change_of_lease() {
    assert_clean("A acquires for 20s, at-most 10s, renew-for 15s");
}

#[test]
fn a_single_attempt_keeps_its_timeout() {
    assert_clean("A is cut off for 30s; A acquires for 1s, attempts 1, timeout 2s");
}

#[test]
fn a_waiter_with_no_room_in_the_record_keeps_its_local_turn() {
    let (heavy, light) = ("B acquires for 0s, lease 6s", "B acquires for 1s");
    for calls in [format!("{heavy}; {light}"), format!("{light}; {heavy}, priority 1")] {
        assert_clean(&format!("store gcs, lease 12s; A acquires for 30s; after 15s {calls}"));
    }
}

#[test]
fn a_withdrawal_does_not_wait_for_the_probe() {
    assert_clean(
        "store gcs, request-timeout 2s; A acquires; at 5s A closes; at 20s B acquires for 1s",
    );
}

#[test]
fn a_guard_that_expires_in_a_pause_was_not_held_too_long() {
    assert_clean("A acquires for 60s, at-most 40s, pauses 50s");
}

#[test]
fn a_detach_that_is_revoked_unseen_keeps_the_news_of_an_unclean_end() {
    assert_clean(
        "H acquires; A detaches for 10s; A's next write is delayed by 2s; B breaks; B forces",
    );
}

#[test]
fn a_detach_that_another_renews_first_keeps_the_news_of_an_unclean_end() {
    assert_clean(
        "H acquires; A detaches for 60s, id j; A's next write loses its reply; B breaks; B renews id j",
    );
}

#[test]
fn a_lock_that_runs_out_while_its_call_waits_for_another_is_no_unclean_end() {
    assert_clean(
        "lease 1s, margin 0s; B acquires y for 5s; at 1s A acquires x and y for 0s; \
         at 1.1s A is cut off for 1.2s; at 4s C inspects x",
    );
}

#[test]
fn a_wrong_clock_does_not_make_a_client_give_way_for_ever() {
    assert_clean(
        "store s3, latency 0.048s, poll 2.4s, write-interval 1s; lease 12s; B acquires for 40s; \
         at 5.4s A's clock jumps forward by 6s; at 13.5s C acquires for 19s; \
         at 14.7s A acquires for 1s, priority 2, preempt",
    );
}

#[test]
fn a_reading_of_the_floor_is_not_a_last_look() {
    assert_clean(
        "store s3, latency 0.3s, poll 7.5s, refuses-with-record; I acquires z for 7s; \
         at 3s C acquires x for 2s, timeout 0.4s; at 3.05s H acquires x for 0.1s",
    );
}

#[test]
fn a_lost_request_does_not_cost_the_time_of_a_whole_probe() {
    assert_clean(
        "store s3, latency 0.008s; lease 2s, request-timeout 0.4s, cleanup-every 2s; F awaits x; \
         at 0.2s A acquires z for 3.9s; at 0.4s F's next write is lost; \
         at 0.6s F's next write is lost; at 9.1s F acquires y for 0s",
    );
}

/// Round trips of 20 ms are slow for a lease of 1 s, so the queue has few places once that joins.
#[test]
fn a_newcomers_own_lease_counts_for_the_room_in_a_queue() {
    let waiters: String =
        "BCDEFGH".chars().map(|who| format!("after 0.1s {who} acquires for 0s\n")).collect();
    assert_clean(&format!(
        "store s3, latency 0.02s, lease 2s\nA acquires for 3s\n{waiters}\
         after 0.1s P's next request is delayed by 0.12s, after 0s acquires for 0s, lease 1s, priority 2"
    ));
}

#[test]
fn a_holder_that_releases_before_a_force_lands_is_not_recorded_as_revoked() {
    assert_all_succeed("A acquires for 3s, history; V's next write is delayed by 3s; V forces");
}

#[test]
fn a_new_lock_is_not_polled_while_it_waits_to_write_again() {
    assert_all_succeed("store gcs, poll 1s; A acquires x for 0s; at 60s B acquires y for 0s");
}

#[test]
fn an_ephemeral_record_stays_if_a_repair_has_left_news_in_it() {
    assert_all_succeed(
        "store s3, latency 10ms; A acquires y for 0s; at 5s A acquires x for 0s, ephemeral
         at 5.2s B damages x; at 5.21s B repairs x",
    );
}

#[test]
fn a_holder_reports_false_conflicts_and_renews_once_they_are_over() {
    assert_all_succeed(
        "store s3, latency 20ms; B acquires x for 0s; at 3s A acquires y for 60s
         at 5s A has false conflicts for 24s; at 27s A inspects y",
    );
}

#[test]
fn an_upgrade_or_a_downgrade_is_one_write() {
    assert_all_succeed(
        "store s3; A acquires x for 0s; at 5s A acquires x for 0s, shared, upgrading
         at 10s A acquires x for 0s, downgrading",
    );
}
