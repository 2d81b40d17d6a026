//! Lets a caller run the reactor on the spot, rather than wake the reactor's task.
//!
//! That spares a hand-off on the way to each request. On tokio's default runtime it is the one that
//! would also wake a second thread, which costs as much as a round trip to Redis.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::host::BoxFuture;
use super::{Mutex, lock};

type Slot = Option<BoxFuture<'static, ()>>;

/// A future that its own task polls, and that callers may poll too.
#[derive(Default)]
pub(super) struct SharedTask(Mutex<Slot>);

/// The duty to rouse a reactor that has a new message. Dropping it wakes the reactor's task.
pub(super) struct Wakeup(pub(super) Option<(Arc<SharedTask>, Waker)>);

/// The future goes when its task does, or its guards would not learn that nobody renews them.
struct Owner(Arc<SharedTask>);

impl SharedTask {
    /// Takes `future`, and returns the task to spawn for it.
    pub(super) fn start(self: Arc<Self>, future: BoxFuture<'static, ()>) -> BoxFuture<'static, ()> {
        *lock(&self.0) = Some(future);
        let owner = Owner(self);
        Box::pin(poll_fn(move |cx| owner.poll(cx.waker())))
    }
}

impl Wakeup {
    /// Runs the future until it waits, unless it is running already. Whatever it then waits for wakes
    /// its own task, so a caller that goes away takes nothing with it.
    pub(super) fn run_inline(mut self) {
        self.0.take_if(|(task, waker)| {
            task.0.try_lock().is_ok_and(|mut slot| poll(&mut slot, waker).is_pending())
        });
    }
}

/// A future that ends, or panics, leaves its slot empty.
fn poll(slot: &mut Slot, waker: &Waker) -> Poll<()> {
    let Some(mut future) = slot.take() else { return Poll::Ready(()) };
    let polled = future.as_mut().poll(&mut Context::from_waker(waker));
    *slot = polled.is_pending().then_some(future);
    polled
}

impl Owner {
    fn poll(&self, waker: &Waker) -> Poll<()> {
        poll(&mut lock(&self.0.0), waker)
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let future = lock(&self.0.0).take();
        drop(future);
    }
}

impl Drop for Wakeup {
    fn drop(&mut self) {
        if let Some((_, waker)) = self.0.take() {
            waker.wake();
        }
    }
}

impl fmt::Debug for SharedTask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedTask").finish_non_exhaustive()
    }
}
