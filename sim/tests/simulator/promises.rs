//! The judges of what callers are promised can fail. Each test plays a scenario that is clean, and
//! then alters its history, as if the client had been asked for something else than it did.

use std::time::Duration;

use leasehold::ErrorKind;
use leasehold_sim::Fault;
use leasehold_sim::Property::{self, *};
use leasehold_sim::history::{Call, Event, Outcome};

use crate::{properties, run};

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// What is violated once `alter` has seen every event of a clean run.
fn with_events(scenario: &str, mut alter: impl FnMut(&mut Event)) -> Vec<Property> {
    let mut run = run(scenario);
    assert_eq!(run.violations, [], "{scenario}");
    run.history.entries.iter_mut().for_each(|entry| alter(&mut entry.event));
    properties(&run.history)
}

/// What is violated once the call at `index` in order of time has been altered.
fn with_call(scenario: &str, index: usize, alter: impl Fn(&mut Call)) -> Vec<Property> {
    let mut indices = 0..;
    with_events(scenario, |event| match event {
        Event::Called(call) if indices.next() == Some(index) => alter(call),
        _ => {}
    })
}

#[test]
fn a_preemptor_must_revoke_a_lower_priority_and_no_other() {
    let preempt = |call: &mut Call| call.preempt = true;
    assert_eq!(
        with_call("A acquires for 20s; B acquires for 1s, priority 1", 1, preempt),
        [Preemption]
    );
    assert_eq!(with_call("A acquires for 20s; B acquires for 1s", 1, preempt), []);

    let queued = format!("H acquires for 60s; {}", "A acquires for 1s, priority 1; ".repeat(5));
    assert_eq!(with_call(&queued, 5, preempt), [Preemption]);
}

#[test]
fn a_waiter_with_the_holders_password_must_revoke_it() {
    let waits = "A acquires for 20s, password red; B acquires for 1s, password blue";
    assert_eq!(with_call(waits, 1, |call| call.password = Some("red".into())), [Preemption]);
}

#[test]
fn an_error_must_name_the_one_thing_that_is_wrong() {
    let down = "B acquires x for 0s; at 5s A has an outage for 30s; at 6s A tries y";
    let throttle = |event: &mut Event| {
        if let Event::Fault(fault) = event {
            *fault = Fault::Throttle(seconds(30));
        }
    };
    assert_eq!(with_events(down, throttle), [NoFalseBlame]);
}

#[test]
fn a_call_must_not_make_the_requests_of_an_option_that_it_lacks() {
    let recorded = "A acquires x for 0s; at 5s A acquires x for 0s, history";
    assert_eq!(with_call(recorded, 1, |call| call.records_history = false), [Economy]);
}

#[test]
fn a_revocation_needs_a_cause() {
    let preempted = "A acquires for 20s; B acquires for 1s, priority 1, preempt";
    assert_eq!(with_call(preempted, 1, |call| call.preempt = false), [Preemption]);
    let taken_over = "A acquires for 20s, password red; B acquires for 1s, password red";
    assert_eq!(with_call(taken_over, 1, |call| call.password = Some("blue".into())), [Preemption]);
    assert_eq!(with_events("A acquires for 20s; B forces", |_| {}), []);
}

#[test]
fn a_local_call_must_not_be_passed() {
    // The sixth call waits outside the record, and gives up before it gets there.
    let queue = format!(
        "H acquires for 20s; {} A acquires for 1s, cancel-after 14.5s",
        "A acquires for 5s; ".repeat(5)
    );
    assert_eq!(with_call(&queue, 6, |call| call.priority = 1), [LocalOrder]);
    let exempt = |call: &mut Call| (call.priority, call.queues_locally) = (1, false);
    assert_eq!(with_call(&queue, 6, exempt), []);

    // A call with a password goes into the record at once.
    let skipped = format!("{queue}; A acquires for 1s, password red");
    assert_eq!(with_call(&skipped, 7, |call| call.queues_locally = true), [LocalOrder]);
}

#[test]
fn a_timeout_must_be_neither_early_nor_late() {
    for waiter in ["acquires y", "acquires x and y", "detaches y", "awaits y"] {
        let scenario = format!("A acquires y for 20s; B {waiter}, timeout 10s");
        for timeout in [8, 11] {
            assert_eq!(
                with_call(&scenario, 1, |call| call.timeout = Some(seconds(timeout))),
                [Timeout]
            );
        }
    }
}

#[test]
fn only_a_stopped_process_may_bear_a_silent_store_beyond_a_last_look() {
    let sooner = |call: &mut Call| call.timeout = Some(seconds(8));
    let scenario =
        |fault| format!("A acquires for 40s; B acquires, timeout 10s; at 5s B {fault} 20s");
    assert_eq!(with_call(&scenario("is cut off for"), 1, sooner), [Timeout]);
    assert_eq!(with_call(&scenario("pauses"), 1, sooner), []);
}

#[test]
fn a_hold_limit_must_be_neither_shorter_nor_longer() {
    for limit in [seconds(9), seconds(11)] {
        let at_most = "A acquires for 20s, at-most 10s";
        assert_eq!(with_call(at_most, 0, |call| call.hold_at_most = Some(limit)), [HoldLimit]);
        let at_least = "A acquires for 1s, at-least 10s, max-skew 1s";
        assert_eq!(with_call(at_least, 0, |call| call.hold_at_least = limit), [HoldLimit]);
    }
    assert_eq!(
        with_call("A acquires for 1s", 0, |call| call.hold_at_least = seconds(5)),
        [HoldLimit]
    );
    let skewed = "A acquires for 1s, at-least 10s, max-skew 1s";
    assert_eq!(with_call(skewed, 0, |call| call.max_skew = None), [HoldLimit, Format]);
}

#[test]
fn a_margin_must_be_kept_until_its_caller_lets_go() {
    let scenario =
        |how| format!("A acquires for 60s, margin 2s{how}, is cut off for 50s; B acquires for 1s");
    let wider = |call: &mut Call| call.margin = seconds(10);
    assert_eq!(with_call(&scenario(""), 0, wider), [Margin]);
    assert_eq!(with_call(&scenario(", yielding"), 0, wider), []);
}

#[test]
fn after_unclean_must_be_neither_missing_nor_false() {
    for before in [
        "A acquires for 1s",
        "A acquires, crashes",
        "A runs, cancel-after 1s",
        "A acquires, cancel-after 1s",
        "A acquires for 5s, at-most 1s",
        "A acquires; C breaks",
        "A acquires for 0s; C damages; C repairs",
        "A acquires; C breaks; C deletes",
        "A detaches for 1s",
        "A detaches for 9s, id job; C releases id job",
        // C is granted the lock while it is paused, and withdraws with the news unseen.
        "A acquires; C acquires, cancel-after 3s, pauses 5s; D breaks",
    ] {
        let scenario = format!("{before}; at 10s B acquires for 1s");
        let mut history = run(&scenario).history;
        assert_eq!(properties(&history), [], "{scenario}");
        let b = history.clients.iter().position(|name| name == "B");
        for entry in history.entries.iter_mut().filter(|entry| entry.client == b) {
            if let Event::Granted(grant) = &mut entry.event {
                grant.after_unclean = grant.after_unclean.map(|told| !told);
            }
        }
        assert_eq!(properties(&history), [AfterUnclean], "{scenario}");
    }
}

#[test]
fn an_error_must_not_blame_a_healthy_store() {
    let fails_as = |kind, fault: &str| {
        let scenario =
            format!("A acquires x for 200s; at 100s B acquires x, timeout 20s; {fault}; C lists");
        with_events(&scenario, |event| {
            if let Event::Finished(_, Outcome::Failed(error @ ErrorKind::TimedOut)) = event {
                *error = kind;
            }
        })
    };
    let (lost, damage) = ("B's next request is lost", "C acquires y for 0s, damages y");
    assert_eq!(fails_as(ErrorKind::Unavailable, ""), [NoFalseBlame]);
    assert_eq!(fails_as(ErrorKind::Unavailable, "A's next request is lost"), [NoFalseBlame]);
    assert_eq!(fails_as(ErrorKind::Unavailable, lost), []);
    assert_eq!(fails_as(ErrorKind::Misconfigured, lost), [NoFalseBlame]);
    assert_eq!(fails_as(ErrorKind::Damaged, damage), [NoFalseBlame]);
}

#[test]
fn a_try_must_not_be_stuck_behind_a_claim_that_looks_dead() {
    let an_hour_on = |call: &mut Call| call.wall = call.wall.map(|wall| wall + seconds(3600));
    assert_eq!(with_call("A acquires for 5s; B tries", 1, an_hour_on), [Progress]);
}
