use leasehold::{Listing, Locker, Status};
use textwrap::core::display_width;
use tokio::time::sleep;

use crate::exit::{Exit, Failure, Outcome};
use crate::locking::StoreArgs;
use crate::locking::view::{self, StatusJson};
use crate::locking::watch::{Screen, TICK};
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

    /// List only the locks that are held
    #[arg(long)]
    held: bool,

    /// List them again every second. A terminal is redrawn, and other output gets a line for each
    /// change
    #[arg(long)]
    watch: bool,

    #[command(flatten)]
    store: StoreArgs,
}

pub(crate) fn run(args: Args, out: Output) -> Outcome {
    args.store.using(async |locks| {
        let prefix = args.prefix.as_deref().unwrap_or_default();
        let mut listing = locks.list(prefix).await?;
        if args.watch {
            return watch(locks, (prefix, args.held), listing, out).await;
        }
        listing.locks.retain(|status| status.locked || !args.held);
        let json: Vec<_> = listing.locks.iter().map(StatusJson::from).collect();
        out.result(&json, table(&listing.locks))?;
        let failures = listing.unreadable.into_iter().map(Failure::from);
        Ok(failures.fold(Exit::DONE, |_, failure| out.fail(&failure)))
    })
}

async fn watch(
    locks: &Locker,
    (prefix, only_held): (&str, bool),
    first: Listing,
    out: Output,
) -> Outcome {
    first.unreadable.iter().for_each(|error| out.warn(error));
    let (mut screen, mut shown, mut next) = (Screen::new(out), Vec::<Status>::new(), Some(first));
    loop {
        if let Some(Listing { locks: mut listed, .. }) = next {
            listed.retain(|status| status.locked || !only_held);
            let find = |among: &[Status], it: &Status| {
                among.binary_search_by(|other| other.name.cmp(&it.name))
            };
            for gone in shown.iter().filter(|it| find(&listed, it).is_err()) {
                // It is free, or cleaned up. One that cannot be read now is left out.
                locks.status(&gone.name).await.map_or(Ok(()), |status| screen.changed(&status))?;
            }
            let is_news =
                |it: &&Status| find(&shown, it).map_or(true, |at| it.differs_from(&shown[at]));
            listed.iter().filter(is_news).try_for_each(|status| screen.changed(status))?;
            shown = listed;
        }
        screen.redraw(|| table(&shown))?;
        sleep(TICK).await;
        next = screen.bear(locks.list(prefix).await)?;
    }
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
        format!("{name}  {:7}  {waiting:<7}  {}", view::state(status), view::holders(status))
    });
    [header].into_iter().chain(rows).collect::<Vec<_>>().join("\n")
}
