//! `leasehold check`.

use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use indicatif::HumanCount;
use leasehold_model::Verdict;
use leasehold_model::check::{Config, Custom, Limits, Run};
use serde::Serialize;

use crate::exit::{Exit, Failure, Outcome};
use crate::output::{self, BAD, BOLD, DIM, GOOD, Output, WARN};
use crate::{args, files, junit, progress};

/// A search keeps a fingerprint of each state. This is over four times the largest of the suites.
const DEFAULT_MAX_STATES: usize = 200_000_000;

/// Model-check the lock: try every order of a few clients' requests and faults
///
/// It runs the same code that holds real locks, and needs no store. With no options it runs the quick
/// suite. With any of the options for a configuration of your own, it checks that one. Exits 0 if every search was exhaustive, 1 on a violation, and 4 if a search
/// was cut short.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  leasehold check
  leasehold check --clients 2 --max-skew 1s --skew 1100ms
  leasehold check --max-drift 1% --drift 1% --junit check.xml")]
pub(crate) struct Args {
    /// Run the quick suite and then the long one
    #[arg(long, conflicts_with_all = ["config", "own"])]
    deep: bool,
    /// Run only this configuration of either suite; can be repeated
    #[arg(long, value_name = "NAME", conflicts_with = "own")]
    config: Vec<String>,
    /// Stop each search after this many states, and call it incomplete [default: 200 million]
    #[arg(long, value_name = "N")]
    max_states: Option<NonZero<usize>>,
    /// How many threads search [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Also write the results as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Save a violation as a scenario for `leasehold race replay`
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Draw a violation as a self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Browse the states of one configuration, on this loopback port
    #[arg(long, value_name = "PORT", num_args = 0..=1, default_missing_value = "0")]
    #[arg(conflicts_with_all = ["deep", "max_states", "threads", "junit", "save", "html"])]
    explore: Option<u16>,
    #[command(flatten, next_help_heading = "A configuration of your own")]
    own: Option<Own>,
}

#[derive(Debug, clap::Args)]
#[group(id = "own")]
struct Own {
    /// How many clients, from 2 to 4 [default: 2, or one for each priority]
    #[arg(long, value_name = "N")]
    clients: Option<usize>,
    /// How many crashes, cancels and lost or late messages in a run [default: 1 with two clients, else 0]
    #[arg(long, value_name = "N")]
    faults: Option<u8>,
    /// How many renewals in a run [default: 1 with two clients, else 0]
    #[arg(long, value_name = "N")]
    renewals: Option<u8>,
    /// The clients' priorities, such as 0,0,5; with no list, each has its own
    #[arg(long, value_name = "LIST", num_args = 0..=1, value_delimiter = ',', allow_negative_numbers = true)]
    priorities: Option<Vec<i32>>,
    /// Clients preempt holders of a lower priority
    #[arg(long)]
    preempt: bool,
    /// The clients' lease [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    lease: Option<Duration>,
    /// The skew that clients declare [default: wall clocks are not trusted]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    max_skew: Option<Duration>,
    /// The drift that clients allow for [default: 1%]
    #[arg(long, value_name = "PERCENT", value_parser = args::percentage)]
    max_drift: Option<f64>,
    /// How far wall clocks really differ [default: 0]
    #[arg(long, value_name = "DURATION", value_parser = args::duration)]
    skew: Option<Duration>,
    /// How much clock rates really differ [default: 0%]
    #[arg(long, value_name = "PERCENT", value_parser = args::percentage)]
    drift: Option<f64>,
}

/// The searches of one command. It ends at the first violation.
#[derive(Debug, Serialize)]
struct Summary {
    verdict: Verdict,
    states: usize,
    seconds: f64,
    threads: usize,
    runs: Vec<Run>,
}

pub(super) fn run(args: &Args, out: Output) -> Outcome {
    let configs = args.configs()?;
    if let Some(port) = args.explore {
        if args.config.len() > 1 {
            return Err(Failure::usage("--explore takes one --config"));
        }
        return explore(&configs[0], port, out);
    }
    files::check_writable([&args.junit, &args.save, &args.html])?;
    let mut limits = Limits::default();
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    limits.threads = args.threads.map_or(cores, usize::from);
    limits.max_states = Some(args.max_states.map_or(DEFAULT_MAX_STATES, NonZero::get));
    let summary = search(&configs, limits, out)?;

    let violation = summary.runs.last().and_then(|run| run.violation.as_ref());
    if let Some(violation) = violation {
        out.line(violation.timeline.to_text(output::width()))?;
    }
    let (count, states) = (summary.runs.len(), HumanCount(summary.states as u64));
    let plural = if count == 1 { "" } else { "s" };
    out.result(
        &summary,
        format_args!(
            "{}: {count} configuration{plural}, {states} states, {:.1} s",
            styled(summary.verdict),
            summary.seconds
        ),
    )?;
    files::save(args.junit.as_deref(), || {
        junit::render(
            "check",
            summary.seconds,
            &summary.runs.iter().map(test_case).collect::<Vec<_>>(),
        )
    })?;
    if let Some(violation) = violation {
        files::save(args.save.as_deref(), || violation.scenario.clone())?;
        files::save(args.html.as_deref(), || violation.timeline.to_html())?;
    }
    Ok(match summary.verdict {
        Verdict::Exhaustive => Exit::DONE,
        Verdict::Violated => Exit::VIOLATED,
        _ => Exit::INCOMPLETE,
    })
}

/// Searches each configuration, and prints its result as it comes.
fn search(configs: &[Config], limits: Limits, out: Output) -> Outcome<Summary> {
    let mut summary = Summary {
        verdict: Verdict::Exhaustive,
        states: 0,
        seconds: 0.0,
        threads: limits.threads,
        runs: Vec::new(),
    };
    for (number, config) in (1..).zip(configs) {
        let spinner = progress::spinner();
        let run = config.run(limits, &mut |states| {
            spinner.set_message(format!(
                "{} ({number} of {}): {} states",
                config.name(),
                configs.len(),
                HumanCount(states as u64)
            ));
        });
        drop(spinner);
        out.line(describe(&run))?;
        if run.verdict == Verdict::Incomplete && limits.max_states == Some(run.states) {
            out.warn(format_args!(
                "{} stopped at the limit of {} states; raise --max-states, or check fewer clients, \
                 faults or renewals",
                run.name,
                HumanCount(run.states as u64)
            ));
        }
        summary.verdict = summary.verdict.max(run.verdict);
        summary.states += run.states;
        summary.seconds += run.seconds;
        summary.runs.push(run);
        if summary.verdict == Verdict::Violated {
            break;
        }
    }
    Ok(summary)
}

fn describe(run: &Run) -> String {
    let mut details = run.bounds.clone();
    details.push(format!("checked: {}", run.properties.join(", ")));
    if !run.witnesses.is_empty() {
        details.push(format!("witnessed: {}", run.witnesses.join(", ")));
    }
    if !run.missing_witnesses.is_empty() {
        details.push(format!("not witnessed: {}", run.missing_witnesses.join(", ")));
    }
    let wrapping = textwrap::Options::new(output::width().clamp(40, 120))
        .initial_indent("  ")
        .subsequent_indent("    ");
    let details: Vec<String> = details.iter().map(|line| textwrap::fill(line, &wrapping)).collect();
    let note = match run.reduced {
        true => "reduced: states of single clients, in every combination".to_owned(),
        false => format!("odds of a fingerprint collision {:.0e}", run.collision_odds),
    };
    format!(
        "{BOLD}{}{BOLD:#}: {}, {} states in {:.2} s ({note})\n{DIM}{}{DIM:#}\n",
        run.name,
        styled(run.verdict),
        HumanCount(run.states as u64),
        run.seconds,
        details.join("\n"),
    )
}

fn test_case(run: &Run) -> junit::Case {
    let result = match &run.violation {
        Some(it) => junit::Verdict::Violated {
            property: it.property.clone(),
            text: it.timeline.to_text(120),
        },
        None if run.verdict == Verdict::Exhaustive => junit::Verdict::Passed,
        None => junit::Verdict::Incomplete(format!(
            "the search is incomplete after {} states",
            run.states
        )),
    };
    let output = format!("{} states\n{}", run.states, run.bounds.join("\n"));
    junit::Case { name: run.name.clone(), seconds: run.seconds, result, output }
}

fn styled(verdict: Verdict) -> String {
    let (word, style) = match verdict {
        Verdict::Exhaustive => ("exhaustive", GOOD),
        Verdict::Violated => ("violated", BAD),
        _ => ("incomplete", WARN),
    };
    format!("{style}{word}{style:#}")
}

fn explore(config: &Config, port: u16, out: Output) -> Outcome {
    let announce = |address| {
        let url = format!("http://{address}/");
        let _ = out.result(
            &serde_json::json!({"name": config.name(), "url": url}),
            format_args!("Exploring {} at {url} until interrupted", config.name()),
        );
    };
    config.explore(port, announce).map_err(|error| {
        Failure::system(format_args!(
            "cannot listen on port {port}: {error}; --explore alone picks a free one"
        ))
    })?;
    Ok(Exit::DONE)
}

impl Args {
    fn configs(&self) -> Outcome<Vec<Config>> {
        match &self.own {
            Some(own) => Ok(vec![Config::custom(&own.custom()).map_err(Failure::usage)?]),
            None if self.deep => Ok([Config::quick(), Config::deep()].concat()),
            None if self.config.is_empty() => Ok(Config::quick()),
            None => {
                self.config.iter().map(|name| Config::named(name).map_err(Failure::usage)).collect()
            }
        }
    }
}

impl Own {
    fn custom(&self) -> Custom {
        let mut custom = Custom::default();
        let listed = self.priorities.clone().unwrap_or_default();
        custom.clients = self.clients.unwrap_or(listed.len().max(custom.clients));
        let each_its_own = self.priorities.is_some() && listed.is_empty();
        custom.priorities =
            if each_its_own { (0..).take(custom.clients.min(8)).collect() } else { listed };
        (custom.faults, custom.renewals, custom.preempt) =
            (self.faults, self.renewals, self.preempt);
        custom.lease = self.lease.unwrap_or(custom.lease);
        custom.max_skew = self.max_skew;
        custom.max_drift = self.max_drift.unwrap_or(custom.max_drift);
        custom.skew = self.skew.unwrap_or(custom.skew);
        custom.drift = self.drift.unwrap_or(custom.drift);
        custom
    }
}
