//! One module a command. Each has an `Args`, whose doc comment is its help, and a `run`.

mod acquire;
mod audit;
mod bench;
mod check;
mod cleanup;
mod completions;
mod cost;
mod doctor;
mod history;
mod hold;
mod list;
mod man;
mod race;
mod recipe;
mod release;
mod renew;
mod repair;
mod report;
mod run;
pub(crate) mod sema;
mod sim;
mod status;
mod torture;
mod value;
mod wait;

use crate::exit::Outcome;
use crate::output::Output;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    // Locking.
    Run(run::Args),
    /// Take a lock if it is free, print the lease's id, and exit with the lock still taken
    Try(acquire::Args),
    /// Wait for a lock, print the lease's id, and exit with the lock still taken
    Acquire(acquire::Args),
    Hold(hold::Args),
    Renew(renew::Args),
    Release(release::Args),
    Status(status::Args),
    History(history::Args),
    /// Print a lock's value
    Get(value::Args),
    /// Set a lock's value from standard input, as its holder
    Put(value::Args),
    Wait(wait::Args),
    List(list::Args),
    Delete(cleanup::DeleteArgs),
    Cleanup(cleanup::Args),
    Repair(repair::Args),
    Doctor(doctor::Args),
    Sema(sema::Args),

    // Checking and measuring.
    Check(check::Args),
    Audit(audit::Args),
    Sim(sim::Args),
    Race(race::Args),
    Recipe(recipe::Args),
    Bench(bench::Args),
    Cost(cost::Args),
    Torture(torture::Args),
    Report(report::Args),

    // About this program.
    Completions(completions::Args),
    Man(man::Args),
}

impl Command {
    pub(crate) fn run(self, out: Output) -> Outcome {
        match self {
            // Locking.
            Self::Run(args) => run::run(args, out),
            Self::Try(args) => acquire::try_once(args, out),
            Self::Acquire(args) => acquire::run(args, out),
            Self::Hold(args) => hold::run(args, out),
            Self::Renew(args) => renew::run(args, out),
            Self::Release(args) => release::run(args, out),
            Self::Status(args) => status::run(args, out),
            Self::History(args) => history::run(args, out),
            Self::Get(args) => value::get(args, out),
            Self::Put(args) => value::put(args, out),
            Self::Wait(args) => wait::run(args, out),
            Self::List(args) => list::run(args, out),
            Self::Delete(args) => cleanup::delete(args, out),
            Self::Cleanup(args) => cleanup::run(args, out),
            Self::Repair(args) => repair::run(args, out),
            Self::Doctor(args) => doctor::run(args, out),
            Self::Sema(args) => Ok(sema::run(args, out)),

            // Checking and measuring.
            Self::Check(args) => check::run(&args, out),
            Self::Audit(args) => audit::run(&args, out),
            Self::Sim(args) => sim::run(&args, out),
            Self::Race(args) => race::run(args, out),
            Self::Recipe(args) => recipe::run(&args, out),
            Self::Bench(args) => bench::run(&args, out),
            Self::Cost(args) => cost::run(&args, out),
            Self::Torture(args) => torture::run(&args, out),
            Self::Report(args) => report::run(&args, out),

            // About this program.
            Self::Completions(args) => completions::run(args, out),
            Self::Man(args) => man::run(args, out),
        }
    }
}
