//! file-based-semaphore's command line. Its words and exit codes are kept for existing scripts.

use std::env::consts::EXE_SUFFIX;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use clap::error::{ContextKind, ErrorKind};
use clap::{Parser, ValueEnum};
use leasehold_sema::{Error, Guard, Holder, LockFile};
use serde::Serialize;

use crate::exit::{Exit, Failure, Outcome};
use crate::output::{Output, Safe};
use crate::{args, platform};

const NAMES: [&str; 2] = ["sema", "file-semaphore"];

/// Lock files, as a drop-in for file-based-semaphore
#[derive(Debug, clap::Args)]
#[command(
    args_override_self = true,
    after_help = "Examples:
  sema try /tmp/my.lock --tag backup && backup && sema release /tmp/my.lock
  sema acquire /tmp/my.lock --timeout 10
  leasehold sema link ~/.cargo/bin

Exit codes: 0 done or free, 1 held or timed out, 2 bad arguments, 3 the file system failed"
)]
pub(crate) struct Args {
    /// What to do
    command: Verb,

    /// The lock file
    #[arg(value_parser = clap::builder::OsStringValueParser::new())]
    path: OsString,

    /// Give up `acquire` or `wait` after this long [default: never]
    #[arg(long, value_name = "SECONDS", value_parser = args::duration, allow_hyphen_values = true)]
    timeout: Option<Duration>,

    /// Remove a lock file older than this, even if its holder is still working; 0 never does
    #[arg(long, value_name = "SECONDS", value_parser = args::duration, allow_hyphen_values = true)]
    #[arg(default_value = "3600")]
    stale: Duration,

    /// Describe the holder
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    tag: Option<String>,

    /// Print only errors, JSON and the status
    #[arg(short, long)]
    quiet: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Verb {
    /// Take the lock, waiting for it
    Acquire,
    /// Take the lock unless it is held
    Try,
    /// Remove the lock file, whoever holds it
    Release,
    /// Show who holds the lock
    Status,
    /// Wait until the lock file is gone
    Wait,
    /// Link this program as `sema` and `file-semaphore` in the directory PATH
    Link,
}

#[derive(Debug, Parser)]
#[command(name = "file-semaphore", bin_name = "sema", max_term_width = 100)]
#[command(version = concat!("0.1.0 (leasehold ", env!("CARGO_PKG_VERSION"), ")"))]
struct Standalone {
    #[command(flatten)]
    args: Args,

    /// Print the status, or who holds the lock after `try`, as JSON
    #[arg(long)]
    json: bool,
}

/// Runs as `sema` if the program's name or its first argument says so.
pub(crate) fn run_if_invoked() -> Option<Exit> {
    let words: Vec<_> = env::args_os().collect();
    let name = Path::new(words.first()?).file_stem()?;
    let words = if NAMES.iter().any(|ours| name.eq_ignore_ascii_case(ours)) {
        &words[..]
    } else {
        words.get(1).filter(|word| *word == "sema").map(|_| &words[1..])?
    };
    Some(match Standalone::try_parse_from(words) {
        Ok(Standalone { args, json }) => run(args, Output::new(json)),
        Err(error) if !error.use_stderr() => error.exit(),
        Err(error) => {
            let complaint = complaint(&error, words.len() - 1);
            let usage = "Usage: sema <COMMAND> <PATH> [OPTIONS]; see sema --help";
            Output::new(false).note(format_args!("Error: {}\n\n{usage}", Safe(&complaint)));
            Exit::USAGE
        }
    })
}

fn complaint(error: &clap::Error, arguments: usize) -> String {
    let context = |kind| error.get(kind).map(ToString::to_string).unwrap_or_default();
    let (argument, value) = (context(ContextKind::InvalidArg), context(ContextKind::InvalidValue));
    let option = argument.split(' ').next().unwrap_or_default();
    match (error.kind(), option) {
        (ErrorKind::MissingRequiredArgument, _) if arguments == 0 => "missing command".into(),
        (ErrorKind::MissingRequiredArgument, _) => "missing lock path".into(),
        (ErrorKind::UnknownArgument, _) => format!("unknown option: {argument}"),
        (ErrorKind::InvalidValue, "<COMMAND>") => format!("unknown command: {value}"),
        (ErrorKind::InvalidValue, _) => format!("{option} requires a value"),
        (ErrorKind::ValueValidation, "--timeout") => "invalid timeout value".into(),
        (ErrorKind::ValueValidation, "--stale") => "invalid stale timeout value".into(),
        (kind, _) => kind.to_string(),
    }
}

pub(crate) fn run(args: Args, out: Output) -> Exit {
    let mut lock = LockFile::new(&args.path).stale_after(args.stale);
    if let Some(timeout) = args.timeout {
        lock = lock.timeout(timeout);
    }
    if let Some(tag) = args.tag {
        lock = lock.tag(tag);
    }
    let session = Session { lock, json: out.is_json(), quiet: args.quiet, out: Output::new(false) };
    session.run(args.command).unwrap_or_else(|failure| {
        out.note(format_args!("Error: {}", Safe(&failure.message)));
        failure.exit
    })
}

struct Session {
    lock: LockFile,
    json: bool,
    quiet: bool,
    /// The original prints its plain lines under `--json` too.
    out: Output,
}

/// Fields in the original's order, since scripts match the text.
#[derive(Serialize)]
#[serde(untagged)]
enum Json<'a> {
    Free { locked: bool },
    Refused { locked: bool, pid: u32, since: u64 },
    Held { locked: bool, pid: u32, timestamp: u64, tag: Option<&'a str> },
}

impl Session {
    fn run(&self, verb: Verb) -> Outcome {
        let lock = &self.lock;
        let result = match verb {
            Verb::Try => lock.try_acquire().map(|guard| self.acquired(guard)),
            Verb::Acquire => lock.acquire().map(|guard| self.acquired(guard)),
            Verb::Release => lock.force_release().map(|_| self.done("Lock released", lock.path())),
            Verb::Wait => lock.wait().map(|()| self.done("Lock is free", lock.path())),
            Verb::Status => return self.status(lock.holder().map_err(Failure::system)?),
            Verb::Link => return self.link(lock.path()),
        };
        match (result, verb) {
            (Ok(outcome), _) => outcome,
            (Err(Error::Held(holder)), _) => self.refused(&holder),
            (Err(Error::TimedOut), Verb::Wait) => {
                self.busy("Timeout waiting for lock to be released")
            }
            (Err(Error::TimedOut), _) => self.busy("Timeout waiting for lock"),
            (Err(error), _) => Err(Failure::system(error)),
        }
    }

    /// A script that is told of a failure will not release, so then the guard does.
    fn acquired(&self, guard: Guard) -> Outcome {
        self.done("Lock acquired", self.lock.path()).inspect(|_| guard.keep())
    }

    fn done(&self, what: &str, path: &Path) -> Outcome {
        if !self.quiet {
            self.out.line(format_args!("{what}: {}", Safe(&path.to_string_lossy())))?;
        }
        Ok(Exit::DONE)
    }

    fn busy(&self, message: &str) -> Outcome {
        if !self.quiet {
            self.out.note(message);
        }
        Ok(Exit::BUSY)
    }

    fn refused(&self, holder: &Holder) -> Outcome {
        if self.json {
            let (pid, since) = (holder.pid.unwrap_or(0), holder.timestamp.unwrap_or(0));
            self.out.json(&Json::Refused { locked: true, pid, since })?;
            return Ok(Exit::BUSY);
        }
        let pid = holder.pid.map(|pid| format!("\n  Holder PID: {pid}"));
        self.busy(&format!("Lock already held{}", pid.unwrap_or_default()))
    }

    fn status(&self, holder: Option<Holder>) -> Outcome {
        let json = holder.as_ref().map_or(Json::Free { locked: false }, |holder| Json::Held {
            locked: true,
            pid: holder.pid.unwrap_or(0),
            timestamp: holder.timestamp.unwrap_or(0),
            tag: holder.tag.as_deref(),
        });
        let (state, exit) =
            if holder.is_some() { ("LOCKED", Exit::BUSY) } else { ("FREE", Exit::DONE) };
        let Holder { pid, timestamp, tag, .. } = holder.clone().unwrap_or_default();
        let running = pid.and_then(platform::is_running).map(|yes| if yes { "yes" } else { "no" });
        let mut text = format!("Lock status: {state}");
        for (label, value) in [
            ("Path", Some(self.lock.path().display().to_string())),
            ("PID", pid.map(|pid| pid.to_string())),
            ("Timestamp", timestamp.map(|time| time.to_string())),
            ("Tag", tag),
            ("Process running", running.map(String::from)),
        ] {
            text.extend(value.map(|value| format!("\n  {label}: {}", Safe(&value))));
        }
        Output::new(self.json).result(&json, text)?;
        Ok(exit)
    }

    fn link(&self, dir: &Path) -> Outcome {
        let program = env::current_exe().and_then(fs::canonicalize)?;
        for name in NAMES.map(|name| -> PathBuf { dir.join(format!("{name}{EXE_SUFFIX}")) }) {
            let fail = |error: io::Error| Failure::system(format!("{}: {error}", name.display()));
            if !fs::canonicalize(&name).is_ok_and(|target| target == program) {
                platform::link(&program, &name).map_err(fail)?;
            }
            self.done("Linked", &name)?;
        }
        Ok(Exit::DONE)
    }
}
