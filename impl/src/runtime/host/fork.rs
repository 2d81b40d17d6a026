//! Tells a forked child from its parent. Every call and every request asks, so it makes no system call.

use std::sync::atomic::{AtomicU32, Ordering};

static FORKS: AtomicU32 = AtomicU32::new(0);

/// Which process this is, among the copies of one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Generation(u32);

impl Generation {
    pub(super) fn current() -> Self {
        #[cfg(unix)]
        count_forks();
        Self(FORKS.load(Ordering::Relaxed))
    }

    pub(super) fn is_past(self) -> bool {
        FORKS.load(Ordering::Relaxed) != self.0
    }
}

#[cfg(unix)]
#[expect(unsafe_code, reason = "the standard library cannot be told of a fork")]
fn count_forks() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }

    // A `Once` that another thread was running at the fork would block the child for ever. Counting a
    // fork twice does no harm.
    static COUNTING: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
    if !COUNTING.load(Ordering::Acquire) {
        // SAFETY: the handler only adds to an atomic, which is allowed between a fork and an exec.
        let status = unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        COUNTING.store(status == 0, Ordering::Release);
    }
}
