//! The options for taking a lock, and the taking itself.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::FalseyValueParser;
use leasehold::{Error, ErrorKind, Lock, Locker};
use serde::Serialize;

use super::view::{self, StatusJson};
use super::{About, Enclosing, announced};
use crate::exit::{Exit, Failure, Outcome};
use crate::output::{Output, Safe};
use crate::platform::Interrupts;
use crate::{args, files};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Taking the lock")]
pub(crate) struct TakeArgs {
    /// Give up at once if the lock is held
    #[arg(long = "try", short = 'n')]
    pub(crate) try_only: bool,

    /// Give up after this long [default: never]
    #[arg(long, short = 'w', value_name = "DURATION", value_parser = args::duration)]
    timeout: Option<Duration>,

    /// The exit code to use when giving up because the lock is held
    #[arg(long, short = 'E', value_name = "CODE", default_value_t = Exit::BUSY.0)]
    conflict_exit_code: u8,

    /// Say nothing about a lock that is held. Trouble with the store is still reported
    #[arg(long, short)]
    pub(crate) quiet: bool,

    /// Take a read lock, which others that give --shared can hold at the same time
    #[arg(long, short)]
    shared: bool,

    /// Admit up to N holders at once, as a semaphore
    #[arg(long, value_name = "N", conflicts_with = "shared")]
    limit: Option<u32>,

    /// Go ahead of waiters with a lower number. Equal numbers are served in order of arrival
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    priority: i32,

    /// Ask holders with a lower --priority to leave. They can no longer renew, and keep the lock
    /// until they release it or their lease ends
    #[arg(long)]
    preempt: bool,

    /// Take over from a holder that gave the same password as is in this file: ask it to leave, and
    /// go first in the queue [default: $LEASEHOLD_PASSWORD]
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,

    /// Who is taking the lock, shown by `status`. It is only a label, and gives no rights to the
    /// lock [default: the user's name]
    #[arg(long, value_name = "TEXT")]
    owner: Option<String>,

    /// What the lock is taken for, shown by `status`
    #[arg(long, value_name = "TEXT")]
    tag: Option<String>,

    /// Record this hold for `history`, which costs four more requests
    #[arg(long, env = "LEASEHOLD_HISTORY", value_parser = FalseyValueParser::new())]
    history: bool,

    /// How often this process renews its lease in the background, as a watchdog
    /// [default: a third of the lease]
    #[arg(long, value_name = "DURATION", value_parser = args::duration, help_heading = "Timing")]
    renew_every: Option<Duration>,

    /// How often to check the lock while waiting for it [default: depends on the store]
    #[arg(long, value_name = "DURATION", value_parser = args::duration, help_heading = "Timing")]
    poll: Option<Duration>,

    /// Promise that the hosts' clocks agree to within this. Others can then remove a dead holder
    /// without first watching it for a whole lease. If the clocks differ by more, two holders can
    /// overlap
    #[arg(long, value_name = "DURATION", value_parser = args::duration, help_heading = "Timing")]
    max_skew: Option<Duration>,

    /// How much faster one host's clock may run than another's
    #[arg(long, value_name = "PERCENT", value_parser = args::percentage, help_heading = "Timing")]
    #[arg(default_value = "1%")]
    max_drift: f64,
}

#[derive(Serialize)]
struct Refusal<'a> {
    acquired: bool,
    #[serde(flatten)]
    status: Option<StatusJson<'a>>,
}

impl TakeArgs {
    /// Starts a call for these locks with these options.
    pub(crate) fn lock(&self, locks: &Locker, about: About<'_>) -> Outcome<Lock> {
        let lock =
            if about.is_any { locks.lock_any(about.names) } else { locks.lock_all(about.names) };
        let mut lock = lock.priority(self.priority).max_drift(self.max_drift);
        let password = match &self.password_file {
            Some(file) => Some(files::read(file)?.trim_end_matches(['\r', '\n']).to_owned()),
            None => password_from_environment()?,
        };
        for (setter, text) in [
            (Lock::owner as fn(Lock, String) -> Lock, self.owner.clone()),
            (Lock::tag, self.tag.clone()),
            (Lock::password, password),
        ] {
            lock = text.into_iter().fold(lock, setter);
        }
        for (setter, time) in [
            (Lock::timeout as fn(Lock, Duration) -> Lock, self.timeout),
            (Lock::renew_every, self.renew_every),
            (Lock::poll, self.poll),
            (Lock::max_skew, self.max_skew),
        ] {
            lock = time.into_iter().fold(lock, setter);
        }
        lock = if self.preempt { lock.preempt() } else { lock };
        lock = if self.history { lock.history() } else { lock };
        Ok(match self.limit {
            Some(limit) => lock.permits(1, limit),
            None if self.shared => lock.shared(),
            None => lock,
        })
    }

    /// Takes the lock by `wait` or by `attempt`. The inner error is how to exit without it.
    pub(crate) async fn take<T>(
        &self,
        (locks, about, lock): (&Locker, About<'_>, Lock),
        wait: impl AsyncFnOnce(Lock) -> Result<T, Error>,
        attempt: impl AsyncFn(Lock) -> Result<Option<T>, Error>,
        interrupts: &mut Interrupts,
        out: Output,
    ) -> Outcome<Result<T, Exit>> {
        let names = about.names;
        let taking = async {
            if self.try_only {
                return Ok(attempt(lock).await?);
            }
            // The runs around this one keep their locks while it waits, which can close a cycle.
            let held = Enclosing::from_environment().refuse_to_wait_for(locks, about).await?;
            let lock =
                held.iter().try_fold(lock, |lock, (name, id)| lock.while_holding(name, id))?;
            match wait(lock).await {
                Err(error) if error.kind() == ErrorKind::TimedOut => Ok(None),
                Err(error) if error.kind() == ErrorKind::QueueFull => {
                    Err(Failure { exit: Exit(self.conflict_exit_code), ..error.into() })
                }
                taken => Ok::<_, Failure>(Some(taken?)),
            }
        };
        let taking = announced(locks, names, self.quiet, taking);
        let taken = tokio::select! {
            biased;
            exit = interrupts.next() => return Ok(Err(exit)),
            taken = taking => taken?,
        };
        match taken {
            Some(taken) => Ok(Ok(taken)),
            None => self.give_up(locks, about, out).map(Err),
        }
    }

    fn give_up(&self, locks: &Locker, about: About<'_>, out: Output) -> Outcome {
        let exit = Exit(self.conflict_exit_code);
        if self.quiet && !out.is_json() {
            return Ok(exit);
        }
        let status = locks.last_obstacle().filter(|status| !status.holders.is_empty());
        if out.is_json() {
            out.json(&Refusal { acquired: false, status: status.as_ref().map(StatusJson::from) })?;
        } else {
            let what = status.map_or_else(
                || format!("{}: it was held", Safe(&about.names.join(", "))),
                |status| view::headline(&status),
            );
            let verb = if self.try_only { "could not take" } else { "timed out waiting for" };
            out.note(format_args!("{verb} {what}; {}", about.see_status()));
        }
        Ok(exit)
    }
}

fn password_from_environment() -> Outcome<Option<String>> {
    let password = std::env::var_os("LEASEHOLD_PASSWORD").filter(|password| !password.is_empty());
    let password = password.map(|password| password.into_string()).transpose();
    password.map_err(|_| Failure::usage("LEASEHOLD_PASSWORD is not UTF-8"))
}
