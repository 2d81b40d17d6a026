use anstyle::Style;
use leasehold::Diagnosis;
use leasehold::store::{Finding, Severity};
use serde_json::{Value, json};

use crate::exit::{Exit, Outcome};
use crate::locking::StoreArgs;
use crate::output::{BAD, BOLD, GOOD, Output, Safe, WARN};

/// Test a store, and say which guarantees hold there
///
/// It tries conditional writes and deletes on a scratch key, and examines permissions and settings.
/// If the store cannot hold locks, or cannot be written to, it reports what it has learned and
/// exits 3.
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  leasehold doctor --store redis://localhost")]
pub(crate) struct Args {
    /// Exit 1 if any setting is a risk, or could not be examined
    #[arg(long)]
    strict: bool,

    #[command(flatten)]
    store: StoreArgs,
}

pub(crate) fn run(args: Args, out: Output) -> Outcome {
    args.store.using(async |locks| {
        let (diagnosis, failure) = locks.examine().await;
        let Diagnosis { store, conditional_writes, safe_deletes, findings, .. } = &diagnosis;
        let worst = findings.iter().map(|finding| finding.severity).max();
        let in_doubt = if args.strict { Exit::BUSY } else { Exit::DONE };
        let (guarantees, verdict, exit) = match (conditional_writes, worst) {
            _ if failure.is_some() => (
                "none",
                "Writes could not be tested, so no lock is granted until that is mended.",
                Exit::SYSTEM,
            ),
            (false, _) => ("none", "No guarantee holds here, so no lock is granted.", Exit::SYSTEM),
            (true, Some(Severity::Risk)) => (
                "at_risk",
                "Exclusion, Fencing, Order, Progress and No orphan hold only until one of these \
                 risks loses a record or rolls one back.",
                in_doubt,
            ),
            (true, Some(Severity::Unknown)) => (
                "unknown",
                "Exclusion, Fencing, Order, Progress and No orphan hold only if the settings that \
                 were not examined are safe.",
                in_doubt,
            ),
            (true, _) => {
                ("all", "Exclusion, Fencing, Order, Progress and No orphan hold here.", Exit::DONE)
            }
        };
        let json = json!({
            "store": store, "conditional_writes": conditional_writes, "safe_deletes": safe_deletes,
            "guarantees": guarantees, "findings": findings.iter().map(to_json).collect::<Vec<_>>(),
        });
        let rows: String = findings.iter().map(row).collect();
        out.result(&json, format_args!("{BOLD}{}{BOLD:#}\n{rows}{verdict}", Safe(store)))?;
        failure.map_or(Ok(exit), |error| Err(error.into()))
    })
}

fn label(severity: Severity) -> (&'static str, Style) {
    match severity {
        Severity::Ok => ("ok", GOOD),
        Severity::Risk => ("risk", BAD),
        Severity::Unknown => ("unknown", WARN),
        _ => ("note", WARN),
    }
}

fn to_json(Finding { topic, severity, detail, remedy, .. }: &Finding) -> Value {
    json!({"topic": topic, "severity": label(*severity).0, "detail": detail, "remedy": remedy})
}

fn row(Finding { topic, severity, detail, remedy, .. }: &Finding) -> String {
    let (label, style) = label(*severity);
    let remedy = remedy.as_deref().map(|remedy| format!("{:24}remedy: {}\n", "", Safe(remedy)));
    format!(
        "  {style}{label:7}{style:#}  {:12} {}\n{}",
        Safe(topic),
        Safe(detail),
        remedy.unwrap_or_default()
    )
}
