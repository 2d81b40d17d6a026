//! What a worker and its parent tell each other, one line of JSON at a time.

use std::time::Duration;

/// A clock that all processes of this machine share, and that no fault touches.
pub(super) use leasehold::host::monotonic as true_time;
use serde::{Deserialize, Serialize};

use super::set::Reading;

/// The locks that the workers contend for.
pub(super) const LOCKS: [&str; 3] = ["mutex", "read-write", "semaphore"];
/// How many permits the semaphore has.
pub(super) const PERMITS: u32 = 2;

/// The first line that a worker reads. The URL may hold a secret, so it is not an argument.
#[derive(Serialize, Deserialize)]
pub(super) struct Brief {
    pub(super) store: String,
    pub(super) prefix: String,
    pub(super) lease: Duration,
    pub(super) clock_rate: f64,
    pub(super) seed: u64,
}

/// From the parent.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Order {
    /// Put the wall clock this many milliseconds ahead of the real one.
    Skew(i64),
    /// The answer to [`Note::Read`].
    Contents(Reading),
}

/// From a worker, which has one claim at a time. Times are readings of [`true_time`].
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Note {
    Granted(Grant),
    Renewed {
        at: Duration,
        until: Duration,
    },
    /// The guard is about to be released.
    Ended(Duration),
    /// Read the set that the lock protects.
    Read,
    /// Overwrite it with what was read and one new element.
    Write(Reading),
    Failed(String),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Grant {
    /// An index of [`LOCKS`].
    pub(super) lock: usize,
    pub(super) access: Access,
    pub(super) token: u64,
    pub(super) asked: Duration,
    pub(super) from: Duration,
    pub(super) until: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Access {
    Exclusive,
    Shared,
    Permit,
}

pub(super) fn line(message: &impl Serialize) -> String {
    serde_json::to_string(message).expect("messages are plain data") + "\n"
}
