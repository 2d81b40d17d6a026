//! How long `run` waits for the processes that outlive the command.
//!
//! This only ever brings their end forward. The keeper ends them by the lease's deadline regardless.

use std::time::Duration;

use rustix::process::{Pid, Signal};

use super::descendants::Process;
use crate::platform::DEFAULT_GRACE;

/// Listing a group reads every process of the host, so it is not done more often than this.
const LOOK_EVERY: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    Wait,
    /// The wait is long enough to need explaining.
    Explain,
    End,
}

pub(super) struct Leftovers {
    /// If none was asked for, a process that is stopping may take as long as it needs.
    grace: Option<Duration>,
    /// The processes that were told to stop, and do not ignore the signal that told them.
    stopping: Vec<Pid>,
    wait: Option<Wait>,
}

struct Wait {
    explain_at: Option<Duration>,
    end_at: Duration,
    look_at: Duration,
}

impl Leftovers {
    pub(super) fn new(grace: Option<Duration>) -> Self {
        Self { grace, stopping: Vec::new(), wait: None }
    }

    /// Notes that `signal` tells these processes to stop.
    pub(super) fn told_to_stop(&mut self, signal: Signal, group: &[Process]) {
        let heeding = group.iter().filter(|process| !process.ignores(signal));
        self.stopping.extend(heeding.map(|process| process.pid));
        self.stopping.sort_by_key(|pid| pid.as_raw_pid());
        self.stopping.dedup();
    }

    /// The command has exited, and some of its group has not.
    pub(super) fn begin(&mut self, now: Duration) {
        let end_at = now + self.grace.unwrap_or(DEFAULT_GRACE);
        let look_at = end_at.min(now + LOOK_EVERY);
        self.wait = Some(Wait { explain_at: Some(now + DEFAULT_GRACE), end_at, look_at });
    }

    /// When [`look`](Self::look) is next due.
    pub(super) fn look_at(&self) -> Option<Duration> {
        self.wait.as_ref().map(|wait| wait.look_at)
    }

    pub(super) fn look(&mut self, now: Duration, group: &[Process]) -> Step {
        let Some(wait) = &mut self.wait else { return Step::Wait };
        self.stopping.retain(|pid| group.iter().any(|process| process.pid == *pid));
        if self.grace.is_none() && !self.stopping.is_empty() {
            wait.end_at = now + DEFAULT_GRACE;
        }
        if now >= wait.end_at {
            self.wait = None;
            return Step::End;
        }
        wait.look_at = wait.end_at.min(now + LOOK_EVERY);
        wait.explain_at.take_if(|at| now >= *at).map_or(Step::Wait, |_| Step::Explain)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn process(pid: i32, ignored: u64) -> Process {
        Process { pid: Pid::from_raw(pid).unwrap(), name: "tool".into(), ignored }
    }

    /// The second at which the group is ended, if that is within the hour.
    fn ended_at(mut leftovers: Leftovers, group: impl Fn(u64) -> Vec<Process>) -> Option<u64> {
        leftovers.begin(Duration::ZERO);
        while let Some(now) = leftovers.look_at().filter(|now| now.as_secs() < 3600) {
            if leftovers.look(now, &group(now.as_secs())) == Step::End {
                return Some(now.as_secs());
            }
        }
        None
    }

    fn after_term(grace: Option<u64>, group: &[Process]) -> Leftovers {
        let mut leftovers = Leftovers::new(grace.map(Duration::from_secs));
        leftovers.told_to_stop(Signal::TERM, group);
        leftovers
    }

    #[test]
    fn what_was_not_told_to_stop_has_the_grace() {
        for (grace, end) in [(None, 5), (Some(0), 0), (Some(90), 90)] {
            assert_eq!(ended_at(after_term(grace, &[]), |_| vec![process(7, 0)]), Some(end));
        }
    }

    #[test]
    fn only_a_grace_that_was_asked_for_limits_what_is_stopping() {
        let group = |_| vec![process(7, 0)];
        assert_eq!(ended_at(after_term(None, &group(0)), group), None);
        assert_eq!(ended_at(after_term(Some(2), &group(0)), group), Some(2));
    }

    #[test]
    fn what_ignores_the_signal_has_the_grace_after_the_rest_has_stopped() {
        let group = |second| {
            let tool = (second <= 60).then(|| process(7, 0));
            tool.into_iter().chain([process(8, u64::MAX)]).collect::<Vec<_>>()
        };
        assert_eq!(ended_at(after_term(None, &group(0)), group), Some(65));
    }
}
