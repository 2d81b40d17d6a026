//! Bugs that the simulator found, as shrunk scenarios that need their seed's timing to fail without the fix.

use crate::run;

fn assert_replays_clean(scenario: &str) {
    assert_eq!(run(scenario).violations, []);
}

#[test]
fn a_chosen_id_that_is_broken_as_it_is_granted_is_granted_again() {
    assert_replays_clean(
        "seed 16056
         store s3, latency 0.04s, poll 1s, hints, unsafe-deletes
         lease 4s, max-drift 0%, margin 0s, request-timeout 0.8s
         at 0s A acquires z for 4.8s, max-skew 0.4s, yielding
         at 0.4s A has an outage for 2.9s
         at 1.3s F forces z
         at 2.7s B detaches z, id job85, max-skew 0.4s for 1.4s, history
         at 3.344s F breaks z",
    );
}

#[test]
fn a_choice_gives_up_on_a_silent_store_once_and_not_for_each_lock() {
    assert_replays_clean(
        "seed 5605
         store s3, latency 0.001s, poll 0.2s, hints
         lease 1s, max-drift 0%, max-skew 0.5s, margin 0s, request-timeout 1s
         at 0s everyone is throttled for 2.2s
         at 0.1s B acquires x and y and z and v for 0.2s, timeout 1.147118s, up-to 1
         at 1.5s everyone has an outage for 1.6s",
    );
}

#[test]
fn a_loss_is_an_event_even_if_closing_gives_its_claim_up() {
    assert_replays_clean(
        "seed 12438
         store s3, latency 0.04s, poll 0.8s, refuses-with-record
         lease 4s, max-drift 1%, margin 0s, request-timeout 2s
         at 0s C acquires y for 1s, then z
         at 0.8s E acquires z for 0.8s
         at 1.2s E acquires x for 0.3s, then y, max-skew 1s
         at 1.6s A campaigns y for 0s
         at 2s B acquires x for 7.2s, yielding, checkpointing
         at 10.9s everyone is throttled for 5.3s
         at 13.7s B pauses for 5.2s
         at 14.1s B closes",
    );
}

#[test]
fn a_last_look_does_not_wait_to_listen_for_knocks() {
    assert_replays_clean(
        "seed 25017
         store s3, latency 0.04s, poll 0.8s, refuses-with-record, unsafe-deletes
         lease 4s, max-drift 0%, max-skew 1s, margin 0s, request-timeout 0.8s
         at 0s B tries w for 0.1s
         at 0.4s B acquires w for 0.4s
         at 2.9s A acquires w for 0.1s
         at 3.3s B acquires z for 0.1s, updating
         at 3.7s B acquires w for 0s, updating
         at 4.1s A acquires w for 0.7s
         at 5.213s B acquires w for 0.139s
         at 5.313s B acquires w for 0.1s
         at 5.313s B acquires w for 0s
         at 5.326s B acquires w for 0.053s
         at 5.4s B acquires w for 0.047s
         at 5.4s B acquires w for 0.145s
         at 5.5s B acquires w for 0.1s
         at 5.5s B acquires w for 0s, timeout 0.451542s
         at 6s B is cut off for 6.7s",
    );
}

#[test]
fn a_minimum_hold_stands_if_the_lease_runs_out_while_its_end_is_recorded() {
    assert_replays_clean(
        "seed 50265
         store s3, latency 0.008s, poll 0.2s, guarded-creates, refuses-with-record, unsafe-deletes, max-body 65536
         lease 2s, max-drift 1%, max-skew 0.2s, margin 0s, request-timeout 2s
         at 0s everyone has an outage for 3.8s
         at 1.932s B acquires z for 0.4s, lease 1s, at-least 1.500024s, history
         at 4.2s B has an outage for 0.8s",
    );
}

#[test]
fn a_waiter_that_holds_other_locks_is_not_displaced_where_writes_are_rationed() {
    assert_replays_clean(
        "seed 97431
         store s3, latency 0.012s, poll 2.4s, unsafe-deletes, write-interval 1s
         lease 12s, max-drift 0%, margin 0s, request-timeout 6s
         at 0s E acquires x for 2.8s, max-skew 1s
         at 0s D's next write loses its reply
         at 0s D acquires x and y for 1.4s, max-skew 1s, up-to 1
         at 4.4s C acquires y for 3s, then x
         at 4.4s E acquires x for 3s
         at 5.6s C acquires x for 3s, lease 24s
         at 6.8s everyone has an outage for 15s
         at 25.8s C acquires x for 5.5s, lease 24s, priority 2",
    );
}

#[test]
fn a_notice_to_all_holders_stays_until_each_has_left_whatever_the_clock_of_its_author() {
    assert_replays_clean(
        "seed 191041
         store s3, latency 0.12s, poll 7.5s, hints, addressed-hints, guarded-creates, refuses-with-record
         lease 30s, max-drift 1%, margin 0s, request-timeout 30s
         B has latency 0.012s
         at 0s H acquires y for 6.4s
         at 0.5s H crashes for 0.3s
         at 2.5s B acquires y for 0.1s
         at 5.5s G's clock jumps back by 16713.266384s
         at 8.5s D acquires y and x for 9.7s
         at 11.5s D acquires y and x for 54.1s
         at 50.9s H acquires x for 36.6s
         at 68.7s H acquires x for 6.4s, shared
         at 126s B acquires x for 2.8s, shared, upgrading
         at 136.5s G forces x",
    );
}

#[test]
fn a_choice_that_loses_a_lock_while_it_records_its_start_does_not_wait_for_that_one() {
    assert_replays_clean(
        "seed 192008
         store s3, latency 0.016s, poll 0.8s, hints
         lease 4s, max-drift 1%, max-skew 1s, margin 0s, request-timeout 0.8s
         at 0s B acquires x and y and z and v and w for 0.3s
         at 0.751s A acquires x for 0.1s, password red, preempt, at-least 1.40849s
         at 0.782s A acquires x and y and z and v and w for 2.4s, priority -1, history, up-to 2",
    );
}

#[test]
fn a_choice_that_is_closed_says_so_although_a_last_look_has_failed() {
    assert_replays_clean(
        "seed 205161
         store s3, latency 0.1s, poll 1s, hints, addressed-hints, guarded-creates, refuses-with-record
         lease 10s, max-drift 1%, request-timeout 10s
         at 0s A runs y for 0.2s, updating
         at 1s A acquires x and y and z for 0.1s, history, up-to 5
         at 1.1s A pauses for 3.7s
         at 2.1s A is cut off for 9.7s
         at 10.4s A closes",
    );
}

#[test]
fn a_wait_does_not_blame_damage_that_was_repaired_before_it_began() {
    assert_replays_clean(
        "seed 270371
         store s3, latency 0.01s, poll 1s
         lease 10s, max-drift 0%, request-timeout 10s
         at 0s A's next write loses its reply
         at 0.7s A acquires x for 1s
         at 1.7s B acquires x for 11.7s
         at 2.7s B damages x
         at 2.7s B's next write is lost
         at 3.7s A repairs x
         at 4.3s B acquires x for 19.7s, timeout 2.721844s",
    );
}

#[test]
fn a_dead_holder_that_declared_a_slow_link_is_evicted_on_time() {
    assert_replays_clean(
        "seed 363035
         store s3, latency 0.12s, poll 3s, hints, page-size 2
         lease 30s, max-drift 1%, margin 0s, request-timeout 6s
         at 0s A acquires x for 0.1s
         at 0.019s A suspends for 26.8s
         at 7.4s A's next write loses its reply
         at 29.7s B acquires x for 0.3s, priority 1
         at 32.3s A has an outage for 69.1s
         at 35.3s A crashes for 71.8s",
    );
}

#[test]
fn a_reader_that_leaves_just_before_a_break_is_not_recorded_as_broken() {
    assert_replays_clean(
        "seed 435081
         store s3, latency 0.01s, poll 0.2s, hints
         lease 1s, max-drift 1%, margin 0s, request-timeout 0.5s
         at 0s D acquires y for 0s
         at 0.1s A acquires x for 1.8s
         at 0.2s A acquires x and y for 0.1s, together
         at 0.3s D campaigns y for 0s, shared, history
         at 0.5s A acquires y for 0.4s
         at 0.6s A closes
         at 0.6s B acquires x and y for 1.4s, shared, up-to 1
         at 0.644s C breaks y",
    );
}
