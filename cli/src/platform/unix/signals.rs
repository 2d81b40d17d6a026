use std::future::poll_fn;
use std::io;
use std::task::Poll;
use std::time::Duration;

use rustix::process::{Signal, getpid, kill_current_process_group, kill_process};
use tokio::signal::unix::{self, SignalKind};

use super::sys::{self, Action};
use crate::exit::Exit;

const FATAL: [Signal; 7] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::USR1,
    Signal::USR2,
    Signal::ALARM,
];

/// The signals that tell a whole job to stop.
pub(super) const STOPPING: [Signal; 4] = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM];

/// `timeout` signals its child and then its group, so that one signal can arrive twice within this.
const ECHO: Duration = Duration::from_millis(100);

const JOB_CONTROL: [Signal; 5] =
    [Signal::TSTP, Signal::TTIN, Signal::TTOU, Signal::CONT, Signal::WINCH];

/// The signals that would otherwise end this process and leave its claim behind.
pub(crate) struct Interrupts(pub(super) Caught);

impl Interrupts {
    pub(crate) fn catch() -> io::Result<Self> {
        Caught::new(&FATAL).map(Self)
    }

    /// Waits for a signal, and returns the exit status that stands for it. Safe to cancel.
    pub(crate) async fn next(&mut self) -> Exit {
        Exit(status_for(self.0.next().await.as_raw()))
    }

    /// Dies of the Ctrl-C that ended the command, if one did: a shell stops its script only then.
    pub(crate) fn pass_to_shell(self, exit: Exit) {
        let Some(reach) = self.0.keyboard else { return };
        if exit == Exit(status_for(Signal::INT.as_raw())) {
            suffer(Signal::INT, reach);
        }
    }
}

/// Signals that are queued, and have no effect of their own until this is dropped.
pub(super) struct Caught {
    streams: Vec<(Signal, unix::Signal, Action)>,
    /// Who is still owed the INT that was typed, if one was.
    pub(super) keyboard: Option<Reach>,
}

impl Caught {
    pub(super) fn job_control() -> io::Result<Self> {
        Self::new(&JOB_CONTROL)
    }

    fn new(signals: &[Signal]) -> io::Result<Self> {
        let mut streams = Vec::new();
        for &signal in signals {
            let before = Action::of(signal.as_raw());
            // What the caller ignores, as nohup does, stays ignored.
            if !before.is_ignore() {
                streams.push((
                    signal,
                    unix::signal(SignalKind::from_raw(signal.as_raw()))?,
                    before,
                ));
            }
        }
        Ok(Self { streams, keyboard: None })
    }

    /// Safe to cancel.
    pub(super) async fn next(&mut self) -> Signal {
        let signal = poll_fn(|context| {
            let mut streams = self.streams.iter_mut();
            streams
                .find_map(|(signal, stream, _)| {
                    stream.poll_recv(context).is_ready().then_some(*signal)
                })
                .map_or(Poll::Pending, Poll::Ready)
        })
        .await;
        if signal == Signal::INT && super::terminal::is_in_foreground() {
            self.keyboard = Some(Reach::Process);
        }
        signal
    }
}

impl Drop for Caught {
    fn drop(&mut self) {
        self.streams.iter().for_each(|(_, _, before)| before.restore());
    }
}

/// The signals to stop that have been passed on, each with when it last was.
#[derive(Default)]
pub(super) struct Passed(Vec<(Signal, Duration)>);

impl Passed {
    pub(super) fn contains(&self, signal: Signal) -> bool {
        self.0.iter().any(|(passed, _)| *passed == signal)
    }

    pub(super) fn is_echo(&self, signal: Signal, now: Duration) -> bool {
        self.0.iter().any(|(passed, at)| *passed == signal && now < *at + ECHO)
    }

    pub(super) fn note(&mut self, signal: Signal, now: Duration) {
        self.0.retain(|(passed, _)| *passed != signal);
        self.0.push((signal, now));
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Reach {
    Process,
    Group,
}

/// Takes a signal's default action. For a stop, it returns once this process is continued.
pub(super) fn suffer(signal: Signal, reach: Reach) {
    let caught = Action::of(signal.as_raw());
    sys::reset(signal.as_raw());
    let _ = match reach {
        Reach::Process => kill_process(getpid(), signal),
        Reach::Group => kill_current_process_group(signal),
    };
    caught.restore();
}

/// The status that a shell reports for a process ended by `signal`.
pub(super) fn status_for(signal: i32) -> u8 {
    128 | signal as u8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_signal_at_nearly_the_same_time_is_an_echo() {
        let (mut passed, at) = (Passed::default(), Duration::from_millis);
        assert!(!passed.is_echo(Signal::TERM, at(0)));
        passed.note(Signal::TERM, at(0));
        assert!(passed.is_echo(Signal::TERM, at(20)));
        assert!(!passed.is_echo(Signal::INT, at(20)));
        assert!(!passed.is_echo(Signal::TERM, at(300)));
    }
}
