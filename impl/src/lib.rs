//! A distributed lock whose protocol is model-checked, on S3, GCS, Redis, MongoDB and files.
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

mod acquire;
pub mod blocking;
mod builder;
mod cleanup;
mod context;
mod deadlock;
mod detached;
mod doctor;
mod driver;
mod election;
mod errand;
mod error;
mod events;
mod floor;
mod force;
mod guard;
mod handle;
mod handoff;
#[doc(hidden)]
pub mod host;
mod lease;
mod lock;
mod locker;
mod options;
mod password;
mod session;
mod settings;
mod status;
pub mod store;
pub mod stores;
mod ticket;
mod token;

pub use builder::Builder;
pub use cleanup::{Cleanup, CleanupReport, Kept, KeptBecause};
pub use detached::DetachedLease;
pub use doctor::Diagnosis;
pub use election::{Election, Observer};
pub use error::{Error, ErrorKind};
pub use events::{Event, EventKind, Events};
pub use force::Repaired;
pub use guard::Guard;
pub use handle::Handle;
pub use lease::{Lease, Lost, LostReason};
pub use lock::Lock;
pub use locker::Locker;
pub use status::{ClaimInfo, Listing, Mode, Status};
pub use token::Token;
