//! All that differs between operating systems. Each has the same items:
//!
//! - `Job`, a command and its descendants, which end by a [`Deadline`];
//! - `Interrupts`, the signals that end a wait and are passed on to a job;
//! - `now`, `is_in_foreground`, `is_running` and `link`.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::ffi::OsString;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[cfg(unix)]
pub(crate) use self::unix::{Interrupts, Job, is_in_foreground, is_running, link, now};
#[cfg(windows)]
pub(crate) use self::windows::{Interrupts, Job, is_in_foreground, is_running, link, now};

/// Timers miss a suspend, so the clock is read again at least this often.
const CLOCK_CHECK: Duration = Duration::from_millis(100);

pub(crate) const DEFAULT_GRACE: Duration = Duration::from_secs(5);

/// What a job runs, and how it is ended.
#[derive(Debug)]
#[cfg_attr(
    windows,
    expect(dead_code, reason = "a job is ended in the same way there, nested or not")
)]
pub(crate) struct Plan {
    pub(crate) program: OsString,
    pub(crate) arguments: Vec<OsString>,
    /// How long processes that outlive the command have before TERM, and any has from TERM to KILL.
    pub(crate) grace: Option<Duration>,
    /// This process is itself part of another `run`'s job.
    pub(crate) nested: bool,
}

/// Variables to set for a job or, without a value, to remove.
pub(crate) type Environment = Vec<(String, Option<String>)>;

/// When a job must end, on the clock that [`now`] reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Deadline {
    /// When it is asked to.
    pub(crate) term: Duration,
    /// When it is made to.
    pub(crate) kill: Duration,
}

impl Deadline {
    pub(crate) const PAST: Self = Self { term: Duration::ZERO, kill: Duration::ZERO };
}

/// How a job ended. In every case, all of it is gone.
#[derive(Debug)]
pub(crate) struct Ended {
    pub(crate) ending: Ending,
    /// What it took to end the job, apart from the signals that were passed on.
    pub(crate) force: Option<Force>,
    /// The processes that were last seen to outlive the command, as far as they are known.
    pub(crate) leftovers: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Force {
    Term,
    Kill,
}

/// How the command itself ended.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Ending {
    /// The command exited before its deadline, with this status.
    Exited(u8),
    /// A signal killed it before its deadline. This is the status that a shell would report.
    #[cfg(unix)]
    Killed(u8),
    /// The deadline came first.
    CutShort,
    /// The command could not be started.
    NotStarted { not_found: bool, cause: String },
}

impl Ending {
    fn not_started(error: &std::io::Error) -> Self {
        let not_found = error.kind() == std::io::ErrorKind::NotFound;
        Self::NotStarted { not_found, cause: error.to_string() }
    }
}

impl Plan {
    fn command(&self, environment: &Environment) -> std::process::Command {
        let mut command = std::process::Command::new(&self.program);
        command.args(&self.arguments);
        for (name, value) in environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }
}
