//! `leasehold sim`.

use std::fmt::Write;
use std::num::NonZero;
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use indicatif::HumanCount;
use leasehold_sim::{Coverage, FaultKind, Property, Summary, Workload};
use serde_json::{Map, Value, json};

use crate::exit::{Exit, Failure, Outcome};
use crate::output::{self, BAD, BOLD, GOOD, Output, WARN};
use crate::{args, files, progress};

/// Seeds run in batches that double from this size, so that where a run stops does not depend on
/// its threads.
const FIRST_BATCH: u64 = 8;
const LARGEST_BATCH: u64 = 1 << 16;
/// Weeks of work for one core.
pub(super) const MOST_SEEDS: u64 = 100_000_000;
/// Each failure is kept for the result, so even `--keep-going` stops soon after this many.
const MOST_FAILURES: usize = 100_000;
const LEASES: RangeInclusive<Duration> = Duration::from_millis(200)..=Duration::from_secs(600);

/// Simulate many clients under random crashes, pauses, clock errors and network faults
///
/// A seed picks the store, the settings, the calls and the faults, apart from what the options fix.
/// A failing seed is cut down to a short scenario and drawn. Exits 1 on a violation.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  leasehold sim --seeds 0..10000
  leasehold sim --clients 3 --lease 10s --only pause,lost-reply
  leasehold sim --max-drift 1% --drift 20% --save drift.txt")]
pub(crate) struct Args {
    /// Run this one seed
    #[arg(long, value_name = "N", conflicts_with = "seeds", value_parser = clap::value_parser!(u64).range(..u64::MAX))]
    seed: Option<u64>,
    /// Run the seeds from A up to, but not including, B; at most 100 million
    #[arg(long, value_name = "A..B", default_value = "0..1000", value_parser = seed_range)]
    seeds: Range<u64>,
    /// How many threads run seeds [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Go on until 100,000 seeds have failed, instead of stopping soon after the first
    #[arg(long)]
    keep_going: bool,
    /// Exit 1 if a fault, call or rare path is never reached
    #[arg(long)]
    require_coverage: bool,
    /// Save a violation as a scenario for `leasehold race replay`
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Draw a violation as a self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Instead of what the seed would pick")]
    fixed: Fixed,
}

#[derive(Debug, clap::Args)]
struct Fixed {
    /// How many clients, from 1 to 200
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=200))]
    clients: Option<u8>,
    /// The clients' lease, from 200ms to 10m
    #[arg(long, value_name = "DURATION", value_parser = lease)]
    lease: Option<Duration>,
    /// The skew that every claim declares
    #[arg(long, value_name = "DURATION", value_parser = args::duration_up_to::<24>)]
    max_skew: Option<Duration>,
    /// The drift that clients allow for
    #[arg(long, value_name = "PERCENT", value_parser = args::percentage)]
    max_drift: Option<f64>,
    /// How far wall clocks really differ
    #[arg(long, value_name = "DURATION", value_parser = args::duration_up_to::<24>)]
    skew: Option<Duration>,
    /// How much clock rates really differ
    #[arg(long, value_name = "PERCENT", value_parser = args::percentage)]
    drift: Option<f64>,
    /// Calls have different priorities in every seed
    #[arg(long)]
    priorities: bool,
    /// Calls preempt in every seed
    #[arg(long)]
    preempt: bool,
    /// Inject these faults and no others: crash, pause, suspend, drift, skew, partition, outage,
    /// throttle, lost-request, delayed-request, late-request, lost-reply, delayed-reply, cancel, damage
    #[arg(long, value_name = "FAULT,...", value_delimiter = ',')]
    only: Option<Vec<FaultKind>>,
}

pub(super) fn run(args: &Args, out: Output) -> Outcome {
    files::check_writable([&args.save, &args.html])?;
    let (workload, started) = (args.fixed.workload(), Instant::now());
    let summary = sweep(args, &workload)?;
    let seconds = started.elapsed().as_secs_f64();
    let missed = summary.coverage.missed();
    let failures = summary.failures.iter().flat_map(|failure| {
        failure.violations.iter().map(|violation| {
            json!({
                "seed": failure.seed, "property": violation.property,
                "at_seconds": violation.at.as_secs_f64(), "detail": violation.detail,
            })
        })
    });
    let mut result = json!({
        "seeds": summary.seeds, "requests": summary.requests, "leases": summary.leases,
        "violations": summary.failures.len(), "failures": failures.collect::<Vec<_>>(),
        "seconds": seconds, "digest": format!("{:016x}", summary.digest), "missed": missed,
    });
    for (heading, counts) in sections(&summary.coverage) {
        let counts = counts.into_iter().map(|(name, count)| (name.to_owned(), count.into()));
        result["coverage"][heading] = Value::Object(counts.collect::<Map<_, _>>());
    }
    out.line(table(&summary.coverage))?;
    let gravest = summary.failures.iter().min_by_key(|failure| failure.violations[0].property);
    let saved =
        gravest.map(|it| explain(args, &workload, (it.seed, it.violations[0].property), out));
    if let Some(Ok(shrunk)) = &saved {
        result["shrunk"] = shrunk.clone();
    }
    out.result(&result, verdict(&summary, seconds))?;
    saved.transpose()?;
    if args.require_coverage && !missed.is_empty() && gravest.is_none() {
        let message = format!(
            "never reached: {}; run more seeds, or leave more for them to pick",
            missed.join(", ")
        );
        return Err(Failure::new(Exit::VIOLATED, message));
    }
    Ok(if gravest.is_some() { Exit::VIOLATED } else { Exit::DONE })
}

fn sweep(args: &Args, workload: &Workload) -> Outcome<Summary> {
    let Range { mut start, end } = args.seed.map_or(args.seeds.clone(), |seed| seed..seed + 1);
    let threads = args.threads.and_then(|threads| NonZero::new(threads.into()));
    let threads = threads.or(std::thread::available_parallelism().ok());
    let (bar, mut summary) = (progress::bar(end - start), Summary::default());
    let enough_failures = if args.keep_going { MOST_FAILURES } else { 1 };
    while start < end && summary.failures.len() < enough_failures {
        let size = summary.seeds.clamp(FIRST_BATCH, LARGEST_BATCH);
        let batch = start..end.min(start.saturating_add(size));
        start = batch.end;
        let swept = workload.sweep(batch, threads.unwrap_or(NonZero::<usize>::MIN), || bar.inc(1));
        summary.add(swept.map_err(Failure::usage)?);
    }
    Ok(summary)
}

/// Shrinks a failing seed, draws it and saves it.
fn explain(
    args: &Args,
    workload: &Workload,
    (seed, property): (u64, Property),
    out: Output,
) -> Outcome<Value> {
    let spinner = progress::spinner().with_message(format!("shrinking seed {seed}"));
    let whole = workload.scenario(seed);
    let short = whole.shrink(property);
    let timeline = short.run().map_err(Failure::usage)?.timeline(&format!("Seed {seed}"));
    drop(spinner);
    let command = format!("leasehold sim --seed {seed}{}", args.fixed.as_options());
    out.line(timeline.to_text(output::width()))?;
    let (from, to) = (whole.steps(), short.steps());
    out.line(format_args!("{BOLD}The scenario, cut from {from} steps to {to}{BOLD:#}\n{short}"))?;
    out.line(format_args!("{BOLD}To replay it{BOLD:#}\n{command}\n"))?;
    files::save(args.save.as_deref(), || format!("# Violates {property}: {command}\n{short}"))?;
    files::save(args.html.as_deref(), || timeline.to_html())?;
    Ok(json!({"seed": seed, "command": command, "scenario": short.to_string()}))
}

fn verdict(summary: &Summary, seconds: f64) -> String {
    let verdict = match summary.failures.len() {
        0 => format!("{GOOD}no violations{GOOD:#}"),
        failed => format!("{BAD}violated{BAD:#} by {failed}"),
    };
    let (seeds, requests) = (HumanCount(summary.seeds), HumanCount(summary.requests));
    let (plural, digest) = (if summary.seeds == 1 { "" } else { "s" }, summary.digest);
    format!(
        "{verdict} in {seeds} seed{plural}: {requests} requests, {seconds:.1} s, digest {digest:016x}"
    )
}

fn sections(coverage: &Coverage) -> [(&'static str, Vec<(&'static str, u64)>); 3] {
    [("faults", coverage.faults()), ("calls", coverage.calls()), ("paths", coverage.paths())]
}

/// The sections side by side.
fn table(coverage: &Coverage) -> String {
    let columns = sections(coverage).map(|(heading, counts)| {
        let width = counts.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        let rows = counts.into_iter().map(|(name, count)| {
            let style = if count == 0 { WARN } else { anstyle::Style::new() };
            format!("{name:width$} {style}{:>10}{style:#}", HumanCount(count).to_string())
        });
        let heading = format!("{BOLD}{heading:0$}{BOLD:#}", width + 11);
        (width + 11, [heading].into_iter().chain(rows).collect::<Vec<_>>())
    });
    let mut table = String::new();
    for row in 0..columns.iter().map(|(_, rows)| rows.len()).max().unwrap_or(0) {
        let cells = columns
            .iter()
            .map(|(width, rows)| rows.get(row).cloned().unwrap_or(" ".repeat(*width)));
        let _ = writeln!(table, "{}", cells.collect::<Vec<_>>().join("   "));
    }
    table
}

impl Fixed {
    fn workload(&self) -> Workload {
        let mut workload = Workload::default();
        (workload.clients, workload.lease) = (self.clients.map(usize::from), self.lease);
        (workload.max_skew, workload.skew) = (self.max_skew, self.skew);
        (workload.max_drift, workload.drift) = (self.max_drift, self.drift);
        (workload.priorities, workload.preempt) = (self.priorities, self.preempt);
        workload.only.clone_from(&self.only);
        workload
    }

    /// As they would be typed, each after a space.
    fn as_options(&self) -> String {
        let time = |time: Duration| format!(" {}s", time.as_secs_f64());
        let percent = |fraction: f64| format!(" {}%", (fraction * 1e6).round() / 1e4);
        let names =
            |kinds: &Vec<FaultKind>| kinds.iter().map(|kind| kind.name()).collect::<Vec<_>>();
        let options = [
            ("clients", self.clients.map(|count| format!(" {count}"))),
            ("lease", self.lease.map(time)),
            ("max-skew", self.max_skew.map(time)),
            ("max-drift", self.max_drift.map(percent)),
            ("skew", self.skew.map(time)),
            ("drift", self.drift.map(percent)),
            ("priorities", self.priorities.then(String::new)),
            ("preempt", self.preempt.then(String::new)),
            ("only", self.only.as_ref().map(|kinds| format!(" {}", names(kinds).join(",")))),
        ];
        options
            .into_iter()
            .filter_map(|(name, value)| Some(format!(" --{name}{}", value?)))
            .collect()
    }
}

fn seed_range(text: &str) -> Result<Range<u64>, String> {
    let ends = text.split_once("..");
    let range =
        ends.and_then(|(from, to)| Some(from.trim().parse().ok()?..to.trim().parse().ok()?));
    match range.filter(|range: &Range<u64>| !range.is_empty()) {
        Some(range) if range.end - range.start <= MOST_SEEDS => Ok(range),
        Some(_) => Err(format!("the most is {} seeds in one run", HumanCount(MOST_SEEDS))),
        None => Err("expected a range with at least one seed, such as 0..1000".into()),
    }
}

fn lease(text: &str) -> Result<Duration, String> {
    let lease = Some(args::duration(text)?).filter(|lease| LEASES.contains(lease));
    lease.ok_or_else(|| "the simulator takes leases from 200ms to 10m".into())
}
