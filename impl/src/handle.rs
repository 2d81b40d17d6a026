use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use leasehold_protocol::{Hold, Mode, Name};

use crate::settings::require;
use crate::ticket::Ticket;
use crate::{Error, ErrorKind, Lock, Locker, Lost};

/// The most locks that one handle holds. Each of its claims lists them all.
const MAX_HELD: usize = 256;

/// One holder of several locks, as a thread is to a reentrant mutex. Its clones are the same holder.
///
/// - **Reentrancy.** Taking a lock that the handle already holds returns at once with the same token,
///   and the settings of the first call stand. The lock is released with the last of its guards.
/// - **Deadlock detection.** If handles wait for each other's locks, in any processes, the waiter of
///   the lowest priority in the cycle fails with [`ErrorKind::Deadlock`].
///
/// Calls made straight on a [`Locker`] have neither, so two tasks never share a lock by accident.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), leasehold::Error> {
/// let handle = leasehold::Locker::connect("memory://").await?.handle();
/// let outer = handle.lock("ledger").acquire().await?;
/// let inner = handle.lock("ledger").acquire().await?;
/// assert_eq!(inner.token(), outer.token());
/// inner.release().await?;
/// assert!(outer.is_valid());
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Handle {
    locker: Locker,
    /// `None` while the handle waits for the lock.
    locks: Arc<Mutex<Locks>>,
}

type Locks = BTreeMap<Name, Option<Held>>;

#[derive(Debug)]
struct Held {
    hold: Hold,
    ticket: Weak<Ticket>,
}

/// Marks a lock as waited for, until it is filled or dropped.
pub(crate) struct Reservation<'a> {
    handle: &'a Handle,
    name: &'a Name,
}

impl Locker {
    /// Makes a new holder, for reentrancy and deadlock detection.
    pub fn handle(&self) -> Handle {
        Handle { locker: self.clone(), locks: Arc::default() }
    }
}

impl Handle {
    /// [`Locker::lock`], as this holder.
    pub fn lock(&self, name: impl AsRef<str>) -> Lock {
        self.lock_all([name])
    }

    /// [`Locker::lock_all`], as this holder.
    pub fn lock_all(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Lock {
        Lock::new(self.locker.clone(), names, Some(self.clone()))
    }

    /// The claim by which this handle already holds `name`, if it does.
    pub(crate) fn reenter(&self, name: &Name, mode: Mode) -> Result<Option<Arc<Ticket>>, Error> {
        let held = self.locks().get(name).and_then(|held| held.as_ref()?.ticket.upgrade());
        let Some(ticket) = held else { return Ok(None) };
        if ticket.terms.mode != Mode::Exclusive && ticket.terms.mode != mode {
            let about =
                "is held by this handle in another mode, so the handle would wait for itself";
            return Err(Error::of_lock(ErrorKind::Deadlock, name, about));
        }
        match ticket.slot.remaining(self.locker.context.host.now()) {
            Ok(_) => Ok(Some(ticket)),
            Err(reason) => Err(Lost::new(name.clone(), reason).into()),
        }
    }

    pub(crate) fn reserve<'a>(&'a self, name: &'a Name) -> Result<Reservation<'a>, Error> {
        let mut locks = self.locks();
        require!(
            !locks.contains_key(name),
            "this handle is already waiting for lock {:?}; give each task a handle of its own",
            name.as_str()
        );
        require!(locks.len() < MAX_HELD, "one handle holds at most {MAX_HELD} locks");
        locks.insert(name.clone(), None);
        Ok(Reservation { handle: self, name })
    }

    pub(crate) fn holding(&self) -> Vec<Hold> {
        self.locks().values().flatten().map(|held| held.hold.clone()).collect()
    }

    fn locks(&self) -> MutexGuard<'_, Locks> {
        let mut locks = self.locks.lock().unwrap_or_else(PoisonError::into_inner);
        locks.retain(|_, held| held.as_ref().is_none_or(|held| held.ticket.strong_count() > 0));
        locks
    }
}

impl Reservation<'_> {
    pub(crate) fn fill(self, ticket: &Arc<Ticket>) {
        let held = Held { hold: ticket.hold(), ticket: Arc::downgrade(ticket) };
        self.handle.locks().insert(self.name.clone(), Some(held));
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.handle.locks().retain(|name, held| name != self.name || held.is_some());
    }
}
