//! `leasehold cost`: the monthly bill of a workload on each priced store.

use std::path::PathBuf;
use std::time::Duration;

use leasehold_bench::{Bill, Prices, Usage, figure};
use serde::Serialize;
use serde_json::json;

use crate::exit::{Exit, Failure, Outcome};
use crate::output::{DIM, Output, Safe};
use crate::table::table;
use crate::{args, files, progress};

const DEFAULT_LEASE: Duration = Duration::from_secs(30);

/// Estimate the monthly bill of a workload on each store that charges for requests
///
/// The workload is a series of rounds. In each, a new process takes the lock and holds it, while
/// any contenders ask for it too. The real client does this in the simulator, and its requests are
/// counted. No store is contacted.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// How often the lock is taken
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = args::duration)]
    every: Duration,

    /// How long it is held [default: 1s, or half of --every if that is less]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    hold: Option<Duration>,

    /// How many other processes come while it is held, wait for it, and release it at once
    #[arg(long, value_name = "N", default_value_t = 0)]
    contenders: u32,

    /// The contenders try once instead of waiting
    #[arg(long = "try")]
    try_once: bool,

    /// Price a leader election: one process holds the lock all month, and the contenders wait all
    /// month. A round is then one lease
    #[arg(long, conflicts_with_all = ["every", "hold", "try_once"])]
    leader: bool,

    /// How many locks are used in this way
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    locks: u32,

    /// The TTL: how long the lock stays taken without a renewal [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    lease: Option<Duration>,

    /// How often holders and waiters renew their leases [default: a third of the lease]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    renew_every: Option<Duration>,

    /// How often a waiter checks the lock [default: depends on the store]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    poll: Option<Duration>,

    #[command(flatten)]
    prices: PriceList,
}

#[derive(Debug, clap::Args)]
pub(super) struct PriceList {
    /// Use the prices in this JSON file instead of the built-in list prices
    #[arg(long, value_name = "FILE")]
    prices: Option<PathBuf>,
}

#[derive(Serialize)]
struct Row<'a> {
    store: &'a str,
    #[serde(flatten)]
    bill: Option<&'a Bill>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl PriceList {
    pub(super) fn load(&self) -> Outcome<Prices> {
        let Some(path) = &self.prices else { return Ok(Prices::default()) };
        Prices::parse(&files::read(path)?).map_err(|why| {
            Failure::usage(format_args!("cannot use the prices in {}: {why}", path.display()))
        })
    }
}

pub(super) fn run(args: &Args, out: Output) -> Outcome {
    let Args { contenders, try_once, leader, locks, lease, renew_every, poll, .. } = *args;
    let every = if leader { lease.unwrap_or(DEFAULT_LEASE) } else { args.every };
    let usual_hold = if leader { every } else { Usage::default().hold.min(every / 2) };
    let hold = args.hold.unwrap_or(usual_hold);
    let usage =
        Usage { every, hold, contenders, try_once, leader, locks, lease, renew_every, poll };
    let prices = args.prices.load()?;
    let bar = progress::bar(prices.stores.len() as u64);
    let mut bills: Vec<_> =
        bar.wrap_iter(prices.stores.iter()).map(|price| usage.bill(price)).collect();
    drop(bar);
    // Settings that only some stores refuse still have a bill on the others.
    if bills.iter().all(Result::is_err) {
        bills.swap_remove(0)?;
    }
    let rows = prices.stores.iter().zip(&bills).map(|(price, bill)| Row {
        store: &price.name,
        bill: bill.as_ref().ok(),
        error: bill.as_ref().err().map(ToString::to_string),
    });
    let rows: Vec<_> = rows.collect();
    out.result(&json!({"stores": rows, "note": prices.note}), text(&rows, every, &prices.note))?;
    Ok(Exit::DONE)
}

fn text(rows: &[Row<'_>], every: Duration, note: &str) -> String {
    let cells = rows.iter().filter_map(|row| {
        let Bill { reads_per_round, writes_per_round, dollars_per_month, .. } = *row.bill?;
        let store = Safe(row.store).to_string();
        Some(vec![
            store,
            figure(reads_per_round),
            figure(writes_per_round),
            dollars(dollars_per_month),
        ])
    });
    let mut lines = vec![table(["store", "reads a round", "writes a round", "30 days"], cells, 1)];
    for Row { store, bill, error } in rows {
        let overrun =
            bill.filter(|bill| bill.seconds_per_round > every.as_secs_f64()).map(|bill| {
                let seconds = figure(bill.seconds_per_round);
                format!("a round takes {seconds} s, so this is the bill for rounds without a break")
            });
        lines.extend(
            error.clone().or(overrun).map(|why| format!("{}: {}", Safe(store), Safe(&why))),
        );
    }
    lines.push(format!("\n{DIM}Requests only. {}{DIM:#}", Safe(note)));
    lines.join("\n")
}

/// Cents, or as many more digits as a small sum needs.
pub(super) fn dollars(sum: f64) -> String {
    if sum >= 0.01 { format!("${sum:.2}") } else { format!("${}", figure(sum)) }
}
