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
//! Start at [`Locker`], or at [`blocking::Locker`] in a program with no async runtime. There is no
//! leasehold server: locks live in a *store*, such as PostgreSQL, Redis or an S3 bucket, and
//! [`stores::open`] lists the URLs.
//!
//! # Words
//!
//! - A **lock** is a name, such as `deploy`. The store keeps one small **record** for each lock,
//!   which lists the **holder**, who has the lock, and the **waiters**, who are queued for it. Each
//!   entry in that list is a **claim**. A waiter whose turn comes is **granted** the lock.
//! - Every claim has a **lease**, which other libraries call a TTL. It is 30 s by default, and is
//!   **renewed** in the background every 10 s, as by Redisson's watchdog. So you can hold a lock
//!   for hours, and a crash still frees it in about 30 s.
//! - The store itself expires nothing. A waiter that has seen no renewal for a whole lease
//!   **evicts** the dead claim. It measures that time on its own clock, so hosts need not agree on
//!   the time of day.
//! - You get a [`Guard`] when you take a lock. It releases the lock when you drop it, and tells you
//!   if the lease is **lost**, for example because the store could not be reached. Your work must
//!   then stop.
//! - To **revoke** a holder is to ask it to leave. It may not renew, but keeps the lock until it
//!   releases it or its lease ends. To **break** a lock is to remove the holder at once, so that it
//!   may still be working when the next one starts.
//! - A hold ends **uncleanly** if its holder crashes, loses its lease or has its lock broken. The
//!   next holder is told, since the work may be half done.
//! - A [`DetachedLease`] is a hold that no process renews. It lasts for a fixed time, and whoever
//!   knows its id can renew or release it.
//!
//! # Fencing tokens
//!
//! A process can check that its guard is valid, be paused for a minute, and then go on to write
//! when somebody else holds the lock. No lock can prevent that. So each holder gets a [`Token`], a
//! number that is higher than that of every earlier holder. Send it with every request to the
//! resource that the lock protects, and have the resource refuse a token below the highest that it
//! has seen.
//!
//! # Kinds of lock
//!
//! | for | use |
//! |---|---|
//! | a fair lock | any lock: waiters go by [`Lock::priority`], and then in order of arrival |
//! | a read-write lock | [`Lock::shared`] for readers, and the default for writers |
//! | a semaphore | [`Lock::permits`] |
//! | a reentrant lock | a [`Handle`]. Without one, a task that asks twice waits for itself |
//! | several locks at once | [`Locker::lock_all`] |
//! | one of a pool | [`Locker::lock_any`] |
//! | leader election | [`Locker::election`] |
//! | a job that runs once a day | [`Lock::once_per`] |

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
