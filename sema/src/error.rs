use std::io;
use std::path::{Path, PathBuf};

use crate::Holder;

/// Why a lock file could not be taken, read or released.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Someone else holds the lock.
    #[error("the lock is already held")]
    Held(Holder),
    /// The lock was still held when the timeout ended.
    #[error("timed out waiting for the lock")]
    TimedOut,
    /// Somebody else removed the guard's file, because it was stale or by a forced release.
    #[error("the lock file was removed or replaced while it was held")]
    Lost,
    /// The path or the tag cannot be used, or the file system failed.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The lock file.
        path: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
}

impl Error {
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| Self::Io { path: path.to_owned(), cause }
    }
}
