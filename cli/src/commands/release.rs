use std::slice;
use std::time::SystemTime;

use leasehold::{ClaimInfo, Force, Locker, Mode};
use serde_json::json;

use crate::exit::{Exit, Failure, Outcome};
use crate::locking::view::{self, ClaimJson};
use crate::locking::{About, StoreArgs};
use crate::output::{Output, Safe};

/// Release a lock that `try` or `acquire` took, or force its holder out
///
/// Give --id to release your own lease. If an `acquire` with that id is still waiting, it is
/// cancelled instead, and that `acquire` exits 1. Give --force to free a lock that somebody else
/// holds.
///
/// Exits 4 if the lease had already been lost, and 1 if the lock has no lease with that id.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  leasehold release deploy --id \"$id\"
  leasehold release deploy --force --reason 'stuck on the database' && leasehold wait deploy")]
pub(crate) struct Args {
    /// The lock
    name: String,

    /// The id that `try` or `acquire` printed. With --force, the id of the one holder to revoke or
    /// waiter to cancel, as `status` shows it
    #[arg(long)]
    id: Option<String>,

    /// Revoke the holder: tell it to leave, and stop it from renewing. The lock is free once it
    /// releases or its lease ends, so two holders never overlap
    #[arg(long)]
    force: bool,

    /// With --force, break the lock: remove the holder at once. It may still be working when the
    /// next holder starts
    #[arg(long, requires = "force")]
    now: bool,

    /// Why you are forcing it, shown to the holder and in `history`
    #[arg(long, value_name = "TEXT", requires = "force")]
    reason: Option<String>,

    #[command(flatten)]
    store: StoreArgs,
}

pub(crate) fn run(args: Args, out: Output) -> Outcome {
    let about = args.store.about(slice::from_ref(&args.name));
    if args.id.is_none() && !args.force {
        return Err(Failure::usage(format_args!(
            "say which lease on {about} to release: {} with the id that `try` or `acquire` printed, \
             or {} to revoke whoever holds it; {}",
            about.command_with_id("release", "ID"),
            about.command("release", &["--force"]),
            about.see_status(),
        )));
    }
    let outcome = args.store.using(async |locks| match &args.id {
        Some(id) if !args.force => {
            let cancelled = locks.release_or_cancel(&args.name, id).await?;
            let json = json!({"name": args.name, "id": id, "released": !cancelled, "cancelled": cancelled});
            let verb = if cancelled { "cancelled the wait for" } else { "released" };
            out.result(&json, format_args!("{verb} {}", Safe(&args.name)))?;
            Ok(Exit::DONE)
        }
        _ => force(locks, &args, about, out).await,
    });
    outcome.map_err(|failure| about.explain(failure))
}

async fn force(locks: &Locker, args: &Args, about: About<'_>, out: Output) -> Outcome {
    let (name, id) = (&args.name, args.id.as_deref());
    let force =
        args.reason.iter().fold(id.into_iter().fold(locks.force(name), Force::id), Force::reason);
    let (verb, force) = if args.now { ("removed", force.now()) } else { ("revoked", force) };
    let (holders, waiters): (Vec<_>, Vec<_>) =
        force.run().await?.into_iter().partition(|it| it.token.is_some());
    if let [waiter] = &waiters[..] {
        let json = json!({
            "name": name, verb: [], "free_by": null, "needs_waiter": false, "cancelled": true, "id": id,
        });
        out.result(&json, format_args!("cancelled the wait of {}", view::claimant(waiter)))?;
        return Ok(Exit::DONE);
    }
    if let (Some(id), []) = (id, &holders[..]) {
        let message =
            format!("{about} has no holder or waiter with the id {id:?}; {}", about.see_status());
        return Err(Failure::new(Exit::BUSY, message));
    }
    let revoked = if args.now { &[] } else { &holders[..] };
    let now = SystemTime::now();
    let free_by = revoked.iter().map(|claim| gone_by(claim, now)).max();

    let mut lines: Vec<_> =
        holders.iter().map(|claim| format!("{verb} {}", view::claimant(claim))).collect();
    // Others may go on sharing the lock.
    let is_share = id.is_some() && holders.iter().any(|claim| claim.mode != Mode::Exclusive);
    let subject = format!("{}{}", if is_share { "that share of " } else { "" }, Safe(name));
    lines.push(match free_by {
        Some(time) if time == now => format!("{subject} is free, since that had run out"),
        Some(time) => forecast(&subject, revoked, time, about),
        None if holders.is_empty() => format!("nobody holds {subject}"),
        None => format!("{subject} was broken; its holder may still be at work, so stop it"),
    });
    lines.extend(revoked.iter().filter(|claim| claim.detached && !claim.overdue).map(|claim| {
        let release = about.command_with_id("release", &claim.id);
        format!(
            "a detached lease has no process to tell: once its work has stopped, run {}",
            Safe(&release)
        )
    }));
    let json = json!({
        "name": name, verb: holders.iter().map(ClaimJson::from).collect::<Vec<_>>(),
        "free_by": free_by.map(view::timestamp), "needs_waiter": revoked.iter().any(needs_waiter),
    });
    out.result(&json, lines.join("\n"))?;
    Ok(Exit::DONE)
}

/// Whether its times prove nothing, so that it is evicted only by a waiter that has watched it.
fn needs_waiter(claim: &ClaimInfo) -> bool {
    claim.max_skew.is_none()
}

/// When a client that waits from `now` on can evict a claim that is not renewed.
fn gone_by(claim: &ClaimInfo, now: SystemTime) -> SystemTime {
    let (from, time) = claim.max_skew.map_or((now, claim.lease), |skew| (claim.expires_at, skew));
    from.checked_add(time).unwrap_or(from).max(now)
}

fn forecast(subject: &str, revoked: &[ClaimInfo], free_by: SystemTime, about: About<'_>) -> String {
    let time = view::moment(free_by);
    let watched = revoked.iter().filter(|claim| needs_waiter(claim)).map(|claim| claim.lease).max();
    if revoked.iter().all(|claim| claim.lingering) {
        format!("{subject} is free at {time}, after its minimum hold; add --now to end that")
    } else if let Some(lease) = watched {
        format!(
            "{subject} is free once that is released, or else once a waiter has watched it for {}\n\
             that is at {time} if one starts now, such as {}",
            view::brief(lease),
            about.command("wait", &[]),
        )
    } else {
        format!("{subject} is free once that is released, or else at {time}")
    }
}
