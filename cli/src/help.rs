//! The front page of `--help`. clap lists all commands under one heading, so the list is made here.

use std::fmt::Write;

use clap::Command;

/// Every command, by the job that it is for.
const JOBS: [(&str, &[&str]); 7] = [
    ("Hold a lock while a program runs", &["run", "hold", "get", "put"]),
    ("Hold a lock across the steps of a script", &["acquire", "try", "renew", "release", "sema"]),
    ("Look at locks", &["status", "list", "history", "wait"]),
    ("Look after a store", &["doctor", "cleanup", "delete", "repair"]),
    (
        "Check that a lock is safe",
        &["check", "sim", "race", "recipe", "audit", "torture", "report"],
    ),
    ("Compare stores", &["bench", "cost"]),
    ("Get help", &["man", "completions"]),
];

/// The same command, with its subcommands listed by job.
pub(crate) fn by_job(command: Command) -> Command {
    let (header, literal) = (command.get_styles().get_header(), command.get_styles().get_literal());
    let mut page = "{about-with-newline}\n{usage-heading} {usage}\n\n".to_owned();
    for (job, names) in JOBS {
        let _ = writeln!(page, "{header}{job}:{header:#}");
        for subcommand in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let (name, about) =
                (subcommand.get_name(), subcommand.get_about().cloned().unwrap_or_default());
            let _ = writeln!(page, "  {literal}{name:12}{literal:#} {about}");
        }
        page.push('\n');
    }
    let _ = write!(page, "{header}Options:{header:#}\n{{options}}{{after-help}}");
    command.help_template(page)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_command_is_listed_once_on_a_line_of_its_own() {
        let mut cli = by_job(crate::Cli::command());
        let mut names: Vec<_> = cli.get_subcommands().map(|it| it.get_name().to_owned()).collect();
        let page = cli.render_help().to_string();
        let lines = page.split("Options:").next().unwrap().lines();
        let listed: Vec<_> = lines.filter_map(|line| line.strip_prefix("  ")).collect();
        assert!(listed.iter().all(|line| line.len() <= 98), "{page}");
        let mut listed: Vec<_> = listed.iter().filter_map(|line| line.split(' ').next()).collect();
        listed.sort_unstable();
        names.sort_unstable();
        assert_eq!(listed, names);
    }
}
