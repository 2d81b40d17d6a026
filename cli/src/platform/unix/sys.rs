//! The system calls that have no safe wrapper.

#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::{io, mem, ptr};

use rustix::process::Pid;

/// Runs `child` in a copy of this process. No other thread may have been started yet.
pub(super) fn fork(child: impl FnOnce()) -> io::Result<Pid> {
    // SAFETY: with one thread, no lock can be held in the copy.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            // A panic must not unwind into the parent's code.
            let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(child));
            // SAFETY: `_exit` is always sound, and flushes none of the parent's buffers.
            unsafe { libc::_exit(0) }
        }
        pid => Ok(Pid::from_raw(pid).expect("the child's id is positive")),
    }
}

/// Runs `prepare` in the new process before its program. No other thread may have been started.
pub(super) fn spawn(
    mut command: Command,
    prepare: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) -> io::Result<Child> {
    // SAFETY: with one thread, `prepare` may even allocate.
    unsafe { command.pre_exec(prepare) }.spawn()
}

/// The signals that a thread has blocked.
#[derive(Clone, Copy)]
pub(super) struct Mask(libc::sigset_t);

impl Mask {
    pub(super) fn everything() -> Self {
        // SAFETY: a set is plain data, and `sigfillset` initialises it.
        unsafe {
            let mut set = mem::zeroed();
            libc::sigfillset(&raw mut set);
            Self(set)
        }
    }

    /// Returns the mask that this replaces.
    pub(super) fn apply(self) -> Self {
        let mut previous = self;
        // SAFETY: both pointers are to initialised sets.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const self.0, &raw mut previous.0) };
        previous
    }
}

/// What this process does on a signal.
pub(super) struct Action {
    signal: i32,
    action: libc::sigaction,
}

impl Action {
    pub(super) fn of(signal: i32) -> Self {
        // SAFETY: all zeros is a valid action, and a null pointer changes nothing.
        unsafe {
            let mut action = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &raw mut action);
            Self { signal, action }
        }
    }

    pub(super) fn is_ignore(&self) -> bool {
        self.action.sa_sigaction == libc::SIG_IGN
    }

    pub(super) fn restore(&self) {
        // SAFETY: the action was read from the kernel, and handlers are never unloaded.
        unsafe { libc::sigaction(self.signal, &raw const self.action, ptr::null_mut()) };
    }
}

pub(super) fn reset(signal: i32) {
    // SAFETY: the default action runs no code.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}
