//! A job on Unix is three process groups:
//!
//! ```text
//! run        the caller's group   holds the lock; passes on signals and deadlines
//! └ keeper   its own group        ends the command by the last deadline that it was given
//!   └ CMD    its own group        with everything that it starts
//! ```
//!
//! The keeper needs nothing from `run` to end the command, so killing or stopping `run`, or its
//! whole group, cannot leave the command running without the lock. `run` covers for the keeper.

mod descendants;
mod job;
mod keeper;
mod leftovers;
mod signals;
mod sys;
mod terminal;
mod wire;

use std::io;
use std::path::Path;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

pub(crate) use self::job::Job;
pub(crate) use self::signals::Interrupts;
pub(crate) use self::terminal::is_in_foreground;

/// Reads the clock that leases are timed by, which all processes share.
pub(crate) fn now() -> Duration {
    leasehold::host::monotonic()
}

/// Whether this host has a process with that id, where that can be known.
pub(crate) fn is_running(pid: u32) -> Option<bool> {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw);
    Some(pid.is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH)))
}

/// Makes `name` a further name of `program`.
pub(crate) fn link(program: &Path, name: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(program, name)
}
