//! The lock protocol, with no I/O, clock, thread or random source.
//!
//! This crate is internal to leasehold, and any release may change it.
//!
//! Read it in this order:
//!
//! 1. [`Record`]: what a store holds for one lock, and the edits that can be made to it.
//! 2. [`Core`]: every safety decision. It is safe whatever it is asked to do, and whenever.
//! 3. [`Pacer`]: when to ask.
//! 4. [`Floor`], [`Backlog`] and [`DeadlockSearch`]: what reaches beyond one record.
//!
//! The rule numbers in comments are those of `docs/protocol.md`.

mod backlog;
mod deadlock;
mod floor;
mod machine;
mod name;
mod pacer;
mod record;
mod terms;
mod time;
mod token;

pub use backlog::Backlog;
pub use deadlock::{DeadlockSearch, Link, SearchStep};
pub use floor::{ConfirmedFloor, FLOOR_KEY, Floor, Raise, RaiseStep};
pub use machine::{
    Core, Decline, Errand, Event, Intent, Loss, Outcome, Parting, Reply, Request, Snapshot,
    Validity,
};
pub use name::{InvalidName, MAX_NAME_BYTES, Name};
pub use pacer::{Backoff, Pace, Pacer};
pub use record::{
    Beat, Claim, ClaimId, Hold, Label, MAX_CLAIMS, MAX_RECORD_BYTES, Mode, Record, Tenure,
    Unreadable, Writer,
};
pub use terms::{DEFAULT_MAX_SKEW, Terms, Timing};
pub use time::{Drift, WallTime};
pub use token::Token;
