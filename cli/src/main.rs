//! The `leasehold` command.

#[allow(dead_code)]
mod args;
mod commands;
#[allow(dead_code)]
mod exit;
#[allow(dead_code)]
mod output;
#[allow(dead_code, unused_imports)]
mod platform;
#[allow(dead_code)]
mod progress;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::Command;
use crate::output::Output;

/// A distributed lock whose protocol is model-checked.
#[derive(Debug, Parser)]
#[command(name = "leasehold", version, max_term_width = 100)]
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
    let cli = Cli::parse();
    let out = Output::new(cli.json);
    cli.command.run(out).unwrap_or_else(|failure| out.fail(&failure)).into()
}
