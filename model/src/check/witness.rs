//! Proof that a pass is not empty: what a search has seen happen.

use std::sync::atomic::{AtomicU64, Ordering};

macro_rules! witnesses {
    ($($variant:ident => $text:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(super) enum Witness { $($variant,)* }

        impl Witness {
            pub(super) const ALL: &[Self] = &[$(Self::$variant,)*];

            pub(super) fn text(self) -> &'static str {
                match self { $(Self::$variant => $text,)* }
            }
        }
    };
}

witnesses! {
    Grant => "grant",
    Handover => "handover",
    Contention => "refused write",
    Renewal => "renewal",
    Eviction => "eviction",
    PriorityJump => "priority ahead of arrival",
    Pause => "pause past a lease",
    Crash => "crash",
    Cancel => "cancel",
    LostRequest => "lost request",
    LostReply => "lost reply",
    LateWrite => "late write landed",
    Throttled => "throttled write",
    EmptyEdit => "empty edit to end a doubt",
    Drift => "clock drift",
    Skew => "wall-clock skew",
    WallStep => "wall-clock step",
    WallEviction => "eviction by wall clock",
    Shortened => "shortened lease",
    Busy => "told busy",
    Full => "told that the queue is full",
    Revocation => "revocation",
    Takeover => "takeover",
    Break => "break",
    Sharing => "two guards at once",
    Displacement => "displaced waiter",
    Detached => "detached lease",
    Inherited => "detached lease used by another process",
    Lingering => "minimum hold",
    HeldTooLong => "maximum hold",
    Deletion => "record deleted",
    Rebirth => "grant after a deletion",
    FloorRaised => "floor raised by another name",
    LateCreate => "late create after a cleanup",
    GuardedCreate => "grant in a guarded create",
    StaleFloor => "guarded create on a stale floor",
    Reserved => "write reserved",
    Deadlock => "deadlock found",
    Phantom => "phantom cycle dismissed",
    TimedOut => "wait timed out",
    LastLook => "grant at the last look",
    UnseenGrant => "grant withdrawn unseen",
    LocalWait => "call queued locally",
    RanOut => "guard ran out",
    RenewedByHand => "renewal by hand",
    AllLocks => "several locks under one guard",
    Closed => "wait ended by close",
    Restart => "restart that loses writes",
    Failover => "failover",
    Failback => "return to the old primary",
    Unconfirmed => "write on an old primary",
    PutBack => "forgotten holder put back",
    Settled => "grant after a pause",
    Recovering => "told that the store is recovering",
    Upgrade => "upgrade",
    Downgrade => "downgrade",
    Fenced => "stale holder refused by a value",
    Updated => "value updated",
    Skipped => "finished period skipped",
    NotChosen => "another lock chosen instead",
    Cancelled => "wait cancelled by an operator",
}

/// A set of witnesses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Witnesses(u64);

impl Witnesses {
    pub(super) fn add_if(&mut self, happened: bool, witness: Witness) {
        self.0 |= u64::from(happened) << witness as u8;
    }

    pub(super) fn contains(self, witness: Witness) -> bool {
        self.0 >> witness as u8 & 1 == 1
    }
}

/// Witnesses are noted beside the search and not in its states, where each would double their number.
#[derive(Default)]
pub(super) struct Seen(AtomicU64);

impl Seen {
    pub(super) fn note_all(&self, witnesses: Witnesses) {
        if witnesses.0 & !self.0.load(Ordering::Relaxed) != 0 {
            self.0.fetch_or(witnesses.0, Ordering::Relaxed);
        }
    }

    pub(super) fn note_if(&self, happened: bool, witness: Witness) {
        self.note_all(Witnesses(u64::from(happened) << witness as u8));
    }

    pub(super) fn all(&self) -> Witnesses {
        Witnesses(self.0.load(Ordering::Relaxed))
    }
}
