//! Following a lock without taking it.

use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll, ready};

use futures_util::{FutureExt, Stream, StreamExt};

use super::Locker;
use crate::admin::Status;
use crate::runtime::host::BoxFuture;
use crate::store::Hints;
use crate::types::{Error, parse_name};

/// Follows a lock's holders and waiters, from [`Locker::watch`]. It is also an endless [`Stream`]
/// of what [`next`](Self::next) returns.
pub struct Watch {
    pub(super) locker: Locker,
    name: String,
    /// Never locked. The mutex only makes the watch `Sync`.
    pending: Mutex<(Option<Hints>, Option<Step>)>,
    reported: Option<Status>,
}

enum Step {
    Looking(BoxFuture<'static, Result<Status, Error>>),
    /// Until the next poll, or a hint.
    Resting(BoxFuture<'static, ()>),
}

impl Watch {
    pub(super) fn new(locker: Locker, name: &str) -> Self {
        let hints = parse_name(name).ok().and_then(|it| locker.context().store.watch(&it.key()));
        Self { locker, name: name.to_owned(), pending: Mutex::new((hints, None)), reported: None }
    }

    /// Returns the current status on the first call. Later calls wait for a status that
    /// [differs](Status::differs_from) from the last. A change that is undone between two reads of
    /// the store is missed.
    ///
    /// After an error it can be called again, and then reports the status even if that is the same.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Status, Error> {
        self.look_afresh();
        poll_fn(|cx| self.poll_change(cx)).await
    }

    /// What a cancelled call had begun to read may be long out of date.
    pub(super) fn look_afresh(&mut self) {
        self.pending.get_mut().unwrap_or_else(PoisonError::into_inner).1 = None;
    }

    pub(super) fn poll_change(&mut self, cx: &mut Context<'_>) -> Poll<Result<Status, Error>> {
        let (hints, step) = self.pending.get_mut().unwrap_or_else(PoisonError::into_inner);
        let look = || {
            let (locker, name) = (self.locker.clone(), self.name.clone());
            Step::Looking(Box::pin(async move { locker.status(&name).await }))
        };
        loop {
            match step.get_or_insert_with(look) {
                Step::Looking(status) => {
                    let (status, context) = (ready!(status.poll_unpin(cx)), self.locker.context());
                    *step = Some(Step::Resting(context.host.sleep(context.limits.poll)));
                    let before = std::mem::replace(&mut self.reported, status.clone().ok());
                    if before
                        .zip(self.reported.as_ref())
                        .is_none_or(|(old, new)| new.differs_from(&old))
                    {
                        return Poll::Ready(status);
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

impl Stream for Watch {
    type Item = Result<Status, Error>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.get_mut().poll_change(cx).map(Some)
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").field("name", &self.name).finish_non_exhaustive()
    }
}
