//! The process that starts the command, and outlives it whatever becomes of `run`.

use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{
    Pid, Signal, WaitOptions, WaitStatus, getpgid, getpgrp, getpid, kill_process,
    kill_process_group, setpgid, test_kill_process_group, wait,
};

use super::signals::status_for;
use super::sys::{self, Mask};
use super::terminal::{self, Terminal};
use super::wire::{self, Order, Report};
use super::{descendants, now};
use crate::platform::{CLOCK_CHECK, DEFAULT_GRACE, Deadline, Ending, Environment, Force, Plan};

/// How often a group that is ending is looked for, since not all of it need be our children.
const GONE_CHECK: Duration = Duration::from_millis(10);

/// The keeper's whole life.
pub(super) fn serve(plan: &Plan, socket: UnixStream) -> io::Result<()> {
    let callers = getpgrp();
    // The command starts with the caller's mask. Nothing but KILL and STOP affects the keeper.
    let mask = Mask::everything().apply();
    sys::reset(Signal::CHILD.as_raw());
    setpgid(None, None)?;
    descendants::adopt_orphans();

    let lines = BufReader::new(socket.try_clone()?).lines();
    let mut orders = lines.map_while(|line| serde_json::from_str(&line.ok()?).ok());
    let Some(Order::Start(environment, deadline)) = orders.next() else { return Ok(()) };
    let refuse = |ending| send(&socket, &Report::Ended { ending, force: None, interrupted: false });
    if now() >= deadline.term {
        return refuse(Ending::CutShort);
    }
    let (terminal, wants_terminal) = (Terminal::open(), terminal::is_interactive());
    let lender = (wants_terminal && terminal.belongs_to(callers)).then_some(callers);
    let group = match start(plan, &environment, &socket, mask, lender) {
        Ok(group) => group,
        Err(error) => {
            if lender.is_some() {
                terminal.give(callers);
            }
            return refuse(Ending::not_started(&error));
        }
    };

    let (sender, events) = mpsc::channel();
    listen(orders, &sender)?;
    let keeper = Keeper {
        plan,
        socket,
        terminal,
        callers,
        group,
        deadline,
        wants_terminal,
        asked_at: None,
        force: None,
        exit: None,
        heir: None,
        leftovers_are_due: false,
        abandoned: false,
        passed_interrupt: false,
        has_had_term: false,
    };
    keeper.keep(&events)
}

fn start(
    plan: &Plan,
    environment: &Environment,
    socket: &UnixStream,
    mask: Mask,
    take_terminal_from: Option<Pid>,
) -> io::Result<Pid> {
    let mut command = plan.command(environment);
    command.process_group(0);
    let socket = socket.try_clone()?;
    let child = sys::spawn(command, move || {
        send(&socket, &Report::Started { group: getpid().as_raw_pid() })?;
        if let Some(callers) = take_terminal_from {
            Terminal::open().pass(callers, getpid());
        }
        mask.apply();
        Ok(())
    })?;
    Ok(Pid::from_child(&child))
}

fn send(mut socket: &UnixStream, report: &Report) -> io::Result<()> {
    socket.write_all(&wire::line(report))
}

enum Event {
    Order(Order),
    /// `run` is gone.
    Abandoned,
    Child(Pid, WaitStatus),
}

fn listen(
    orders: impl Iterator<Item = Order> + Send + 'static,
    events: &Sender<Event>,
) -> io::Result<()> {
    let forward = |source: Box<dyn Iterator<Item = Event> + Send>| {
        let events = events.clone();
        thread::Builder::new().spawn(move || source.for_each(|event| drop(events.send(event))))
    };
    let children = std::iter::from_fn(|| retry_on_intr(|| wait(WaitOptions::UNTRACED)).ok()?);
    forward(Box::new(children.map(|(pid, status)| Event::Child(pid, status))))?;
    forward(Box::new(orders.map(Event::Order).chain([Event::Abandoned])))?;
    Ok(())
}

struct Keeper<'a> {
    plan: &'a Plan,
    socket: UnixStream,
    terminal: Terminal,
    /// The group of `run`, and perhaps of the script or pipeline that it is part of.
    callers: Pid,
    /// The command's group, whose id is also the command's.
    group: Pid,
    deadline: Deadline,
    wants_terminal: bool,
    /// When the keeper began to end the group.
    asked_at: Option<Duration>,
    force: Option<Force>,
    /// How the command itself ended. Its children may remain.
    exit: Option<(Ending, WaitStatus)>,
    /// The one leftover whose stops stand for the group's, as the command's did.
    heir: Option<Pid>,
    leftovers_are_due: bool,
    abandoned: bool,
    passed_interrupt: bool,
    /// Many programs take a second TERM for an order to abort, so the keeper adds none of its own.
    has_had_term: bool,
}

impl Keeper<'_> {
    fn keep(mut self, events: &Receiver<Event>) -> io::Result<()> {
        let (ending, status) = loop {
            let is_gone = self.is_gone();
            if let Some(exit) = self.exit.take_if(|_| is_gone) {
                break exit;
            }
            match events.recv_timeout(self.enforce()) {
                Ok(Event::Order(Order::EndBy(deadline))) => self.deadline = deadline,
                Ok(Event::Order(Order::Pass(signal))) => self.pass(signal),
                Ok(Event::Order(Order::EndLeftovers)) => self.leftovers_are_due = true,
                Ok(Event::Abandoned) => self.abandoned = true,
                Ok(Event::Child(pid, status)) if pid == self.group => self.on_status(status),
                Ok(Event::Child(pid, status)) if self.exit.is_some() => {
                    self.on_leftover(pid, status)
                }
                _ => {}
            }
        };
        while descendants::has_adopted_a_keeper() {
            thread::sleep(GONE_CHECK);
        }
        let had_terminal = self.terminal.pass(self.group, self.callers);
        let died_of_interrupt = status.terminating_signal() == Some(Signal::INT.as_raw());
        let interrupted = had_terminal && died_of_interrupt && !self.passed_interrupt;
        send(&self.socket, &Report::Ended { ending, force: self.force, interrupted })
    }

    fn is_gone(&self) -> bool {
        test_kill_process_group(self.group) == Err(Errno::SRCH)
    }

    /// Sends the signals that are due, and returns how long nothing more will be.
    fn enforce(&mut self) -> Duration {
        let now = now();
        let must_end = now >= self.deadline.term || self.abandoned || self.leftovers_are_due;
        if self.asked_at.is_none() && !must_end {
            let check = if self.exit.is_some() { GONE_CHECK } else { CLOCK_CHECK };
            return check.min(self.deadline.term - now);
        }
        let kill_at = self.deadline.kill.min(self.asked_at.unwrap_or(now) + self.grace());
        if now >= kill_at {
            self.force = Some(Force::Kill);
            self.signal(Signal::KILL);
            if self.exit.is_none() {
                // The command may have moved itself to another group.
                let _ = kill_process(self.group, Signal::KILL);
            }
        } else if self.asked_at.is_none() {
            if !self.has_had_term {
                self.force = Some(Force::Term);
                self.signal(Signal::TERM);
            }
            self.signal(Signal::CONT);
        }
        self.asked_at.get_or_insert(now);
        kill_at.checked_sub(now).map_or(GONE_CHECK, |left| left.min(GONE_CHECK))
    }

    /// The time until KILL, as far as the deadline allows.
    fn grace(&self) -> Duration {
        // An outer `run` that has killed ours takes the whole job for gone.
        let is_disowned = self.abandoned && self.plan.nested;
        // The time that leftovers were given was then their time to stop.
        let has_had_grace = self.leftovers_are_due && self.has_had_term;
        match is_disowned || has_had_grace {
            true => Duration::ZERO,
            false => self.plan.grace.unwrap_or(DEFAULT_GRACE),
        }
    }

    fn signal(&self, signal: Signal) {
        let _ = kill_process_group(self.group, signal);
    }

    fn on_status(&mut self, status: WaitStatus) {
        if let Some(signal) = status.stopping_signal() {
            return self.on_stop(signal);
        }
        let exited = status.exit_status().map(|code| Ending::Exited(code as u8));
        let killed = status.terminating_signal().map(status_for).map(Ending::Killed);
        let ending =
            exited.or(killed).filter(|_| now() < self.deadline.term).unwrap_or(Ending::CutShort);
        if let Ending::Exited(status) | Ending::Killed(status) = ending
            && self.asked_at.is_none()
            && !self.is_gone()
        {
            let has_terminal = self.terminal.belongs_to(self.group);
            let _ = send(&self.socket, &Report::Outlived { status, has_terminal });
        }
        self.exit = Some((ending, status));
    }

    fn on_leftover(&mut self, pid: Pid, status: WaitStatus) {
        let Some(signal) = status.stopping_signal() else {
            self.heir.take_if(|heir| *heir == pid);
            return;
        };
        if getpgid(Some(pid)) == Ok(self.group) && *self.heir.get_or_insert(pid) == pid {
            self.on_stop(signal);
        }
    }

    fn on_stop(&mut self, signal: i32) {
        let needs_terminal = [Signal::TTIN, Signal::TTOU].map(Signal::as_raw).contains(&signal);
        self.wants_terminal |= needs_terminal;
        if needs_terminal && self.terminal.pass(self.callers, self.group) {
            return self.signal(Signal::CONT);
        }
        let whole_group = self.terminal.pass(self.group, self.callers) || needs_terminal;
        // A plain STOP from elsewhere is meant for the command alone, so the lock is still renewed.
        if whole_group || signal == Signal::TSTP.as_raw() {
            let _ = send(&self.socket, &Report::Stopped { signal, whole_group });
        }
    }

    fn pass(&mut self, signal: i32) {
        match Signal::from_named_raw(signal) {
            Some(Signal::TTIN | Signal::TTOU) => self.return_terminal(),
            Some(Signal::CONT) => {
                if self.wants_terminal {
                    self.terminal.pass(self.callers, self.group);
                }
                self.signal(Signal::CONT);
            }
            // These mean something to one program, and would end its children.
            Some(signal @ (Signal::USR1 | Signal::USR2 | Signal::ALARM)) => {
                let _ = self.exit.is_none().then(|| kill_process(self.group, signal));
            }
            Some(signal) => {
                self.passed_interrupt |= signal == Signal::INT;
                self.has_had_term |= signal == Signal::TERM && self.asked_at.is_none();
                self.signal(signal);
            }
            None => {}
        }
    }

    /// A neighbour of `run`, such as the pager at the end of its pipeline, needs the terminal.
    fn return_terminal(&mut self) {
        self.terminal.pass(self.group, self.callers);
        if self.terminal.belongs_to(self.callers) {
            self.wants_terminal = false;
            let _ = kill_process_group(self.callers, Signal::CONT);
        } else {
            self.signal(Signal::TSTP);
        }
    }
}
