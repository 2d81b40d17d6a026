//! `cleanup`, and `delete`, which is a cleanup of one lock.

use std::time::Duration;

use leasehold::{Cleanup, CleanupReport, KeptBecause};
use serde_json::json;

use crate::args;
use crate::exit::{Exit, Failure, Outcome};
use crate::locking::StoreArgs;
use crate::output::{Output, Safe};

/// Delete the records that unused locks leave in the store
///
/// A live holder or waiter is never removed. One that looks dead is first watched for a whole lease
/// to make sure, unless it was started with --max-skew. Fencing tokens keep rising afterwards.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  leasehold cleanup --dry-run
  leasehold cleanup jobs/ --older-than 7d")]
pub(crate) struct Args {
    /// Only names that begin with this
    prefix: Option<String>,

    #[command(flatten)]
    options: Options,
}

/// Delete one lock's record from the store, unless the lock is in use
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  leasehold delete jobs/1234")]
pub(crate) struct DeleteArgs {
    /// The lock
    name: String,

    /// Break the lock first: remove its holder at once. It may still be working when the next
    /// holder starts
    #[arg(long, conflicts_with_all = ["dry_run", "older_than"])]
    force: bool,

    /// Also delete the lock's value, its history, and the list of periods that --once-per has run
    #[arg(long, conflicts_with_all = ["dry_run", "older_than"])]
    purge: bool,

    #[command(flatten)]
    options: Options,
}

#[derive(Debug, clap::Args)]
struct Options {
    /// Keep records that were written more recently than this
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    older_than: Option<Duration>,

    /// Only count, and change nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    store: StoreArgs,
}

pub(crate) fn run(Args { prefix, options }: Args, out: Output) -> Outcome {
    options.store.using(async |locks| {
        let report = options.clean(locks.cleanup(&prefix.unwrap_or_default())).await?;
        // In a whole store, locks that are in use or recent are no news.
        let is_news = |why: &KeptBecause| matches!(why, KeptBecause::UnsafeDeletes);
        options.print(&report, is_news, out)?;
        Ok(report.kept.into_iter().fold(Exit::DONE, |exit, kept| match kept.reason {
            KeptBecause::Unreadable(error) => out.fail(&Failure::from(error)),
            _ => exit,
        }))
    })
}

pub(crate) fn delete(
    DeleteArgs { name, force, purge, options }: DeleteArgs,
    out: Output,
) -> Outcome {
    let about = options.store.about(std::slice::from_ref(&name));
    let outcome = options.store.using(async |locks| {
        if force {
            locks.break_lock(&name, None).await?;
        }
        let report = options.clean(locks.delete(&name)).await?;
        let in_use = report.kept.iter().any(|kept| matches!(kept.reason, KeptBecause::InUse));
        options.print(&report, |_| true, out)?;
        if purge && !in_use {
            locks.purge(&name).await?;
            out.line("purged its value, history and periods")?;
        }
        if in_use && !out.is_json() {
            let see_status = about.see_status();
            out.note(format_args!("{see_status}, and `--force` deletes it all the same"));
        }
        Ok(if in_use { Exit::BUSY } else { Exit::DONE })
    });
    outcome.map_err(|failure| about.explain(failure))
}

impl Options {
    async fn clean(&self, cleanup: Cleanup) -> Outcome<CleanupReport> {
        let cleanup = cleanup.older_than(self.older_than.unwrap_or_default());
        Ok(if self.dry_run { cleanup.dry_run() } else { cleanup }.run().await?)
    }

    fn print(
        &self,
        CleanupReport { total, stale, cleaned, kept, .. }: &CleanupReport,
        is_news: impl Fn(&KeptBecause) -> bool,
        out: Output,
    ) -> Outcome<()> {
        for kept in kept.iter().filter(|kept| is_news(&kept.reason)) {
            out.line(format_args!(
                "kept {}: {}",
                Safe(&kept.name),
                Safe(&kept.reason.to_string())
            ))?;
        }
        let reasons =
            kept.iter().map(|kept| json!({"name": kept.name, "reason": kept.reason.to_string()}));
        let json = json!({
            "total": total, "stale": stale, "cleaned": cleaned, "kept": kept.len(),
            "kept_records": reasons.collect::<Vec<_>>(), "dry_run": self.dry_run,
        });
        let (kept, note) = (kept.len(), if self.dry_run { " (dry run)" } else { "" });
        out.result(
            &json,
            format_args!("{total} examined, {stale} stale, {cleaned} cleaned, {kept} kept{note}"),
        )
    }
}
