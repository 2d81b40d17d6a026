use std::io::{self, IsTerminal};
use std::slice;

use leasehold::{ClaimInfo, Locker, Mode, Status};
use tokio::time::sleep;

use crate::exit::{Exit, Outcome};
use crate::locking::view::{self, StatusJson};
use crate::locking::watch::{Screen, TICK};
use crate::locking::{StoreArgs, near_names};
use crate::output::{BOLD, DIM, Output, Safe, WARN};

/// Show who holds a lock and who waits; exit 0 if it is free, and 1 if it is held
///
/// A name that was never locked, or has been cleaned up, counts as free.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  leasehold status deploy
  leasehold status deploy --watch
  leasehold status deploy --id \"$id\" > /dev/null || echo 'no longer ours'")]
pub(crate) struct Args {
    /// The lock
    name: String,

    /// Exit 0 only if the holder with this id has the lock
    #[arg(long)]
    id: Option<String>,

    /// Keep showing the status. A terminal is redrawn, and other output gets a line for each change
    #[arg(long, conflicts_with = "id")]
    watch: bool,

    #[command(flatten)]
    store: StoreArgs,
}

pub(crate) fn run(args: Args, out: Output) -> Outcome {
    let outcome = args.store.using(async |locks| {
        if args.watch {
            return watch(locks, &args.name, out).await;
        }
        let status = locks.status(&args.name).await?;
        out.result(&StatusJson::from(&status), describe(&status))?;
        let is_good = args.id.as_ref().map_or(!status.locked, |id| status.is_held_by(id));
        if let Some(id) = args.id.as_ref().filter(|_| !is_good) {
            out.line(format_args!("the claim {} does not hold {}", Safe(id), Safe(&args.name)))?;
        }
        if !status.exists && !out.is_json() && io::stdout().is_terminal() {
            let near = near_names(locks, &args.name).await;
            if !near.is_empty() {
                out.line(format_args!("did you mean {}?", Safe(&near.join(" or "))))?;
            }
        }
        Ok(if is_good { Exit::DONE } else { Exit::BUSY })
    });
    outcome.map_err(|failure| args.store.about(slice::from_ref(&args.name)).explain(failure))
}

async fn watch(locks: &Locker, name: &str, out: Output) -> Outcome {
    let (mut changes, mut screen) = (locks.watch(name), Screen::new(out));
    let mut status = changes.next().await?;
    screen.changed(&status)?;
    loop {
        screen.redraw(|| describe(&status))?;
        let next = tokio::select! {
            next = changes.next() => next,
            // A picture shows renewals too.
            () = sleep(TICK), if screen.redraws => locks.status(name).await,
        };
        if let Some(next) = screen.bear(next)? {
            next.differs_from(&status).then(|| screen.changed(&next)).transpose()?;
            status = next;
        }
    }
}

fn describe(status: &Status) -> String {
    let (name, key) = (Safe(&status.name), Safe(&status.key));
    if !status.exists {
        return format!(
            "{BOLD}{name} has no record{BOLD:#}, so it is free: it was never taken on this store, \
             or was cleaned up\n  record  {DIM}would be {key}{DIM:#}"
        );
    }
    let state = if status.locked { "held" } else { "free" };
    let mut lines = vec![format!("{BOLD}{name} is {state}{BOLD:#}")];
    if let Some(time) = status.updated_at.filter(|_| status.holders.is_empty()) {
        lines.push(format!("  since   {} ({} ago)", view::timestamp(time), view::ago(time)));
    }
    if status.unclean && !status.locked {
        lines.push(format!(
            "  ended   {WARN}uncleanly{WARN:#}: its last holder did not release it, so check that \
             holder's work"
        ));
    }
    for (role, claims) in [("holder", &status.holders), ("waiter", &status.waiters)] {
        for claim in claims {
            lines.push(format!("  {role}  {}", view::claimant(claim)));
            lines.push(format!("          {}", view::health(claim)));
            lines.extend(
                claim.forced.iter().map(|it| format!("          {}", Safe(&it.to_string()))),
            );
            lines.push(format!("          {DIM}{}{DIM:#}", particulars(claim)));
        }
    }
    lines.push(format!("  record  {DIM}{key}{DIM:#}"));
    lines.join("\n")
}

fn particulars(claim: &ClaimInfo) -> String {
    let mode = match claim.mode {
        Mode::Shared if claim.upgrading => Some("shared, and upgrading".to_owned()),
        Mode::Shared => Some("shared".to_owned()),
        Mode::Permits { count, limit } => Some(format!("{count} of {limit} permits")),
        _ => None,
    };
    let priority = (claim.priority != 0).then(|| format!("priority {}", claim.priority));
    let token = claim.token.map(|token| format!("token {token}"));
    let id = Some(format!("id {}", Safe(&claim.id)));
    [mode, priority, token, id].into_iter().flatten().collect::<Vec<_>>().join(", ")
}
