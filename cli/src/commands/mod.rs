//! One module a command. Each has an `Args`, whose doc comment is its help, and a `run`.

mod completions;
mod man;
mod race;
pub(crate) mod sema;

use crate::exit::Outcome;
use crate::output::Output;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    // Locking.
    Sema(sema::Args),

    // Checking and measuring.
    Race(race::Args),

    // About this program.
    Completions(completions::Args),
    Man(man::Args),
}

impl Command {
    pub(crate) fn run(self, out: Output) -> Outcome {
        match self {
            // Locking.
            Self::Sema(args) => Ok(sema::run(args, out)),

            // Checking and measuring.
            Self::Race(args) => race::run(args, out),

            // About this program.
            Self::Completions(args) => completions::run(args, out),
            Self::Man(args) => man::run(args, out),
        }
    }
}
