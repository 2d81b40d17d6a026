//! Leader election: a lock whose holder's tag says who leads.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::Stream;

use super::{Lock, Locker, Watch};
use crate::admin::{ClaimInfo, Status};
use crate::types::{Error, Token};

/// Leader election among processes, from [`Locker::election`]. The leader is whoever holds the lock
/// of that name.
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
#[doc(alias = "leader election")]
#[derive(Clone, Debug)]
pub struct Election {
    pub(super) locker: Locker,
    pub(super) name: String,
}

/// Reports each change of leader, from [`Election::observe`]. It is also an endless [`Stream`] of
/// what [`next`](Self::next) returns.
#[derive(Debug)]
pub struct Observer {
    watch: Watch,
    /// What it last reported.
    reported: Option<Option<Token>>,
}

impl Election {
    /// Makes this process a candidate: acquire the [`Lock`] that this returns to become the leader.
    ///
    /// Observers see `value`, such as your address, while you lead. You lead for as long as your
    /// guard is valid, and its fencing token is the number of your term.
    pub fn campaign(&self, value: impl AsRef<str>) -> Lock {
        self.locker.lock(&self.name).tag(value)
    }

    /// The current leader, whose `tag` is the value that it gave to `campaign`. A leader whose
    /// lease has run out by this host's clock counts as no leader.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn leader(&self) -> Result<Option<ClaimInfo>, Error> {
        self.locker.status(&self.name).await.map(leader)
    }

    /// Follows who leads, without becoming a candidate.
    pub fn observe(&self) -> Observer {
        Observer { watch: self.locker.watch(&self.name), reported: None }
    }
}

fn leader(status: Status) -> Option<ClaimInfo> {
    status.holders.into_iter().find(|holder| !holder.overdue && !holder.lingering)
}

impl Observer {
    /// Returns the current [`leader`](Election::leader) on the first call. Later calls wait until
    /// the leader changes.
    ///
    /// A leader that comes and goes between two reads of the store is missed. If the store has an
    /// outage, this keeps waiting.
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
