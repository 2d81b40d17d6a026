use std::ffi::OsString;
use std::time::Duration;

use leasehold::{ErrorKind, Guard, Lease, Lock, Locker, LostReason};

use crate::args;
use crate::exit::{Exit, Failure, Outcome};
use crate::locking::{Enclosing, StoreArgs, TakeArgs};
use crate::output::Output;
use crate::platform::{Ending, Environment, Interrupts, Job, Plan};
use crate::supervisor::{Notice, supervise};

const DEFAULT_GRACE: Duration = Duration::from_secs(5);

/// Hold locks while a command runs, and exit with its status
///
/// The command gets the fencing token in LEASEHOLD_TOKEN, and each name's in LEASEHOLD_TOKENS. If
/// the lease is lost or revoked, the command's process group is ended before anyone else can be
/// granted the lock, and `run` exits 4.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  leasehold run deploy --timeout 10m -- ./deploy.sh
  leasehold run nightly --try --hold-at-least 5m -E 0 -q -- ./report.sh
  leasehold run db cache --tag 'schema 42' -- ./migrate.sh")]
pub(crate) struct Args {
    /// The locks; losing one loses all
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,

    /// The command and its arguments
    #[arg(value_name = "COMMAND", required = true, last = true)]
    command: Vec<OsString>,

    /// How long the lock outlives this process if it dies
    #[arg(long, value_name = "DURATION", value_parser = args::duration, default_value = "30s")]
    lease: Duration,

    /// Keep the lock for this long after the grant, however soon the command ends
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    hold_at_least: Option<Duration>,

    /// End the command this long after the grant, and exit 4
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    hold_at_most: Option<Duration>,

    /// The time from TERM to KILL, as far as the lease allows [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    grace: Option<Duration>,

    #[command(flatten)]
    take: TakeArgs,

    #[command(flatten)]
    store: StoreArgs,
}

pub(crate) fn run(args: Args, out: Output) -> Outcome {
    let enclosing = Enclosing::from_environment();
    let mut job = Job::prepare(Plan {
        program: args.command[0].clone(),
        arguments: args.command[1..].to_vec(),
        grace: args.grace.unwrap_or(DEFAULT_GRACE),
        nested: !enclosing.is_empty(),
    })?;
    let notice = Notice::new(args.lease, args.grace);
    args.store.claiming(async |locks, interrupts| {
        let guard = match args.acquire(locks, notice, interrupts, out).await? {
            Ok(guard) => guard,
            Err(exit) => return Ok(exit),
        };
        let environment = environment(&guard, &args.names, enclosing);
        let ending = supervise(&mut job, environment, &guard, notice, interrupts).await;
        let program = args.command[0].display();
        let unfinished = match ending {
            Ok(Ending::Exited(code)) => return release(guard, Exit(code), out).await,
            Ok(Ending::NotStarted { not_found, cause }) => {
                let exit = Exit(if not_found { 127 } else { 126 });
                return Err(Failure::new(exit, format_args!("cannot run {program}: {cause}")));
            }
            #[cfg(unix)]
            Ok(Ending::Killed(code)) => Ok(Exit(code)),
            Ok(Ending::CutShort) => Err(cut_short(&guard)),
            Err(error) => Err(Failure::system(format_args!("{program}: {error}"))),
        };
        guard.abandon();
        unfinished
    })
}

impl Args {
    async fn acquire(
        &self,
        locks: &Locker,
        notice: Notice,
        interrupts: &mut Interrupts,
        out: Output,
    ) -> Outcome<Result<Guard, Exit>> {
        let lock = self.take.lock(locks, &self.names)?.lease(self.lease).margin(notice.margin());
        let lock = lock.hold_at_least(self.hold_at_least.unwrap_or_default());
        let lock = self.hold_at_most.into_iter().fold(lock, Lock::hold_at_most);
        let call = (locks, &self.names[..], lock);
        self.take.take(call, Lock::acquire, Lock::try_acquire, interrupts, out).await
    }
}

fn environment(lease: &Lease, names: &[String], enclosing: Enclosing) -> Environment {
    // A name that was given twice has its token twice, so that positions match.
    let token_of = |name: &String| lease.tokens().find(|(held, _)| held == name);
    let tokens: Vec<_> = names.iter().filter_map(token_of).map(|(_, t)| t.to_string()).collect();
    let (held_name, held) = enclosing.with(lease);
    [
        ("LEASEHOLD_TOKEN", Some(lease.token().to_string())),
        ("LEASEHOLD_TOKENS", Some(tokens.join(" "))),
        ("LEASEHOLD_ID", Some(lease.id().to_owned())),
        ("LEASEHOLD_UNCLEAN", lease.after_unclean().then(|| "1".to_owned())),
        ("LEASEHOLD_PASSWORD", None),
        (held_name, Some(held)),
    ]
    .map(|(name, value)| (name.to_owned(), value))
    .into()
}

async fn release(guard: Guard, status: Exit, out: Output) -> Outcome {
    // The command ended in time. If `run` was paused since, that is no concern of the caller's.
    let ran_out_since = guard.check().is_err_and(|lost| lost.reason() != LostReason::Removed);
    match guard.release().await {
        Ok(()) => {}
        Err(error) if error.kind() != ErrorKind::Lost => {
            out.warn(format_args!("the lock stays taken until its lease runs out: {error}"))
        }
        Err(_) if ran_out_since => {}
        Err(error) => {
            return Err(Failure::new(
                Exit::LOST,
                format!("{error}; the command exited {}", status.0),
            ));
        }
    }
    Ok(status)
}

fn cut_short(lease: &Lease) -> Failure {
    let why = match lease.check() {
        Err(lost) => lost.to_string(),
        Ok(_) if lease.is_revoked() => "the lease was revoked".to_owned(),
        Ok(_) => "the lease was about to run out".to_owned(),
    };
    Failure::new(Exit::LOST, format_args!("{why}, so the command was ended"))
}
