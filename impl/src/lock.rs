use std::time::Duration;

use leasehold_protocol::{Intent, Name, Parting};

use crate::acquire::{Attempt, OwnLane};
use crate::error::parse_name;
use crate::host::race;
use crate::options::{Options, call_setters, shared_setters};
use crate::settings::require;
use crate::{DetachedLease, Error, Guard, Handle, Lease, Locker};

/// The most locks that one call takes.
const MAX_NAMES: usize = 64;

/// One call for a lock, with its settings. [`Locker::lock`] starts it.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), leasehold::Error> {
/// # let locks = leasehold::Locker::connect("memory://").await?;
/// use std::time::Duration;
///
/// let call = locks.lock("deploy").lease(Duration::from_secs(10)).tag("release 7");
/// let guard = call.acquire().await?;
/// assert!(locks.lock("deploy").try_acquire().await?.is_none());
/// guard.release().await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is locked until this is acquired"]
pub struct Lock {
    pub(crate) locker: Locker,
    /// In the caller's order.
    pub(crate) names: Result<Vec<Name>, Error>,
    pub(crate) handle: Option<Handle>,
    pub(crate) options: Options,
    pub(crate) lane: OwnLane,
}

impl Lock {
    pub(crate) fn new(
        locker: Locker,
        names: impl IntoIterator<Item = impl AsRef<str>>,
        handle: Option<Handle>,
    ) -> Self {
        let options = locker.defaults.options.clone();
        Self { locker, names: parse_names(names), handle, options, lane: OwnLane::default() }
    }

    shared_setters!();
    call_setters!();

    /// Waits for the lock. The wait outlasts an outage of the store, until the timeout.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the claim is withdrawn in the background, even if it had just been granted.
    pub async fn acquire(self) -> Result<Guard, Error> {
        self.require_no_id()?;
        self.take(Intent::Wait).await?.into_guard(&self)
    }

    /// Takes the lock if it is free, and changes nothing if it is not.
    ///
    /// It answers at once, unless the claim in the way is overdue by the wall clock. It then watches
    /// that claim until it is renewed or has run out, which takes up to its lease. A claim that
    /// declared [`max_skew`](Self::max_skew) needs no watching. A [`timeout`](Self::timeout) ends
    /// the watch with `None`, and with one of zero nothing is watched.
    ///
    /// # Cancel safety
    ///
    /// As for [`acquire`](Self::acquire).
    pub async fn try_acquire(self) -> Result<Option<Guard>, Error> {
        self.require_no_id()?;
        Ok(self.take(Intent::Try).await?.granted())
    }

    /// Runs `work` under the lock, and releases it. If the lease is lost, `work` is dropped at the await
    /// where it stands, and the call fails. A release that fails does not undo finished work, so it is
    /// left to the background.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, `work` is dropped and then the lock released. The next holder is told that
    /// the work was cut short.
    pub async fn with<T, F: Future<Output = T>>(
        self,
        work: impl FnOnce(Lease) -> F,
    ) -> Result<T, Error> {
        let guard = self.acquire().await?;
        let unfinished = Unfinished(&guard);
        let output =
            race(async { Err(guard.lost().await) }, async { Ok(work(guard.lease()).await) })
                .await?;
        std::mem::forget(unfinished);
        match guard.release().await {
            Err(error) if error.kind() == crate::ErrorKind::Lost => Err(error),
            _ => Ok(output),
        }
    }

    /// Waits for the lock, and leaves it taken for `lease` with no process to renew it. The claim waits
    /// on the ordinary lease, so a waiter that dies does not block the lock for the long one.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the claim is withdrawn in the background.
    pub async fn acquire_detached(self, lease: Duration) -> Result<DetachedLease, Error> {
        self.take_detached(Intent::Wait, lease).await?.ok_or_else(|| self.timed_out())
    }

    /// [`try_acquire`](Self::try_acquire), for a detached lease.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the claim is withdrawn in the background.
    pub async fn try_acquire_detached(
        self,
        lease: Duration,
    ) -> Result<Option<DetachedLease>, Error> {
        self.take_detached(Intent::Try, lease).await
    }

    /// Turns a detached lease back into a guard, with the same token and this call's lease. Of several
    /// processes that resume one id, one succeeds.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the lease is either still detached or released.
    pub async fn resume(self, id: &str) -> Result<Guard, Error> {
        self.only_name("resumed")?;
        let call = self.id(id);
        call.take(Intent::Resume).await?.into_guard(&call)
    }

    pub(crate) fn names(&self) -> Result<&[Name], Error> {
        self.names.as_deref().map_err(Error::clone)
    }

    pub(crate) fn only_name(&self, what: &str) -> Result<&Name, Error> {
        let names = self.names()?;
        require!(
            names.len() == 1 && self.handle.is_none(),
            "only a single lock, taken without a handle, can be {what}"
        );
        Ok(&names[0])
    }

    pub(crate) fn timed_out(&self) -> Error {
        self.names().map_or_else(|error| error, |names| crate::session::still_held(&names[0]))
    }

    fn require_no_id(&self) -> Result<(), Error> {
        require!(self.options.id.is_none(), "only a detached lease can be given an id");
        Ok(())
    }

    fn options(&mut self) -> &mut Options {
        &mut self.options
    }
}

/// Work under a guard. If this is dropped, the next holder is told that the work was cut short.
struct Unfinished<'a>(&'a Guard);

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        self.0.set_on_drop(Parting::Abandon);
    }
}

impl Attempt {
    fn granted(self) -> Option<Guard> {
        match self {
            Self::Granted(guard) => Some(guard),
            Self::Busy(_) | Self::AlreadyDetached => None,
        }
    }

    fn into_guard(self, lock: &Lock) -> Result<Guard, Error> {
        match self {
            Self::Granted(guard) => Ok(guard),
            Self::Busy(name) => Err(crate::session::still_held(&name)),
            Self::AlreadyDetached => Err(lock.timed_out()),
        }
    }
}

fn parse_names(given: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Vec<Name>, Error> {
    let mut names = Vec::new();
    for name in given {
        let name = parse_name(name.as_ref())?;
        if !names.contains(&name) {
            names.push(name);
        }
        require!(names.len() <= MAX_NAMES, "one call takes at most {MAX_NAMES} locks");
    }
    require!(!names.is_empty(), "no lock was named");
    Ok(names)
}
