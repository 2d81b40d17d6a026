//! What is demanded of every reachable state.

use leasehold_protocol::Mode;

use super::client::Valid;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
            Self::Room => "The claims' heartbeats need more than half of the store's write rate.",
            Self::Deadlock => {
                "A cycle of waiters did not get exactly one error, or a waiter in no cycle got one."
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
