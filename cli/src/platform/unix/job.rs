//! `run`'s side of a job.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::process::{
    Pid, Signal, WaitOptions, kill_process, kill_process_group, test_kill_process_group, waitpid,
};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::watch;
use tokio::time::sleep;

use super::signals::{self, Caught, Interrupts, Reach};
use super::terminal::Terminal;
use super::wire::{self, Order, Report};
use super::{keeper, now, sys};
use crate::platform::{CLOCK_CHECK, Deadline, Ending, Environment, Plan};

/// How long to look for a killed group without a keeper to reap it.
const REAPING: Duration = Duration::from_secs(5);

/// A command that is ready to start. Dropping it waits until nothing of it runs.
pub(crate) struct Job {
    keeper: Pid,
    socket: UnixStream,
    group: Option<Pid>,
}

impl Job {
    /// Forks the keeper, so it must come before any thread or signal handler.
    pub(crate) fn prepare(plan: Plan) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let mut ours = Some(ours);
        let keeper = sys::fork(|| {
            ours = None;
            // If this fails, `run` sees the socket close and takes over.
            let _ = keeper::serve(&plan, theirs);
        })?;
        Ok(Self { keeper, socket: ours.expect("only the keeper closed it"), group: None })
    }

    /// Runs the command until all of its group is gone. Not safe to cancel.
    pub(crate) async fn run(
        &mut self,
        environment: Environment,
        deadline: watch::Receiver<Deadline>,
        interrupts: &mut Interrupts,
    ) -> io::Result<Ending> {
        let ending = self.relay(environment, deadline, interrupts).await;
        if let (Err(_), Some(group)) = (&ending, self.group) {
            kill_without_keeper(group).await;
        }
        ending
    }

    async fn relay(
        &mut self,
        environment: Environment,
        mut deadline: watch::Receiver<Deadline>,
        Interrupts(fatal): &mut Interrupts,
    ) -> io::Result<Ending> {
        let mut job_control = Caught::job_control()?;
        self.socket.set_nonblocking(true)?;
        let mut socket = tokio::net::UnixStream::from_std(self.socket.try_clone()?)?;
        let (reports, mut orders) = socket.split();
        let mut reports = BufReader::new(reports).lines();
        let mut order = Some(Order::Start(environment, *deadline.borrow_and_update()));
        loop {
            if let Some(order) = order {
                // A keeper that has just ended takes no orders, but its report is still to be read.
                let _ = orders.write_all(&wire::line(&order)).await;
            }
            let kill_at = deadline.borrow().kill;
            let pause = kill_at.checked_sub(now()).unwrap_or(CLOCK_CHECK);
            order = tokio::select! {
                biased;
                line = reports.next_line() => match read_report(line)? {
                    Report::Started { group } => {
                        self.group = Pid::from_raw(group);
                        None
                    }
                    Report::Stopped { signal, whole_group } => stop_too(signal, whole_group),
                    Report::Ended { ending, interrupted } => {
                        fatal.keyboard = interrupted.then_some(Reach::Group).or(fatal.keyboard);
                        return Ok(ending);
                    }
                },
                Ok(()) = deadline.changed() => Some(Order::EndBy(*deadline.borrow_and_update())),
                signal = fatal.next() => Some(Order::Pass(signal.as_raw())),
                signal = job_control.next() => Some(Order::Pass(signal.as_raw())),
                () = sleep(pause) => {
                    self.cover_for_keeper(kill_at);
                    None
                }
            };
        }
    }

    /// The keeper may be stopped, or stuck starting the command.
    fn cover_for_keeper(&self, kill_at: Duration) {
        // Once the keeper has ended, the group's id may be anyone's.
        if now() >= kill_at && matches!(waitpid(Some(self.keeper), WaitOptions::NOHANG), Ok(None)) {
            let _ = self.group.map(|group| kill_process_group(group, Signal::KILL));
            let _ = kill_process(self.keeper, Signal::CONT);
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
        let _ = retry_on_intr(|| waitpid(Some(self.keeper), WaitOptions::UNTRACED));
    }
}

fn read_report(line: io::Result<Option<String>>) -> io::Result<Report> {
    let report = line.ok().flatten().and_then(|line| serde_json::from_str(&line).ok());
    report.ok_or_else(|| io::Error::other("its keeper process died, so the command was killed"))
}

/// Stops as the command did, so that the shell sees its job stop.
fn stop_too(signal: i32, whole_group: bool) -> Option<Order> {
    let signal = Signal::from_named_raw(signal)?;
    signals::suffer(signal, if whole_group { Reach::Group } else { Reach::Process });
    // Without a shell to continue it, a group ignores Ctrl-Z, and no CONT will come.
    (signal == Signal::TSTP).then_some(Order::Pass(Signal::CONT.as_raw()))
}

async fn kill_without_keeper(group: Pid) {
    let _ = kill_process_group(group, Signal::KILL);
    let give_up = now() + REAPING;
    while test_kill_process_group(group).is_ok() && now() < give_up {
        sleep(Duration::from_millis(10)).await;
    }
    let mask = sys::Mask::everything().apply();
    Terminal::open().pass(group, rustix::process::getpgrp());
    mask.apply();
}
