//! clap quotes the argument that it refuses, which may be a store's URL or hold terminal escapes.

use clap::error::{ContextKind, ContextValue};

use crate::output::Safe;

/// The same complaint, fit for a terminal and for a log.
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
