//! `leasehold torture`.

use std::path::PathBuf;
use std::time::Duration;

use crate::args;
use crate::exit::Outcome;
use crate::output::Output;

/// Kill, freeze and skew real processes that share a store's locks, and check their history
///
/// The workers also update a shared set under the lock, and some are paused past their lease in the
/// middle of an update. The report says how many updates that loses with and without fencing.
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
    /// Their lease, which also sets the pace of the faults [default: 1s to 18s, by the store]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    lease: Option<Duration>,
    /// Fixes the choice of faults, though not their timing [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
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
    crate::locking::block_on(unix::run(args, out))
}

#[cfg(unix)]
mod unix {
    use std::hash::{BuildHasher, RandomState};
    use std::path::Path;
    use std::process::Command;
    use std::{env, fs};

    use leasehold_sim::torture::{self, Error, Plan, Report};

    use super::Args;
    use crate::exit::{Exit, Failure, Outcome};
    use crate::output::{BAD, BOLD, GOOD, Output, Safe, WARN};
    use crate::platform::Interrupts;
    use crate::progress;

    pub(super) async fn run(args: &Args, out: Output) -> Outcome {
        if args.worker {
            match torture::work().await? {}
        }
        let mut interrupts = Interrupts::catch()?;
        let mut interrupted = None;
        let interrupt = async { interrupted = Some(interrupts.next().await) };
        let report = torture(args, interrupt).await?;

        out.result(&report, text(&report))?;
        if let Some(path) = &args.html {
            fs::write(path, report.to_html()).map_err(|error| cannot_write(path, &error))?;
        }
        if let Some(why) = &report.left_behind {
            let (place, why) = (Safe(&report.store), Safe(why));
            out.note(format_args!("{WARN}warning:{WARN:#} keys are left at {place}: {why}"));
        }
        if !report.violations.is_empty() {
            return Ok(Exit::VIOLATED);
        }
        Ok(interrupted.inspect(|&exit| interrupts.pass_to_shell(exit)).unwrap_or(Exit::DONE))
    }

    async fn torture(args: &Args, interrupt: impl Future<Output = ()>) -> Outcome<Report> {
        if let Some(path) = &args.html {
            // Better now than after a long run.
            let opened = fs::File::options().append(true).create(true).open(path);
            opened.map_err(|error| cannot_write(path, &error))?;
        }
        let (store, _scratch) = match args.store.clone().filter(|url| !url.trim().is_empty()) {
            Some(url) => (url, None),
            None => {
                let dir = tempfile::TempDir::with_prefix("leasehold-torture-")?;
                let url = url::Url::from_file_path(std::path::absolute(&dir)?);
                (url.expect("the path is absolute").into(), Some(dir))
            }
        };
        let seed = args.seed.unwrap_or_else(|| RandomState::new().hash_one(()) >> 32);
        let Args { duration, workers, lease, .. } = *args;
        let plan = Plan { store, duration, workers, lease, seed };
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

    fn cannot_write(path: &Path, error: &std::io::Error) -> Failure {
        Failure::system(format_args!("cannot write {}: {error}", path.display()))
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
