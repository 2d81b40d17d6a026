//! Windows. This has run under wine, and never on Windows itself.
//!
//! A job object ends the command and its descendants, also when `run` is killed. It falls short of
//! Unix in three ways: there is no TERM, so the command gets no warning; nothing ends the command
//! while `run` is suspended; and what the command starts in its first instant escapes the job.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};
use tokio::sync::watch;
use win32job::ExtendedLimitInfo;

use super::{CLOCK_CHECK, DEFAULT_GRACE, Deadline, Ended, Ending, Environment, Force, Plan};
use crate::exit::Exit;

pub(crate) fn now() -> Duration {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed()
}

pub(crate) fn is_in_foreground() -> bool {
    true
}

pub(crate) fn is_running(_pid: u32) -> Option<bool> {
    None
}

/// Symbolic links need a privilege, so this is a hard link.
pub(crate) fn link(program: &Path, name: &Path) -> io::Result<()> {
    std::fs::hard_link(program, name)
}

/// Ctrl-C and Ctrl-Break. The console sends them to the command as well.
pub(crate) struct Interrupts(CtrlC, CtrlBreak);

impl Interrupts {
    pub(crate) fn catch() -> io::Result<Self> {
        Ok(Self(ctrl_c()?, ctrl_break()?))
    }

    pub(crate) async fn next(&mut self) -> Exit {
        tokio::select! { _ = self.0.recv() => {}, _ = self.1.recv() => {} }
        Exit(130)
    }

    pub(crate) fn pass_to_shell(self, _exit: Exit) {}
}

pub(crate) struct Job(Plan);

impl Job {
    pub(crate) fn prepare(plan: Plan) -> io::Result<Self> {
        Ok(Self(plan))
    }

    pub(crate) async fn run(
        &mut self,
        environment: Environment,
        deadline: watch::Receiver<Deadline>,
        _interrupts: &mut Interrupts,
        _explain_wait: impl Fn(&[String]),
    ) -> io::Result<Ended> {
        let ended = |ending, force| Ended { ending, force, leftovers: Vec::new() };
        let job = win32job::Job::create_with_limit_info(
            ExtendedLimitInfo::new().limit_kill_on_job_close(),
        )?;
        let mut child = match self.0.command(&environment).spawn() {
            Ok(child) => child,
            Err(error) => return Ok(ended(Ending::not_started(&error), None)),
        };
        if let Err(error) = job.assign_process(child.as_raw_handle() as isize) {
            child.kill()?;
            return Err(error.into());
        }
        let ending = loop {
            if now() >= deadline.borrow().term {
                break Ending::CutShort;
            }
            if let Some(status) = child.try_wait()? {
                let code = status.code().and_then(|code| code.try_into().ok());
                break Ending::Exited(code.unwrap_or(u8::MAX));
            }
            tokio::time::sleep(CLOCK_CHECK / 10).await;
        };
        // The list cannot be had if it is very long.
        let is_gone = || job.query_process_id_list().is_ok_and(|processes| processes.is_empty());
        let grace = match ending {
            Ending::CutShort => Duration::ZERO,
            _ => self.0.grace.unwrap_or(DEFAULT_GRACE),
        };
        let end_at = now() + grace;
        while !is_gone() && now() < end_at.min(deadline.borrow().term) {
            tokio::time::sleep(CLOCK_CHECK / 10).await;
        }
        let force = (!is_gone()).then_some(Force::Kill);
        drop(job);
        child.wait()?;
        Ok(ended(ending, force))
    }
}
