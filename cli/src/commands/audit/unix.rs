use std::cell::Cell;
use std::io::{self, IsTerminal};
use std::time::Duration;

use leasehold_sim::audit::{self, Fault, Finding, Plan, Report, Trial};
use serde::{Deserialize, Serialize};

use super::Args;
use crate::exit::{Exit, Failure, Outcome};
use crate::output::{self, BAD, BOLD, DIM, GOOD, Output, Safe, WARN};
use crate::platform::Interrupts;
use crate::{files, junit, progress};

const LEASES: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(100)..=Duration::from_secs(60);
const MOST_SERVERS: usize = 9;
const MOST_SAVED_TRIALS: usize = 1_000;

/// It has no command and no address, so a file from a stranger runs nothing of theirs.
#[derive(Serialize, Deserialize)]
struct Saved {
    lease_ms: u64,
    trials: Vec<Trial>,
}

pub(super) async fn run(args: &Args, out: Output) -> Outcome {
    let plan = plan(args)?;
    files::check_writable([&args.save, &args.html, &args.junit])?;
    let (mut interrupts, bar, told) = (Interrupts::catch()?, progress::bar(0), Cell::new(0));
    bar.set_message("trying the worker undisturbed");
    let show = |done: usize, total: usize| {
        bar.set_length(total as u64);
        bar.set_position(done as u64);
        bar.set_message(if done < total { "trials" } else { "repeating what was found" });
        // A log gets a line for each quarter.
        let quarter = done * 4 / total.max(1);
        if !io::stderr().is_terminal() && told.replace(quarter) != quarter {
            out.note(format_args!("{done} of {total} trials"));
        }
    };
    let report = tokio::select! {
        report = audit::run(&plan, show) => report.map_err(Failure::system)?,
        exit = interrupts.next() => return Err(Failure::interrupted(exit)),
    };
    drop(bar);

    let fails = |finding: &&Finding| !(finding.known_limit && args.allow_limits);
    out.result(&report, text(&report))?;
    files::save(args.junit.as_deref(), || {
        junit::render("audit", report.seconds, &cases(&report, fails))
    })?;
    if let Some(first) = report.findings.first() {
        files::save(args.save.as_deref(), || saved(&plan, &report))?;
        let all = report
            .findings
            .iter()
            .map(|it| format!("{} ({}): {}.", it.property, it.fault, it.detail));
        let all = all.collect::<Vec<_>>().join(" ");
        let notes = [("Why", first.explanation), ("All findings", &all)];
        files::save(args.html.as_deref(), || first.timeline.to_html_with(&notes))?;
    }
    if report.findings.iter().any(|finding| fails(&finding)) {
        return Ok(Exit::VIOLATED);
    }
    match report.faults.iter().all(|fault| fault.trials == 0) {
        true => Err(Failure::system(
            "none of the faults could be tried, so nothing is known of the lock",
        )),
        false => Ok(Exit::DONE),
    }
}

fn plan(args: &Args) -> Outcome<Plan> {
    let saved = args.replay.as_deref().map(|path| {
        let saved = serde_json::from_str::<Saved>(&files::read(path)?)
            .ok()
            .filter(|it| it.trials.len() <= MOST_SAVED_TRIALS);
        saved.ok_or_else(|| {
            Failure::usage(format_args!(
                "{} is not a file that `audit --save` wrote",
                path.display()
            ))
        })
    });
    let (saved_lease, replay) =
        saved.transpose()?.map(|it| (Duration::from_millis(it.lease_ms), it.trials)).unzip();
    let lease = args.lease.or(saved_lease).unwrap_or(Duration::from_secs(1));
    let is_in = |list: &[String], fault: &Fault| {
        list.iter().any(|name| name.eq_ignore_ascii_case(fault.name()))
    };
    let is_wanted = |fault: &Fault| {
        (args.only.is_empty() || is_in(&args.only, fault)) && !is_in(&args.skip, fault)
    };
    let faults: Vec<_> = Fault::ALL.into_iter().filter(is_wanted).collect();
    let refusals = [
        (!LEASES.contains(&lease), "an audit's lease must be from 100ms to a minute"),
        (args.server.len() > MOST_SERVERS, "an audit takes at most 9 servers"),
        (faults.is_empty(), "--only and --skip leave no fault to try"),
    ];
    if let Some((_, why)) = refusals.iter().find(|(applies, _)| *applies) {
        return Err(Failure::usage(why));
    }
    Ok(Plan {
        command: args.command.clone(),
        servers: args.server.clone(),
        lease,
        faults,
        restart_with: args.restart_with.clone(),
        replay,
        jobs: args.jobs.into(),
        patience: args.worker_timeout,
        shows_bytes: args.show_bytes,
    })
}

fn saved(plan: &Plan, report: &Report) -> String {
    let mut trials: Vec<_> = report.findings.iter().map(|finding| finding.trial).collect();
    trials.extend(report.findings.iter().any(|it| it.known_limit).then_some(Trial::PLAIN_PAUSE));
    trials.sort();
    trials.dedup();
    let saved = Saved { lease_ms: plan.lease.as_millis() as u64, trials };
    serde_json::to_string_pretty(&saved).expect("trials are plain data") + "\n"
}

fn text(report: &Report) -> String {
    let (width, mut lines) = (output::width(), Vec::new());
    // Many faults often show one mistake.
    for (place, finding) in report.findings.iter().enumerate() {
        let is_alike = |other: &&Finding| other.explanation == finding.explanation;
        if report.findings[..place].iter().any(|other| is_alike(&other)) {
            continue;
        }
        let (style, kind) = if finding.known_limit { (WARN, "Known limit") } else { (BAD, "Bug") };
        lines.push(format!("{style}{kind}: {}{style:#}", finding.property));
        lines.push(finding.timeline.to_text(width));
        lines.push(textwrap::fill(finding.explanation, width.clamp(40, 100)));
        let others = report.findings[place + 1..].iter().filter(is_alike);
        lines.extend(others.map(|other| format!("{DIM}  also when {}{DIM:#}", other.trial)));
        lines.push(String::new());
    }
    for coverage in &report.faults {
        let found = report.findings.iter().find(|finding| finding.fault == coverage.fault);
        let result = match (&coverage.not_tried, found) {
            (Some(why), _) => format!("{DIM}not tried: {}{DIM:#}", Safe(why)),
            (_, Some(it)) if it.known_limit => format!("{WARN}known limit{WARN:#}"),
            (_, Some(it)) => format!("{BAD}{} is violated{BAD:#}", it.property),
            (_, None) => format!("{GOOD}clean{GOOD:#}"),
        };
        lines.push(format!("{:16} {:3} trials  {result}", coverage.fault, coverage.trials));
    }
    let limits = report.findings.iter().filter(|finding| finding.known_limit).count();
    let verdict = match (report.findings.len() - limits, limits) {
        (0, 0) => "No finding".to_owned(),
        (bugs, limits) => format!("Findings: {bugs} from bugs and {limits} from known limits"),
    };
    lines.push(format!(
        "\n{BOLD}{verdict}, in {} trials and {:.0} s.{BOLD:#}",
        report.trials, report.seconds
    ));
    if report.unconfirmed > 0 {
        lines.push(format!(
            "Seen once and not again, and so not reported: {}. Try again on a quiet machine.",
            report.unconfirmed
        ));
    }
    lines.join("\n")
}

fn cases(report: &Report, fails: impl Fn(&&Finding) -> bool) -> Vec<junit::Case> {
    let faults = report.faults.iter().map(|it| (it.fault, it.trials, it.not_tried.clone()));
    let case = |(fault, trials, not_tried): (&str, usize, Option<String>)| {
        let result = match report.findings.iter().filter(&fails).find(|it| it.fault == fault) {
            Some(it) => {
                let text = format!("{}\n{}", it.timeline.to_text(120), it.explanation);
                junit::Verdict::Violated { property: it.property.to_string(), text }
            }
            None => not_tried.map_or(junit::Verdict::Passed, junit::Verdict::Skipped),
        };
        junit::Case {
            name: fault.to_owned(),
            seconds: 0.0,
            result,
            output: format!("{trials} trials"),
        }
    };
    [("none", 1, None)].into_iter().chain(faults).map(case).collect()
}

#[test]
fn the_options_name_every_fault() {
    assert_eq!(super::FAULTS, Fault::ALL.map(Fault::name));
}
