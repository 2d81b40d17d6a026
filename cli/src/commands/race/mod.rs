//! `leasehold race`: the catalogue of races, drawn or played on a real store.

mod emulated;
#[cfg(feature = "redis")]
mod native;
mod play;
mod replay;
mod show;

use leasehold_model::races;
pub(super) use show::remedy;

use crate::exit::{Exit, Outcome};
use crate::output::{BOLD, DIM, Output};

/// Reproduce the race conditions of other lock libraries
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// List the races in the catalogue
    List,
    Show(show::Args),
    Replay(replay::Args),
}

pub(super) fn run(args: Args, out: Output) -> Outcome {
    match args.command {
        Command::List => list(out),
        Command::Show(args) => show::run(&args, out),
        Command::Replay(args) => replay::run(&args, out),
    }
}

fn list(out: Output) -> Outcome {
    let width = races::all().iter().map(|race| race.name.len()).max().unwrap_or(0);
    let lines = races::all().iter().map(|race| {
        let (name, summary, libraries) = (race.name, race.summary, show::libraries(race));
        format!("{BOLD}{name:width$}{BOLD:#}  {summary} {DIM}({libraries}){DIM:#}")
    });
    out.result(&races::all(), lines.collect::<Vec<_>>().join("\n"))?;
    Ok(Exit::DONE)
}
