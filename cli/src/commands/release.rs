use leasehold::{ClaimInfo, Locker};
use serde_json::json;

use crate::exit::{Exit, Failure, Outcome};
use crate::locking::StoreArgs;
use crate::locking::view::{self, ClaimJson};
use crate::output::{Output, Safe};

/// Release a lease by its id, or revoke whoever holds a lock
///
/// Exits 4 if the lease had been lost, and 1 if the lock knows no such lease.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  leasehold release deploy --id \"$id\"
  leasehold release deploy --force && leasehold wait deploy")]
pub(crate) struct Args {
    /// The lock
    name: String,

    /// The lease; with --force, the one holder to revoke
    #[arg(long, required_unless_present = "force")]
    id: Option<String>,

    /// Revoke the holder: it is told, cannot renew, and leaves or runs out
    #[arg(long)]
    force: bool,

    /// Break the lock at once. The holder may go on working beside its successor
    #[arg(long, requires = "force")]
    now: bool,

    #[command(flatten)]
    store: StoreArgs,
}

pub(crate) fn run(args: Args, out: Output) -> Outcome {
    args.store.using(async |locks| match &args.id {
        Some(id) if !args.force => {
            locks.release(&args.name, id).await?;
            let json = json!({"name": args.name, "id": id, "released": true});
            out.result(&json, format_args!("released {}", Safe(&args.name)))?;
            Ok(Exit::DONE)
        }
        _ => force(locks, &args, out).await,
    })
}

async fn force(locks: &Locker, args: &Args, out: Output) -> Outcome {
    let (name, id) = (&args.name, args.id.as_deref());
    let (verb, holders) = if args.now {
        ("removed", locks.break_lock(name, id).await?)
    } else {
        ("revoked", locks.force_release(name, id).await?)
    };
    if let (Some(id), []) = (id, &holders[..]) {
        return Err(Failure::new(
            Exit::BUSY,
            format!("lock {name:?} has no holder with the id {id:?}"),
        ));
    }
    let runs_out = |claim: &ClaimInfo| {
        claim.expires_at.checked_add(claim.max_skew.unwrap_or_default()).unwrap_or(claim.expires_at)
    };
    let free_by = holders.iter().map(runs_out).max().filter(|_| !args.now);

    let mut lines: Vec<_> =
        holders.iter().map(|claim| format!("{verb} {}", view::claimant(claim))).collect();
    lines.push(match free_by.map(view::moment) {
        Some(time) if holders.iter().all(|claim| claim.lingering) => {
            format!(
                "{} is free at {time}, after its minimum hold; add --now to end that",
                Safe(name)
            )
        }
        Some(time) => format!("{} is free once that is released, or else at {time}", Safe(name)),
        None if holders.is_empty() => format!("nobody holds {}", Safe(name)),
        None => format!("{} was broken; its holder may still be at work", Safe(name)),
    });
    let holders: Vec<_> = holders.iter().map(ClaimJson::from).collect();
    let json = json!({"name": name, verb: holders, "free_by": free_by.map(view::timestamp)});
    out.result(&json, lines.join("\n"))?;
    Ok(Exit::DONE)
}
