//! Waiting for a future, for a limited time, on a thread of the host's.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

pub(crate) fn poll_for<F: Future>(mut future: Pin<&mut F>, limit: Duration) -> Option<F::Output> {
    let (waker, until) = (Waker::from(Arc::new(Unpark(thread::current()))), Instant::now() + limit);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
        thread::park_timeout(until.checked_duration_since(Instant::now())?);
    }
}
