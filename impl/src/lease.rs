use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use leasehold_protocol::{ClaimId, Name};

use crate::Token;
use crate::handoff::{Grant, Slot, SlotState};
use crate::host::{Host, race, within};

/// Timers miss suspend, so a wait for loss reads the clock at least this often.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);

/// A view of a [`Guard`](crate::Guard) that can be cloned and sent to the tasks that do the work. It
/// does not keep the lock: it is lost when the guard is released.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), leasehold::Error> {
/// # let locks = leasehold::Locker::connect("memory://").await?;
/// let guard = locks.lock("deploy").acquire().await?;
/// let lease = guard.lease();
/// let worker = tokio::spawn(async move { lease.lost().await });
///
/// guard.release().await?;
/// assert_eq!(worker.await.unwrap().reason(), leasehold::LostReason::Released);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Lease {
    /// One for each lock, in the caller's order. Never empty.
    parts: Arc<[Part]>,
    host: Arc<dyn Host>,
}

pub(crate) struct Part {
    pub(crate) name: Name,
    pub(crate) id: ClaimId,
    pub(crate) grant: Grant,
    pub(crate) slot: Arc<Slot>,
}

/// A lease is over, and its work must stop.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the lease on lock {:?} is lost: {reason}", name.as_str())]
pub struct Lost {
    name: Name,
    reason: LostReason,
}

/// Why a lease is [`Lost`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LostReason {
    /// No renewal was confirmed in time.
    Expired,
    /// It was revoked, by preemption, a takeover or a forced release, and ran out.
    Revoked,
    /// It reached its maximum hold.
    HeldTooLong,
    /// Its claim was removed from the record, as a break does. Somebody else may have the lock already.
    Removed,
    /// Another lock that was taken with it was lost.
    CompanionLost,
    /// Its guard was released, dropped or detached.
    Released,
    /// The runtime that renewed it has stopped.
    Stopped,
}

impl Lease {
    pub(crate) fn new(parts: Arc<[Part]>, host: Arc<dyn Host>) -> Self {
        Self { parts, host }
    }

    /// The lock's name; with several locks, the first that the call named.
    pub fn name(&self) -> &str {
        self.parts[0].name.as_str()
    }

    /// The id of that lock's claim, as [`Status`](crate::Status) shows it.
    pub fn id(&self) -> &str {
        self.parts[0].id.as_str()
    }

    /// That lock's fencing token.
    pub fn token(&self) -> Token {
        self.parts[0].grant.token
    }

    /// Each lock's name and fencing token, in the order of the call.
    pub fn tokens(&self) -> impl Iterator<Item = (&str, Token)> {
        self.parts.iter().map(|part| (part.name.as_str(), part.grant.token))
    }

    /// Whether the holder before this one went without releasing: it died, panicked, ran out or was
    /// broken. Its work may be half done.
    pub fn after_unclean(&self) -> bool {
        self.parts.iter().any(|part| part.grant.after_unclean)
    }

    /// Whether the lease is still good, by the clock and with no request. Once false, it stays false.
    pub fn is_valid(&self) -> bool {
        self.check().is_ok()
    }

    /// How long until the lease is lost if it is not renewed; zero once it is lost.
    pub fn remaining(&self) -> Duration {
        self.check().unwrap_or_default()
    }

    /// For how long after [`remaining`](Self::remaining) has run out nobody else can be granted the lock.
    pub fn margin(&self) -> Duration {
        self.parts.iter().map(|part| part.slot.margin()).min().unwrap_or_default()
    }

    /// [`remaining`](Self::remaining), or why the lease is lost, for use with `?`.
    pub fn check(&self) -> Result<Duration, Lost> {
        let now = self.host.now();
        let mut remaining = Ok(Duration::MAX);
        for part in self.parts.iter() {
            remaining = match (remaining, part.slot.remaining(now)) {
                (Ok(so_far), Ok(left)) => Ok(left.min(so_far)),
                (Ok(_) | Err(Lost { reason: LostReason::CompanionLost, .. }), Err(reason)) => {
                    Err(Lost::new(part.name.clone(), reason))
                }
                (lost, _) => lost,
            };
        }
        remaining
    }

    /// Whether the holder has been asked to leave. The lease stays valid, but cannot be renewed.
    pub fn is_revoked(&self) -> bool {
        self.parts.iter().any(|part| part.slot.read(|state| state.revoked))
    }

    /// Waits until the holder is asked to leave, or the lease is lost. A holder hears of a revocation at
    /// once on a store that notifies, and otherwise at its next renewal.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn revoked(&self) {
        race(self.any(|_, state| state.revoked), async { drop(self.lost().await) }).await;
    }

    /// Waits until the lease is lost, which is a [`margin`](Self::margin) before anyone else can be
    /// granted the lock.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn lost(&self) -> Lost {
        loop {
            let changed = self.changed();
            match self.check() {
                Ok(left) => within(&*self.host, left.min(LONGEST_SLEEP), changed).await,
                Err(lost) => return lost,
            };
        }
    }

    /// Waits for the first renewal, revocation or loss after this call. Call it before reading
    /// [`remaining`](Self::remaining), and no change is missed. It never ends once the lease is lost.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub fn changed(&self) -> impl Future<Output = ()> + Send + '_ {
        let seen: Vec<u64> =
            self.parts.iter().map(|part| part.slot.read(|state| state.changes)).collect();
        self.any(move |at, state| state.changes != seen[at])
    }

    /// Waits until the state of any part, given with its index, is as `wanted`.
    pub(crate) async fn any(&self, wanted: impl Fn(usize, &SlotState) -> bool) {
        let mut listeners: Vec<_> = self.parts.iter().map(|part| part.slot.listen()).collect();
        poll_fn(|cx| {
            let found = listeners.iter_mut().enumerate().any(|(at, listener)| {
                listener.poll(cx, |state| wanted(at, state).then_some(())).is_ready()
            });
            if found { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tokens: Vec<_> = self.tokens().collect();
        f.debug_struct("Lease")
            .field("tokens", &tokens)
            .field("remaining", &self.remaining())
            .finish()
    }
}

impl Lost {
    pub(crate) fn new(name: Name, reason: LostReason) -> Self {
        Self { name, reason }
    }

    /// The lock that was lost.
    pub fn name(&self) -> &str {
        self.name.as_str()
    }

    /// Why.
    pub fn reason(&self) -> LostReason {
        self.reason
    }
}

impl fmt::Display for LostReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Expired => "it was not renewed in time",
            Self::Revoked => "it was revoked",
            Self::HeldTooLong => "it reached its maximum hold",
            Self::Removed => "its claim was removed from the record",
            Self::CompanionLost => "a lock that was taken with it was lost",
            Self::Released => "it was released",
            Self::Stopped => "the runtime that renewed it has stopped",
        })
    }
}
