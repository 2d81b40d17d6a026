use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{Acquire, Answer, HandleId, Hold, Intent, Name, ReleaseReason};
use tracing::Instrument;

use super::options::{Options, call_setters, shared_setters};
use super::settings::{checked_lease, parse_id};
use super::{DetachedLease, Guard, Lease, Locker, NamedLock};
use crate::runtime::Ticket;
use crate::runtime::host::{BoxFuture, race};
use crate::types::{Error, ErrorKind, parse_name, require};

/// The most locks that one call takes.
const MAX_NAMES: usize = 64;
/// The most that one call chooses among.
const MAX_CHOICES: usize = 256;

/// Which of its locks a call is after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Goal {
    /// All of them, perhaps for a handle.
    All(Option<HandleId>),
    Any,
}

/// A request for a lock, with its settings. [`Locker::lock`] makes one.
///
/// Nothing is locked yet. Chain any settings, and then call [`acquire`](Self::acquire),
/// [`try_acquire`](Self::try_acquire) or [`with`](Self::with). Awaiting it directly is the same as
/// `acquire`.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), leasehold::Error> {
/// # let locks = leasehold::Locker::connect("memory://").await?;
/// use std::time::Duration;
///
/// let call = locks.lock("deploy").lease(Duration::from_secs(10)).tag("release 7");
/// let guard = call.await?;
/// assert!(locks.lock("deploy").try_acquire().await?.is_none());
/// guard.release().await?;
/// # Ok(())
/// # }
/// ```
#[doc(alias = "mutex")]
#[derive(Clone, Debug)]
#[must_use = "nothing is locked until this is acquired"]
pub struct Lock {
    pub(super) locker: Locker,
    /// In the caller's order.
    names: Result<Vec<Name>, Error>,
    pub(super) goal: Goal,
    /// `None` while they are the `Locker`'s.
    changed: Option<Box<Options>>,
}

impl Lock {
    pub(super) fn new(
        locker: Locker,
        names: impl IntoIterator<Item = impl AsRef<str>>,
        goal: Goal,
    ) -> Self {
        let most = if goal == Goal::Any { MAX_CHOICES } else { MAX_NAMES };
        Self { locker, names: parse_names(names, most), goal, changed: None }
    }

    shared_setters!();
    call_setters!();

    /// Waits for the lock, and returns its guard.
    ///
    /// It waits for ever unless you set a [`timeout`](Self::timeout), and keeps waiting through an
    /// outage of the store.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, it leaves the queue in the background. A lock that had just been granted
    /// is given back.
    #[doc(alias = "lock")]
    pub async fn acquire(self) -> Result<Guard, Error> {
        self.take_guard(Intent::Wait).await
    }

    /// Takes the lock if it is free. Otherwise it returns `None`, and changes nothing.
    ///
    /// It answers at once, unless a holder or waiter in its way looks dead, because its lease has
    /// run out by the wall clock. That clock may be wrong, so the call then watches it until it
    /// renews or proves dead, which takes up to its lease. A [`timeout`](Self::timeout) ends that
    /// wait with `None`, and a timeout of zero skips it.
    ///
    /// A holder or waiter that set [`max_skew`](Self::max_skew) needs no watching, unless its clock
    /// is ahead by more than its lease.
    ///
    /// # Cancel safety
    ///
    /// As for [`acquire`](Self::acquire).
    #[doc(alias = "try_lock", alias = "tryLock", alias = "nonblock")]
    pub async fn try_acquire(self) -> Result<Option<Guard>, Error> {
        unless_busy(self.take_guard(Intent::Try).await)
    }

    /// Takes the lock, runs `work`, and releases the lock.
    ///
    /// If the lease is lost, `work` is dropped at whichever await it has reached, and the call
    /// fails. If the work has finished and only the release fails, you still get the work's output,
    /// and the release goes on in the background.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, `work` is dropped and then the lock released. The next holder is told that
    /// the work was cut short.
    #[doc(alias = "with_lock")]
    pub async fn with<T, F: Future<Output = T>>(
        self,
        work: impl FnOnce(Lease) -> F,
    ) -> Result<T, Error> {
        require!(
            self.chosen().once.is_none(),
            "`with` cannot tell whether its work has succeeded; use run_once for a period"
        );
        let (guard, output) = self.work_under_guard(work).await?;
        match guard.release().await {
            Err(error) if error.kind() == ErrorKind::Lost => Err(error),
            _ => Ok(output),
        }
    }

    /// Runs `work` under the lock, unless it has already succeeded in this period. Set the period
    /// first, with [`once_per`](Self::once_per) or [`once`](Self::once).
    ///
    /// It works like [`with`](Self::with). If `work` returns `Ok`, the period is recorded as done.
    /// If the period was done already, this returns `None`.
    ///
    /// If the process dies or loses the lock after `work` ends but before that is recorded, the
    /// period is run again. Whoever runs it then is warned by
    /// [`after_unclean`](Lease::after_unclean).
    ///
    /// ```
    /// # async fn send_invoices() -> Result<(), leasehold::Error> { Ok(()) }
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), leasehold::Error> {
    /// # let locks = leasehold::Locker::connect("memory://").await?;
    /// let june = || locks.lock("invoices").once("2026-06").run_once(|_| send_invoices());
    /// assert!(june().await?.is_some());
    /// assert!(june().await?.is_none());
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// As for [`with`](Self::with).
    pub async fn run_once<T, E: From<Error>, F: Future<Output = Result<T, E>>>(
        self,
        work: impl FnOnce(Lease) -> F,
    ) -> Result<Option<T>, E> {
        if self.chosen().once.is_none() {
            return Err(Error::invalid("run_once needs a period, from once or once_per").into());
        }
        let (guard, result) = match self.work_under_guard(work).await {
            Err(error) if error.kind() == ErrorKind::AlreadyDone => return Ok(None),
            worked => worked?,
        };
        let finished = guard.finish(result.is_err().into()).await;
        let output = result?;
        Ok(finished.map(|()| Some(output))?)
    }

    async fn work_under_guard<F: Future>(
        self,
        work: impl FnOnce(Lease) -> F,
    ) -> Result<(Guard, F::Output), Error> {
        let mut guard = self.acquire().await?;
        guard.ticket.on_drop = Some(ReleaseReason::Abandon);
        let output =
            race(async { Err(guard.lost().await) }, async { Ok(work(guard.lease()).await) })
                .await?;
        Ok((guard, output))
    }

    /// Waits for the lock, and leaves it taken for `lease` with no process to renew it. See
    /// [`DetachedLease`].
    ///
    /// While it waits, it uses the ordinary lease (30 s by default). So a process that dies in the
    /// queue does not block the lock for the whole of `lease`.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the claim is withdrawn in the background.
    pub async fn acquire_detached(self, lease: Duration) -> Result<DetachedLease, Error> {
        self.take_detached(Intent::Wait, lease).await
    }

    /// Like [`acquire_detached`](Self::acquire_detached), but only tries the lock, as
    /// [`try_acquire`](Self::try_acquire) does.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the claim is withdrawn in the background.
    pub async fn try_acquire_detached(
        self,
        lease: Duration,
    ) -> Result<Option<DetachedLease>, Error> {
        unless_busy(self.take_detached(Intent::Try, lease).await)
    }

    /// Turns the [`DetachedLease`] with this id back into a guard, which this process renews.
    ///
    /// The guard keeps the same token, and gets this call's length of lease. If several processes
    /// resume the same id, one of them succeeds.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, the lease is either still detached or released.
    pub async fn resume(self, id: &str) -> Result<Guard, Error> {
        self.only_name("resumed")?;
        self.id(id).take_guard(Intent::Resume).await
    }

    /// Turns this request into a [`NamedLock`], which keeps its names and settings and can be
    /// acquired any number of times.
    pub fn reusable(self) -> NamedLock {
        NamedLock(Arc::new(self))
    }

    /// Whether [`try_acquire`](Self::try_acquire) would most likely succeed now. It reads each lock
    /// once, and takes nothing.
    ///
    /// It assumes that a holder or waiter whose lease has run out by the wall clock is dead,
    /// whereas `try_acquire` would watch it to make sure.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn could_acquire(&self) -> Result<bool, Error> {
        let context = self.locker.context();
        let terms = self.chosen().terms(context.limits)?;
        let is_any = self.goal == Goal::Any;
        for name in self.names()? {
            let is_free = context.read_record(name).await?.is_none_or(|(record, _)| {
                record.looks_free_for(terms.mode, terms.priority, context.host.now().wall.into())
            });
            if is_free == is_any {
                return Ok(is_free);
            }
        }
        Ok(!is_any)
    }

    /// Declares that another process holds `name` by the claim `id` until this call ends, as a
    /// `leasehold run` does around its command, so that a deadlock through it is found.
    #[doc(hidden)]
    pub fn while_holding(mut self, name: &str, id: &str) -> Result<Self, Error> {
        // A cycle through one of several alternatives is no deadlock.
        if self.goal != Goal::Any {
            self.options().holding.push(Hold { name: parse_name(name)?, id: parse_id(id)? });
        }
        Ok(self)
    }

    async fn take_guard(&self, intent: Intent) -> Result<Guard, Error> {
        let names_its_id = self.chosen().id.is_some() && intent != Intent::Resume;
        require!(!names_its_id, "only a detached lease can be given an id");
        if self.goal == Goal::Any {
            return Box::pin(self.take_some(intent, 1)).await?.pop().ok_or_else(Error::closed);
        }
        let plan = self.plan(intent, None).await?;
        let (period, has_handle) =
            (plan.period.as_ref().map(|it| Arc::from(&*it.label)), plan.handle.is_some());
        let (ticket, Answer::Granted(mut grants)) = self.take(plan).await? else {
            return Err(Error::closed());
        };
        let names = self.names()?;
        grants.sort_by_key(|grant| names.iter().position(|name| *name == grant.name));
        Ok(Guard::new(ticket, grants, period, has_handle))
    }

    async fn take_detached(&self, intent: Intent, lease: Duration) -> Result<DetachedLease, Error> {
        let (name, lease) =
            (self.only_name("detached")?, checked_lease(lease, self.locker.client.context.limits)?);
        require!(
            self.chosen().hold_at_least.is_zero() && self.chosen().hold_at_most.is_none(),
            "a detached lease has no process to keep to a minimum or maximum hold; set its length instead"
        );
        require!(
            self.chosen().once.is_none(),
            "a detached lease has no process to say that its period has succeeded"
        );
        DetachedLease::of(name.as_str(), self.take(self.plan(intent, Some(lease)).await?).await?.1)
    }

    async fn take(&self, plan: Acquire) -> Result<(Ticket, Answer), Error> {
        let names = self.names()?;
        let span =
            tracing::info_span!("leasehold.acquire", lock = names[0].as_str(), locks = names.len());
        let call = async {
            let mut ticket = self.locker.client.acquire(plan, self.chosen().password.clone())?;
            let answer = ticket.answer().await?;
            Ok((ticket, answer))
        };
        call.instrument(span).await
    }

    pub(super) async fn plan(
        &self,
        intent: Intent,
        detach: Option<Duration>,
    ) -> Result<Acquire, Error> {
        let (context, options) = (self.locker.context(), self.chosen());
        let mut terms = Arc::clone(&self.locker.defaults.terms);
        let mut label = None;
        if self.changed.is_some() {
            terms = Arc::new(options.terms(context.limits)?);
            label = Some(Box::new(options.label(&self.locker.defaults.identity)?));
        }
        let handle = if let Goal::All(handle) = self.goal { handle } else { None };
        let period = options.period(|| context.host.now().wall)?;
        require!(
            handle.is_none() || !(options.history || period.is_some()),
            "a handle's guards can share one hold, so they cannot have history or a period"
        );
        let id = options.id.as_deref().map(parse_id).transpose()?;
        let (intent, time) = match options.patience(&terms).filter(|_| intent != Intent::Resume) {
            Some(Duration::ZERO) => (Intent::Once, options.timeout.filter(|it| !it.is_zero())),
            time => (intent, time),
        };
        let deadline = time.map(|time| context.host.now().monotonic.saturating_add(time));
        require!(
            intent == Intent::Wait || !options.preempt,
            "preempting means waiting for the holder to leave, so it cannot be combined with try or a zero timeout"
        );
        if let Some(mut label) = label {
            if let Some(password) = &options.password {
                context.require_same_process()?;
                label.password = Some(Box::pin(password.hash(&*context.host)).await?.into());
            }
            Arc::make_mut(&mut terms).label = Some(label.into());
        }
        Ok(Acquire {
            names: self.names()?.to_vec(),
            terms,
            intent,
            deadline,
            id,
            handle,
            detach,
            ephemeral: options.ephemeral,
            period,
            any_of: None,
        })
    }

    fn names(&self) -> Result<&[Name], Error> {
        self.names.as_deref().map_err(Error::clone)
    }

    fn only_name(&self, what: &str) -> Result<&Name, Error> {
        let names = self.names()?;
        require!(
            names.len() == 1 && self.goal == Goal::All(None),
            "only a single lock, taken without a handle, can be {what}"
        );
        Ok(&names[0])
    }

    pub(super) fn chosen(&self) -> &Options {
        self.changed.as_deref().unwrap_or(&self.locker.defaults.options)
    }

    pub(super) fn options(&mut self) -> &mut Options {
        self.changed.get_or_insert_with(|| Box::new(self.locker.defaults.options.clone()))
    }
}

/// Awaiting a call is [`acquire`](Lock::acquire).
impl IntoFuture for Lock {
    type Output = Result<Guard, Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.acquire())
    }
}

/// To a try, a lock that is taken is an answer and no error.
pub(super) fn unless_busy<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.kind() == ErrorKind::TimedOut => Ok(None),
        result => result.map(Some),
    }
}

fn parse_names(
    given: impl IntoIterator<Item = impl AsRef<str>>,
    most: usize,
) -> Result<Vec<Name>, Error> {
    let mut names = Vec::with_capacity(1);
    for name in given {
        let name = parse_name(name.as_ref())?;
        if !names.contains(&name) {
            names.push(name);
        }
        require!(names.len() <= most, "one call takes at most {most} locks");
    }
    require!(!names.is_empty(), "no lock was named");
    Ok(names)
}
