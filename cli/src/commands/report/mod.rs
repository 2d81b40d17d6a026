//! `leasehold report`. Each page is made from the JSON of a real run of the command that it quotes.

mod pages;

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, fs};

use serde_json::{Value, json};

use crate::exit::{Exit, Failure, Outcome};
use crate::output::{Output, Safe};
use crate::{args, files};

/// Run the checks, and write their results as Markdown pages
///
/// It writes every page, and then exits with the worst exit code of the checks.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  leasehold report
  leasehold report check sim --deep --seeds 100000
  leasehold report torture --store redis://localhost --duration 5m")]
pub(crate) struct Args {
    /// The pages to write [default: all, but planted only with --planted]
    #[arg(value_enum, ignore_case = true)]
    pages: Vec<Page>,
    /// Where to write them
    #[arg(long, value_name = "DIR", default_value = "reports")]
    dir: PathBuf,
    /// check: run the long suite too
    #[arg(long)]
    deep: bool,
    /// sim: how many seeds to run
    #[arg(long, value_name = "N", default_value = "1000")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=super::sim::MOST_SEEDS))]
    seeds: u64,
    /// planted: the output of scripts/planted, which plants bugs in a checkout of the source to see
    /// that the checks catch them
    #[arg(long, value_name = "FILE")]
    planted: Option<PathBuf>,
    /// torture: a store to run against; several run side by side [default: a temporary directory]
    #[arg(long = "store", value_name = "URL")]
    stores: Vec<String>,
    /// torture: how long to run, up to 6h
    #[arg(long, value_parser = args::duration_up_to::<6>, default_value = "30s")]
    duration: Duration,
    /// A sentence for the foot of each page of measurements, such as the hardware
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Page {
    Check,
    Sim,
    Planted,
    Races,
    Torture,
}

pub(super) fn run(args: &Args, out: Output) -> Outcome {
    let mut chosen = args.pages.clone();
    if chosen.is_empty() {
        chosen = vec![Page::Check, Page::Sim, Page::Races, Page::Torture];
        chosen.extend(args.planted.as_ref().map(|_| Page::Planted));
    }
    // What is wrong with it must not be found only after the long checks.
    let planted = chosen.contains(&Page::Planted).then(|| args.planted()).transpose()?;
    let (mut exit, mut written) = (Exit::DONE, Vec::new());
    for page in chosen {
        let name = format!("{page:?}").to_lowercase();
        let pictures = args.dir.join(&name);
        let folder =
            if matches!(page, Page::Races | Page::Torture) { &pictures } else { &args.dir };
        fs::create_dir_all(folder).map_err(|error| {
            Failure::system(format_args!("cannot create {}: {error}", folder.display()))
        })?;
        let (mut text, ended) = match page {
            Page::Check => args.check()?,
            Page::Sim => args.sim()?,
            Page::Planted => planted.clone().expect("it was read above"),
            Page::Races => (pages::races(&pictures)?, Exit::DONE),
            Page::Torture => args.torture(&pictures)?,
        };
        if let Some(note) =
            args.note.as_ref().filter(|_| !matches!(page, Page::Planted | Page::Races))
        {
            text += &format!("\n{note}\n");
        }
        let path = args.dir.join(name).with_extension("md");
        files::save(Some(&path), || text)?;
        let path = path.display().to_string();
        out.line(format_args!("wrote {}", Safe(&path)))?;
        written.push(path);
        exit = worse(exit, ended);
    }
    if out.is_json() {
        out.json(&json!({ "pages": written }))?;
    }
    Ok(exit)
}

impl Args {
    fn check(&self) -> Outcome<(String, Exit)> {
        let command = if self.deep { "check --deep" } else { "check" };
        let (result, exit) = finish(start(own(command)?)?)?;
        Ok((pages::check(command, &result), exit))
    }

    fn sim(&self) -> Outcome<(String, Exit)> {
        let command = format!("sim --seeds 0..{} --keep-going", self.seeds);
        let (result, exit) = finish(start(own(&command)?)?)?;
        Ok((pages::sim(&command, &result), exit))
    }

    fn planted(&self) -> Outcome<(String, Exit)> {
        let path = self
            .planted
            .as_ref()
            .ok_or_else(|| Failure::usage("the planted page needs --planted FILE"))?;
        let text = files::read(path)?;
        let mistakes = serde_json::Deserializer::from_str(&text)
            .into_iter()
            .collect::<Result<Vec<Value>, _>>()
            .map_err(|error| Failure::usage(format_args!("{}: {error}", path.display())))?;
        let all_caught =
            !mistakes.is_empty() && mistakes.iter().all(|mistake| mistake["caught"] == true);
        Ok((pages::planted(&mistakes), if all_caught { Exit::DONE } else { Exit::VIOLATED }))
    }

    fn torture(&self, pictures: &Path) -> Outcome<(String, Exit)> {
        let command = format!("torture --duration {}s", self.duration.as_secs_f64());
        let temporary = [String::new()];
        let mut running: Vec<(String, Child)> = Vec::new();
        for url in if self.stores.is_empty() { &temporary[..] } else { &self.stores } {
            // Only the scheme goes on the page, since the rest of a URL can hold a secret.
            let scheme = url.trim().split_once("://").map_or("file", |(scheme, _)| scheme);
            let mut label: String = scheme.chars().filter(char::is_ascii_alphanumeric).collect();
            if running.iter().any(|(taken, _)| *taken == label) {
                label += &format!("-{}", running.len() + 1);
            }
            let mut torture = own(&command)?;
            torture
                .env("LEASEHOLD_STORE", url)
                .arg("--html")
                .arg(pictures.join(&label).with_extension("html"));
            running.push((label, start(torture)?));
        }
        // Every run is waited for before any failure is passed on, so that each cleans up.
        let ended: Vec<_> = running
            .into_iter()
            .map(|(label, child)| finish(child).map(|ended| (label, ended)))
            .collect();
        let (mut runs, mut exit) = (Vec::new(), Exit::DONE);
        for (label, (result, ended)) in ended.into_iter().collect::<Outcome<Vec<_>>>()? {
            runs.push((label, result));
            exit = worse(exit, ended);
        }
        Ok((pages::torture(&command, &runs), exit))
    }
}

fn own(command: &str) -> Outcome<Command> {
    let mut own = Command::new(env::current_exe()?);
    own.args(command.split(' ')).arg("--json");
    Ok(own)
}

fn start(mut command: Command) -> Outcome<Child> {
    Ok(command.stdout(Stdio::piped()).spawn()?)
}

/// A command that prints no result has said why on stderr.
fn finish(child: Child) -> Outcome<(Value, Exit)> {
    let ended = child.wait_with_output()?;
    let exit =
        ended.status.code().and_then(|code| u8::try_from(code).ok()).map_or(Exit::SYSTEM, Exit);
    let result = serde_json::from_slice(&ended.stdout);
    Ok((
        result.map_err(|_| {
            Failure::new(exit, "a check stopped for the reason above, so its page was not written")
        })?,
        exit,
    ))
}

fn worse(one: Exit, other: Exit) -> Exit {
    if one == Exit::DONE || other == Exit::VIOLATED { other } else { one }
}
