use std::io::{self, IsTerminal};
use std::slice;
use std::time::Duration;

use leasehold::{DetachedLease, Lock, Locker};

use crate::args;
use crate::exit::{Exit, Failure, Outcome};
use crate::locking::view::{self, LeaseJson};
use crate::locking::{About, StoreArgs, TakeArgs, fitted};
use crate::output::{Output, Safe};

const DEFAULT_LEASE: Duration = Duration::from_secs(3600);

// `try` and `acquire` have their own descriptions, in the list of commands.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  id=$(leasehold acquire deploy --lease 20m --timeout 10m)
  leasehold try deploy --id \"$CI_PIPELINE_ID\" --json
  leasehold release deploy --id \"$id\"")]
pub(crate) struct Args {
    /// The lock
    name: String,

    /// The TTL: how long the lock stays taken unless you renew or release it. Nothing renews it for
    /// you [default: 1h, or the store's max_lease if that is shorter]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    lease: Option<Duration>,

    /// The id by which to renew or release this lease. Repeating the command with the same id
    /// renews the same lease, and stores the new --tag [default: random]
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
    let names = slice::from_ref(&args.name);
    let about = args.store.about(names);
    let outcome = args.store.claiming(async |locks, interrupts| {
        let lock = args.id.iter().fold(args.take.lock(locks, about)?, Lock::id);
        let length = args.lease.unwrap_or_else(|| fitted(DEFAULT_LEASE, locks));
        let wait = async |lock: Lock| lock.acquire_detached(length).await;
        let attempt = async |lock: Lock| lock.try_acquire_detached(length).await;
        let lease =
            match args.take.take((locks, about, lock), wait, attempt, interrupts, out).await? {
                Ok(lease) => lease,
                Err(exit) => return Ok(exit),
            };
        let is_id_known = args.id.is_some();
        let Err(unprinted) = print(&lease, if is_id_known { out } else { out.needing_a_reader() })
        else {
            return Ok(Exit::DONE);
        };
        let sequel = match is_id_known {
            true => still_taken(&lease, about),
            false => give_back(locks, &lease, about).await,
        };
        Err(Failure::new(unprinted.exit, format_args!("{}; {sequel}", unprinted.message)))
    });
    outcome.map_err(|failure| about.explain(failure))
}

/// Releases a lease that nobody else could, and says how that went.
async fn give_back(locks: &Locker, lease: &DetachedLease, about: About<'_>) -> String {
    match locks.release(&lease.name, &lease.id).await {
        Ok(()) => format!(
            "{about} was released, since nobody has the lease's id; read the output, or give --id"
        ),
        Err(error) => format!("{error}; {}", still_taken(lease, about)),
    }
}

fn still_taken(lease: &DetachedLease, about: About<'_>) -> String {
    format!(
        "{about} is still taken, and {} releases it",
        about.command_with_id("release", &lease.id)
    )
}

/// Standard output has the id alone, for `id=$(leasehold acquire NAME)`.
fn print(lease: &DetachedLease, out: Output) -> Outcome<()> {
    if io::stderr().is_terminal() && !out.is_json() {
        let (name, until) = (Safe(&lease.name), view::moment(lease.expires_at));
        out.note(format_args!("took {name} with token {} until {until}; its id is", lease.token));
    }
    out.result(&LeaseJson::from(lease), Safe(&lease.id))
}
