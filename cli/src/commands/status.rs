use leasehold::{ClaimInfo, Mode, Status};

use crate::exit::{Exit, Outcome};
use crate::locking::StoreArgs;
use crate::locking::view::{self, StatusJson};
use crate::output::{BOLD, DIM, Output, Safe};

/// Show who holds a lock and who waits; exit 0 if it is free, and 1 if it is held
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  leasehold status deploy
  leasehold status deploy --id \"$id\" > /dev/null || echo 'no longer ours'")]
pub(crate) struct Args {
    /// The lock
    name: String,

    /// Exit 0 only if this claim holds the lock
    #[arg(long)]
    id: Option<String>,

    #[command(flatten)]
    store: StoreArgs,
}

pub(crate) fn run(args: Args, out: Output) -> Outcome {
    args.store.using(async |locks| {
        let status = locks.status(&args.name).await?;
        out.result(&StatusJson::from(&status), describe(&status))?;
        let is_good = args.id.as_ref().map_or(!status.locked, |id| status.is_held_by(id));
        Ok(if is_good { Exit::DONE } else { Exit::BUSY })
    })
}

fn describe(status: &Status) -> String {
    let state = if status.locked { "held" } else { "free" };
    let mut lines = vec![format!("{BOLD}{} is {state}{BOLD:#}", Safe(&status.name))];
    for (role, claims) in [("holder", &status.holders), ("waiter", &status.waiters)] {
        for claim in claims {
            lines.push(format!("  {role}  {}", view::claimant(claim)));
            lines.push(format!("          {}", view::health(claim)));
            lines.push(format!("          {DIM}{}{DIM:#}", particulars(claim)));
        }
    }
    lines.push(format!("  record  {DIM}{}{DIM:#}", Safe(&status.key)));
    lines.join("\n")
}

fn particulars(claim: &ClaimInfo) -> String {
    let mode = match claim.mode {
        Mode::Shared => Some("shared".to_owned()),
        Mode::Permits { count, limit } => Some(format!("{count} of {limit} permits")),
        _ => None,
    };
    let priority = (claim.priority != 0).then(|| format!("priority {}", claim.priority));
    let token = claim.token.map(|token| format!("token {token}"));
    let id = Some(format!("id {}", Safe(&claim.id)));
    [mode, priority, token, id].into_iter().flatten().collect::<Vec<_>>().join(", ")
}
