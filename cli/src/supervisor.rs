//! Keeps a job's deadline in step with its lease.

use std::convert::Infallible;
use std::future::pending;
use std::io;
use std::time::Duration;

use leasehold::{Lease, LostReason};
use tokio::sync::watch;

use crate::platform::{Deadline, Ended, Environment, Interrupts, Job, now};

/// How the end of a lease is shared out between a command's last words and its removal.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Notice {
    /// From TERM to KILL.
    warning: Duration,
    /// From KILL until someone else can be granted the lock.
    reserve: Duration,
}

impl Notice {
    /// Unless a `grace` is asked for, it leaves room to renew after an outage of half the lease.
    pub(crate) fn new(lease: Duration, grace: Option<Duration>) -> Self {
        let reserve = (lease / 40).max(Duration::from_millis(100)).min(lease / 16);
        Self { warning: grace.unwrap_or(reserve).min(lease / 4), reserve }
    }

    /// The margin that the lease must be taken with.
    pub(crate) fn margin(self) -> Duration {
        self.warning + self.reserve
    }

    fn deadline(self, lease: &Lease, before: Deadline) -> Deadline {
        // The clock is read first, so that a pause here only brings the deadline forward.
        let now = now();
        match lease.check() {
            Ok(left) => Deadline {
                term: if lease.is_revoked() { Duration::ZERO } else { now + left },
                kill: now + left + self.warning,
            },
            // A break, or a step of a trusted wall clock, has left no margin.
            Err(lost)
                if lost.reason() == LostReason::Removed || now + self.margin() < before.kill =>
            {
                Deadline::PAST
            }
            Err(_) => Deadline { term: Duration::ZERO, ..before },
        }
    }
}

/// Runs `job` until all of it is gone, which is before anyone else can be granted the lock.
pub(crate) async fn supervise(
    job: &mut Job,
    environment: Environment,
    lease: &Lease,
    notice: Notice,
    interrupts: &mut Interrupts,
    explain_wait: impl Fn(&[String]),
) -> io::Result<Ended> {
    let (sender, deadline) = watch::channel(notice.deadline(lease, Deadline::PAST));
    tokio::select! {
        biased;
        never = follow(lease, notice, &sender) => match never {},
        ended = job.run(environment, deadline, interrupts, explain_wait) => ended,
    }
}

async fn follow(lease: &Lease, notice: Notice, sender: &watch::Sender<Deadline>) -> Infallible {
    loop {
        let (changed, was_valid) = (lease.changed(), lease.is_valid());
        sender.send_modify(|deadline| *deadline = notice.deadline(lease, *deadline));
        if !was_valid {
            return pending().await;
        }
        tokio::select! { () = changed => {}, _ = lease.lost() => {} }
    }
}
