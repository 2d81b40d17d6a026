mod messages;
mod once;

use std::ffi::OsString;
use std::slice;
use std::time::Duration;

use leasehold::{ErrorKind, Guard, Lease, Lock, Locker, LostReason};
use once::OnceArgs;
use serde_json::json;

use crate::args;
use crate::exit::{Exit, Failure, Outcome};
use crate::locking::{About, Enclosing, StoreArgs, TakeArgs, fitted};
use crate::output::{Output, Safe};
use crate::platform::{Ending, Environment, Job, Plan};
use crate::supervisor::{Notice, supervise};

const DEFAULT_LEASE: Duration = Duration::from_secs(30);

/// Hold locks while a command runs, and exit with its status
///
/// This is like flock, across hosts. The lock has a lease (a TTL), which `run` renews in the
/// background. If the lease is lost, or `run` is asked to give the lock up, the command's process
/// group is ended before anyone else can get the lock, and `run` exits 4.
///
/// The command gets a fencing token in LEASEHOLD_TOKEN: a number that is higher than every earlier
/// holder's, so that what you protect can refuse a stale holder. With several locks,
/// LEASEHOLD_TOKENS has the token of each.
///
/// The lock is held until the processes that the command started have finished too. They get TERM
/// if they outlive the command by more than --grace. A signal to `run` is passed on once.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  leasehold run deploy --timeout 10m -- ./deploy.sh
  leasehold run nightly --once-per 1d --starting 02:00 --tz Europe/Berlin -q -- ./report.sh
  leasehold run --any gpu-0 gpu-1 -- sh -c './train --on $LEASEHOLD_NAME'
  leasehold run db cache --tag 'schema 42' -- ./migrate.sh")]
pub(crate) struct Args {
    /// The locks to hold. If one of them is lost, all are
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,

    /// The command and its arguments
    #[arg(value_name = "COMMAND", required = true, last = true)]
    command: Vec<OsString>,

    /// Take only one of the locks, whichever is free first, and put its name in LEASEHOLD_NAME
    #[arg(long)]
    any: bool,

    /// The TTL: how long the lock stays taken if this process dies. It does not limit how long the
    /// command may run [default: 30s, or the store's max_lease if that is shorter]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    lease: Option<Duration>,

    /// Keep the lock for at least this long after getting it, even if the command ends sooner
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    hold_at_least: Option<Duration>,

    /// End the command if it is still running this long after all the locks were taken, and exit 4
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    hold_at_most: Option<Duration>,

    /// How long the command's children may run on after it ends. Also the time from TERM to KILL,
    /// which is cut short if the lease would end first [default: 5s, and no limit for children that
    /// a signal has told to stop]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    grace: Option<Duration>,

    /// Delete the locks' records from the store afterwards, unless somebody else wants the locks.
    /// Use it for names that are locked only once
    #[arg(long)]
    ephemeral: bool,

    #[command(flatten)]
    once: OnceArgs,

    #[command(flatten)]
    take: TakeArgs,

    #[command(flatten)]
    store: StoreArgs,
}

pub(crate) fn run(args: Args, out: Output) -> Outcome {
    let (enclosing, period) = (Enclosing::from_environment(), args.once.period()?);
    let mut job = Job::prepare(Plan {
        program: args.command[0].clone(),
        arguments: args.command[1..].to_vec(),
        grace: args.grace,
        nested: !enclosing.is_empty(),
    })?;
    let about = args.store.about(&args.names).any(args.any);
    let outcome = args.store.claiming(async |locks, interrupts| {
        let lease = args.lease.unwrap_or_else(|| fitted(DEFAULT_LEASE, locks));
        let notice = Notice::new(lease, args.grace);
        let lock = args.lock(locks, about, (lease, notice), period.as_deref())?;
        let call = (locks, about, lock);
        let guard =
            match args.take.take(call, Lock::acquire, Lock::try_acquire, interrupts, out).await {
                Ok(Ok(guard)) => guard,
                Ok(Err(exit)) => return Ok(exit),
                Err(skip) if skip.kind == Some(ErrorKind::AlreadyDone) => {
                    if out.is_json() {
                        out.json(
                            &json!({"acquired": false, "already_done": true, "period": period}),
                        )?;
                    } else if !args.take.quiet {
                        out.note(format_args!("skipped: {}", Safe(&skip.message)));
                    }
                    return Ok(Exit::DONE);
                }
                Err(failure) => return Err(failure),
            };
        let chosen = guard.name().to_owned();
        let about = if args.any { args.store.about(slice::from_ref(&chosen)) } else { about };
        let environment = environment(&guard, &args, enclosing);
        let explain = |leftovers: &[String]| out.warn(messages::waiting_for(leftovers, about));
        let ended = supervise(&mut job, environment, &guard, notice, interrupts, explain).await;
        if let Some(warning) =
            ended.as_ref().ok().and_then(|it| messages::forced(it, &guard, about))
        {
            out.warn(warning);
        }
        let program = args.command[0].display();
        let unfinished = match ended.map(|ended| ended.ending) {
            Ok(Ending::Exited(code)) => return release(guard, Exit(code), about, out).await,
            Ok(Ending::NotStarted { not_found, cause }) => {
                let (exit, check) = if not_found { (127, "PATH") } else { (126, "permissions") };
                let message = format!(
                    "cannot run {program} under {about}: {cause}; check its name and {check}"
                );
                guard.set_exit_status(exit.into());
                return Err(Failure::new(Exit(exit), message));
            }
            #[cfg(unix)]
            Ok(Ending::Killed(code)) => {
                guard.set_exit_status(code.into());
                Ok(Exit(code))
            }
            Ok(Ending::CutShort) => {
                Err(Failure::new(Exit::LOST, messages::cut_short(&guard, about)))
            }
            Err(error) => Err(Failure::system(format_args!(
                "{program}, under {about}: {error}; check its work before running it again"
            ))),
        };
        guard.abandon();
        unfinished
    });
    outcome.map_err(|failure| about.explain(failure))
}

impl Args {
    fn lock(
        &self,
        locks: &Locker,
        about: About<'_>,
        (lease, notice): (Duration, Notice),
        period: Option<&str>,
    ) -> Outcome<Lock> {
        let lock = self.take.lock(locks, about)?.lease(lease).margin(notice.margin());
        let lock = lock.hold_at_least(self.hold_at_least.unwrap_or_default());
        let lock = self.hold_at_most.into_iter().fold(lock, Lock::hold_at_most);
        let lock = period.into_iter().fold(lock, Lock::once);
        let lock = if self.once.no_retry { lock.no_retry() } else { lock };
        Ok(if self.ephemeral { lock.ephemeral() } else { lock })
    }
}

fn environment(lease: &Lease, args: &Args, enclosing: Enclosing) -> Environment {
    // A name that was given twice has its token twice, so that positions match.
    let token_of = |name: &String| lease.tokens().find(|(held, _)| held == name);
    let tokens: Vec<_> =
        args.names.iter().filter_map(token_of).map(|(_, t)| t.to_string()).collect();
    let (held_name, held) = enclosing.with(lease);
    let optional = [
        ("LEASEHOLD_NAME", args.any.then(|| lease.name().to_owned())),
        ("LEASEHOLD_PERIOD", lease.period().map(str::to_owned)),
    ];
    [
        ("LEASEHOLD_TOKEN", Some(lease.token().to_string())),
        ("LEASEHOLD_TOKENS", Some(tokens.join(" "))),
        ("LEASEHOLD_ID", Some(lease.id().to_owned())),
        ("LEASEHOLD_UNCLEAN", lease.after_unclean().then(|| "1".to_owned())),
        ("LEASEHOLD_PASSWORD", None),
        (held_name, Some(held)),
    ]
    .into_iter()
    .chain(optional.into_iter().filter(|(_, value)| value.is_some()))
    .map(|(name, value)| (name.to_owned(), value))
    .collect()
}

async fn release(guard: Guard, status: Exit, about: About<'_>, out: Output) -> Outcome {
    // The command ended in time. If `run` was paused since, that is no concern of the caller's.
    let ran_out_since = guard.check().is_err_and(|lost| lost.reason() != LostReason::Removed);
    match guard.finish(status.0.into()).await {
        Ok(()) => {}
        Err(error) if error.kind() != ErrorKind::Lost => out.warn(format_args!(
            "the release failed: {error}; {about} stays taken until its lease runs out, at the longest"
        )),
        Err(_) if ran_out_since => {}
        Err(error) => {
            let code = status.0;
            let message = format!(
                "{error}; the command exited {code}, but may have run beside another holder, so \
                 check its work"
            );
            return Err(Failure::new(Exit::LOST, message));
        }
    }
    Ok(status)
}
