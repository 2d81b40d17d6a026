//! `leasehold bench` and `leasehold cost`.

use rustix::process::Signal;

use crate::support::Sandbox;

fn records(sandbox: &Sandbox) -> usize {
    let files = std::fs::read_dir(sandbox.store_dir()).into_iter().flatten().flatten();
    files.filter(|file| file.file_name().to_string_lossy().starts_with("bench-")).count()
}

#[test]
fn bench_sets_stores_side_by_side_and_cleans_up() {
    let sandbox = Sandbox::new();
    let stores = format!("--store memory:// --store {}", sandbox.store);
    let bench = format!("bench {stores} --duration 1ms --rounds 1 --html page.html --json");
    let json = sandbox.run(&bench).exits(0).json();
    let workloads = json["workloads"].as_array().unwrap();
    let names: Vec<_> = workloads.iter().map(|row| row["name"].as_str().unwrap()).collect();
    let each =
        ["uncontended", "many-locks", "contended", "new-names", "ephemeral-names", "handover"];
    assert_eq!(names, each.repeat(2));
    for row in workloads {
        let number = |field: &str| row[field].as_f64().unwrap();
        assert!(number("per_second") > 0.0 && number("requests_per_cycle") > 0.0, "{row}");
        assert!(number("wait_p50_ms") <= number("wait_p99_ms"), "{row}");
    }
    assert_eq!(workloads[each.len()]["store"], sandbox.store);
    assert_eq!(workloads[0]["risks"], serde_json::json!([]));
    assert_eq!(json["baselines"][0]["subject"], "bare-writes");
    assert!(sandbox.read("page.html").contains("histogram of waits"));
    assert_eq!(records(&sandbox), 0);
}

#[test]
fn bench_says_the_cost_first_and_cleans_up_when_interrupted() {
    let sandbox = Sandbox::new();
    sandbox.write("prices", r#"{"stores":[{"name":"disk","scheme":"file","read":0,"write":1}]}"#);
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let bench = sandbox.start("bench --workload Uncontended --duration 1h --prices prices");
        leasehold_testkit::wait_until("the run has begun", || records(&sandbox) > 1);
        bench.signal(signal);
        bench.finish().exits(code).complains("should cost about $0.36 at the prices of disk");
        assert_eq!(records(&sandbox), 0);
    }
}

#[test]
fn bench_leaves_nothing_when_interrupted_with_many_writes_on_their_way() {
    let sandbox = Sandbox::new();
    for begun in [2, 4, 8, 16, 32] {
        let bench = sandbox.start("bench --workload many-locks --duration 1h");
        leasehold_testkit::wait_until("the run has begun", || records(&sandbox) >= begun);
        bench.signal(Signal::INT);
        bench.finish().exits(130);
        assert_eq!(records(&sandbox), 0);
    }
}

#[cfg(feature = "redis")]
#[test]
fn bench_marks_a_store_that_is_at_risk() {
    let redis = leasehold_testkit::Redis::start();
    let bench = format!("bench --store {} --workload uncontended --duration 1ms", redis.url());
    Sandbox::new()
        .run(&bench)
        .exits(0)
        .prints("(at risk: persistence)")
        .complains("see leasehold doctor");
}

#[test]
fn bench_takes_an_empty_store_for_none() {
    let sandbox = Sandbox::new();
    let bench = "leasehold bench --workload uncontended --duration 1ms --rounds 1";
    let script = format!("mkdir '?%41'; LEASEHOLD_STORE= TMPDIR='?%41' {bench}");
    sandbox.script(&script).exits(0).prints("temporary files");
    assert_eq!(std::fs::read_dir(sandbox.path("?%41")).unwrap().count(), 0);
}

#[test]
fn cost_follows_the_workload_and_the_prices() {
    let sandbox = Sandbox::new();
    sandbox.write("prices", r#"{"stores":[{"name":"a","scheme":"s3","read":1e6,"write":2e6}]}"#);
    let bill = |options| {
        let json = sandbox.run(&format!("cost --prices prices --json {options}")).exits(0).json();
        json["stores"][0]["dollars_per_month"].as_f64().unwrap()
    };
    assert_eq!(bill("--every 1d --hold 1s"), 30.0 * (1.0 + 2.0 * 2.0));
    assert_eq!(bill("--every 1d --hold 5s --contenders 3 --try"), 30.0 * (4.0 + 2.0 * 2.0));
    assert!(bill("--every 1d --hold 5s --contenders 3") > 30.0 * (4.0 + 8.0 * 2.0));
    assert_eq!(bill("--every 1d --hold 1s --locks 200"), 200.0 * 30.0 * (1.0 + 2.0 * 2.0));
    let renewals = 30.0 * 86_400.0 / 10.0;
    assert!((bill("--leader") / (renewals * 2.0) - 1.0).abs() < 0.05);
    assert!(bill("--leader --contenders 2") > renewals * (3.0 * 2.0 + 2.0 * 9.0));
}

#[test]
fn what_cannot_be_measured_is_refused_with_its_cause() {
    let sandbox = Sandbox::new();
    for (arguments, cause) in [
        ("bench --duration 0", "--duration"),
        ("bench --store nowhere://", "unknown kind of store"),
        ("cost --every 10s --hold 1m", "cannot be taken every 10s"),
        ("cost --every 1y --hold 300d", "too much to simulate"),
        ("cost --contenders 5000", "at most 100"),
        ("cost --lease 1ms", "a lease must be"),
        ("cost --prices missing", "missing"),
    ] {
        let stderr = sandbox.run(arguments).exits(2).stderr;
        assert!(stderr.contains(cause), "{arguments}: {stderr}");
    }
    let stdout = sandbox.run("cost --lease 3s").exits(0).stdout;
    assert!(stdout.contains("use a lease of at least 6s") && stdout.contains('$'), "{stdout}");
}
