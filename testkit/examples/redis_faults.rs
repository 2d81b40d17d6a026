//! Tortures Redis through restarts and failovers, with and without `max_lease`, measures what the option
//! costs, and prints the report. Its one argument is the `leasehold` command.

use std::process::{Child, Command, ExitCode, Stdio};

use leasehold_testkit::{Redis, RedisSentinel, program};
use serde_json::Value;

const TORTURE: &str = "torture --duration 2m --lease 2s";
const BENCH: &str = "bench --workload uncontended --workload many-locks";
const ALONE: &str = "?max_lease=2s";
const REPLICATED: &str = "?max_lease=2s&min_replicas=1";

/// What is done to a lone server, as a shell command in which `cli` reaches it.
const RESTARTS: [(&str, &str); 3] = [
    ("a crash, with no persistence", "cli debug crash-and-recover; sleep 0.2"),
    ("a crash, back to a snapshot", "cli save; sleep 1; cli debug crash-and-recover; sleep 0.2"),
    ("FLUSHALL", "cli flushall"),
];
/// Sentinel takes about ten seconds to turn the old primary into a replica.
const FAILOVER: (&str, &str) =
    ("a Sentinel failover, while the old primary runs on", "cli sentinel failover locks; sleep 15");

fn main() -> ExitCode {
    let Some(leasehold) = std::env::args().nth(1) else {
        eprintln!("usage: redis_faults LEASEHOLD");
        return ExitCode::from(2);
    };
    println!("# Redis through restarts and failovers\n");
    let is_as_promised = torture(&leasehold);
    bench(&leasehold);
    if is_as_promised { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Returns whether every run with the options was clean.
fn torture(leasehold: &str) -> bool {
    let run = |url: String, target: &Redis, fault: &str| {
        let cli = program("main/bin/redis-cli");
        let fault = format!(r#"cli() {{ "$CLI" -p {} "$@" 2>&1; }}; {fault}"#, target.port());
        start(leasehold, TORTURE, |it| {
            it.env("CLI", cli).args(["--store", &url, "--store-fault", &fault])
        })
    };
    let (mut runs, mut servers, mut sentinels) = (Vec::new(), Vec::new(), Vec::new());
    for options in ["", REPLICATED] {
        let (watched, replicas) = RedisSentinel::beside(1);
        runs.push((
            FAILOVER.0,
            options,
            run(watched.url() + options, &watched.sentinel, FAILOVER.1),
        ));
        sentinels.push((watched, replicas));
    }
    for (event, fault) in RESTARTS {
        for options in ["", ALONE] {
            let redis = Redis::with(&["--save", "", "--enable-debug-command", "local"]);
            runs.push((event, options, run(redis.url() + options, &redis, fault)));
            servers.push(redis);
        }
    }
    println!(
        "`leasehold {TORTURE} --store-fault …`, side by side on loopback. Workers are also killed, frozen"
    );
    println!(
        "and given wrong clocks: by up to an hour without the options, and with them by half a second, since Fencing then assumes a bound. Exclusion needs none. The failovers are among three nodes.\n"
    );
    println!("| the store suffers | options | times | grants | violated | fenced updates lost |");
    println!("|---|---|--:|--:|---|--:|");
    let mut is_clean = true;
    for (event, options, child) in runs {
        let report = finish(child);
        let times = list(&report["faults"]).filter(|fault| fault["kind"] == "store").count();
        let violated: Vec<_> =
            list(&report["violations"]).filter_map(|it| it["property"].as_str()).collect();
        is_clean &= options.is_empty() || violated.is_empty();
        let violated = if violated.is_empty() { "nothing".to_owned() } else { violated.join(", ") };
        let (grants, lost) = (&report["grants"], &report["fenced"]["lost"]);
        println!("| {event} | {} | {times} | {grants} | {violated} | {lost} |", quoted(options));
    }
    is_clean
}

fn bench(leasehold: &str) {
    let (alone, primary) = (Redis::start(), Redis::start());
    let synced = Redis::with(&["--appendonly", "yes", "--appendfsync", "always"]);
    let _replicas = [primary.replica(), primary.replica()];
    let stores = [
        ("alone", &alone, ""),
        ("alone", &alone, ALONE),
        ("with two replicas", &primary, REPLICATED),
        ("alone, with `appendfsync always`", &synced, ""),
    ];
    let urls = stores.map(|(_, redis, options)| redis.url() + options);
    let arguments = urls.iter().flat_map(|url| ["--store", url]);
    let report = finish(start(leasehold, BENCH, |it| it.args(arguments)));
    let rows = |name: &'static str| {
        list(&report["workloads"])
            .filter(move |it| it["name"] == name && it["subject"] == "leasehold")
    };
    let number = |row: &Value, field: &str| row[field].as_f64().expect("a number");
    println!(
        "\n## What it costs\n\n`leasehold {BENCH}`, in one run. Each ratio is to the first row.\n"
    );
    println!(
        "| server | options | median time to lock | ratio | rate with 64 locks, as a ratio | requests to lock and unlock |"
    );
    println!("|---|---|--:|--:|--:|--:|");
    let mut first = None;
    for ((server, _, options), (one, many)) in
        stores.iter().zip(rows("uncontended").zip(rows("many-locks")))
    {
        let (wait, rate) = (number(one, "wait_p50_ms"), number(many, "per_second"));
        let (first_wait, first_rate) = *first.get_or_insert((wait, rate));
        println!(
            "| {server} | {} | {:.0} µs | {:.2} | {:.2} | {:.1} |",
            quoted(options),
            wait * 1e3,
            wait / first_wait,
            rate / first_rate,
            number(one, "requests_per_cycle")
        );
    }
    println!(
        "\nWith `min_replicas`, a request that writes is three round trips: the write, `WAIT`, and a look at the epoch."
    );
}

fn start(leasehold: &str, words: &str, more: impl FnOnce(&mut Command) -> &mut Command) -> Child {
    let mut command = Command::new(leasehold);
    more(command.args(words.split(' ')).arg("--json"))
        .stdout(Stdio::piped())
        .spawn()
        .expect("leasehold runs")
}

fn finish(child: Child) -> Value {
    let output = child.wait_with_output().expect("leasehold ends");
    let report: Value = serde_json::from_slice(&output.stdout).expect("leasehold prints JSON");
    assert!(report["error"].is_null(), "{report}");
    report
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn quoted(options: &str) -> String {
    options.strip_prefix('?').map_or("none".to_owned(), |options| format!("`{options}`"))
}
