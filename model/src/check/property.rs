//! What is demanded of every reachable state.

use leasehold_protocol::Mode;

use super::client::Valid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Property {
    Exclusion,
    Fencing,
    Order,
    Progress,
    NoOrphan,
    /// `try` says busy only of a lock that was busy (rule 6).
    HonestTry,
    /// All heartbeats together take at most half the store's write rate (rule 8).
    Room,
    /// A cycle gets one error, and nothing else gets any (rule 9).
    Deadlock,
    /// A call gives up when its time is up, and not before.
    Timeout,
    /// A preemption revokes within a poll, and nothing else revokes.
    Preemption,
    /// A guard that runs out leaves its owner the whole margin.
    Margin,
    /// A guard lasts for as long as its terms and its owner's renewals say, and no longer.
    Hold,
    /// Once `close` has returned, no call waits and only guards have claims.
    Close,
    /// A lock's value has every update that was confirmed (rule 13).
    NoLostUpdate,
    /// A period is skipped exactly when it has been run (rule 13).
    OncePerPeriod,
    /// A choice among locks gets as many as it asks for, and no more (rule 14).
    Choice,
    /// A waiter that an operator has cancelled gives up, and no other does.
    Cancellation,
}

impl Property {
    pub(super) const fn name(self) -> &'static str {
        match self {
            Self::Exclusion => "Exclusion",
            Self::Fencing => "Fencing",
            Self::Order => "Order",
            Self::Progress => "Progress",
            Self::NoOrphan => "No orphan",
            Self::HonestTry => "Honest try",
            Self::Room => "Room to renew",
            Self::Deadlock => "Deadlock",
            Self::Timeout => "Timeout",
            Self::Preemption => "Preemption",
            Self::Margin => "Margin",
            Self::Hold => "Hold",
            Self::Close => "Close",
            Self::NoLostUpdate => "No lost update",
            Self::OncePerPeriod => "Once per period",
            Self::Choice => "Choice",
            Self::Cancellation => "Cancellation",
        }
    }

    pub(super) fn harm(self) -> &'static str {
        match self {
            Self::Exclusion => "Two conflicting guards are valid at the same instant.",
            Self::Fencing => {
                "A grant has a token that is not above every earlier grant's, or a lease has a token that is not its claim's."
            }
            Self::Order => {
                "A waiter was granted ahead of one of higher priority, or of one that came first."
            }
            Self::Progress => {
                "From here, with no more faults and every live client running, a claim is not granted or \
                 withdrawn within one lease and a poll."
            }
            Self::NoOrphan => {
                "A claim is in the record, although its client was told that it had been withdrawn."
            }
            Self::HonestTry => {
                "A try was told busy, although nobody else had a claim at any time during it."
            }
            Self::Room => "The claims need more of the record's time or size than they may take.",
            Self::Deadlock => {
                "A cycle of waiters did not get exactly one error, or a waiter in no cycle got one."
            }
            Self::Timeout => {
                "A call gave up before its time was up, still waits after its last look, or was told that a lock is held while nobody can know."
            }
            Self::Preemption => {
                "A holder was not revoked within a poll by a preemption that outranks it, or was revoked \
                 by none."
            }
            Self::Margin => "A guard is valid within the margin of another that ran out.",
            Self::Hold => {
                "A guard lasts longer than its maximum hold or its owner's renewals allow, or ends sooner \
                 than they promise."
            }
            Self::Close => {
                "A client has closed, and still has a call that waits or a claim with no guard."
            }
            Self::NoLostUpdate => {
                "A lock's value lacks an update that was confirmed, or refuses its latest holder."
            }
            Self::OncePerPeriod => {
                "A period is run after a run that must be its last, or is skipped with no such run."
            }
            Self::Choice => {
                "A call for any of several locks got more than it asked for, or gave up with none."
            }
            Self::Cancellation => {
                "A waiter that an operator has cancelled is queueing again, or one gave up that nobody cancelled."
            }
        }
    }
}

/// Whether these guards may all be valid at once. Written apart from the protocol's own rule.
pub(super) fn may_coexist(guards: &[Valid]) -> bool {
    let permits =
        |guard: &Valid| if let Mode::Permits { count, .. } = guard.mode { count } else { 0 };
    let taken: u32 = guards.iter().map(permits).sum();
    guards.iter().all(|guard| match guard.mode {
        Mode::Exclusive => guards.len() == 1,
        Mode::Shared => guards.iter().all(|other| other.mode == Mode::Shared),
        Mode::Permits { limit, .. } => taken <= limit,
    })
}
