use std::io::{self, IsTerminal};
use std::slice;
use std::time::Duration;

use leasehold::{DetachedLease, Lock};

use crate::args;
use crate::exit::{Exit, Outcome};
use crate::locking::view::{self, LeaseJson};
use crate::locking::{StoreArgs, TakeArgs};
use crate::output::{Output, Safe};

// `try` and `acquire` have their own descriptions, in the list of commands.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  id=$(leasehold acquire deploy --lease 20m --timeout 10m)
  leasehold try deploy --id \"$CI_PIPELINE_ID\" --json
  leasehold release deploy --id \"$id\"")]
pub(crate) struct Args {
    /// The lock
    name: String,

    /// How long the lock stays taken unless it is renewed or released
    #[arg(long, value_name = "DURATION", value_parser = args::duration, default_value = "1h")]
    lease: Duration,

    /// Name the lease. Repeating the command then renews and returns the same one [default: random]
    #[arg(long)]
    id: Option<String>,

    #[command(flatten)]
    take: TakeArgs,

    #[command(flatten)]
    store: StoreArgs,
}

pub(crate) fn try_once(mut args: Args, out: Output) -> Outcome {
    args.take.try_only = true;
    run(args, out)
}

pub(crate) fn run(args: Args, out: Output) -> Outcome {
    args.store.claiming(async |locks, interrupts| {
        let names = slice::from_ref(&args.name);
        let lock = args.id.iter().fold(args.take.lock(locks, names)?, Lock::id);
        let wait = async |lock: Lock| lock.acquire_detached(args.lease).await;
        let attempt = async |lock: Lock| lock.try_acquire_detached(args.lease).await;
        let lease =
            match args.take.take((locks, names, lock), wait, attempt, interrupts, out).await? {
                Ok(lease) => lease,
                Err(exit) => return Ok(exit),
            };
        let printed = print(&lease, out);
        if printed.is_err() && args.id.is_none() {
            // Nobody has learned the id, so nobody else could release it.
            let _ = locks.release(&lease.name, &lease.id).await;
        }
        printed
    })
}

/// Standard output has the id alone, for `id=$(leasehold acquire NAME)`.
fn print(lease: &DetachedLease, out: Output) -> Outcome {
    if io::stderr().is_terminal() && !out.is_json() {
        let (name, until) = (Safe(&lease.name), view::moment(lease.expires_at));
        out.note(format_args!("took {name} with token {} until {until}; its id is", lease.token));
    }
    out.result(&LeaseJson::from(lease), Safe(&lease.id))?;
    Ok(Exit::DONE)
}
