//! All the state that callers share with drivers. It is free of tokio, so that loom can check its
//! races: expiry against extension, cancel against grant, retiring against a new claim, and a caller
//! against the driver's own task.

mod mailbox;
#[cfg(all(test, leasehold_loom))]
mod races;
mod seat;
mod slot;

#[cfg(not(leasehold_loom))]
use std::sync::{Mutex, MutexGuard};

#[cfg(leasehold_loom)]
use loom::sync::{Mutex, MutexGuard};
pub(crate) use mailbox::{Mailbox, Posted, Registry};
pub(crate) use seat::{Bell, Seat};
pub(crate) use slot::{Deadline, Ending, Grant, Refusal, Slot, SlotState};

/// No critical section here can panic half done, so a poisoned lock still guards sound data.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
