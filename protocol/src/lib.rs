//! The lock protocol, with no I/O, clock, thread or random source.
//!
//! This crate is internal to leasehold, and any release may change it.
//!
//! Read it in this order. Each part uses only those before it.
//!
//! 1. `record`: the [`Record`] that a store holds for one lock, and the edits that can be made to it.
//! 2. `lock`: the [`Core`], which is one client on one record. It makes every safety decision, and is
//!    safe whatever it is asked to do, and whenever.
//! 3. `pacing`: the [`Pacer`], which decides when to ask.
//! 4. `side`: the [`Value`] and the [`History`] that are kept beside a record.
//! 5. `client`: the [`Endpoint`], which is a whole client, with all its calls on all its locks.
//!
//! The rule numbers in comments are those of `docs/protocol.md`.

mod backoff;
mod client;
mod lock;
mod pacing;
mod rare;
mod record;
mod side;
mod time;

pub use backoff::Backoff;
pub use client::{
    Acquire, Admin, Answer, AnyOf, CallId, Deadline, DeadlockSearch, Effects, Endpoint, Entropy,
    Failure, FaultKind, Grant, GuardChange, HandleId, Input, Lapse, Link, LockEvent, MAX_HELD,
    Object, Operation, Output, Requester, Response, SearchStep, SessionId, Settings, StoreFault,
    StoreRequest, Trouble, Version,
};
pub use lock::{
    AdminOp, Core, DEFAULT_MAX_SKEW, Decline, Event, Intent, Loss, Outcome, ReleaseReason, Reply,
    Request, Snapshot, Terms, Timing, Validity,
};
pub use pacing::{Pace, Pacer};
pub use record::{
    Claim, ClaimId, ConfirmedFloor, Epoch, FLOOR_KEY, Floor, Forced, Heartbeat, Hold, InvalidName,
    Knock, Label, MAX_CLAIMS, MAX_NAME_BYTES, MAX_RECORD_BYTES, Mode, Name, Notice, Raise,
    RaiseStep, Record, Recovery, Reservation, Tenure, Token, Unreadable, Writer,
};
pub use side::{
    Ending, History, HistoryEntry, Holder, MAX_VALUE_BYTES, Note, Period, Run, SideOp, Value,
};
pub use time::{Drift, Now, WallTime};
