use std::fs;
use std::path::PathBuf;

use clap::CommandFactory;
use clap_mangen::Man;
use serde_json::json;

use crate::Cli;
use crate::exit::{Exit, Failure, Outcome};
use crate::output::{Output, Safe};

/// Print the man page, or write the pages of all commands
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  leasehold man run | man -l -
  leasehold man --dir ~/.local/share/man/man1")]
pub(crate) struct Args {
    /// Print this command's page
    command: Option<String>,

    /// Write every page into this directory
    #[arg(long, conflicts_with = "command")]
    dir: Option<PathBuf>,
}

pub(crate) fn run(args: Args, out: Output) -> Outcome {
    let mut cli = Cli::command().disable_help_subcommand(true);
    if let Some(dir) = args.dir {
        let shown = dir.display().to_string();
        fs::create_dir_all(&dir)
            .and_then(|()| clap_mangen::generate_to(cli, &dir))
            .map_err(|error| Failure::system(format_args!("cannot write to {shown}: {error}")))?;
        out.result(&json!({"dir": shown}), format_args!("wrote the pages to {}", Safe(&shown)))?;
        return Ok(Exit::DONE);
    }
    cli.build();
    let command = match &args.command {
        None => &cli,
        Some(name) => cli.find_subcommand(name).ok_or_else(|| {
            Failure::usage(format_args!(
                "there is no command named {name:?}; see `leasehold --help`"
            ))
        })?,
    };
    let mut page = Vec::new();
    Man::new(command.clone()).render(&mut page)?;
    out.document("page", &page)?;
    Ok(Exit::DONE)
}
