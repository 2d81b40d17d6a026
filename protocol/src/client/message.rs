//! What passes between an [`Endpoint`](super::Endpoint) and the callers that it serves.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use smol_str::SmolStr;

use super::deadline::{Deadline, Lapse};
use super::failure::{Failure, Trouble};
use super::wire::{Object, Requester, Response, SessionId, StoreRequest};
use crate::{
    AdminOp, ClaimId, Forced, Intent, Loss, Mode, Name, Now, Outcome, Period, Recovery,
    ReleaseReason, SideOp, Terms, Timing, Token, WallTime,
};

/// Names one call, and the guard that it gets. Later calls have higher numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub u64);

/// Names one holder of several locks, for reentrancy and deadlock detection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HandleId(pub u64);

/// What stays the same for all of an endpoint's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Settings {
    /// The least time between two writes to a key that the store accepts.
    pub write_interval: Duration,
    /// The largest record that the store holds.
    pub max_bytes: usize,
    /// How often to look at a record, unless a claim's terms say otherwise.
    pub poll: Duration,
    /// How long a call bears a silent store, unless it waits outages out.
    pub connect_timeout: Duration,
    /// The longest that one request may take.
    pub request_timeout: Duration,
    /// The store gives each hint only to the listeners that its write names.
    pub addressed_hints: bool,
    /// The store has [`Operation::Create`](super::Operation::Create).
    pub guarded_creates: bool,
    /// The store can forget, and has epochs and guarded creates (rule 11).
    pub recovery: Option<Recovery>,
}

/// Where random numbers come from. An endpoint keeps no source of its own, which a fork would copy.
pub trait Entropy {
    /// Bits that no other process draws, not even a copy of this one.
    fn identity(&mut self) -> u64;
    /// Bits that make a stored body unlike any other.
    fn write_id(&mut self) -> u64 {
        self.identity()
    }
    /// Bits that spread delays. They may repeat.
    fn jitter(&mut self) -> u64;
}

/// The world as one turn of an endpoint meets it.
#[allow(missing_debug_implementations)]
pub struct Effects<'a> {
    /// Read after the turn's inputs arrived, and before any of its outputs is acted on (rules 1 and 2).
    pub now: Now,
    /// Where random numbers come from.
    pub entropy: &'a mut dyn Entropy,
    /// Every one of them must have reached its guard before any request among them is sent.
    pub outputs: &'a mut Vec<Output>,
}

/// A call for one or more locks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Acquire {
    /// The locks, each once. There is at least one.
    pub names: Vec<Name>,
    /// What it asks of each.
    pub terms: Arc<Terms>,
    /// How it goes about it.
    pub intent: Intent,
    /// The reading of the monotonic clock at which it stops waiting.
    pub deadline: Option<Duration>,
    /// The id that the caller chose for the claim, instead of a random one.
    pub id: Option<ClaimId>,
    /// The holder that it belongs to.
    pub handle: Option<HandleId>,
    /// It ends with a detached lease of this length, and not with a guard.
    pub detach: Option<Duration>,
    /// Its locks' records are to be deleted once they are free.
    pub ephemeral: bool,
    /// It is granted only if this period is still to be run. Its label must ask for history.
    pub period: Option<Period>,
    /// It is for one lock, and is one of several calls of which only some are to be granted.
    pub any_of: Option<AnyOf>,
}

/// A choice among locks, with a call for each (rule 14).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AnyOf {
    /// The same in all its calls, also when it is made again, and in no others.
    pub choice: u64,
    /// How many calls it has. All of them must be made.
    pub calls: u16,
    /// How many of them may be granted.
    pub most: u16,
}

/// A call that works on a record without claiming it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Admin {
    /// The lock.
    pub name: Name,
    /// What to do.
    pub operation: AdminOp,
    /// The reading of the monotonic clock at which it stops waiting.
    pub deadline: Option<Duration>,
    /// The record, if the caller has just read it.
    pub seen: Option<Object>,
    /// Who is behind it, for the claims that it ends.
    pub forced: Option<Forced>,
}

/// Something that has happened.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// A caller wants locks.
    Acquire(CallId, Box<Acquire>),
    /// A caller wants an admin operation.
    Admin(CallId, Box<Admin>),
    /// A caller wants the value or the history beside a lock's record used.
    Side(CallId, Box<(Name, SideOp)>),
    /// A guard's owner asks for another mode. Asking for shared also takes an upgrade back. The guard must
    /// have one lock, no handle and no permits.
    Convert {
        /// The guard.
        call: CallId,
        /// Shared or exclusive.
        mode: Mode,
        /// The reading of the monotonic clock at which an upgrade stops waiting.
        deadline: Option<Duration>,
        /// Rises with each request for this guard.
        number: u64,
    },
    /// A guard's work has ended with this status, and a release follows. Zero finishes its period.
    Exited(CallId, i32),
    /// A guard's owner asks for a renewal.
    Renew {
        /// The guard.
        call: CallId,
        /// Another lease, if it wants one.
        timing: Option<Timing>,
        /// Rises with each request for this guard.
        number: u64,
    },
    /// A caller has ended its guard, or given its call up.
    Release {
        /// The call.
        call: CallId,
        /// Why.
        reason: ReleaseReason,
        /// The caller waits for an answer.
        awaited: bool,
    },
    /// The caller has its detached lease's id, so it is no longer to be withdrawn.
    Accept(CallId),
    /// A guard's owner has read the clock and found the guard run out. That stands.
    Lapsed(CallId, Lapse),
    /// The answer to [`Output::CheckPassword`] is yes.
    PasswordMatches {
        /// The call.
        call: CallId,
        /// The waiting claim.
        claim: ClaimId,
        /// The holder whose password it knows.
        holder: Token,
    },
    /// Ends every wait, and is answered once the releases that are under way have ended.
    Close(CallId),
    /// The store has answered an [`Output::Send`] that was not aborted.
    Response(Requester, Response),
    /// The store says that a record may have changed.
    Hint(SessionId),
    /// The store has answered a request that did not come from this endpoint.
    StoreAnswered,
}

/// Something to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    /// Send this. Each requester has one request outstanding at most.
    Send(Requester, StoreRequest),
    /// Drop this requester's request, and any later response to it.
    Abort(Requester),
    /// Pass on the store's hints about this key, if it gives any: all, or those for one listener.
    Subscribe(SessionId, Arc<str>, Option<u64>),
    /// Stop that.
    Unsubscribe(SessionId),
    /// Try a call's password on a hash, which is slow.
    CheckPassword {
        /// The call.
        call: CallId,
        /// The waiting claim.
        claim: ClaimId,
        /// The holder that has the hash.
        holder: Token,
        /// The hash.
        hash: SmolStr,
    },
    /// Answer what the caller waits for.
    Answer(CallId, Result<Answer, Failure>),
    /// Tell a guard.
    Guard(CallId, GuardChange),
    /// Nothing more will be said of this call.
    Forget(CallId),
    /// Tell subscribers what became of the grant with this token.
    Event(Name, Token, LockEvent),
    /// What keeps one session's requests from working now, if anything does.
    Trouble(SessionId, Name, Option<Trouble>),
}

/// What a call has come to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Answer {
    /// The lock that a choice had picked was lost before its caller had it. Another may be free by now, so
    /// the whole choice is to be made again, unless one of its other calls is granted.
    ChooseAgain,
    /// It holds these locks, in sorted order. Its guard has been given a deadline.
    Granted(Vec<Grant>),
    /// It has a detached lease. Answer with [`Input::Accept`], or withdraw it.
    Detached {
        /// Its id.
        id: ClaimId,
        /// Its fencing token.
        token: Token,
        /// The holder before it did not release cleanly.
        after_unclean: bool,
        /// Until when it can be relied on.
        until: WallTime,
    },
    /// An admin operation has ended so.
    Concluded(Outcome),
    /// A side operation is complete. A read has this value.
    Value(Option<Bytes>),
    /// The release, or the closing, is complete.
    Done,
}

/// One lock of a guard.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Grant {
    /// The lock.
    pub name: Name,
    /// The claim on it.
    pub id: ClaimId,
    /// Its fencing token.
    pub token: Token,
    /// Whom it shares the lock with.
    pub mode: Mode,
    /// The holder before it did not release cleanly.
    pub after_unclean: bool,
    /// The terms of the call that took it, which stand when a handle takes it again.
    pub terms: Arc<Terms>,
}

/// News for a guard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum GuardChange {
    /// It is valid until then, which may be sooner than before.
    Deadline(Deadline),
    /// It has been asked to leave, and cannot renew this lock.
    Revoked(Name),
    /// It is about to hear of a revocation or a loss that this operator is behind.
    Forced(Forced),
    /// The conversion with this number has given it this token, or has left it shared.
    Converted(u64, Result<Token, Failure>),
    /// The renewal with this number, and every earlier one, is confirmed.
    Renewed(u64),
    /// It is lost for good.
    Lost(Lapse),
    /// What keeps this lock from being renewed, if anything does.
    Trouble(Name, Option<Trouble>),
}

/// What became of a grant. Each is either lost, released or detached in the end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LockEvent {
    /// The lock was granted.
    Granted {
        /// The holder before did not release cleanly.
        after_unclean: bool,
        /// How long the call waited for it.
        waited: Duration,
    },
    /// A request failed while it was held.
    RenewalFailed(Trouble),
    /// The holder was asked to leave.
    Revoked,
    /// It was lost, after being held for this long.
    Lost(Loss, Duration),
    /// It was released, after being held for this long.
    Released(Duration),
}

impl Admin {
    /// With no deadline, and nothing read yet.
    pub fn new(name: Name, operation: AdminOp) -> Self {
        Self { name, operation, deadline: None, seen: None, forced: None }
    }
}

impl Effects<'_> {
    pub(super) fn emit(&mut self, output: Output) {
        self.outputs.push(output);
    }

    pub(super) fn time(&self) -> Duration {
        self.now.monotonic
    }
}
