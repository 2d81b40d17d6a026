//! What passes between a [`Core`](super::Core) and its driver.

use std::sync::Arc;
use std::time::Duration;

use super::Outcome;
use crate::{ClaimId, ConfirmedFloor, Epoch, Record, Token};

/// What to send to the store. A write or delete is conditional on the last view delivered: the
/// version of the last [`Snapshot`] or applied write. Versions themselves stay with the driver.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Request {
    /// Read the record.
    Read,
    /// Read the floor.
    ReadFloor,
    /// Raise the floor to this token.
    RaiseFloor(Token),
    /// Overwrite the floor, if it is damaged.
    RepairFloor,
    /// Replace or create the record.
    Write(Arc<Record>),
    /// Delete the record.
    Delete,
}

/// What became of the outstanding [`Request`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    /// The record, as read.
    Read(Snapshot),
    /// What was read is damaged, and this is to replace it. Only a repair is told so.
    Damaged(Arc<Record>),
    /// The floor's token, as read.
    Floor(Token),
    /// The same from a store that can forget, whose floor is settled in this epoch.
    Settled(Token, Epoch),
    /// The floor is not settled in the store's epoch. This client can settle it after so long.
    Unsettled(Duration),
    /// The floor has been raised, unless this store cannot delete safely.
    FloorRaised(Option<ConfirmedFloor>),
    /// The floor is sound, and whether it had been damaged.
    FloorRepaired(bool),
    /// The write or delete took effect.
    Applied,
    /// The version was wrong. Some stores also say what they held instead.
    Refused(Option<Snapshot>),
    /// The request had no effect, and never will.
    NotApplied,
    /// The request may have taken effect, and may still. The driver drops any later reply to it.
    Unknown,
}

/// What the store held at some instant while a request was out.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Snapshot {
    /// `None` if the key was absent.
    pub record: Option<Arc<Record>>,
    /// Whether its version differs from that of the last view delivered.
    pub changed: bool,
    /// The store's epoch, if it can forget.
    pub epoch: Option<Epoch>,
}

/// How a claim goes about getting the lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Intent {
    /// Queue until granted.
    Wait,
    /// Take it only if it is free, but watch a claim that looks dead to find out (rule 6).
    Try,
    /// Take it only if it is free now.
    Once,
    /// Take back the detached claim that has this id.
    Resume,
}

/// How a claim ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReleaseReason {
    /// Its caller never saw a guard.
    Withdraw,
    /// Its work is done.
    Release,
    /// Its work was cut short, and the next holder should know.
    Abandon,
    /// It stays in the record for this long, with no process behind it.
    Detach(Duration),
}

/// What a driver has to tell its callers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Event {
    /// Hand out a guard. [`Core::guards`](super::Core::guards) gives its deadline from now on.
    Granted {
        /// The claim.
        id: ClaimId,
        /// Its fencing token.
        token: Token,
        /// The holder before it did not release cleanly.
        after_unclean: bool,
    },
    /// The claim will not be granted, and is being withdrawn.
    Declined(ClaimId, Decline),
    /// A renewal that the caller asked for is confirmed.
    Renewed(ClaimId),
    /// A holder has its new mode and this token, or else stays shared.
    Converted(ClaimId, Result<Token, Decline>),
    /// The holder has been asked to leave, and cannot renew.
    Revoked(ClaimId),
    /// The guard is lost for good.
    Lost(ClaimId, Loss),
    /// The claim is detached, and can be relied on for this long. Answer with
    /// [`Core::hand_over`](super::Core::hand_over), or withdraw it.
    Detached(ClaimId, Duration),
    /// The claim is out of the record or lingering, and the machine has forgotten it.
    Left {
        /// The claim.
        id: ClaimId,
        /// Somebody else had removed it first.
        evicted: bool,
    },
    /// The admin operation has come to this.
    Concluded(Outcome),
}

/// How long a guard lasts, as of the last [`advance`](super::Core::advance).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Validity {
    /// For this long, no guard that conflicts with it can be valid.
    pub safe_for: Duration,
    /// It counts as lost when only this much of that is left.
    pub margin: Duration,
    /// That time runs out on the wall clock too, should it get there first (rule 3).
    pub trusts_wall: bool,
    /// Why it will be lost, if nothing but time passes.
    pub ends_by: Loss,
}

/// Why a claim will not be granted. Each is judged on a view newer than the claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Decline {
    /// Somebody else has the lock, or is ahead in the queue.
    Busy,
    /// The store may have forgotten a holder, so nobody can tell yet (rule 11).
    Unsettled,
    /// The record is at its limit of claims or size.
    Full,
    /// A live detached claim already has this id.
    AlreadyDetached,
    /// There is no such detached claim to resume.
    NotHeld,
    /// The detached claim has run out or been revoked, or the holder that would upgrade is revoked.
    Lost,
    /// An operator has cancelled it.
    Cancelled,
    /// Another holder is upgrading too, and was first.
    Deadlock,
}

/// Why a guard is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Loss {
    /// No renewal was confirmed in time.
    Expired,
    /// It was revoked, and ran out.
    Revoked,
    /// It reached its maximum hold.
    HeldTooLong,
    /// Its claim is no longer in the record.
    Removed,
    /// Another lock of the same guard was lost.
    Companion,
}
