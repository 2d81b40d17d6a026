//! Measures every performance target on servers of its own, and writes `reports/performance.md`.
//!
//! ```text
//! cargo bench -p leasehold-bench --all-features --bench targets
//! ```
//!
//! Name parts after `--` to run only those, and write nothing.

mod heap;
mod report;
mod scale;
mod speed;

use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use leasehold_bench::{Counts, Measurement, Prices, Site, Usage, figure, median, page};
use leasehold_model::check::{Config, Limits};
use leasehold_testkit::Redis;
use tokio::runtime::Runtime;

use crate::heap::Heap;
use crate::report::Report;
use crate::report::Target::AtMost;

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const PARTS: [&str; 5] = ["requests", "speed", "scale", "lockers", "checker"];
const COMMAND: &str = "scripts/reports performance";

fn main() -> Outcome {
    let parts: Vec<String> = env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    if let Some(unknown) = parts.iter().find(|part| !PARTS.contains(&part.as_str())) {
        return Err(format!("there is no part {unknown}; there are {}", PARTS.join(", ")).into());
    }
    let wanted = |part: &str| parts.is_empty() || parts.iter().any(|named| named == part);
    let (machine, began) = (machine(), Instant::now());
    let (mut report, runtime) = (Report::default(), Runtime::new()?);
    let (mut measurements, mut failed) = (Vec::new(), false);
    for part in PARTS.into_iter().filter(|part| wanted(part)) {
        let outcome = match part {
            "requests" => runtime.block_on(requests(&mut report)).and_then(|()| bill(&mut report)),
            "speed" => speed::run(&mut report, &runtime).map(|rows| measurements = rows),
            "scale" => runtime.block_on(scale::one_locker(&mut report)),
            "lockers" => Runtime::new()?.block_on(scale::separate_lockers(&mut report)),
            _ => checker(&mut report),
        };
        if let Err(error) = outcome {
            report.line(format_args!("\n**The rest of this part was not measured:** {error}"));
            failed = true;
        }
    }
    if parts.is_empty() && !cfg!(debug_assertions) {
        write(report, &measurements, &machine, began.elapsed())?;
    }
    if failed { Err("some parts failed".into()) } else { Ok(()) }
}

fn write(report: Report, measurements: &[Measurement], machine: &str, took: Duration) -> Outcome {
    let Report { text, missed, targets } = report;
    let head = format!(
        "# Performance\n\n\
         {} of {targets} measured targets are met. This page and [its plots](performance.html) come from one \
         run of {:.0} s:\n\n```\n{COMMAND}\n```\n\n{machine}\n",
        targets - missed,
        took.as_secs_f64(),
    );
    let reports = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("reports");
    fs::create_dir_all(&reports)?;
    fs::write(reports.join("performance.md"), head + &text)?;
    let notes = [("Method", speed::METHOD), ("Machine", machine)];
    Ok(fs::write(reports.join("performance.html"), page(measurements, &notes))?)
}

fn machine() -> String {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let (cpus, load) = (read("/proc/cpuinfo"), read("/proc/loadavg"));
    let model = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split(": ").nth(1));
    format!(
        "A release build on {} cores ({}, {}), with a load of {} at the start. The servers share \
         those cores, over loopback. No cloud service was measured.",
        thread::available_parallelism().map_or(1, usize::from),
        model.unwrap_or(env::consts::ARCH),
        env::consts::OS,
        load.split_whitespace().next().unwrap_or("unknown size"),
    )
}

async fn requests(report: &mut Report) -> Outcome {
    report.targets(
        "Requests and cost",
        "Requests are counted at the store boundary, on Redis, in a namespace that has been probed, and\n\
         include connecting. The bill is that of `leasehold cost --every 90s --hold 80s --contenders 50\n\
         --try`, at list prices.",
    );
    let redis = Redis::start();
    let counts = Counts::measure(&Site::open(&redis.url()).await?).await?;
    let directory = tempfile::tempdir()?;
    let files = Site::open(&format!("file://{}", directory.path().display())).await?;
    let on_files = Counts::measure(&files).await?;
    for (what, most, made) in [
        ("lock and unlock a name that this `Locker` wrote last", 2.0, counts.remembered),
        ("lock and unlock a known name in a new process", 3.0, counts.known),
        ("lock and unlock a new name", 2.0, counts.next_new),
        ("lock and unlock a new name, as the first that a `Locker` makes", 5.0, counts.new),
        ("lock and unlock a new name, in a run of them, on files", 4.0, on_files.next_new),
        ("renew", 1.0, counts.renewal),
        ("try a held lock", 1.0, counts.failed_try),
    ] {
        let detail = format!("reads: {}, writes: {}", made.reads, made.writes);
        report.judge(&format!("requests to {what}"), AtMost(most), made.total() as f64, &detail);
    }
    Ok(())
}

fn bill(report: &mut Report) -> Outcome {
    let (every, hold) = (Duration::from_secs(90), Duration::from_secs(80));
    let usage = Usage { every, hold, contenders: 50, try_once: true, ..Usage::default() };
    for price in Prices::default().stores.iter().filter(|price| price.scheme == "gs") {
        let bill = usage.bill(price)?;
        let detail =
            format!("reads: {}, writes: {} a round", bill.reads_per_round, bill.writes_per_round);
        let what = "dollars a month on GCS for a lock taken every 90 s";
        report.judge(what, AtMost(3.0), bill.dollars_per_month, &detail);
    }
    Ok(())
}

fn checker(report: &mut Report) -> Outcome {
    let config = Config::named("two-faults")?;
    let mut limits = Limits::default();
    limits.max_states = Some(300_000);
    report.section(
        "The checker",
        &format!(
            "The first states of the configuration `{}`. The rate is the median of three searches. Bytes\n\
             are the peak of the heap in a fourth, divided by its states.",
            config.name()
        ),
        &["threads", "states", "states a second", "bytes a state"],
    );
    for threads in [1, 2] {
        limits.threads = threads;
        let search = || config.run(limits, &mut |_| {});
        let rate = median((0..3).map(|_| search()).map(|run| run.states as f64 / run.seconds));
        let heap = Heap::watch();
        let states = search().states as f64;
        let figures = [states, rate, heap.peak() / states].map(figure);
        report.row(&[&threads.to_string(), &figures[0], &figures[1], &figures[2]]);
    }
    Ok(())
}
