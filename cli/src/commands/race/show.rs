//! `leasehold race show`.

use std::path::PathBuf;

use leasehold_model::races::{self, Case, Race};
use leasehold_model::recipe::Report;
use serde_json::json;

use super::play::{self, Performance};
use crate::exit::{Exit, Failure, Outcome};
use crate::files;
use crate::output::{self, BOLD, Output};

/// Have the checker find one race, and draw it step by step
///
/// With --store, the run is then played with real requests, under a key prefix of its own that is
/// removed afterwards. That exits 0 if the harm is observed there, and 1 if the store does
/// something that the model did not.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// A name from `leasehold race list`
    name: String,
    /// The library in whose model to find it [default: the first listed]
    #[arg(long, value_name = "NAME")]
    library: Option<String>,
    /// Also write the timeline as a self-contained page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write the timeline as an image
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Play the race on this store (LEASEHOLD_STORE is not used)
    #[arg(long, value_name = "URL")]
    store: Option<String>,
}

pub(super) fn run(args: &Args, out: Output) -> Outcome {
    let (race, case) = choose(args)?;
    let (found, mended) = (case.find(), case.check_mended());
    let mut timeline = found.timeline.ok_or_else(|| Failure::system("the race was not found"))?;
    timeline.title = format!("{}, in {}", race.name, case.library);
    let remedy = remedy(race, mended.as_ref());
    let notes = [
        ("Setup", case.setup),
        ("Cause", race.cause),
        ("Remedy", &remedy),
        ("With leasehold", race.leasehold),
    ];
    files::save(args.html.as_deref(), || timeline.to_html_with(&notes))?;
    files::save(args.svg.as_deref(), || timeline.to_svg())?;
    let played = args.store.as_deref().map(|url| play::run(case, url, out)).transpose()?;

    let width = output::width();
    out.line(timeline.to_text(width))?;
    for (heading, note) in notes {
        let note = textwrap::fill(note, width.clamp(40, 100) - 2);
        out.line(format_args!("{BOLD}{heading}{BOLD:#}\n{}", textwrap::indent(&note, "  ")))?;
    }
    if let Some(played) = &played {
        out.line(format_args!("\n{played}"))?;
    }
    if out.is_json() {
        out.json(&json!({
            "name": race.name, "summary": race.summary, "library": case.library,
            "setup": case.setup, "cause": race.cause, "remedy": race.remedy,
            "leasehold": race.leasehold, "states": found.states, "timeline": timeline,
            "mended": mended.map(|it| json!({"verdict": it.verdict, "states": it.states})),
            "played": played,
        }))?;
    }
    Ok(played.as_ref().map_or(Exit::DONE, Performance::exit))
}

pub(super) fn libraries(race: &Race) -> String {
    race.cases.iter().map(|case| case.library.name).collect::<Vec<_>>().join(", ")
}

fn choose(args: &Args) -> Outcome<(&'static Race, &'static Case)> {
    let race = races::named(&args.name).ok_or_else(|| {
        Failure::usage(format!("no race is named `{}`; see `leasehold race list`", args.name))
    })?;
    let wanted = args.library.as_deref().unwrap_or(race.cases[0].library.name).trim();
    let case = race.cases.iter().find(|case| case.library.name.eq_ignore_ascii_case(wanted));
    let case = case.ok_or_else(|| {
        Failure::usage(format!("{} is shown in {}, not in `{wanted}`", race.name, libraries(race)))
    })?;
    Ok((race, case))
}

pub(crate) fn remedy(race: &Race, mended: Option<&Report>) -> String {
    match mended {
        Some(report) => {
            let text = report.to_string();
            let verdict = text.lines().next().unwrap_or_default();
            format!("{} With that change, the search is {verdict}.", race.remedy)
        }
        None => race.remedy.into(),
    }
}
