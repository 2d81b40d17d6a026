//! How callers reach the reactor, and how that stops and starts without missing one of them.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::task::{SharedTask, Wakeup};
use super::{Mutex, lock};

/// Messages `M` for a reactor that leaves its state `S` here while it has nothing to do.
#[derive(Debug)]
pub(super) struct Mailbox<M, S>(Mutex<Inbox<M, S>>);

#[derive(Debug)]
struct Inbox<M, S> {
    messages: Vec<M>,
    reactor: Presence<S>,
}

#[derive(Debug)]
enum Presence<S> {
    Parked(S),
    /// With its waker, while it waits for a message.
    Running(Arc<SharedTask>, Option<Waker>),
    /// Its runtime has dropped it.
    Stopped,
}

/// What became of a message.
pub(super) enum Posted<M, S> {
    ToRunning(Wakeup),
    /// The caller must start a reactor with this state, in this task.
    ToParked(S, Arc<SharedTask>),
    Returned(M),
}

impl<M, S> Mailbox<M, S> {
    pub(super) fn new(state: S) -> Self {
        Self(Mutex::new(Inbox { messages: Vec::new(), reactor: Presence::Parked(state) }))
    }

    /// Never blocks for long, so `Drop` can call it.
    pub(super) fn post(&self, message: M) -> Posted<M, S> {
        let mut inbox = lock(&self.0);
        let (task, posted) = match std::mem::replace(&mut inbox.reactor, Presence::Stopped) {
            Presence::Stopped => return Posted::Returned(message),
            Presence::Running(task, waker) => {
                let wakeup = Wakeup(waker.map(|waker| (Arc::clone(&task), waker)));
                (task, Posted::ToRunning(wakeup))
            }
            Presence::Parked(state) => {
                let task = Arc::<SharedTask>::default();
                (Arc::clone(&task), Posted::ToParked(state, task))
            }
        };
        inbox.reactor = Presence::Running(task, None);
        inbox.messages.push(message);
        posted
    }

    /// Swaps the messages, if there are any, for `empty`.
    pub(super) fn poll_take(&self, cx: &Context<'_>, empty: &mut Vec<M>) -> Poll<()> {
        let mut inbox = lock(&self.0);
        if !inbox.messages.is_empty() {
            std::mem::swap(&mut inbox.messages, empty);
            return Poll::Ready(());
        }
        if let Presence::Running(_, waker @ None) = &mut inbox.reactor {
            *waker = Some(cx.waker().clone());
        }
        Poll::Pending
    }

    /// Adds the messages that have come since to `taken`.
    pub(super) fn take(&self, taken: &mut Vec<M>) {
        taken.append(&mut lock(&self.0).messages);
    }

    /// Takes the reactor's state, unless a message has come. Returns whether it did.
    pub(super) fn park(&self, state: &mut Option<S>) -> bool {
        let mut inbox = lock(&self.0);
        let Some(state) = state.take_if(|_| inbox.messages.is_empty()) else { return false };
        let running = std::mem::replace(&mut inbox.reactor, Presence::Parked(state));
        drop(inbox);
        drop(running);
        true
    }

    /// Refuses all messages from now on, and returns those that the reactor never saw.
    pub(super) fn stop(&self) -> Vec<M> {
        let mut inbox = lock(&self.0);
        let running = std::mem::replace(&mut inbox.reactor, Presence::Stopped);
        let unseen = std::mem::take(&mut inbox.messages);
        drop(inbox);
        drop(running);
        unseen
    }

    pub(super) fn is_stopped(&self) -> bool {
        matches!(lock(&self.0).reactor, Presence::Stopped)
    }
}
