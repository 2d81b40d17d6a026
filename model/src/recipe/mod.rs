//! Check your own lock algorithm, in every interleaving, under the faults that you choose.
//!
//! Write the algorithm as a [`Recipe`], and run a [`Check`] of it in a test. The check tries every
//! order in which the clients' steps and the faults can happen.
//!
//! ```
//! use leasehold_model::recipe::{Check, Failed, Fault, Grant, Io, Recipe};
//!
//! /// `SET NX EX` to lock, `DEL` to unlock.
//! struct SetNx;
//!
//! impl Recipe for SetNx {
//!     type Value = &'static str;
//!
//!     async fn acquire(&self, io: &Io<Self::Value>) -> Result<Option<Grant>, Failed> {
//!         let won = io.set(io.lock(), io.client()).if_absent().ttl(30).await?;
//!         Ok(won.then(Grant::new))
//!     }
//!
//!     async fn release(&self, io: &Io<Self::Value>) -> Result<(), Failed> {
//!         io.delete(io.lock()).await?;
//!         Ok(())
//!     }
//! }
//!
//! Check::new(SetNx).fault(Fault::Crash).run().assert_holds();
//!
//! let report = Check::new(SetNx).fault(Fault::SlowReply).run();
//! assert_eq!(report.violated(), Some("Exclusion"));
//! println!("{report}"); // the shortest run with two holders, step by step
//! ```

mod check;
mod io;
mod judge;
mod moves;
pub(crate) mod play;
mod report;
mod script;
mod step;
mod store;
mod story;
mod tape;
mod world;

use std::fmt::Display;
use std::hash::Hash;
use std::pin::Pin;

pub use check::{Check, Fault, Property};
pub use io::{Io, Write};
pub use report::Report;
pub use script::Client;
pub use store::{Entry, Version};

/// A time since the run began, or a length of time.
pub type Seconds = u32;

/// A lock algorithm, as one client runs it.
///
/// Each method is a state machine whose steps are its awaits. The checker returns to a step by
/// running the method again on the same replies, so a method must depend only on `self` and
/// [`Io`], await only `Io`, and await one thing at a time.
///
/// # Cancel safety
///
/// The futures are dropped at every await, and must do nothing when they are.
#[expect(async_fn_in_trait, reason = "the futures never leave the thread that made them")]
pub trait Recipe: Send + Sync + 'static {
    /// What a key holds.
    type Value: Value;

    /// Takes the lock named [`Io::lock`]. Return `None` or an error if the caller did not get it.
    async fn acquire(&self, io: &Io<Self::Value>) -> Result<Option<Grant>, Failed>;

    /// Gives the lock up. It is not called after [`Io::lose`].
    async fn release(&self, io: &Io<Self::Value>) -> Result<(), Failed>;

    /// The watchdog: it runs alongside the holder's work from when the lock is granted, and is the
    /// place to renew the lease.
    ///
    /// Once the holder begins to release, it ends at its current or next sleep. Returning, even
    /// with an error, does not tell the holder that the lock is lost. Call [`Io::lose`] for that.
    #[doc(alias = "watchdog", alias = "renew")]
    async fn keep_alive(&self, io: &Io<Self::Value>) -> Result<(), Failed> {
        let _ = io;
        Ok(())
    }

    /// Removes what dead holders left, when a client runs [`Client::clean_up`].
    async fn clean_up(&self, io: &Io<Self::Value>) -> Result<(), Failed> {
        let _ = io;
        Ok(())
    }

    /// Whether a lock's key is free while it holds `value`. By default only an absent key is.
    fn is_free(&self, value: &Self::Value) -> bool {
        let _ = value;
        false
    }

    /// Whether `key` is part of a lock, and not something else such as a counter of tokens. By
    /// default every key is.
    ///
    /// If the recipe uses [`Io::lock`] as a key, that key alone is the lock, and this is not
    /// called.
    fn is_lock_key(&self, key: &str) -> bool {
        let _ = key;
        true
    }

    /// How many servers the store has. Each has its own keys, clock and replica, and fails alone.
    fn nodes(&self) -> usize {
        1
    }
}

/// Anything that a key can hold. Timelines show it with `Display`.
pub trait Value: Clone + Eq + Hash + Display + Send + Sync + 'static {}

impl<T: Clone + Eq + Hash + Display + Send + Sync + 'static> Value for T {}

/// A request got no answer. It may have been applied, and may yet be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("the request got no answer")]
pub struct Failed;

/// What `acquire` returns when the caller has got the lock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Grant {
    token: Option<u32>,
    until: Option<Seconds>,
}

impl Grant {
    /// A grant with no token, on which the caller relies until it releases.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a fencing token, which the resource checks on reads and writes.
    #[must_use]
    pub fn token(self, token: u32) -> Self {
        Self { token: Some(token), ..self }
    }

    /// Has the caller stop relying on the lock once [`Io::monotonic`] reaches `deadline`.
    #[must_use]
    pub fn until(self, deadline: Seconds) -> Self {
        Self { until: Some(deadline), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Call {
    Acquire,
    KeepAlive,
    Release,
    CleanUp,
    /// The application's own read and write of the resource, with its token.
    Update(Option<u32>),
}

type Running<'a> = Pin<Box<dyn Future<Output = Result<Option<Grant>, Failed>> + 'a>>;

/// A recipe without its type, so that the checker is compiled once for each kind of value.
trait Calls<V>: Send + Sync {
    fn start<'a>(&'a self, call: Call, io: &'a Io<V>) -> Running<'a>;
    fn is_free(&self, value: &V) -> bool;
    fn is_lock_key(&self, key: &str) -> bool;
    fn nodes(&self) -> usize;
}

impl<R: Recipe> Calls<R::Value> for R {
    fn start<'a>(&'a self, call: Call, io: &'a Io<R::Value>) -> Running<'a> {
        Box::pin(async move {
            match call {
                Call::Acquire => return self.acquire(io).await,
                Call::KeepAlive => self.keep_alive(io).await?,
                Call::Release => self.release(io).await?,
                Call::CleanUp => self.clean_up(io).await?,
                Call::Update(token) => io.add_one(token).await?,
            }
            Ok(None)
        })
    }

    fn is_free(&self, value: &R::Value) -> bool {
        Recipe::is_free(self, value)
    }

    fn is_lock_key(&self, key: &str) -> bool {
        Recipe::is_lock_key(self, key)
    }

    fn nodes(&self) -> usize {
        Recipe::nodes(self)
    }
}
