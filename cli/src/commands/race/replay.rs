//! `leasehold race replay`.

use std::path::PathBuf;

use leasehold_model::timeline::{LeaseBar, Timeline};
use leasehold_sim::Scenario;
use serde_json::json;

use crate::exit::{Exit, Failure, Outcome};
use crate::files;
use crate::output::{self, GOOD, Output};

/// To draw a row, each lease that its client holds is compared with every other.
const MOST_COMPARISONS: usize = 1_000_000_000;

/// Run a scenario file, and draw it step by step
///
/// `check --save` and `sim --save` write such files, and so can you. Exits 1 on a violation.
#[derive(Debug, clap::Args)]
#[command(after_help = "A scenario:
  lease 30s, max-skew 1s
  A acquires, pauses 40s
  B's clock jumps; B acquires")]
pub(super) struct Args {
    /// The scenario
    file: PathBuf,
    /// Also write the timeline as a self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub(super) fn run(args: &Args, out: Output) -> Outcome {
    let file = args.file.display().to_string();
    let text = files::read(&args.file)?;
    let timeline =
        play(&text, &file).map_err(|error| Failure::usage(format!("{file}: {error}")))?;
    let property = timeline.conclusion.as_ref().map(|conclusion| &conclusion.violated);
    out.result(
        &json!({"property": property, "timeline": timeline}),
        timeline.to_text(output::width()),
    )?;
    if property.is_none() {
        out.line(format_args!("{GOOD}no violations{GOOD:#}"))?;
    }
    files::save(args.html.as_deref(), || timeline.to_html())?;
    Ok(if property.is_some() { Exit::VIOLATED } else { Exit::DONE })
}

/// The model checker's scenarios begin with the line `check`, and all others are the simulator's.
fn play(text: &str, title: &str) -> Result<Timeline, Box<dyn std::error::Error>> {
    let mut lines = text.lines().filter_map(|line| line.split('#').next()).map(str::trim);
    if lines.find(|line| !line.is_empty()).is_some_and(|line| line.eq_ignore_ascii_case("check")) {
        return Ok(leasehold_model::check::replay(text)?);
    }
    let timeline = text.parse::<Scenario>()?.run()?.timeline(title);
    let (rows, leases) = (timeline.steps.len(), timeline.leases.len());
    let pairs = rows.saturating_mul(leases);
    if pairs > MOST_COMPARISONS || pairs.saturating_mul(most_held(&timeline)) > MOST_COMPARISONS {
        let message = format!(
            "the run is too large to draw: its {rows} rows, times its {leases} leases, times the \
             most that one client holds at once, are over {MOST_COMPARISONS}; use fewer locks or steps"
        );
        return Err(message.into());
    }
    Ok(timeline)
}

/// The most leases that one client holds at once.
fn most_held(timeline: &Timeline) -> usize {
    let held_with = |bar: &LeaseBar| {
        let own = timeline.leases.iter().filter(|other| other.lane == bar.lane);
        own.filter(|other| (other.from..other.until.unwrap_or(usize::MAX)).contains(&bar.from))
            .count()
    };
    timeline.leases.iter().map(held_with).max().unwrap_or(0)
}
