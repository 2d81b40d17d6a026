//! What passes between an [`Endpoint`](super::Endpoint) and the store: keys, bytes and versions.

use std::sync::Arc;

use bytes::Bytes;

use super::message::CallId;
use crate::{Epoch, Name, Recovery};

/// Names one client's dealings with one record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(pub(super) u64);

/// The part of an endpoint that a request comes from, and that its response goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Requester {
    /// It is about a lock's record.
    Session(SessionId),
    /// It is about the key on which clients knock for that session's lock.
    Knock(SessionId),
    /// It is about the floor.
    Floor,
    /// It is about a value or a history, for this call.
    Side(CallId),
}

/// The store's own name for one write to one key.
///
/// On a store that can forget it begins with its epoch, so no write can cross from one into another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version(pub Arc<str>);

impl Version {
    /// The version that is `within` the epoch with this id.
    pub fn in_epoch(id: u64, within: &str) -> Self {
        Self(format!("{id:016x}/{within}").into())
    }

    /// The parts that were given to [`in_epoch`](Self::in_epoch).
    pub fn split(text: &str) -> Option<(u64, &str)> {
        let (id, within) = text.split_once('/')?;
        Some((u64::from_str_radix(id, 16).ok()?, within))
    }

    pub(super) fn epoch(&self, recovery: Option<Recovery>) -> Option<Epoch> {
        Some(Epoch { recovery: recovery?, id: Self::split(&self.0)?.0 })
    }
}

/// What a key holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Object {
    /// The bytes last written.
    pub body: Bytes,
    /// The version of that write.
    pub version: Version,
}

/// A request to the store.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StoreRequest {
    /// The lock that it is about, unless it is about the floor.
    pub lock: Option<Name>,
    /// The key.
    pub key: Arc<str>,
    /// What to do with it.
    pub operation: Operation,
    /// On a store that can address its hints, the listeners that need one for this write. Those who
    /// watch the whole key get it too. With `None`, nobody needs one.
    pub listeners: Option<Vec<u64>>,
}

impl StoreRequest {
    pub(super) fn new(lock: Option<&Name>, key: Arc<str>, operation: Operation) -> Self {
        Self { lock: lock.cloned(), key, operation, listeners: None }
    }
}

/// What a [`StoreRequest`] asks for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// Read the key.
    Read,
    /// Write this, if the key has this version or, given none, is absent.
    Write(Bytes, Option<Version>),
    /// Write this, if the key is absent and the floor has this version. A refusal comes with what the
    /// key holds, unless the store turns out not to have this operation.
    Create(Bytes, Version),
    /// Delete the key, if it has this version.
    Delete(Version),
    /// Find out, on a scratch key, which conditions the store enforces.
    Probe,
}

/// What became of a [`StoreRequest`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Response {
    /// What the key holds.
    Read(Option<Object>),
    /// The key is absent from a store that can forget. A create is conditional on this version.
    Absent(Version),
    /// The key now has this version, or is deleted.
    Applied(Option<Version>),
    /// The version was wrong.
    Refused,
    /// The version was wrong, and the key held this.
    RefusedWith(Option<Object>),
    /// What the probe found.
    Probed {
        /// Conditional writes are honoured.
        conditions: bool,
        /// A stale delete and a versioned write to a missing key were both refused.
        safe_deletes: bool,
    },
    /// There was no definite answer.
    Failed(StoreFault),
}

impl Response {
    pub(super) fn version(&self) -> Option<&Version> {
        match self {
            Self::Read(found) | Self::RefusedWith(found) => found.as_ref().map(|it| &it.version),
            Self::Absent(version) | Self::Applied(Some(version)) => Some(version),
            Self::Applied(None) | Self::Refused | Self::Probed { .. } | Self::Failed(_) => None,
        }
    }
}

/// An error from the store.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StoreFault {
    /// What became of the request.
    pub kind: FaultKind,
    /// The cause, in the store's words.
    pub message: Arc<str>,
}

/// What a [`StoreFault`] says about its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FaultKind {
    /// It may have been applied, or may still be.
    Unknown,
    /// It was not applied, and a later one may be.
    NotApplied,
    /// It was not applied, and sending it again cannot help.
    Rejected,
}
