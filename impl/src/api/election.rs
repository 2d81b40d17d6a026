//! Leader election: a lock whose holder's tag says who leads.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::Stream;

use super::{Lock, Locker, Watch};
use crate::admin::{ClaimInfo, Status};
use crate::types::{Error, Token};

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
#[derive(Debug)]
pub struct Observer {
    watch: Watch,
    /// What it last reported.
    reported: Option<Option<Token>>,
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
        self.locker.status(&self.name).await.map(leader)
    }

    /// Follows who leads, without standing.
    pub fn observe(&self) -> Observer {
        Observer { watch: self.locker.watch(&self.name), reported: None }
    }
}

fn leader(status: Status) -> Option<ClaimInfo> {
    status.holders.into_iter().find(|holder| !holder.overdue && !holder.lingering)
}

impl Observer {
    /// The present [`leader`](Election::leader) on the first call, and afterwards the next one that differs.
    /// A leader that comes and goes between two looks is missed. Outages of the store are waited out.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<ClaimInfo>, Error> {
        self.watch.look_afresh();
        poll_fn(|cx| self.poll_change(cx)).await
    }

    fn poll_change(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<ClaimInfo>, Error>> {
        loop {
            let leader = ready!(self.watch.poll_change(cx)).map(leader);
            match leader.as_ref().map(|leader| leader.as_ref().and_then(|it| it.token)) {
                Ok(term) if self.reported.replace(term) == Some(term) => {}
                Err(error)
                    if error.is_transient() && self.watch.locker.context().has_answered() => {}
                _ => return Poll::Ready(leader),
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
