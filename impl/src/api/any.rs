//! Calls for any of several locks.

use leasehold_protocol::{Acquire, Answer, AnyOf, Intent, Name, ReleaseReason};

use super::lock::{Goal, unless_busy};
use super::{Guard, Lock};
use crate::types::{Error, ErrorKind, require};

impl Lock {
    /// Takes up to `most` of the locks that were given to [`lock_any`](crate::Locker::lock_any).
    ///
    /// It waits until it holds one, and also takes the others that are free by then. Each lock gets
    /// a guard of its own, whose `hold_at_least` and `hold_at_most` count from when that lock was
    /// granted.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, all its claims are withdrawn in the background.
    pub async fn acquire_up_to(self, most: usize) -> Result<Vec<Guard>, Error> {
        self.take_some(Intent::Wait, most).await
    }

    /// Like [`acquire_up_to`](Self::acquire_up_to), but only tries the locks, as
    /// [`try_acquire`](Self::try_acquire) does. If all of them are taken, it returns no guards.
    ///
    /// # Cancel safety
    ///
    /// If it is cancelled, all its claims are withdrawn in the background.
    pub async fn try_acquire_up_to(self, most: usize) -> Result<Vec<Guard>, Error> {
        unless_busy(self.take_some(Intent::Try, most).await).map(Option::unwrap_or_default)
    }

    /// Returns at least one guard.
    pub(super) async fn take_some(&self, intent: Intent, most: usize) -> Result<Vec<Guard>, Error> {
        let options = self.chosen();
        require!(self.goal == Goal::Any, "only a call from lock_any can take some of its locks");
        require!(most > 0, "a call must take at least one lock");
        require!(
            !options.preempt
                && options.password.is_none()
                && options.once.is_none()
                && options.id.is_none(),
            "a call for any of several locks cannot preempt, have a password or an id, or run once a period"
        );
        let mut plan = self.plan(intent, None).await?;
        let names = std::mem::take(&mut plan.names);
        let (calls, most) = (names.len() as u16, most.min(names.len()) as u16);
        plan.any_of = Some(AnyOf { choice: self.locker.client.next_number(), calls, most });
        loop {
            if let Some(guards) = self.choose(&plan, &names).await? {
                return Ok(guards);
            }
        }
    }

    /// `None` if the choice is to be made again.
    async fn choose(&self, plan: &Acquire, names: &[Name]) -> Result<Option<Vec<Guard>>, Error> {
        let ask = |name: &Name| {
            self.locker.client.acquire(Acquire { names: vec![name.clone()], ..plan.clone() }, None)
        };
        let (mut granted, mut errors, mut may_choose_again) = (Vec::new(), Vec::new(), false);
        for mut ticket in names.iter().map(ask).collect::<Result<Vec<_>, _>>()? {
            match ticket.answer().await {
                Ok(Answer::Granted(grants)) => {
                    // Its caller has yet to see it.
                    ticket.on_drop = Some(ReleaseReason::Withdraw);
                    granted.push((ticket, grants));
                }
                Ok(Answer::ChooseAgain) => may_choose_again = true,
                answer => errors.extend(answer.err()),
            }
        }
        if !granted.is_empty() {
            let guards =
                granted.into_iter().map(|(ticket, grants)| Guard::new(ticket, grants, None, false));
            return Ok(Some(guards.collect()));
        }
        // A call that has borne a silent store past the timeout has had the one last look.
        let has_failed = |it: &Error| matches!(it.kind(), ErrorKind::Unavailable | ErrorKind::Lost);
        let is_late = |deadline| self.locker.client.context.host.now().monotonic >= deadline;
        if may_choose_again
            && !(errors.iter().any(has_failed) && plan.deadline.is_some_and(is_late))
        {
            return Ok(None);
        }
        // "Held" would hide that one of the locks could not be looked at, and a silent store that it is closed.
        let mildness = |error: &Error| {
            (error.kind() == ErrorKind::TimedOut, error.kind() == ErrorKind::Unavailable)
        };
        Err(errors.into_iter().min_by_key(mildness).unwrap_or_else(Error::closed))
    }
}
