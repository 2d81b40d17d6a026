//! Lending the terminal to the command.
//!
//! Under `flock` the command shares its caller's process group, and so its terminal. Here it has a
//! group of its own, and only one group can have the terminal at a time. Whoever needs it gets it.

use std::fs::File;
use std::io::{self, IsTerminal};

use rustix::process::{Pid, getpgrp};
use rustix::termios::{tcgetpgrp, tcsetpgrp};

/// The controlling terminal, if there is one. SIGTTOU must be blocked while it is passed.
pub(super) struct Terminal(Option<File>);

impl Terminal {
    pub(super) fn open() -> Self {
        Self(File::open("/dev/tty").ok())
    }

    pub(super) fn belongs_to(&self, group: Pid) -> bool {
        self.0.as_ref().is_some_and(|terminal| tcgetpgrp(terminal) == Ok(group))
    }

    /// Passes the terminal on if `from` has it, and says whether it did.
    pub(super) fn pass(&self, from: Pid, to: Pid) -> bool {
        self.belongs_to(from) && self.give(to)
    }

    pub(super) fn give(&self, to: Pid) -> bool {
        self.0.as_ref().is_some_and(|terminal| tcsetpgrp(terminal, to).is_ok())
    }
}

/// Whether this process is in the foreground of a terminal.
pub(crate) fn is_in_foreground() -> bool {
    Terminal::open().belongs_to(getpgrp())
}

/// Whether the command is plainly the one that a person is using, and not part of a pipeline.
pub(super) fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}
