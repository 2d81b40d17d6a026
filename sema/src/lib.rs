//! A blocking lock file that shares its format with file-based-semaphore 0.1.0.
//!
//! The file exists exactly while the lock is held. So that a crash does not block the lock for
//! ever, a file counts as *stale* after an hour by default, and the next process that wants the
//! lock *breaks* it: it removes the file and takes the lock.
//!
//! Nothing renews the file, and it has no fencing token. So a holder that is still working when its
//! file goes stale can lose the lock without being told. For leases that are renewed, and for
//! tokens, use the `leasehold` crate.
//!
//! ```
//! use std::time::Duration;
//! use leasehold_sema::LockFile;
//!
//! # let dir = tempfile::tempdir()?;
//! # let path = dir.path().join("build.lock");
//! let lock = LockFile::new(path).tag("nightly build").timeout(Duration::from_secs(10));
//! let guard = lock.acquire()?;
//! assert_eq!(lock.holder()?.unwrap().pid, Some(std::process::id()));
//! guard.release()?; // dropping releases too
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod holder;
mod lock;
mod opened;

pub use error::Error;
pub use holder::Holder;
pub use lock::{Guard, LockFile};
