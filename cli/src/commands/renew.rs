use std::slice;
use std::time::Duration;

use crate::args;
use crate::exit::{Exit, Outcome};
use crate::locking::StoreArgs;
use crate::locking::view::{self, LeaseJson};
use crate::output::{Output, Safe};

/// Extend a lease that `try` or `acquire` took
///
/// Exits 4 if the lease has run out or its holder has been asked to leave, as by `release --force`.
/// Exits 1 if the lock has no lease with that id.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  leasehold renew deploy --id \"$id\" --lease 20m")]
pub(crate) struct Args {
    /// The lock
    name: String,

    /// The id that `try` or `acquire` printed
    #[arg(long)]
    id: String,

    /// The new TTL: how long the lock stays taken from now [default: as long as last time]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    lease: Option<Duration>,

    #[command(flatten)]
    store: StoreArgs,
}

pub(crate) fn run(args: Args, out: Output) -> Outcome {
    let outcome = args.store.using(async |locks| {
        let lease = locks.renew(&args.name, &args.id, args.lease).await?;
        let (name, until) = (Safe(&lease.name), view::moment(lease.expires_at));
        out.result(&LeaseJson::from(&lease), format_args!("renewed {name} until {until}"))?;
        Ok(Exit::DONE)
    });
    outcome.map_err(|failure| args.store.about(slice::from_ref(&args.name)).explain(failure))
}
