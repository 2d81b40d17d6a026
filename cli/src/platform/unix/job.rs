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

use super::descendants::{self, Process};
use super::leftovers::{Leftovers, Step};
use super::signals::{self, Caught, Interrupts, Passed, Reach, STOPPING};
use super::terminal::Terminal;
use super::wire::{self, Order, Report};
use super::{keeper, now, sys};
use crate::platform::{CLOCK_CHECK, Deadline, Ended, Environment, Force, Plan};

/// How long to look for a killed group without a keeper to reap it.
const REAPING: Duration = Duration::from_secs(5);

/// A command that is ready to start. Dropping it waits until nothing of it runs.
pub(crate) struct Job {
    keeper: Pid,
    socket: UnixStream,
    group: Option<Pid>,
    /// Set if `run` had to kill the group itself.
    force: Option<Force>,
    passed: Passed,
    leftovers: Leftovers,
    /// The leftovers at the last look that found any.
    last_seen: Vec<String>,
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
        Ok(Self {
            keeper,
            socket: ours.expect("only the keeper closed it"),
            group: None,
            force: None,
            passed: Passed::default(),
            leftovers: Leftovers::new(plan.grace),
            last_seen: Vec::new(),
        })
    }

    /// Runs the command until all of its group is gone. Not safe to cancel.
    ///
    /// `explain_wait` is given the processes that outlive the command, if they take long.
    pub(crate) async fn run(
        &mut self,
        environment: Environment,
        deadline: watch::Receiver<Deadline>,
        interrupts: &mut Interrupts,
        explain_wait: impl Fn(&[String]),
    ) -> io::Result<Ended> {
        let ending = self.relay(environment, deadline, interrupts, explain_wait).await;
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
        explain_wait: impl Fn(&[String]),
    ) -> io::Result<Ended> {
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
            let look_in = self.leftovers.look_at().map(|at| at.saturating_sub(now()));
            order = tokio::select! {
                biased;
                line = reports.next_line() => match read_report(line)? {
                    Report::Started { group } => {
                        self.group = Pid::from_raw(group);
                        None
                    }
                    Report::Stopped { signal, whole_group } => stop_too(signal, whole_group),
                    Report::Outlived { status, has_terminal } => {
                        self.await_leftovers(status, has_terminal);
                        None
                    }
                    Report::Ended { ending, force, interrupted } => {
                        fatal.keyboard = interrupted.then_some(Reach::Group).or(fatal.keyboard);
                        let leftovers = std::mem::take(&mut self.last_seen);
                        return Ok(Ended { ending, force: self.force.or(force), leftovers });
                    }
                },
                Ok(()) = deadline.changed() => Some(Order::EndBy(*deadline.borrow_and_update())),
                signal = fatal.next() => self.pass(signal),
                signal = job_control.next() => Some(Order::Pass(signal.as_raw())),
                () = sleep(pause) => {
                    self.cover_for_keeper(kill_at);
                    None
                }
                () = sleep(look_in.unwrap_or_default()), if look_in.is_some() => {
                    self.look_at_leftovers(&explain_wait)
                }
            };
        }
    }

    fn members(&self) -> Vec<Process> {
        self.group.map(descendants::members).unwrap_or_default()
    }

    fn pass(&mut self, signal: Signal) -> Option<Order> {
        if self.passed.is_echo(signal, now()) {
            return None;
        }
        // A command may survive the others, and not stop at all. Its exit will tell.
        if signal == Signal::TERM {
            self.leftovers.told_to_stop(signal, &self.members());
        }
        if STOPPING.contains(&signal) {
            self.passed.note(signal, now());
        }
        Some(Order::Pass(signal.as_raw()))
    }

    fn await_leftovers(&mut self, status: u8, has_terminal: bool) {
        // The terminal signals the whole group, unseen by `run`.
        let reached_group = |signal| has_terminal || self.passed.contains(signal);
        let ended_by = [Signal::HUP, Signal::INT, Signal::QUIT]
            .into_iter()
            .find(|signal| signals::status_for(signal.as_raw()) == status);
        if let Some(signal) = ended_by.filter(|signal| reached_group(*signal)) {
            self.leftovers.told_to_stop(signal, &self.members());
        }
        self.leftovers.begin(now());
    }

    fn look_at_leftovers(&mut self, explain_wait: impl Fn(&[String])) -> Option<Order> {
        let members = self.members();
        if !members.is_empty() {
            self.last_seen = members.iter().map(Process::to_string).collect();
        }
        let step = self.leftovers.look(now(), &members);
        if step == Step::Explain {
            // The job may have the terminal, and under `stty tostop` this write would raise TTOU.
            let mask = sys::Mask::everything().apply();
            explain_wait(&self.last_seen);
            mask.apply();
        }
        (step == Step::End).then_some(Order::EndLeftovers)
    }

    /// The keeper may be stopped, or stuck starting the command.
    fn cover_for_keeper(&mut self, kill_at: Duration) {
        // Once the keeper has ended, the group's id may be anyone's.
        if now() >= kill_at && matches!(waitpid(Some(self.keeper), WaitOptions::NOHANG), Ok(None)) {
            if self.group.is_some_and(|group| kill_process_group(group, Signal::KILL).is_ok()) {
                self.force = Some(Force::Kill);
            }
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
