use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use leasehold_protocol::{Grant, Holder};

use super::Value;
use crate::runtime::host::{Host, race, within};
use crate::runtime::{Cell, Client};
use crate::types::{Forced, Lost, LostReason, Mode, Token};

/// Timers miss suspend, so a wait for loss reads the clock at least this often.
const LONGEST_SLEEP: Duration = Duration::from_millis(250);

/// A view of a [`Guard`](crate::Guard), to clone and send to the tasks that do the work. It gives
/// them the fencing token, and tells them when the lock is lost.
///
/// It does not keep the lock held. Once the guard is released, the view reports the lease as lost.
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
    pub(super) grants: Arc<[Grant]>,
    pub(super) period: Option<Arc<str>>,
    /// That of the cell, for as long as the guard keeps its mode.
    pub(super) generation: u32,
    pub(super) cell: Arc<Cell>,
    pub(super) host: Arc<dyn Host>,
    pub(super) client: Weak<Client>,
}

impl Lease {
    /// The lock's name; with several locks, the first that the call named.
    pub fn name(&self) -> &str {
        self.grants[0].name.as_str()
    }

    /// The id of this hold, as [`Status`](crate::Status) shows it. With several locks, it is that
    /// of the first.
    pub fn id(&self) -> &str {
        self.grants[0].id.as_str()
    }

    /// The fencing token, to send with each request to the resource that the lock protects. With
    /// several locks, it is that of the first.
    pub fn token(&self) -> Token {
        Token::new(self.grants[0].token)
    }

    /// Each lock's name and fencing token, in the order of the call.
    pub fn tokens(&self) -> impl Iterator<Item = (&str, Token)> {
        self.grants.iter().map(|grant| (grant.name.as_str(), Token::new(grant.token)))
    }

    /// Whether the lock is held exclusively, shared with other readers, or as a semaphore.
    pub fn mode(&self) -> Mode {
        Mode::from_protocol(self.grants[0].mode)
    }

    /// The name of the period that this run is for, if the lock was taken with
    /// [`once`](crate::Lock::once) or [`once_per`](crate::Lock::once_per).
    pub fn period(&self) -> Option<&str> {
        self.period.as_deref()
    }

    /// The small [`Value`], such as a checkpoint, that is stored with the lock. With several locks,
    /// it is that of the first.
    pub fn value(&self) -> Value {
        self.value_for(&self.grants[0])
    }

    /// The [`Value`] of one of this guard's locks; `None` if it holds no lock of that name.
    pub fn value_of(&self, name: &str) -> Option<Value> {
        self.grants.iter().find(|grant| grant.name.as_str() == name).map(|it| self.value_for(it))
    }

    fn value_for(&self, Grant { name, id, token, mode, .. }: &Grant) -> Value {
        let is_exclusive = Mode::from_protocol(*mode) == Mode::Exclusive;
        let holder = Holder { id: id.clone(), token: *token, is_exclusive };
        Value { client: self.client.clone(), name: name.clone(), holder, lease: Some(self.clone()) }
    }

    /// Whether the previous holder's work may be half done, because it did not release the lock
    /// normally: it died, panicked, called `abandon`, let its lease run out, or had its lock
    /// broken.
    pub fn after_unclean(&self) -> bool {
        self.grants.iter().any(|grant| grant.after_unclean)
    }

    /// Whether the lock is still held. This reads the clock, and makes no request to the store.
    /// Once false, it stays false.
    #[doc(alias = "is_held")]
    pub fn is_valid(&self) -> bool {
        self.check().is_ok()
    }

    /// How long until the lease is lost if it is not renewed; zero once it is lost.
    #[doc(alias = "ttl", alias = "time_to_live")]
    pub fn remaining(&self) -> Duration {
        self.check().unwrap_or_default()
    }

    /// The time that your work has to stop. After [`remaining`](Self::remaining) runs out, nobody
    /// else can be granted the lock for this long.
    pub fn margin(&self) -> Duration {
        self.cell.margin()
    }

    /// Fails if the lease is lost, and otherwise returns the time [`remaining`](Self::remaining).
    /// Call it with `?` between steps of your work.
    pub fn check(&self) -> Result<Duration, Lost> {
        if self.host.has_forked() {
            return Err(Lost::new(self.grants[0].name.clone(), LostReason::Forked));
        }
        let remaining = self.cell.remaining(self.host.now().into_protocol())?;
        match self.cell.generation() == self.generation {
            true => Ok(remaining),
            false => Err(Lost::new(self.grants[0].name.clone(), LostReason::Released)),
        }
    }

    /// Whether this holder has been asked to leave, by a forced release, a preemption or a takeover
    /// by password. The lease stays valid until it runs out, but cannot be renewed.
    pub fn is_revoked(&self) -> bool {
        self.cell.read(|contents| contents.revoked.is_some())
    }

    /// Who has forced this lock's release, and why. It is `None` until this holder hears of a
    /// forced release.
    pub fn forced(&self) -> Option<Forced> {
        self.cell.read(|contents| contents.forced.as_deref().cloned())
    }

    /// Waits until this holder is asked to leave, or the lease is lost.
    ///
    /// On a store that sends notifications of changes, the holder hears of it at once. On other
    /// stores it hears at its next renewal.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn revoked(&self) {
        let revoked = self.cell.wait(|contents| contents.revoked.as_ref().map(drop));
        race(async { drop(self.lost().await) }, revoked).await;
    }

    /// Waits until the lease is lost. Race your work against this, and stop the work when it
    /// returns.
    ///
    /// When a lease runs out, this returns one [`margin`](Self::margin) before anyone else can be
    /// granted the lock.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn lost(&self) -> Lost {
        // In a fork the cell must not be touched, so the check comes first.
        if let Err(lost) = self.check() {
            return lost;
        }
        loop {
            let changed = self.changed();
            match self.check() {
                Ok(left) => within(&*self.host, left.min(LONGEST_SLEEP), changed).await,
                Err(lost) => return lost,
            };
        }
    }

    /// Waits until the lease is next renewed, revoked or lost.
    ///
    /// Changes count from this call, and not from the first poll. So call it before you read
    /// [`remaining`](Self::remaining), and you miss none. If the lease is already lost, it never
    /// ends.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub fn changed(&self) -> impl Future<Output = ()> + Send + '_ {
        let seen = self.cell.read(|contents| contents.changes);
        self.cell.wait(move |contents| (contents.changes != seen).then_some(()))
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
