use std::fmt::Display;
use std::sync::Arc;

use leasehold_protocol::Name;

use crate::store::{Failure, StoreError};

/// Anything that can go wrong. Its text names the cause, and never holds a secret.
///
/// If the store is the cause, `source()` is its last [`StoreError`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: Arc<str>,
    source: Option<StoreError>,
}

/// What a caller should do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Change the call: a URL, name or setting is not valid, or some cannot work together.
    InvalidInput,
    /// Somebody else had the lock for as long as the call could wait. The store was answering.
    TimedOut,
    /// Try later: the lock's queue is at its limit.
    QueueFull,
    /// Waiting would never end. Release the locks that this [`Handle`](crate::Handle) holds, or the
    /// guard that could not [`upgrade`](crate::Guard::upgrade), and start again.
    Deadlock,
    /// The lock has no detached lease, or other holder, with the id that you gave.
    NotHeld,
    /// Stop the work: the lease is over, and somebody else may have the lock.
    Lost,
    /// Try later: the store does not answer, refuses writes, or is too slow for the lease.
    Unavailable,
    /// Fix the store or your access to it. The cause may be wrong credentials, a missing permission
    /// or bucket, or a server that does not honour conditional writes.
    Misconfigured,
    /// A record in the store cannot be understood. Upgrade leasehold, in case a newer release wrote
    /// it, or use [`Locker::repair`](crate::Locker::repair).
    Damaged,
    /// The [`Locker`](crate::Locker) has been closed, its runtime has stopped, or it was made
    /// before this process forked.
    Closed,
    /// Do not wait again: an operator has cancelled this wait.
    Cancelled,
    /// Skip the work: a job that runs once a period has already been run in this one.
    AlreadyDone,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string().into(), source: None }
    }

    pub(crate) fn caused_by(self, source: Option<StoreError>) -> Self {
        Self { source, ..self }
    }

    pub(super) fn into_source(self) -> Option<StoreError> {
        self.source
    }

    /// The same error, as one that a call for this lock has met.
    pub(crate) fn on_lock(self, name: &Name) -> Self {
        self.about(format_args!("lock {:?}", name.as_str()))
    }

    pub(crate) fn about(self, subject: impl Display) -> Self {
        Self { message: format!("{subject}: {self}").into(), ..self }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    /// An error that says something `about` one lock.
    pub(crate) fn of_lock(kind: ErrorKind, name: &Name, about: impl Display) -> Self {
        Self::new(kind, format_args!("lock {:?} {about}", name.as_str()))
    }

    pub(crate) fn closed() -> Self {
        Self::new(ErrorKind::Closed, "the locker has been closed, or its runtime has stopped")
    }

    pub(crate) fn forked() -> Self {
        let message = "this locker was made before the process forked, and its connections are the \
                       parent's; make a new one, on a new runtime";
        Self::new(ErrorKind::Closed, message)
    }

    /// Whether sending the request again could help.
    pub(crate) fn is_transient(&self) -> bool {
        self.kind == ErrorKind::Unavailable
    }

    /// The kind of error, which tells you what to do about it.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        let kind = match error.failure() {
            Failure::Rejected => ErrorKind::Misconfigured,
            Failure::Unknown | Failure::NotApplied => ErrorKind::Unavailable,
        };
        Self::new(kind, &error).caused_by(Some(error))
    }
}

pub(crate) fn parse_name(name: &str) -> Result<Name, Error> {
    Name::new(name).map_err(Error::invalid)
}

/// Returns an `InvalidInput` error with this message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(Error::invalid(format_args!($($message)+)));
        }
    };
}
pub(crate) use require;
