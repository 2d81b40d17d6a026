//! Tests of the command line's grammar, against its snapshot and against the manual.

mod checkout;

use clap::{Arg, Command, CommandFactory, Parser};

use crate::Cli;

fn describe(command: &Command, path: &str, lines: &mut Vec<String>) {
    let names: Vec<_> = [command.get_name()].into_iter().chain(command.get_all_aliases()).collect();
    let path = format!("{path}{}", names.join("|"));
    lines.push(path.clone());
    let shown = command.get_arguments().filter(|arg| !arg.is_hide_set() && arg.get_id() != "help");
    lines.extend(shown.map(|arg| format!("{path} {}", argument(arg))));
    for command in command.get_subcommands().filter(|command| !command.is_hide_set()) {
        describe(command, &format!("{path} "), lines);
    }
}

fn argument(arg: &Arg) -> String {
    let mut words = vec![arg.to_string()];
    let shorts = arg.get_short().into_iter().chain(arg.get_all_short_aliases().unwrap_or_default());
    words.extend(shorts.map(|short| format!("-{short}")));
    words.extend(arg.get_all_aliases().iter().flatten().map(|alias| format!("--{alias}")));
    words.extend(arg.is_required_set().then(|| "required".to_owned()));
    words.extend(arg.get_env().map(|name| format!("env={}", name.display())));
    if arg.get_action().takes_values() {
        words.extend(arg.get_default_values().iter().map(|it| format!("default={}", it.display())));
        let choices: Vec<_> =
            arg.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
        words.extend((!choices.is_empty()).then(|| format!("choices={}", choices.join(","))));
    }
    words.join(" ")
}

#[test]
fn commands_and_flags_match_their_snapshot() {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let mut lines = Vec::new();
    describe(&cli, "", &mut lines);
    checkout::assert_snapshot("commands.txt", &lines);
}

#[test]
fn every_command_line_of_the_manual_is_accepted() {
    let examples = checkout::examples();
    assert!(examples.len() >= 20, "only {examples:#?}");
    for checkout::Example { page, line, calls } in examples {
        for error in calls.iter().filter_map(|call| Cli::try_parse_from(call).err()) {
            // Help and the version arrive as errors too.
            assert!(!error.use_stderr(), "{}: `{line}`: {error}", page.display());
        }
    }
}
