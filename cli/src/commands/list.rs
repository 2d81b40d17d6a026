use leasehold::Status;
use textwrap::core::display_width;

use crate::exit::{Exit, Failure, Outcome};
use crate::locking::StoreArgs;
use crate::locking::view::{self, StatusJson};
use crate::output::{BOLD, DIM, Output, Safe};
use crate::table::padding;

/// One long name must not push every other row to the right.
const WIDEST_NAME: usize = 40;

/// List the locks in a store
///
/// A free lock is listed until it is cleaned up. A damaged record is named on stderr, the rest are
/// listed, and the exit code is 3.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  leasehold list
  leasehold list jobs/ --held --json")]
pub(crate) struct Args {
    /// Only names that begin with this
    prefix: Option<String>,

    /// Leave out the free ones
    #[arg(long)]
    held: bool,

    #[command(flatten)]
    store: StoreArgs,
}

pub(crate) fn run(args: Args, out: Output) -> Outcome {
    args.store.using(async |locks| {
        let mut listing = locks.list(args.prefix.as_deref().unwrap_or_default()).await?;
        listing.locks.retain(|status| status.locked || !args.held);
        let json: Vec<_> = listing.locks.iter().map(StatusJson::from).collect();
        out.result(&json, table(&listing.locks))?;
        let failures = listing.unreadable.into_iter().map(Failure::from);
        Ok(failures.fold(Exit::DONE, |_, failure| out.fail(&failure)))
    })
}

fn table(locks: &[Status]) -> String {
    let widths = locks.iter().map(|status| display_width(&Safe(&status.name).to_string()));
    let Some(width) = widths.max().map(|width| width.clamp("NAME".len(), WIDEST_NAME)) else {
        return "no locks".to_owned();
    };
    let header = format!("{BOLD}{:width$}  STATE    WAITING  HOLDER{BOLD:#}", "NAME");
    let rows = locks.iter().map(|status| {
        let (name, waiting) = (Safe(&status.name).to_string(), status.waiters.len());
        let name = format!("{name}{}", padding(&name, width));
        if !status.locked && waiting == 0 {
            return format!("{name}  {DIM}free{DIM:#}");
        }
        format!("{name}  {:7}  {waiting:<7}  {}", state(status), view::holders(status))
    });
    [header].into_iter().chain(rows).collect::<Vec<_>>().join("\n")
}

fn state(status: &Status) -> &'static str {
    if !status.locked {
        "free"
    } else if status.holders.iter().all(|claim| claim.overdue) {
        "overdue"
    } else if status.holders.iter().all(|claim| claim.revoked) {
        "revoked"
    } else {
        "held"
    }
}
