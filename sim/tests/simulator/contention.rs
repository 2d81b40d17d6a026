//! Contention with no faults, on every kind of store. `NoStarvation` judges each run, and the last tests
//! show that it can fail.

use std::time::Duration;

use leasehold::LostReason;
use leasehold_sim::history::Event;
use leasehold_sim::{Property, Run};

use crate::{properties, run};

/// Like Redis, MongoDB, S3 and GCS.
const STORES: [&str; 4] = ["redis", "s3, hints", "s3", "gcs"];

/// `count` clients that each make this call at 20 s. Every `far`th is 200 ms away each way.
fn crowd(count: usize, far: usize, call: &str) -> String {
    let client = |number| {
        let latency = if number % far == 0 { "400ms" } else { "2ms" };
        format!("C{number} has latency {latency}; at 20s C{number} {call}\n")
    };
    (1..=count).map(client).collect()
}

fn clean(store: &str, steps: &str) -> Run {
    let run = run(&format!("store {store}, latency 2ms\nat 0s C1 acquires for 0s\n{steps}"));
    assert_eq!(run.violations, [], "on {store}");
    run
}

/// When each of a client's calls was granted, or those of all clients but the healer.
fn grants(run: &Run, client: Option<&str>) -> Vec<Duration> {
    let grants = run.history.entries.iter().filter(|entry| {
        let name = entry.client.map(|index| run.history.clients[index].as_str());
        matches!(entry.event, Event::Granted(_))
            && if client.is_some() { name == client } else { name != Some("healer") }
    });
    grants.map(|entry| entry.at).collect()
}

fn assert_drains(store: &str, count: usize, far: usize) {
    let run = clean(store, &crowd(count, far, "acquires for 10ms"));
    let granted = grants(&run, None);
    let each = (granted[count] - Duration::from_secs(20)) / count as u32;
    println!(
        "{count} on {store}, one in {far} far: {each:.2?} and {} requests each",
        run.requests.total() / count as u64
    );
    let told =
        |event: &Event| matches!(event, Event::Granted(it) if it.after_unclean == Some(true));
    assert!(!run.history.entries.iter().any(|entry| told(&entry.event)));
}

#[test]
fn a_crowd_drains_at_any_distance() {
    for store in STORES {
        for far in [1, 2, 20] {
            assert_drains(store, 100, far);
        }
    }
}

#[test]
fn a_crowd_of_a_thousand_drains() {
    assert_drains("redis", 1000, 1);
    assert_drains("s3", 1000, 10);
}

#[test]
fn a_crowd_on_a_slow_link_loses_no_lease() {
    for (store, latency) in STORES.into_iter().flat_map(|it| [(it, "1.5s"), (it, "2.7s")]) {
        for far in [1, 2] {
            clean(store, &crowd(30, far, "acquires for 1s").replace("400ms", latency));
        }
    }
}

#[test]
fn a_crowd_of_mixed_priorities_drains_where_writes_are_limited() {
    let client = |it| format!("at 20s C{it} acquires for 10ms, priority {}\n", it % 4);
    clean("gcs", &(1..=60).map(client).collect::<String>());
}

#[test]
fn a_client_on_a_slow_link_gets_into_a_hot_lock() {
    let worker = |it| format!("at 20s W{it} acquires for 700ms, looping 60s\n");
    for (store, workers) in STORES[..3].iter().flat_map(|it| [(it, 1), (it, 4)]) {
        let workers: String = (0..workers).map(worker).collect();
        clean(store, &format!("{workers}F has latency 2.7s; at 25s F acquires for 1s"));
    }
}

#[test]
fn a_far_holder_outlasts_any_number_of_near_waiters() {
    for (store, latency) in STORES.into_iter().flat_map(|it| [(it, "400ms"), (it, "2.9s")]) {
        let holder = format!("H has latency {latency}; at 10s H acquires for 100s");
        let run = clean(store, &format!("{holder}\n{}", crowd(200, 1000, "acquires for 10ms")));
        let handover = grants(&run, None)[2] - grants(&run, Some("H"))[0];
        assert!((100..120).contains(&handover.as_secs()), "{store}, {latency}: {handover:?}");
    }
}

#[test]
fn the_first_sixteen_waiters_are_served_in_order_of_arrival() {
    let waiter =
        |it| format!("W{it} has latency 400ms; at {}s W{it} acquires for 0s\n", 20 + it * 5);
    for store in &STORES[..3] {
        let waiters: String = (0..16).map(waiter).collect();
        let run = clean(store, &format!("at 10s H acquires for 120s\n{waiters}"));
        assert!((0..16).map(|it| grants(&run, Some(&format!("W{it}")))[0]).is_sorted(), "{store}");
    }
}

#[test]
fn a_far_client_gets_into_a_hot_lock() {
    for (store, job, most) in
        [("redis", "50ms", 2), ("s3, hints", "50ms", 2), ("s3", "50ms", 3), ("gcs", "3s", 30)]
    {
        for workers in 1..=3 {
            let worker = |it| format!("at 20s W{it} acquires for {job}, looping 60s\n");
            let workers: String = (0..workers).map(worker).collect();
            let run = clean(
                store,
                &format!("{workers}F has latency 80ms; at 25s F acquires for 0s, priority 100"),
            );
            let waited = grants(&run, Some("F"))[0] - Duration::from_secs(25);
            assert!(waited.as_secs() < most, "{store}: {waited:?}\n{workers}");
        }
    }
}

#[test]
fn a_far_client_gets_past_workers_that_each_live_for_one_turn() {
    let worker = |it| format!("at {}ms W{it} acquires for 40ms\n", 20_000 + it * 50);
    for store in &STORES[..3] {
        let workers: String = (0..400).map(worker).collect();
        let run = clean(
            store,
            &format!("{workers}F has latency 400ms; at 21s F acquires for 0s, priority 1"),
        );
        assert!(grants(&run, Some("F"))[0].as_secs() < 28, "{store}");
    }
}

#[test]
fn a_far_client_gets_into_a_queue_that_is_always_full() {
    let run = clean(
        "redis",
        &format!(
            "{}F has latency 400ms; at 25s F acquires for 0s",
            crowd(60, 1000, "acquires for 200ms, looping 200s")
        ),
    );
    assert!(grants(&run, Some("F"))[0].as_secs() < 25 + 2 * 30);
}

#[test]
fn a_far_operator_gets_into_a_hot_lock() {
    let run = clean(
        "redis",
        "at 20s W acquires for 10ms, looping 10s; F has latency 200ms; at 21s F deletes",
    );
    assert!(run.duration.as_secs() < 60);
}

#[test]
fn the_judge_sees_a_lost_lease_a_waiter_kept_out_and_a_slow_drain() {
    let judge = |steps: &str, alter: &dyn Fn(&mut Duration, &mut Event)| {
        let mut history = clean("redis", steps).history;
        history.entries.iter_mut().for_each(|entry| alter(&mut entry.at, &mut entry.event));
        properties(&history).contains(&Property::NoStarvation)
    };
    let two = "at 20s A acquires for 40s; at 30s B acquires for 1s";
    assert!(judge(two, &|_, event| {
        if let Event::Ended(_, reason) = event {
            *reason = LostReason::Expired;
        }
    }));
    // B asks 9 s sooner, and so takes that long to reach the record.
    assert!(judge(two, &|at, event| {
        if matches!(event, Event::Called(_)) && at.as_secs() == 30 {
            *at = Duration::from_secs(21);
        }
    }));
    // A lets go half a minute before anyone else gets the lock.
    assert!(judge(two, &|at, event| {
        if matches!(event, Event::LetGo { .. }) && at.as_secs() == 60 {
            *at = Duration::from_secs(31);
        }
    }));
}
