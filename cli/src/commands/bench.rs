//! `leasehold bench`: latency, throughput, requests and dollars, store by store.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use leasehold_bench::{Error, Measurement, Plan, Site, Subject, Workload, page, wait_range};
use serde_json::json;
use tokio::runtime::Runtime;

use super::cost::{PriceList, dollars};
use crate::exit::{Exit, Failure, Outcome};
use crate::output::{BOLD, DIM, Output, Safe, WARN};
use crate::platform::Interrupts;
use crate::table::table;
use crate::{args, files, progress, scratch};

/// The width of a histogram in the terminal.
const BINS: usize = 20;

/// Measure locks on one or more stores, side by side
///
/// Each workload also runs as a baseline of two bare conditional writes, which no lock of this
/// design can beat. All keys go under a random prefix, and are deleted afterwards.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A store to measure; repeat it to compare several [default: a temporary directory]
    #[arg(long = "store", value_name = "URL", env = "LEASEHOLD_STORE", hide_env_values = true)]
    stores: Vec<String>,

    /// Run only these workloads [default: all but crowd]
    #[arg(long = "workload", value_name = "NAME", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = workloads())]
    workloads: Vec<Workload>,

    /// How long to run each workload and each baseline, up to 24h
    #[arg(long, default_value = "3s", value_parser = args::duration_up_to::<24>)]
    duration: Duration,

    /// Split that time into this many interleaved rounds, and report their medians
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..=100))]
    rounds: u32,

    /// The most to spend on the rounds of a store that charges for requests. They are cut short to
    /// stay within this
    #[arg(long, value_name = "DOLLARS", default_value = "1", value_parser = amount)]
    max_cost: f64,

    /// Also write a page with plots
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    #[command(flatten)]
    prices: PriceList,
}

fn workloads() -> impl TypedValueParser<Value = Workload> {
    let values = Workload::ALL.map(|each| PossibleValue::new(each.name()).help(each.summary()));
    PossibleValuesParser::new(values).try_map(|name| {
        let named = Workload::ALL.into_iter().find(|each| each.name().eq_ignore_ascii_case(&name));
        named.ok_or("there is no such workload")
    })
}

fn amount(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse::<f64>().ok();
    amount
        .filter(|amount| amount.is_normal() && *amount > 0.0)
        .ok_or("expected dollars, such as 0.50")
}

pub(super) fn run(args: &Args, out: Output) -> Outcome {
    if args.duration.is_zero() {
        return Err(Failure::usage("--duration must be above zero"));
    }
    let chosen = |each: &Workload| {
        (args.workloads.is_empty() && each.is_usual()) || args.workloads.contains(each)
    };
    let plan = Plan {
        workloads: Workload::ALL.into_iter().filter(chosen).collect(),
        duration: args.duration,
        rounds: args.rounds,
        prices: args.prices.load()?,
        max_cost: args.max_cost,
    };
    files::check_writable([&args.html])?;
    let runtime = Runtime::new()?;
    let (sites, _scratch) = runtime.block_on(open(&args.stores))?;
    warn(&plan, &sites, out);
    let measurements = measure(&runtime, &plan, &sites, out)?;
    let (workloads, baselines): (Vec<_>, Vec<_>) =
        measurements.iter().partition(|row| row.subject == Subject::Leasehold);
    out.result(&json!({"workloads": workloads, "baselines": baselines}), text(&measurements))?;
    files::save(args.html.as_deref(), || {
        let (rounds, time) = (plan.rounds, plan.duration / plan.rounds);
        let method = format!("Medians of interleaved rounds: {rounds} of {time:.1?} each.");
        page(&measurements, &[("Method", &method)])
    })?;
    Ok(Exit::DONE)
}

async fn open(urls: &[String]) -> Outcome<(Vec<Site>, Option<tempfile::TempDir>)> {
    // An empty LEASEHOLD_STORE is as good as none.
    if urls.iter().all(|url| url.trim().is_empty()) {
        let (url, scratch) = scratch::store("bench")?;
        let mut site = Site::open(&url).await?;
        site.label = "temporary files".to_owned();
        return Ok((vec![site], Some(scratch)));
    }
    let mut sites = Vec::new();
    for url in urls {
        sites.push(Site::open(url).await?);
    }
    Ok((sites, None))
}

fn warn(plan: &Plan, sites: &[Site], out: Output) {
    if cfg!(debug_assertions) {
        out.warn("this debug build is many times slower");
    }
    for site in sites {
        if let Some((price, estimate)) = plan.prices.of(site).zip(plan.estimate(site)) {
            out.note(format_args!(
                "{WARN}cost:{WARN:#} this run on {} should cost about {} at the prices of {}; \
                 its rounds stop at {} (--max-cost)",
                Safe(&site.label),
                dollars(estimate),
                Safe(&price.name),
                dollars(plan.max_cost),
            ));
        }
    }
}

fn measure(
    runtime: &Runtime,
    plan: &Plan,
    sites: &[Site],
    out: Output,
) -> Outcome<Vec<Measurement>> {
    let mut interrupts = runtime.block_on(async { Interrupts::catch() })?;
    let bar = progress::bar(sites.iter().map(|site| plan.steps(site)).sum());
    let mut measurements = Vec::new();
    for site in sites {
        let label = Safe(&site.label);
        let running = plan.run(site, |workload, subject| {
            bar.inc(1);
            bar.set_message(format!("{label}: {}, {}", workload.name(), subject.name()));
        });
        // The clients' tasks end with their runtime, so none of them writes behind the cleanup.
        let measured = Runtime::new()?.block_on(unless_interrupted(running, &mut interrupts));
        bar.set_message(format!("{label}: cleaning up"));
        // A store that was never written to has nothing to clean, and may not be there at all.
        if site.requests().writes > 0
            && let Err(failure) =
                runtime.block_on(unless_interrupted(site.clean(), &mut interrupts))
        {
            let left = format!("keys are left at {}: {}", site.place(), failure.message);
            bar.suspend(|| out.warn(left));
        }
        if let Some(price) = plan.prices.of(site) {
            let spent = dollars(price.dollars(site.requests()));
            bar.suspend(|| out.note(format_args!("the requests to {label} came to {spent}")));
        }
        let measured = measured?;
        if measured.iter().any(|row| !row.risks.is_empty()) {
            let risk = "can lose a lock as it is set up, and may be slower once it is safe";
            bar.suspend(|| out.warn(format_args!("{label} {risk}; see leasehold doctor")));
        }
        measurements.extend(measured);
    }
    Ok(measurements)
}

async fn unless_interrupted<T>(
    work: impl Future<Output = Result<T, Error>>,
    interrupts: &mut Interrupts,
) -> Outcome<T> {
    tokio::select! {
        result = work => Ok(result?),
        exit = interrupts.next() => Err(Failure::interrupted(exit)),
    }
}

fn text(measurements: &[Measurement]) -> String {
    let sections = Workload::ALL.into_iter().filter_map(|workload| {
        let rows: Vec<_> = measurements.iter().filter(|row| row.name == workload).collect();
        let (from, to) = (!rows.is_empty()).then(|| wait_range(rows.iter().copied()))?;
        let waits = format!("{from} to {to} ms");
        let headings = ["store", "lock"].into_iter().chain(Measurement::COLUMNS).chain([&*waits]);
        let cells = rows.iter().map(|row| {
            let names = [Safe(&row.marked_store()).to_string(), row.subject.name().to_owned()];
            let histogram = sparkline(&row.waits().shares(from, to, BINS));
            names.into_iter().chain(row.cells()).chain([histogram]).collect()
        });
        let (name, summary) = (workload.name(), workload.summary());
        Some(format!("{BOLD}{name}{BOLD:#} {DIM}({summary}){DIM:#}\n{}", table(headings, cells, 2)))
    });
    sections.collect::<Vec<_>>().join("\n\n")
}

fn sparkline(shares: &[f64]) -> String {
    const BARS: [char; 9] = ['·', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let tallest = shares.iter().copied().fold(0.0, f64::max);
    shares.iter().map(|share| BARS[(share / tallest * 8.0).ceil() as usize]).collect()
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(_) => Self::usage(error),
            Error::Failed(_) => Self::system(error),
        }
    }
}
