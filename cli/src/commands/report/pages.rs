//! Results as Markdown.

use std::path::Path;

use indicatif::HumanCount;
use leasehold_model::races;
use serde_json::Value;

use crate::exit::{Failure, Outcome};
use crate::files;

const BUILD: &str = if cfg!(debug_assertions) { "a development build" } else { "a release build" };

pub(super) fn check(command: &str, result: &Value) -> String {
    let runs = list(&result["runs"]);
    let odds: f64 = runs.iter().map(|run| number(&run["collision_odds"])).sum();
    let quick = leasehold_model::check::Config::quick().len().min(runs.len());
    let suites = [("Quick suite", &runs[..quick]), ("Deep suite", &runs[quick..])];
    let mut page = format!(
        "# Model checking\n\n`leasehold {command}`, on {BUILD} with {} threads: **{}**, {} states in {:.0} s. \
         The odds that two states shared a fingerprint are {odds:.0e}. A reduced search counts the states \
         of single clients, and covers every combination of them.\n",
        result["threads"],
        text(&result["verdict"]),
        count(&result["states"]),
        number(&result["seconds"]),
    );
    for (heading, runs) in suites.into_iter().filter(|(_, runs)| !runs.is_empty()) {
        let total = |field| runs.iter().map(|run| number(&run[field])).sum::<f64>();
        let rows = runs.iter().map(|run| {
            let seconds = format!("{:.1}", number(&run["seconds"]));
            [
                text(&run["name"]),
                text(&run["clients"]),
                count(&run["states"]) + if run["reduced"] == true { " (reduced)" } else { "" },
                seconds,
                text(&run["verdict"]),
                joined(&run["properties"]),
            ]
        });
        let table =
            table(["configuration", "clients", "states", "seconds", "verdict", "properties"], rows);
        page += &format!(
            "\n## {heading}\n\n{} states in {:.1} s.\n\n{table}",
            HumanCount(total("states") as u64),
            total("seconds")
        );
    }
    page += "\n## Bounds and witnesses\n";
    for run in runs {
        let bounds: String =
            list(&run["bounds"]).iter().map(|line| format!("- {}\n", text(line))).collect();
        page += &format!(
            "\n### {}\n\n{bounds}- witnessed: {}\n",
            text(&run["name"]),
            joined(&run["witnesses"])
        );
    }
    page
}

pub(super) fn sim(command: &str, result: &Value) -> String {
    let per_seed = |field| number(&result[field]) / number(&result["seeds"]);
    let mut page = format!(
        "# Simulation\n\n`leasehold {command}`, on {BUILD} with every core: **{} violations** in {} seeds.\n\n\
         It made {} requests in {:.0} s. A seed averages {:.0} requests and {:.0} leases of virtual time. \
         The digest is `{}`.\n",
        result["violations"],
        count(&result["seeds"]),
        count(&result["requests"]),
        number(&result["seconds"]),
        per_seed("requests"),
        per_seed("leases"),
        text(&result["digest"]),
    );
    for failure in list(&result["failures"]) {
        let (property, detail) = (text(&failure["property"]), text(&failure["detail"]));
        page += &format!("\n- Seed {} violates {property}: {detail}\n", failure["seed"]);
    }
    for (section, heading) in [("faults", "Faults"), ("calls", "Calls"), ("paths", "Rare paths")] {
        let reached = result["coverage"][section].as_object().into_iter().flatten();
        let rows = reached.map(|(name, times)| [name.clone(), count(times)]);
        page += &format!("\n## {heading}\n\n{}", table(["", "times reached"], rows));
    }
    page
}

pub(super) fn planted(mistakes: &[Value]) -> String {
    let caught = mistakes.iter().filter(|mistake| mistake["caught"] == true).count();
    let rows = mistakes.iter().map(|mistake| {
        let result = if mistake["caught"] == true { "caught" } else { "**survived**" };
        let command = format!("`{}`", text(&mistake["command"]));
        [
            text(&mistake["name"]),
            text(&mistake["mistake"]),
            command,
            text(&mistake["property"]),
            result.to_owned(),
        ]
    });
    format!(
        "# Planted mistakes\n\n`scripts/planted` makes each mistake in a scratch copy of the real source, and runs the \
         command that should find it. **{caught} of {} were caught.**\n\n{}",
        mistakes.len(),
        table(["patch", "mistake", "command", "property", "result"], rows),
    )
}

/// Also draws each race into `pictures`.
pub(super) fn races(pictures: &Path) -> Outcome<String> {
    let mut page = "# Races\n\n`leasehold race show NAME` finds each of these in a model of the library. The pictures \
                    are the shortest runs.\n"
        .to_owned();
    for race in races::all() {
        let (name, case) = (race.name, &race.cases[0]);
        let found = case.find();
        let timeline =
            found.timeline.ok_or_else(|| Failure::system(format_args!("{name} was not found")))?;
        files::save(Some(&pictures.join(name).with_extension("svg")), || timeline.to_svg())?;
        page += &format!(
            "\n## {name}\n\nFound in {}, after {} states. {}\n\n![{}](races/{name}.svg)\n\n\
             - **Cause.** {}\n- **Remedy.** {}\n- **With leasehold.** {}\n",
            case.library,
            HumanCount(found.states as u64),
            case.setup,
            race.summary,
            race.cause,
            crate::commands::race::remedy(race, case.check_mended().as_ref()),
            race.leasehold,
        );
    }
    Ok(page)
}

pub(super) fn torture(command: &str, runs: &[(String, Value)]) -> String {
    let rows = runs.iter().map(|(store, run)| {
        let lost =
            |set: &Value| format!("{} of {}", count(&set["lost"]), count(&set["acknowledged"]));
        let violated: Vec<String> =
            list(&run["violations"]).iter().map(|it| text(&it["property"])).collect();
        [
            format!("[{store}](torture/{store}.html)"),
            count(&run["grants"]),
            list(&run["faults"]).len().to_string(),
            if violated.is_empty() { "none".to_owned() } else { violated.join(", ") },
            lost(&run["unfenced"]),
            lost(&run["fenced"]),
            count(&run["fenced"]["refused"]),
        ]
    });
    let headings = [
        "store",
        "grants",
        "faults",
        "violations",
        "updates lost, unfenced",
        "updates lost, fenced",
        "refused by the fence",
    ];
    format!(
        "# Torture\n\n`leasehold {command}`, on {BUILD}, against each store at the same time. Real processes are killed, \
         frozen and given wrong clocks while they update a shared set. No lock can save an unfenced update from a \
         holder that is paused past its lease.\n\n{}",
        table(headings, rows),
    )
}

fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows =
        rows.map(|row| format!("| {} |\n", row.map(|cell| cell.replace('|', "\\|")).join(" | ")));
    format!("| {} |\n|{}\n{}", headings.join(" | "), "---|".repeat(N), rows.collect::<String>())
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or(f64::NAN)
}

fn count(value: &Value) -> String {
    value.as_u64().map_or_else(|| value.to_string(), |count| HumanCount(count).to_string())
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn joined(value: &Value) -> String {
    list(value).iter().map(text).collect::<Vec<_>>().join(", ")
}
