//! Lets a caller run its driver on the spot, rather than wake the driver's task.
//!
//! That spares a hand-off on the way to each request. On tokio's default runtime it is the one that
//! would also wake a second thread, which costs as much as a round trip to Redis.

use std::fmt;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::{Mutex, lock};
use crate::host::BoxFuture;

type Driver = Option<BoxFuture<'static, ()>>;

/// Holds a driver from its start to its end.
#[derive(Default)]
pub(crate) struct Seat(Mutex<Driver>);

/// The duty to rouse a driver that has a new command. Dropping it wakes the driver's task.
pub(crate) struct Bell(pub(super) Option<Waker>);

/// A driver goes when its task does, or nobody would be left to renew its leases.
struct Occupant(Arc<Seat>);

impl Seat {
    /// Seats `driver`, and returns the task that runs it.
    pub(crate) fn occupy(
        self: &Arc<Self>,
        driver: BoxFuture<'static, ()>,
    ) -> BoxFuture<'static, ()> {
        *lock(&self.0) = Some(driver);
        let occupant = Occupant(Arc::clone(self));
        Box::pin(poll_fn(move |cx| occupant.poll(cx.waker())))
    }

    /// Runs the driver until it waits, unless it is running already. Whatever it then waits for wakes
    /// its own task, so a caller that goes away takes nothing with it.
    pub(crate) fn stand_in(&self, mut bell: Bell) {
        if let Some(task) = &bell.0
            && let Ok(mut driver) = self.0.try_lock()
            && poll(&mut driver, task).is_pending()
        {
            bell.0 = None;
        }
    }
}

/// A driver that ends, or panics, leaves its seat empty.
fn poll(seated: &mut Driver, task: &Waker) -> Poll<()> {
    let Some(mut driver) = seated.take() else { return Poll::Ready(()) };
    let polled = driver.as_mut().poll(&mut Context::from_waker(task));
    *seated = polled.is_pending().then_some(driver);
    polled
}

impl Occupant {
    fn poll(&self, task: &Waker) -> Poll<()> {
        poll(&mut lock(&self.0.0), task)
    }
}

impl Drop for Occupant {
    fn drop(&mut self) {
        let driver = lock(&self.0.0).take();
        drop(driver);
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        if let Some(task) = self.0.take() {
            task.wake();
        }
    }
}

impl fmt::Debug for Seat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Seat").finish_non_exhaustive()
    }
}
