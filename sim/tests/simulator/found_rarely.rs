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

#[test]
fn a_release_at_close_blames_a_damaged_record_and_not_silence() {
    assert_replays_clean(
        "seed 476712
         store s3, latency 0.04s, poll 1s, page-size 2
         lease 4s, max-drift 0%, margin 0s, request-timeout 0.8s
         at 0s B acquires x for 0s, updating
         at 0.4s B crashes for 1.8s
         at 0.8s A acquires z for 0.2s, then x, max-skew 0.4s
         at 1.2s A damages z
         at 4.7s A closes",
    );
}

#[test]
fn a_choice_is_not_made_again_after_its_last_look() {
    assert_replays_clean(
        "seed 487703
         store s3, latency 0.004s, poll 0.1s, guarded-creates, refuses-with-record, page-size 2
         lease 1s, max-drift 10%, request-timeout 0.5s
         at 0s A acquires x for 0s
         at 0.1s B acquires x for 0.2s
         at 0.109s B is cut off for 2.5s
         at 0.16s A is cut off for 0.036s
         at 0.168s A detaches x, id job48, max-skew 0.1s for 1.4s
         at 1.3s A detaches x, id job56, max-skew 0.1s for 0.5s
         at 2.8s A acquires x for 0.9s
         at 3.8s B acquires x for 0.7s
         at 4.2s B detaches x, id job21, max-skew 0.1s for 0.2s
         at 5.3s B detaches x, id job9, max-skew 0.1s for 0.893s
         at 5.4s B's next write is lost
         at 5.7s A detaches y, id job110, max-skew 0.1s for 1.5s
         at 5.881s B acquires x for 0.2s, timeout 0.545965s
         at 5.9s B acquires x and y for 0.7s, timeout 1.467461s, margin 0.25s, history, up-to 2
         at 6.781s B is cut off for 2.2s",
    );
}

#[test]
fn a_timed_out_look_at_a_history_bears_silence_for_two_round_trips() {
    assert_replays_clean(
        "seed 691427
         store s3, latency 0.3s, poll 7.5s, refuses-with-record, page-size 2
         lease 30s, max-drift 10%, margin 0s, request-timeout 15s
         at 0s B acquires y for 1.6s
         at 0.2s B pauses for 8.4s
         at 1.5s B is cut off for 67.8s
         at 4.5s B acquires y for 0.1s, timeout 45.903076s, max-skew 3s, once day2",
    );
}

#[test]
fn a_hold_ends_earlier_ones_in_the_history_although_its_view_is_lost() {
    assert_replays_clean(
        "seed 737386
         store s3, latency 0.002s, poll 0.4s, hints, addressed-hints, refuses-with-record, page-size 2
         lease 2s, max-drift 0%, margin 0s, request-timeout 1s
         at 0s C acquires x for 3.8s, history
         at 2.4s C is cut off for 2.5s
         at 20.5s C acquires y and x for 0.3s
         at 20.5s C acquires x and y for 0.3s
         at 20.6s B acquires y for 1.9s
         at 22.1s B campaigns y for 0.6s
         at 22.3s C acquires x and y for 0s, history
         at 22.5s B acquires y for 0.007s
         at 22.9s C campaigns x for 0s, preempt
         at 23.075s C breaks y
         at 23.077s C's next write fails but lands after 1.097774s
         at 23.087s C acquires x for 0.1s
         at 23.1s B is cut off for 5.1s",
    );
}

#[test]
fn a_claim_that_cannot_grow_fails_no_other_waiter() {
    assert_replays_clean(
        "seed 556420
         store s3, latency 0.3s, poll 3s, refuses-with-record, unsafe-deletes, max-body 65536
         lease 30s, max-drift 1%, margin 0s, request-timeout 15s
         at 0s C campaigns x for 1.2s, max-skew 3s
         at 0.1s C's next request loses its reply
         at 1.3s E runs x and y for 0.2s, long-tag
         at 4.3s F acquires x for 7.2s, priority 2
         at 7.3s B acquires x for 0.1s
         at 8.8s G acquires x for 0.8s
         at 9s everyone is throttled for 11.3s
         at 22.3s B acquires x for 0.1s, long-tag
         at 25.3s F acquires y and x for 13.1s, priority 1
         at 27s A acquires x for 32.1s, priority 1, max-skew 3s
         at 73.9s F acquires x for 55.7s, priority 2
         at 105.4s H acquires x for 0.2s, long-tag
         at 130.6s A campaigns y for 55.9s
         at 133.6s C acquires x for 10.7s, long-tag
         at 134.1s C acquires x for 7.5s
         at 137.1s G acquires x for 13.9s, long-tag
         at 139s A acquires x for 7.5s
         at 139.2s F acquires x for 1.2s, long-tag, max-skew 3s
         at 142.2s G acquires x for 1.4s, long-tag, history
         at 145.2s A campaigns x for 6.7s, long-tag
         at 145.9s E acquires x for 0.1s, long-tag, max-skew 3s
         at 148.9s H acquires x for 38.7s, long-tag, max-skew 3s
         at 151.9s C acquires y and x for 3.8s, together",
    );
}

#[test]
fn the_first_waiter_keeps_its_place_among_slow_links() {
    assert_replays_clean(
        "seed 597086
         store s3, latency 0.027272727s, poll 0.25s, write-interval 1s
         lease 30s, max-drift 1%, request-timeout 5s
         B has latency 2.727272727s
         D has latency 2.727272727s
         G has latency 2.727272727s
         at 0s A acquires x for 0s
         at 30s B acquires x for 37.3s
         at 42.5s C acquires x for 1.1s, priority 3
         at 42.5s D acquires x for 2.4s, priority 3
         at 42.5s O acquires x for 0.2s, priority 3
         at 42.534s V acquires x for 2s, priority 3
         at 42.534s P acquires x for 0.3s
         at 42.534s U acquires x for 1.6s, priority 2
         at 42.534s K acquires x for 2.7s
         at 42.534s G acquires x for 0.4s, priority 2",
    );
}

#[test]
fn a_slow_poller_does_not_wait_for_a_release_that_has_had_its_chance() {
    assert_replays_clean(
        "seed 706089
         store s3, latency 0.12s, poll 6s, write-interval 1s
         lease 30s, max-drift 1%, request-timeout 30s
         at 0s E acquires z for 10.5s
         at 88s H acquires z for 28.6s
         at 88.5s B acquires z for 0.4s
         at 94.2s G acquires z for 0.1s
         at 105.5s F acquires z for 0.4s, lease 15s",
    );
}

#[test]
fn a_hold_can_run_out_during_a_downgrade_that_is_given_up() {
    assert_replays_clean(
        "seed 456549
         store s3, latency 0.02s, poll 0.4s, guarded-creates, refuses-with-record, page-size 2
         lease 2s, max-drift 0%, max-skew 1s, request-timeout 1s
         at 0s K2 tries z and y for 0.1s
         at 0.2s U acquires x for 0.1s, checkpointing
         at 0.252s V acquires x for 0s, password red, downgrading, cancel-at 4
         at 0.569s everyone's clock jumps forward by 3.767959s
         at 0.6s N2 acquires x for 1.7s
         at 0.675s everyone's clock jumps forward by 1.922461s",
    );
}

#[test]
fn a_guard_that_is_lost_with_a_damaged_lock_is_not_starved() {
    assert_replays_clean(
        "seed 647091
         store s3, latency 0.002s, poll 0.2s, guarded-creates, refuses-with-record
         lease 2s, max-drift 10%, request-timeout 2s
         at 0s J acquires v and x for 1.9s
         at 0.2s E damages v
         at 2s K2 repairs v",
    );
}

#[test]
fn pauses_do_not_make_a_store_too_slow() {
    assert_replays_clean(
        "seed 824116
         store s3, latency 0.004s, poll 0.25s, hints, unsafe-deletes, page-size 2
         lease 1s, max-drift 10%, margin 0s, request-timeout 0.2s
         at 0s C acquires y for 0s
         at 0.1s C's next write is delayed by 0.478162s
         at 0.2s everyone's next write has its reply delayed by 1.213239s
         at 0.3s C's next write loses its reply
         at 0.3s C closes
         at 0.4s C acquires y for 0.2s
         at 0.7s C's next write has its reply delayed by 0.37996s
         at 0.7s B acquires job36 for 0s
         at 0.8s C acquires job36 for 0s
         at 0.8s C's next write loses its reply
         at 1.078s C acquires x for 0.9s
         at 1.083s C pauses for 1.4s
         at 1.1s C's next request loses its reply
         at 1.5s C's next write is delayed by 0.431091s
         at 2.5s C pauses for 1.8s",
    );
}

#[test]
fn a_waiter_that_is_granted_as_its_lease_ends_has_time_to_renew() {
    assert_replays_clean(
        "seed 1
         store s3, latency 0.4s, poll 0.25s, refuses-with-record
         lease 30s
         at 0s A acquires x for 0s
         at 10s A acquires x for 31.6s
         at 12s B acquires x for 1s
         at 12.6s C acquires x for 1s, told Exclusive-clean
         at 15s B pauses 27.8s",
    );
}

#[test]
fn a_choice_that_is_cancelled_before_it_has_a_guard_is_not_made_again() {
    assert_replays_clean(
        "seed 1
         store s3, latency 0.1s, poll 0.2s
         lease 4s
         at 0s B acquires x for 3s
         at 0s C acquires y for 40s
         at 2.5s A acquires x and y for 1s, history, up-to 1, told Cancelled
         at 4.21s A pauses 6s
         at 4.5s D cancels y
         at 5s B acquires x for 10s",
    );
}

#[test]
fn a_hold_runs_out_by_a_shorter_lease_that_lands_while_its_end_is_recorded() {
    assert_replays_clean(
        "seed 293213
         store s3, latency 0.048s, poll 3s, unsafe-deletes, write-interval 1s, page-size 2
         lease 12s, max-drift 0%, request-timeout 12s
         at 0s B acquires y and x for 1.5s
         at 17.4s D acquires x for 1.8s, priority -1, renew-for 6s, once day2
         at 18.6s D acquires x for 4.3s
         at 18.8s D's next request is delayed by 17.647417s
         at 20s D acquires x for 0.4s, preempt",
    );
}

#[test]
fn newcomers_give_way_to_a_waiter_that_is_granted_late() {
    assert_replays_clean(
        "seed 557676
         store s3, latency 0.15s, poll 0.25s, write-interval 1s
         lease 30s, max-drift 1%, request-timeout 5s
         B has latency 1.5s
         E has latency 1.5s
         F has latency 1.5s
         F2 has latency 1.5s
         G has latency 1.5s
         J has latency 1.5s
         N has latency 1.5s
         O has latency 1.5s
         P has latency 1.5s
         T has latency 1.5s
         W has latency 1.5s
         Y has latency 1.5s
         Z has latency 1.5s
         at 0s A acquires x for 0s
         at 30s B acquires x for 49.1s
         at 41.64s V acquires x for 1.4s, priority 1
         at 42.8s W acquires x for 1.2s, priority 2
         at 43.406s O acquires x for 0.3s, priority 3
         at 43.457s L acquires x for 1.3s, priority 3
         at 43.5s E acquires x for 1.042s
         at 44.8s M acquires x for 0.055s, priority 2
         at 45.04s F acquires x for 0.7s, priority 2
         at 45.627s X acquires x for 0.8s, priority 1
         at 46.4s P acquires x for 0.1s, priority 3
         at 47.1s C acquires x for 1.2s, priority 1
         at 48.157s C2 acquires x for 0.5s, priority 2
         at 48.537s F2 acquires x for 1.3s, priority 2
         at 49.3s K acquires x for 1s, priority 3
         at 49.64s J acquires x for 0.8s
         at 50.207s T acquires x for 0.1s, priority 3
         at 50.459s D2 acquires x for 1.1s
         at 50.6s A2 acquires x for 0.9s
         at 50.81s Z acquires x for 0.65s, priority 3
         at 51.5s H acquires x for 1.4s, priority 2
         at 52.421s Q acquires x for 0.6s, priority 2
         at 53.1s Y acquires x for 1.3s, priority 2
         at 53.2s D acquires x for 1.1s, priority 3
         at 53.7s N acquires x for 0.7s, priority 1
         at 53.873s B2 acquires x for 0.9s, priority 3
         at 54.2s G acquires x for 0.9s, priority 2",
    );
}
