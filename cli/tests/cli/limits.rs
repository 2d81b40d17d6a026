//! What would take unbounded time or memory is refused, with the limit.

use crate::support::Sandbox;

#[test]
fn a_scenario_that_is_too_large_is_refused() {
    let sandbox = Sandbox::new();
    let many_locks: Vec<_> = (0..600).map(|number| format!("at 0s A acquires x{number}")).collect();
    for (scenario, limit) in [
        ("lease 200ms\nA acquires\nat 24h B acquires".to_owned(), "too long to run: it passed"),
        ("poll 1ms, latency 1ms\nA acquires; B acquires\nat 24h A releases".to_owned(), "260 MiB"),
        (many_locks.join("\n"), "too large to draw"),
        (format!("{} acquires", "A".repeat(1001)), "the most is 1000 bytes"),
        (format!("check\n{}", "a tick passes\n".repeat(10_001)), "the most is 10000 lines"),
    ] {
        sandbox.write("scenario", &scenario);
        sandbox.run("race replay scenario").exits(2).complains(limit);
    }
}

#[test]
fn a_day_or_a_thousand_clients_is_not_too_large() {
    let sandbox = Sandbox::new();
    let crowd: Vec<_> = (0..1000).map(|number| format!("C{number} acquires for 10ms")).collect();
    for scenario in [
        "A acquires\nat 24h B acquires",
        "lease 200ms\nA acquires for 1s\nat 24h B acquires for 1s",
        &crowd.join("\n"),
    ] {
        sandbox.write("scenario", &format!("store redis\n{scenario}"));
        sandbox.run("race replay scenario").exits(0).prints("no violations");
    }
}

#[test]
fn a_huge_count_or_time_is_refused() {
    let sandbox = Sandbox::new();
    let prices = [r#"{"name":"a","scheme":"s3","read":1,"write":1}"#; 101].join(",");
    sandbox.write("prices", &format!(r#"{{"stores":[{prices}]}}"#));
    for (arguments, limit) in [
        ("sim --seeds 0..100000001", "100,000,000"),
        ("sim --skew 25h", "24h"),
        ("report --seeds 100000001", "100000000"),
        ("report --duration 7h", "6h"),
        ("bench --duration 25h", "24h"),
        ("torture --duration 7h", "six hours"),
        ("torture --workers 65", "64"),
        ("cost --contenders 100 --poll 1ms", "500000"),
        ("cost --prices prices", "100 stores"),
    ] {
        sandbox.run(arguments).exits(2).complains(limit);
    }
    assert!(!sandbox.path("reports").exists());
}

#[test]
fn a_search_that_reaches_its_limit_says_so() {
    let stopped = Sandbox::new().run("check --clients 4 --faults 3 --max-states 1000").exits(4);
    stopped.complains("limit of 1,000 states; raise --max-states");
}
