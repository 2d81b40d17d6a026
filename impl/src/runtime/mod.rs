//! Runs a `Locker`'s [`Endpoint`](leasehold_protocol::Endpoint) against a real store and real clocks.
//! Nothing here decides anything about a lock.
//!
//! A caller holds a [`Ticket`]. It posts to the [`mailbox`], the [`reactor`] feeds that to the endpoint,
//! and the answer comes back through the ticket's [`Cell`]. The mailbox, the cell and the [`task`] are all
//! that threads share. They are free of tokio, so that loom can check their races.

mod cell;
mod context;
mod events;
mod explain;
pub mod host;
mod mailbox;
mod password;
mod pending;
#[cfg(all(test, leasehold_loom))]
mod races;
mod reactor;
mod requests;
mod task;
mod ticket;

#[cfg(not(leasehold_loom))]
use std::sync::{Mutex, MutexGuard};

pub(crate) use cell::Cell;
pub(crate) use context::Context;
pub use events::{Event, EventKind, Events};
#[cfg(leasehold_loom)]
use loom::sync::{Mutex, MutexGuard};
pub(crate) use password::Password;
pub(crate) use reactor::Client;
pub(crate) use ticket::Ticket;

/// No critical section here can panic half done, so a poisoned lock still guards sound data.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
