//! clap's complaints about a command line.

use clap::error::{ContextKind, ContextValue, ErrorKind};

use crate::output::Safe;

/// What to do about a required argument that is often left out.
const TIPS: [(&str, &str); 2] = [
    ("<COMMAND>...", "put `--` between the locks and the command: leasehold run NAME -- COMMAND"),
    (
        "--id <ID>",
        "`try` or `acquire` printed the lease's id, and `leasehold status NAME` shows it",
    ),
];

/// The same complaint, with the next step if there is a known one.
pub(crate) fn advise(mut error: clap::Error) -> clap::Error {
    if error.kind() == ErrorKind::MissingRequiredArgument
        && let Some(ContextValue::Strings(missing)) = error.get(ContextKind::InvalidArg)
        && let Some((_, tip)) = TIPS.iter().find(|(name, _)| missing.iter().any(|it| it == name))
    {
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![(*tip).into()]));
    }
    error
}

/// The same complaint, fit for a terminal and for a log. clap quotes the argument that it refuses,
/// which may be a store's URL or hold terminal escapes.
pub(crate) fn defuse(mut error: clap::Error) -> clap::Error {
    for kind in [ContextKind::InvalidArg, ContextKind::InvalidValue, ContextKind::InvalidSubcommand]
    {
        let Some(ContextValue::String(typed)) = error.get(kind) else { continue };
        let shown = match typed.split_once("://") {
            Some((scheme, _)) => format!("{}://...", Safe(scheme)),
            None => Safe(typed).to_string(),
        };
        if shown != *typed {
            error.insert(kind, ContextValue::String(shown));
            // The tips quote it too.
            error.remove(ContextKind::Suggested);
        }
    }
    error
}
