//! A distributed lock whose protocol is model-checked, on the database or object store that you already have.
//!
//! ```
//! # async fn deploy(_: leasehold::Token) {}
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), leasehold::Error> {
//! use std::time::Duration;
//!
//! let locks = leasehold::Locker::connect("memory://").await?;
//!
//! let guard = locks.lock("deploy").timeout(Duration::from_secs(60)).acquire().await?;
//! tokio::select! {
//!     () = deploy(guard.token()) => {}
//!     why = guard.lost() => return Err(why.into()),
//! }
//! guard.release().await?; // dropping releases too
//!
//! locks.lock("deploy").with(|lease| deploy(lease.token())).await?;
//! locks.close().await; // finishes releases before the runtime stops
//! # Ok(())
//! # }
//! ```
//!
//! A process can pause between checking its guard and acting. Only the [`Token`] protects a resource
//! then, so send it with every request, and have the resource refuse any below the highest it has seen.
//!
//! Start at [`Locker`], or at [`blocking::Locker`] in a program with no async runtime.

// Each folder uses only those below it: api, admin, runtime, types, store.
mod admin;
mod api;
mod runtime;
pub mod store;
pub mod stores;
mod types;

pub use admin::{
    ClaimInfo, Cleanup, CleanupReport, Diagnosis, HistoryEntry, HoldOutcome, Kept, KeptBecause,
    Listing, Repaired, Status,
};
pub use api::{
    Builder, DetachedLease, Election, Force, Guard, Handle, Lease, Lock, Locker, NamedLock,
    Observer, Value, Watch, blocking,
};
#[doc(hidden)]
pub use runtime::host;
pub use runtime::{Event, EventKind, Events};
pub use types::{Error, ErrorKind, Forced, Lost, LostReason, Mode, Schedule, Token};
