use std::slice;
use std::time::Duration;

use leasehold::ErrorKind;
use serde_json::json;

use crate::args;
use crate::exit::{Exit, Outcome};
use crate::locking::{Enclosing, StoreArgs, announced};
use crate::output::{Output, Safe};

/// Wait until a lock is free, without taking it
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  leasehold wait migration --timeout 10m && ./start-server.sh")]
pub(crate) struct Args {
    /// The lock
    name: String,

    /// Give up after this long, and exit 1 [default: never]
    #[arg(long, short = 'w', value_name = "DURATION", value_parser = args::duration)]
    timeout: Option<Duration>,

    #[command(flatten)]
    store: StoreArgs,
}

pub(crate) fn run(args: Args, out: Output) -> Outcome {
    let names = slice::from_ref(&args.name);
    let outcome = args.store.using(async |locks| {
        Enclosing::from_environment().refuse_to_wait_for(locks, args.store.about(names)).await?;
        let waited = announced(locks, names, false, locks.wait(&args.name, args.timeout)).await;
        let json = json!({"name": args.name, "locked": waited.is_err()});
        match waited {
            Err(error) if error.kind() == ErrorKind::TimedOut && out.is_json() => {
                return out.json(&json).map(|()| Exit::BUSY);
            }
            waited => waited?,
        }
        out.result(&json, format_args!("{} is free", Safe(&args.name)))?;
        Ok(Exit::DONE)
    });
    outcome.map_err(|failure| args.store.about(names).explain(failure))
}
