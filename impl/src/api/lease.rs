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

    /// The id of that lock's claim, as [`Status`](crate::Status) shows it.
    pub fn id(&self) -> &str {
        self.grants[0].id.as_str()
    }

    /// That lock's fencing token.
    pub fn token(&self) -> Token {
        Token::new(self.grants[0].token)
    }

    /// Each lock's name and fencing token, in the order of the call.
    pub fn tokens(&self) -> impl Iterator<Item = (&str, Token)> {
        self.grants.iter().map(|grant| (grant.name.as_str(), Token::new(grant.token)))
    }

    /// Whom it shares its locks with.
    pub fn mode(&self) -> Mode {
        Mode::from_protocol(self.grants[0].mode)
    }

    /// The period that it was taken for, by [`once`](crate::Lock::once) or
    /// [`once_per`](crate::Lock::once_per).
    pub fn period(&self) -> Option<&str> {
        self.period.as_deref()
    }

    /// The lock's fenced value; with several locks, that of the first that the call named.
    pub fn value(&self) -> Value {
        self.value_for(&self.grants[0])
    }

    /// The fenced value of one of its locks; `None` if it has no lock of that name.
    pub fn value_of(&self, name: &str) -> Option<Value> {
        self.grants.iter().find(|grant| grant.name.as_str() == name).map(|it| self.value_for(it))
    }

    fn value_for(&self, Grant { name, id, token, mode, .. }: &Grant) -> Value {
        let is_exclusive = Mode::from_protocol(*mode) == Mode::Exclusive;
        let holder = Holder { id: id.clone(), token: *token, is_exclusive };
        Value { client: self.client.clone(), name: name.clone(), holder, lease: Some(self.clone()) }
    }

    /// Whether the holder before this one went without releasing: it died, panicked, ran out or was
    /// broken. Its work may be half done.
    pub fn after_unclean(&self) -> bool {
        self.grants.iter().any(|grant| grant.after_unclean)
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
        self.cell.margin()
    }

    /// [`remaining`](Self::remaining), or why the lease is lost, for use with `?`.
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

    /// Whether the holder has been asked to leave. The lease stays valid, but cannot be renewed.
    pub fn is_revoked(&self) -> bool {
        self.cell.read(|contents| contents.revoked.is_some())
    }

    /// Who has forced its release, and why, once the holder has heard of that.
    pub fn forced(&self) -> Option<Forced> {
        self.cell.read(|contents| contents.forced.as_deref().cloned())
    }

    /// Waits until the holder is asked to leave, or the lease is lost. A holder hears of a revocation at
    /// once on a store that notifies, and otherwise at its next renewal.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn revoked(&self) {
        let revoked = self.cell.wait(|contents| contents.revoked.as_ref().map(drop));
        race(async { drop(self.lost().await) }, revoked).await;
    }

    /// Waits until the lease is lost, which is a [`margin`](Self::margin) before anyone else can be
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

    /// Waits for the first renewal, revocation or loss after this call. Call it before reading
    /// [`remaining`](Self::remaining), and no change is missed. It never ends once the lease is lost.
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
