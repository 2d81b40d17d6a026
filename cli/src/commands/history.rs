use std::slice;

use leasehold::HistoryEntry;
use serde::Serialize;

use crate::exit::{Exit, Outcome};
use crate::locking::{StoreArgs, view};
use crate::output::{BAD, BOLD, DIM, GOOD, Output, Safe};

/// Show a lock's last 20 holds, newest first: who had it, when, and how each ended
///
/// A hold is recorded only if it was taken with --history, LEASEHOLD_HISTORY=1 or --once-per.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  leasehold history nightly
  leasehold history deploy --json")]
pub(crate) struct Args {
    /// The lock
    name: String,

    #[command(flatten)]
    store: StoreArgs,
}

#[derive(Serialize)]
struct HoldJson<'a> {
    id: &'a str,
    owner: &'a str,
    host: &'a str,
    tag: Option<&'a str>,
    token: u64,
    since: String,
    until: Option<String>,
    outcome: Option<&'static str>,
    exit_status: Option<i32>,
    period: Option<&'a str>,
    by: Option<&'a str>,
    reason: Option<&'a str>,
}

pub(crate) fn run(args: Args, out: Output) -> Outcome {
    let outcome = args.store.using(async |locks| {
        let holds = locks.history(&args.name).await?;
        let text = match holds.is_empty() {
            true => format!(
                "{} has no history; holds are recorded with --history, LEASEHOLD_HISTORY=1 or --once-per",
                Safe(&args.name)
            ),
            false => holds.iter().map(describe).collect::<Vec<_>>().join("\n"),
        };
        out.result(&holds.iter().map(json).collect::<Vec<_>>(), text)?;
        Ok(Exit::DONE)
    });
    outcome.map_err(|failure| args.store.about(slice::from_ref(&args.name)).explain(failure))
}

fn json(hold: &HistoryEntry) -> HoldJson<'_> {
    HoldJson {
        id: &hold.id,
        owner: &hold.owner,
        host: &hold.host,
        tag: hold.tag.as_deref(),
        token: hold.token.get(),
        since: view::timestamp(hold.since),
        until: hold.until.map(view::timestamp),
        outcome: hold.outcome.map(|outcome| outcome.as_str()),
        exit_status: hold.exit_status,
        period: hold.period.as_deref(),
        by: hold.forced.as_ref().map(|forced| &*forced.by),
        reason: hold.forced.as_ref().and_then(|forced| forced.reason.as_deref()),
    }
}

fn describe(hold: &HistoryEntry) -> String {
    let outcome = hold.outcome.map_or("still held", |outcome| outcome.as_str());
    let is_good =
        matches!(outcome, "released" | "still held") && hold.exit_status.unwrap_or(0) == 0;
    let style = if is_good { GOOD } else { BAD };
    let exit = hold.exit_status.map(|status| format!(", exit {status}")).unwrap_or_default();
    let length = hold.until.and_then(|until| until.duration_since(hold.since).ok());
    // Nobody knows when a holder died.
    let bound = if outcome == "expired" && hold.exit_status.is_none() { "within" } else { "after" };
    let length = length.map(|time| format!(" {bound} {}", view::brief(time))).unwrap_or_default();
    let (since, owner, host) = (view::timestamp(hold.since), Safe(&hold.owner), Safe(&hold.host));
    let lines = [
        Some(format!(
            "{BOLD}{since}{BOLD:#}  {owner} on {host}: {style}{outcome}{exit}{style:#}{length}"
        )),
        hold.forced.as_ref().map(|forced| Safe(&forced.to_string()).to_string()),
        hold.period.as_ref().map(|period| format!("for the period {}", Safe(period))),
        hold.tag.as_ref().map(|tag| Safe(tag).to_string()),
        Some(format!("{DIM}token {}, id {}{DIM:#}", hold.token, Safe(&hold.id))),
    ];
    lines.into_iter().flatten().collect::<Vec<_>>().join("\n    ")
}
