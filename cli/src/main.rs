//! The `leasehold` command.

mod args;
mod commands;
mod exit;
mod files;
mod help;
mod junit;
mod locking;
mod misuse;
mod output;
mod platform;
mod progress;
mod runtime;
mod scratch;
mod supervisor;
#[cfg(test)]
mod surface;
mod table;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use crate::commands::Command;
use crate::output::Output;

/// A distributed lock whose protocol is model-checked.
#[derive(Debug, Parser)]
#[command(name = "leasehold", version, max_term_width = 100, args_override_self = true)]
#[command(after_help = "Examples:
  leasehold run deploy --store redis://localhost -- ./deploy.sh
  leasehold status deploy --store redis://localhost

`leasehold COMMAND --help` explains a command. Durations are 500ms, 30s, 1h30m or bare seconds.

Exit codes:
  0  done, or free
  1  held, timed out or not yours; a violation
  2  bad arguments
  3  the store or the system failed
  4  the lease was lost; a search was cut short")]
struct Cli {
    /// Print the result as JSON
    #[arg(long, global = true, display_order = 900)]
    json: bool,

    #[command(subcommand)]
    command: Command,
}

fn main() -> ExitCode {
    if let Some(exit) = commands::sema::run_if_invoked() {
        return exit.into();
    }
    let cli =
        help::by_job(Cli::command()).try_get_matches().and_then(|it| Cli::from_arg_matches(&it));
    let cli = cli.unwrap_or_else(|error| misuse::advise(misuse::defuse(error)).exit());
    let out = Output::new(cli.json);
    cli.command.run(out).unwrap_or_else(|failure| out.fail(&failure)).into()
}
