//! A runtime, and which thread turns it.
//!
//! Its own thread does, but for moments in which blocking calls come in quick succession. Their
//! thread then turns it, which spares each request two hand-offs.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::Notify;

const STAND_BACK_FOR: Duration = Duration::from_millis(1);

pub(crate) struct Engine {
    pub(crate) runtime: Runtime,
    has_new_call: AtomicBool,
    wanted: Notify,
}

impl Engine {
    pub(crate) fn new() -> io::Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        Ok(Self { runtime, has_new_call: AtomicBool::new(false), wanted: Notify::new() })
    }

    /// The work of its own thread, until `task` ends.
    pub(crate) fn serve(&self, task: impl Future<Output = ()> + Send + 'static) {
        let mut task = self.runtime.spawn(task);
        while self.runtime.block_on(async {
            tokio::select! { _ = &mut task => false, () = self.wanted.notified() => true }
        }) {
            while self.has_new_call.swap(false, Ordering::Relaxed) {
                thread::sleep(STAND_BACK_FOR);
                // A call that is answered at once turns nothing, and a loop of them must not stop renewals.
                self.runtime.block_on(tokio::task::yield_now());
            }
        }
    }

    /// Waits on this thread, for at most `limit`.
    pub(crate) fn wait<T>(&self, limit: Duration, future: impl Future<Output = T>) -> Option<T> {
        self.has_new_call.store(true, Ordering::Relaxed);
        self.wanted.notify_one();
        self.runtime.block_on(async { tokio::time::timeout(limit, future).await.ok() })
    }
}
