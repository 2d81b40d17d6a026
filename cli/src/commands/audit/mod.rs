//! `leasehold audit`.

#[cfg(unix)]
mod unix;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use crate::args;
use crate::exit::Outcome;
use crate::output::Output;

const FAULTS: [&str; 9] = [
    "kill",
    "pause",
    "delayed-request",
    "delayed-reply",
    "lost-request",
    "lost-reply",
    "partition",
    "skew",
    "restart",
];

/// Test any real lock, in any language, with crashes, pauses and network faults
///
/// COMMAND is a worker: a small program of yours that takes and releases your lock when asked. It
/// must connect to the addresses in LOCK_SERVERS, and use the lock LOCK_NAME with a lease (TTL) of
/// LOCK_LEASE seconds. The audit runs many trials, each with one fault.
///
/// The worker prints `ready`, and then answers each line that it reads with one line: `acquire`
/// with `acquired [TOKEN]` or `busy`, `check` with `held [SECONDS]` or `lost`, and `release` with
/// `released`. It may answer `error TEXT` to any.
///
/// Exits 0 if nothing is found, 1 on a finding, and 3 if the worker fails even without faults.
#[derive(Debug, clap::Args)]
#[cfg_attr(not(unix), allow(dead_code))]
#[command(after_help = "Examples:
  leasehold audit --server 127.0.0.1:6379 -- python3 worker.py
  leasehold audit --server 127.0.0.1:6379 --replay finding.json -- python3 worker.py")]
pub(crate) struct Args {
    /// The worker and its arguments
    #[arg(value_name = "COMMAND", required = true, last = true)]
    command: Vec<OsString>,
    /// A server that the lock uses, which each worker reaches through a proxy; can be repeated
    #[arg(long, value_name = "HOST:PORT", required = true, value_delimiter = ',', value_parser = args::server)]
    server: Vec<String>,
    /// The lease that workers are to use, from 100ms to 1m. A trial lasts a few leases
    /// [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    lease: Option<Duration>,
    /// Try only these faults
    #[arg(long, value_name = "FAULT,...", value_delimiter = ',', value_parser = FAULTS, ignore_case = true)]
    only: Vec<String>,
    /// Leave these faults out
    #[arg(long, value_name = "FAULT,...", value_delimiter = ',', value_parser = FAULTS, ignore_case = true)]
    #[arg(hide_possible_values = true)]
    skip: Vec<String>,
    /// A shell command that restarts the server, and returns once it is up, for the fault `restart`
    #[arg(long, value_name = "COMMAND")]
    restart_with: Option<String>,
    /// Exit 0 if the only findings are known limits of leases and not bugs, such as a paused holder
    /// that cannot be told that it has lost the lock
    #[arg(long)]
    allow_limits: bool,
    /// Show the first bytes of each request that a fault strikes. They may hold secrets
    #[arg(long)]
    show_bytes: bool,
    /// How many trials run at once, with three workers each
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u8).range(1..=32))]
    jobs: u8,
    /// How long a worker may take to start or to answer when there is no fault
    #[arg(long, value_name = "DURATION", value_parser = args::duration_up_to::<1>, default_value = "20s")]
    worker_timeout: Duration,
    /// Save the trials that found something, for --replay
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Run only the trials in this file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["only", "skip"])]
    replay: Option<PathBuf>,
    /// Draw the first finding as a self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

#[cfg(not(unix))]
pub(crate) fn run(_: &Args, _: Output) -> Outcome {
    Err(crate::exit::Failure::usage("audit freezes processes with signals, so it needs Unix"))
}

#[cfg(unix)]
pub(crate) fn run(args: &Args, out: Output) -> Outcome {
    crate::runtime::block_on(unix::run(args, out))
}
