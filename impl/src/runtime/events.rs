//! What happens to guards, told to subscribers, `tracing` and `metrics` alike.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::pin::Pin;
use std::sync::OnceLock;
use std::task::{Context, Poll, ready};

use futures_util::{Stream, StreamExt};
use leasehold_protocol::Name;
use tokio::sync::broadcast;
use tokio_stream::wrappers::BroadcastStream;
use tokio_stream::wrappers::errors::BroadcastStreamRecvError::Lagged;

use crate::types::{Error, LostReason, Token};

/// How many events a subscriber may fall behind.
const BACKLOG: usize = 1024;

/// Something that happened to one of a [`Locker`](crate::Locker)'s guards.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event {
    /// The lock.
    pub name: String,
    /// The guard's token.
    pub token: Token,
    /// What happened.
    pub kind: EventKind,
}

/// What an [`Event`] is.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum EventKind {
    /// The lock was granted.
    #[non_exhaustive]
    Granted {
        /// The holder before did not release cleanly.
        after_unclean: bool,
    },
    /// A request failed while the lock was held. Renewal is tried again until the lease runs out.
    RenewalFailed(Error),
    /// The holder was asked to leave.
    Revoked,
    /// The lease was lost.
    Lost(LostReason),
    /// The lock was released.
    Released,
}

/// A subscription, from [`Locker::events`](crate::Locker::events). It is also a [`Stream`].
///
/// It never holds a lock up. A subscriber that falls 1,024 events behind misses the oldest.
#[derive(Debug)]
pub struct Events {
    receiver: BroadcastStream<Event>,
    missed: u64,
}

// A panic leaves the receiver whole. Only the future that its stream boxes hides that from the compiler.
impl UnwindSafe for Events {}
impl RefUnwindSafe for Events {}

impl Events {
    /// The next event; `None` once the `Locker` and all its guards are gone.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel: no event is lost.
    pub async fn next(&mut self) -> Option<Event> {
        StreamExt::next(self).await
    }

    /// How many events this subscriber has missed by falling behind.
    pub fn missed(&self) -> u64 {
        self.missed
    }
}

impl Stream for Events {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        loop {
            match ready!(self.receiver.poll_next_unpin(cx)).transpose() {
                Ok(event) => return Poll::Ready(event),
                Err(Lagged(count)) => self.missed += count,
            }
        }
    }
}

/// The channel is made for the first subscriber, since most programs have none.
#[derive(Debug, Default)]
pub(crate) struct Hub(OnceLock<broadcast::Sender<Event>>);

impl Hub {
    pub(crate) fn subscribe(&self) -> Events {
        Events {
            receiver: self.0.get_or_init(|| broadcast::Sender::new(BACKLOG)).subscribe().into(),
            missed: 0,
        }
    }

    pub(crate) fn emit(&self, name: &Name, token: Token, kind: EventKind) {
        let lock = name.as_str();
        let counter = match &kind {
            EventKind::Granted { after_unclean } => {
                tracing::debug!(lock, %token, after_unclean, "granted");
                metrics::counter!("leasehold_events_total", "kind" => "granted")
            }
            EventKind::RenewalFailed(error) => {
                tracing::warn!(lock, %token, %error, "a renewal failed");
                metrics::counter!("leasehold_events_total", "kind" => "renewal_failed")
            }
            EventKind::Revoked => {
                tracing::info!(lock, %token, "revoked");
                metrics::counter!("leasehold_events_total", "kind" => "revoked")
            }
            EventKind::Lost(reason) => {
                tracing::warn!(lock, %token, %reason, "lost");
                metrics::counter!("leasehold_events_total", "kind" => "lost")
            }
            EventKind::Released => {
                tracing::debug!(lock, %token, "released");
                metrics::counter!("leasehold_events_total", "kind" => "released")
            }
        };
        counter.increment(1);
        if let Some(sender) = self.0.get().filter(|sender| sender.receiver_count() > 0) {
            let _ = sender.send(Event { name: lock.to_owned(), token, kind });
        }
    }
}
