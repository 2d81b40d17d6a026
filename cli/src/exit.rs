//! Exit codes, and the one error type that maps to them.

use std::fmt::Display;
use std::io;
use std::process::ExitCode;

use leasehold::ErrorKind;

/// How a command ends. Scripts are written against these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Exit(pub(crate) u8);

impl Exit {
    pub(crate) const DONE: Self = Self(0);
    /// Held, timed out or not yours.
    pub(crate) const BUSY: Self = Self(1);
    /// A checker found a violation.
    pub(crate) const VIOLATED: Self = Self(1);
    /// Bad arguments.
    pub(crate) const USAGE: Self = Self(2);
    /// The store or the system failed.
    pub(crate) const SYSTEM: Self = Self(3);
    /// The lease was lost.
    pub(crate) const LOST: Self = Self(4);
    /// A search was cut short.
    pub(crate) const INCOMPLETE: Self = Self(4);
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.0.into()
    }
}

/// What every command returns.
pub(crate) type Outcome<T = Exit> = Result<T, Failure>;

/// Why a command stopped short, and the exit code that says so.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) exit: Exit,
    pub(crate) message: String,
    /// Its kind, if it is an error of the library.
    pub(crate) kind: Option<ErrorKind>,
}

impl Failure {
    pub(crate) fn new(exit: Exit, message: impl Display) -> Self {
        Self { exit, message: message.to_string(), kind: None }
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new(Exit::USAGE, message)
    }

    pub(crate) fn system(message: impl Display) -> Self {
        Self::new(Exit::SYSTEM, message)
    }

    /// `exit` stands for the signal.
    pub(crate) fn interrupted(exit: Exit) -> Self {
        Self::new(exit, "interrupted")
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::system(error)
    }
}

impl From<leasehold::Error> for Failure {
    fn from(error: leasehold::Error) -> Self {
        let exit = match error.kind() {
            ErrorKind::InvalidInput => Exit::USAGE,
            ErrorKind::TimedOut
            | ErrorKind::QueueFull
            | ErrorKind::Deadlock
            | ErrorKind::Cancelled
            | ErrorKind::NotHeld => Exit::BUSY,
            ErrorKind::Lost => Exit::LOST,
            _ => Exit::SYSTEM,
        };
        Self { kind: Some(error.kind()), ..Self::new(exit, error) }
    }
}
