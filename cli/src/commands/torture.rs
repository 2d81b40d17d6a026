//! `leasehold torture`.

use std::path::PathBuf;
use std::time::Duration;

use crate::args;
use crate::exit::Outcome;
use crate::output::Output;

/// Test a store's locks with real processes that are killed, frozen or clock-skewed
///
/// The processes compete for locks, and their history is then checked against the guarantees. They
/// also update a shared set under the lock, and some are paused past their lease in the middle of
/// an update. The report says how many updates are lost that way, with and without fencing tokens.
///
/// The run uses a key prefix of its own, and removes it afterwards. It exits 1 if a guarantee was
/// violated.
#[derive(Debug, clap::Args)]
#[cfg_attr(not(unix), allow(dead_code))]
pub(crate) struct Args {
    /// The store to test [default: a temporary directory]
    #[arg(long, value_name = "URL", env = "LEASEHOLD_STORE", hide_env_values = true)]
    store: Option<String>,
    /// How long to run
    #[arg(long, value_parser = args::duration, default_value = "30s")]
    duration: Duration,
    /// How many processes to run at a time
    #[arg(long, value_name = "N", default_value_t = 6)]
    workers: usize,
    /// The processes' lease (TTL), which also sets how often faults happen
    /// [default: 1s to 18s, depending on the store]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    lease: Option<Duration>,
    /// The same seed chooses the same faults, though their timing may differ [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// A shell command that restarts the store or fails it over, run every few leases
    #[arg(long, value_name = "COMMAND")]
    store_fault: Option<String>,
    /// A server in the store's URL, to reach through a proxy that delays and loses messages; can be
    /// repeated
    #[arg(long, value_name = "HOST:PORT", value_parser = args::server)]
    server: Vec<String>,
    /// Also draw waits and faults over time, as a self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Be one of the processes
    #[arg(long, hide = true)]
    worker: bool,
}

#[cfg(not(unix))]
pub(crate) fn run(_: &Args, _: Output) -> Outcome {
    Err(crate::exit::Failure::usage("torture freezes processes with signals, so it needs Unix"))
}

#[cfg(unix)]
pub(crate) fn run(args: &Args, out: Output) -> Outcome {
    crate::runtime::block_on(unix::run(args, out))
}

#[cfg(unix)]
mod unix {
    use std::env;
    use std::hash::{BuildHasher, RandomState};
    use std::process::Command;

    use leasehold_sim::torture::{self, Error, Plan, Report};

    use super::Args;
    use crate::exit::{Exit, Failure, Outcome};
    use crate::output::{BAD, BOLD, GOOD, Output, Safe};
    use crate::platform::Interrupts;
    use crate::{files, progress, scratch};

    pub(super) async fn run(args: &Args, out: Output) -> Outcome {
        if args.worker {
            match torture::work().await? {}
        }
        let mut interrupts = Interrupts::catch()?;
        let mut interrupted = None;
        let interrupt = async { interrupted = Some(interrupts.next().await) };
        let report = torture(args, interrupt).await?;

        if let Some(why) = &report.left_behind {
            out.warn(format_args!("keys are left at {}: {why}", report.store));
        }
        out.result(&report, text(&report))?;
        files::save(args.html.as_deref(), || report.to_html())?;
        if !report.violations.is_empty() {
            return Ok(Exit::VIOLATED);
        }
        Ok(interrupted.inspect(|&exit| interrupts.pass_to_shell(exit)).unwrap_or(Exit::DONE))
    }

    async fn torture(args: &Args, interrupt: impl Future<Output = ()>) -> Outcome<Report> {
        files::check_writable([&args.html])?;
        let (store, _scratch) = match args.store.clone().filter(|url| !url.trim().is_empty()) {
            Some(url) => (url, None),
            None => scratch::store("torture").map(|(url, dir)| (url, Some(dir)))?,
        };
        let seed = args.seed.unwrap_or_else(|| RandomState::new().hash_one(()) >> 32);
        let Args { duration, workers, lease, .. } = *args;
        let plan = Plan {
            store,
            duration,
            workers,
            lease,
            seed,
            store_fault: args.store_fault.clone(),
            servers: args.server.clone(),
        };
        let program = env::current_exe()?;
        let worker = || {
            let mut command = Command::new(&program);
            command.args(["torture", "--worker"]);
            command
        };
        let spinner = progress::spinner();
        let show =
            |grants, faults| spinner.set_message(format!("{grants} grants, {faults} faults"));
        Ok(torture::run(&plan, worker, show, interrupt).await?)
    }

    fn text(report: &Report) -> String {
        let row = |heading: &str, fact: &str| format!("{BOLD}{heading:9}{BOLD:#} {}\n", Safe(fact));
        let mut text = row("Store", &report.store);
        text.extend(report.facts().map(|(heading, fact)| row(heading, &fact)));
        text.extend(
            report.errors.iter().map(|(error, times)| row("Error", &format!("{times} × {error}"))),
        );
        let style = if report.violations.is_empty() { GOOD } else { BAD };
        text += &format!("\n{style}{}{style:#}", report.verdict());
        text.extend(report.violations.iter().map(|it| format!("\n  {}", Safe(&it.to_string()))));
        text
    }

    impl From<Error> for Failure {
        fn from(error: Error) -> Self {
            match error {
                Error::Invalid(_) | Error::Open(_) => Self::usage(error),
                Error::Lock(error) => error.into(),
                _ => Self::system(error),
            }
        }
    }
}
