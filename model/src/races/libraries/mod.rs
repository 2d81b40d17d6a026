//! Models of lock libraries: the requests that each sends, and what it makes of the replies.
//!
//! Each takes a list of [`Mend`]s. With none, it behaves as the version that it names.

mod common;
mod counter;
mod gcs_lock;
mod lockedb;
mod redis_reservation;
mod s3_mutex;
mod sema;

use std::fmt;

pub use common::{Algorithm, Design};
pub(super) use counter::Counter;
pub(super) use gcs_lock::GcsLock;
pub(super) use lockedb::Lockedb;
pub(super) use redis_reservation::RedisReservation;
pub(super) use s3_mutex::S3Mutex;
pub(super) use sema::Sema;
use serde::{Deserialize, Serialize};

use crate::recipe::Seconds;

/// One change to a library's recipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mend {
    /// Cleanup goes by the expiry that renewals move.
    JudgeByExpiry,
    /// A delete names the version or value that it means.
    ConditionalDelete,
    /// The holder stops at a deadline counted from when its write was sent.
    LocalDeadline,
    /// Each acquisition has an id of its own.
    UniqueId,
    /// A failed renewal is followed by the next.
    KeepRenewing,
    /// Release waits for a renewal that is under way.
    ReleaseAfterRenewal,
    /// After a write with no answer, the client removes whatever it may have written.
    Withdraw,
    /// A lock is taken over only once its version has stood still for a whole lease.
    WatchForALease,
    /// A client refuses to wait for a lock that sorts before one that it holds.
    SortedOrder,
    /// The comparison and the renewal are one request.
    AtomicRenewal,
    /// A waiter subscribes before it tries.
    WatchFirst,
    /// A waiter goes on polling after an error.
    KeepWatching,
    /// The timestamp is taken at each attempt.
    FreshTimestamp,
    /// A password never overwrites a live lock.
    NoPlainSet,
    /// Each grant has a token from a counter that is never deleted.
    Token,
    /// Release marks the record free and leaves it there.
    KeepRecord,
    /// A server that has lost its keys stays down for a whole lease.
    DelayedRestart,
    /// The holder stops early enough for the slowest clock.
    WiderMargin,
    /// Expiry is set and judged by the server's clock.
    ServerClock,
}

pub(super) type Mends = &'static [Mend];

/// The fields that any of the libraries stores. A record without an owner is free.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    since: Option<Seconds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires: Option<Seconds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    password: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<u32>,
}

impl Record {
    fn owned_by(owner: &str) -> Self {
        Self { owner: Some(owner.into()), ..Self::default() }
    }

    fn is_owned_by(&self, owner: &str) -> bool {
        self.owner.as_deref() == Some(owner)
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = [
            Some(self.owner.as_deref().unwrap_or("free").to_owned()),
            self.since.map(|since| format!("since {since}s")),
            self.expires.map(|expires| format!("until {expires}s")),
            self.password.as_ref().map(|password| format!("password {password}")),
            self.token.map(|token| format!("token {token}")),
        ];
        f.write_str(&fields.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
