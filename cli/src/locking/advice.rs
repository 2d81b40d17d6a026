//! What a message about locks needs beside its cause: their names, and the next step.

use std::borrow::Cow;
use std::fmt;

use leasehold::ErrorKind;

use crate::exit::Failure;
use crate::output::Safe;

/// The locks that a command is about. It displays as `lock "deploy"`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct About<'a> {
    /// Never empty.
    pub(super) names: &'a [String],
    /// Any one of them will do.
    pub(super) is_any: bool,
    /// The store was named by `--store`, so another command would need that too.
    pub(super) needs_store: bool,
}

impl About<'_> {
    pub(crate) fn any(self, is_any: bool) -> Self {
        Self { is_any, ..self }
    }

    pub(crate) fn is_several(self) -> bool {
        self.names.iter().any(|name| *name != self.names[0])
    }

    /// A command on the lock that can be pasted into a shell, between backticks.
    pub(crate) fn command(self, verb: &str, options: &[&str]) -> String {
        let name = if self.is_several() { "NAME" } else { &self.names[0] };
        let store = self.store();
        let words = match name.starts_with('-') {
            true => [&[verb], options, store, &["--", name]].concat(),
            false => [&[verb, name], options, store].concat(),
        };
        command_line(&words)
    }

    /// The same, with a lease's `--id`.
    pub(crate) fn command_with_id(self, verb: &str, id: &str) -> String {
        match id.starts_with('-') {
            true => self.command(verb, &[&format!("--id={id}")]),
            false => self.command(verb, &["--id", id]),
        }
    }

    pub(crate) fn see_status(self) -> String {
        format!("{} shows who holds it", self.command("status", &[]))
    }

    /// Completes an error of the library, which knows nothing of commands.
    pub(crate) fn explain(self, failure: Failure) -> Failure {
        let next = match failure.kind {
            None | Some(ErrorKind::InvalidInput | ErrorKind::AlreadyDone) => return failure,
            Some(ErrorKind::TimedOut | ErrorKind::NotHeld) => Some(self.see_status()),
            Some(ErrorKind::QueueFull) => Some("try again once fewer are waiting".to_owned()),
            Some(ErrorKind::Lost) => {
                Some(format!("stop the work that needs it; {}", self.see_status()))
            }
            Some(ErrorKind::Unavailable | ErrorKind::Misconfigured) => {
                let doctor = command_line(&[&["doctor"], self.store()].concat());
                Some(format!("{doctor} examines the store"))
            }
            Some(_) => None,
        };
        let is_named = self.names.iter().any(|name| failure.message.contains(&format!("{name:?}")));
        let subject = if is_named { String::new() } else { format!("{self}: ") };
        let next = next.map(|next| format!("; {next}")).unwrap_or_default();
        Failure::new(failure.exit, format_args!("{subject}{}{next}", failure.message))
    }

    /// A URL can hold a secret, so it is never repeated.
    fn store(self) -> &'static [&'static str] {
        if self.needs_store { &["--store", "URL"] } else { &[] }
    }
}

impl fmt::Display for About<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.is_several() {
            return write!(f, "lock {:?}", self.names[0]);
        }
        let names: Vec<_> = self.names.iter().map(|name| format!("{name:?}")).collect();
        write!(f, "locks {}", names.join(", "))
    }
}

fn command_line(words: &[&str]) -> String {
    // Only a NUL cannot be quoted, and no argument can hold one.
    let quoted = words.iter().map(|word| shlex::try_quote(word).unwrap_or(Cow::Borrowed("...")));
    format!("`leasehold {}`", Safe(&quoted.collect::<Vec<_>>().join(" ")))
}
