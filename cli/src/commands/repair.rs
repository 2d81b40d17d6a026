use serde_json::json;

use crate::exit::{Exit, Outcome};
use crate::locking::StoreArgs;
use crate::output::{Output, Safe};

/// Reset a lock whose record in the store is damaged, and leave it free
///
/// This does not wait for whoever held the lock, so stop them first. Fencing tokens keep rising, as
/// far as the earlier ones can still be known. A record that is not damaged is left alone.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  leasehold repair deploy")]
pub(crate) struct Args {
    /// The lock
    name: String,

    #[command(flatten)]
    store: StoreArgs,
}

pub(crate) fn run(args: Args, out: Output) -> Outcome {
    args.store.using(async |locks| {
        let about = args.store.about(std::slice::from_ref(&args.name));
        let repaired = locks.repair(&args.name).await.map_err(|error| about.explain(error.into()))?;
        let name = Safe(&args.name);
        if repaired.floor {
            out.line("repaired the store's token floor")?;
        }
        let json = json!({"name": args.name, "repaired": repaired.record, "floor_repaired": repaired.floor});
        let verdict = if repaired.record { "was repaired, and is free" } else { "is not damaged" };
        out.result(&json, format_args!("{name} {verdict}"))?;
        Ok(Exit::DONE)
    })
}
