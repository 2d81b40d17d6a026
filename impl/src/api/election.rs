//! Leader election: a lock whose holder's tag says who leads.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll, ready};

use futures_util::{FutureExt, Stream, StreamExt};

use super::{Lock, Locker};
use crate::admin::ClaimInfo;
use crate::runtime::host::BoxFuture;
use crate::store::Hints;
use crate::types::{Error, Token, parse_name};

type Leader = Result<Option<ClaimInfo>, Error>;

/// An election, from [`Locker::election`].
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), leasehold::Error> {
/// let election = leasehold::Locker::connect("memory://").await?.election("scheduler");
/// let leadership = election.campaign("node-7:8080").acquire().await?;
/// let leader = election.leader().await?.and_then(|leader| leader.tag);
/// assert_eq!(leader.as_deref(), Some("node-7:8080"));
/// leadership.release().await?; // resigns
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Election {
    pub(super) locker: Locker,
    pub(super) name: String,
}

/// Follows who leads, from [`Election::observe`]. It is also a [`Stream`] of what
/// [`next`](Self::next) returns, which never ends.
pub struct Observer {
    election: Election,
    /// Never locked. The mutex only makes the observer `Sync`.
    pending: Mutex<(Option<Hints>, Option<Step>)>,
    /// What it last reported.
    reported: Option<Option<Token>>,
}

enum Step {
    Looking(BoxFuture<'static, Leader>),
    /// Until the next poll, or a hint.
    Resting(BoxFuture<'static, ()>),
}

impl Election {
    /// Starts a call that stands for election, with a `value` for observers, such as an address. The
    /// caller leads for as long as its guard is valid, and its token is its term.
    pub fn campaign(&self, value: impl AsRef<str>) -> Lock {
        self.locker.lock(&self.name).tag(value)
    }

    /// The leader, with its value as its tag. One that is overdue on this host's clock counts as none.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn leader(&self) -> Result<Option<ClaimInfo>, Error> {
        let holders = self.locker.status(&self.name).await?.holders;
        Ok(holders.into_iter().find(|holder| !holder.overdue && !holder.lingering))
    }

    /// Follows who leads, without standing.
    pub fn observe(&self) -> Observer {
        let hints = parse_name(&self.name)
            .ok()
            .and_then(|name| self.locker.context().store.watch(&name.key()));
        Observer { election: self.clone(), pending: Mutex::new((hints, None)), reported: None }
    }
}

impl Observer {
    /// The present [`leader`](Election::leader) on the first call, and afterwards the next one that differs.
    /// A leader that comes and goes between two looks is missed. Outages of the store are waited out.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<ClaimInfo>, Error> {
        // What a cancelled call had begun to read may be long out of date.
        self.pending.get_mut().unwrap_or_else(PoisonError::into_inner).1 = None;
        poll_fn(|cx| self.poll_change(cx)).await
    }

    fn poll_change(&mut self, cx: &mut Context<'_>) -> Poll<Leader> {
        let (election, context) = (&self.election, self.election.locker.context());
        let (hints, step) = self.pending.get_mut().unwrap_or_else(PoisonError::into_inner);
        let look = || {
            let election = election.clone();
            Step::Looking(Box::pin(async move { election.leader().await }))
        };
        loop {
            match step.get_or_insert_with(look) {
                Step::Looking(leader) => {
                    let leader = ready!(leader.poll_unpin(cx));
                    *step = Some(Step::Resting(context.host.sleep(context.limits.poll)));
                    match leader.as_ref().map(|leader| leader.as_ref().and_then(|it| it.token)) {
                        Ok(term) if self.reported.replace(term) == Some(term) => {}
                        Err(error) if error.is_transient() && context.has_answered() => {}
                        _ => return Poll::Ready(leader),
                    }
                }
                Step::Resting(sleep) => {
                    match hints.as_mut().map(|hints| hints.poll_next_unpin(cx)) {
                        Some(Poll::Ready(Some(()))) => {}
                        Some(Poll::Ready(None)) => *hints = None,
                        _ => ready!(sleep.poll_unpin(cx)),
                    }
                    *step = None;
                }
            }
        }
    }
}

impl Stream for Observer {
    type Item = Result<Option<ClaimInfo>, Error>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll_change(cx).map(Some)
    }
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Observer").field("election", &self.election).finish_non_exhaustive()
    }
}
