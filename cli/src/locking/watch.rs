//! `--watch`: a picture that is redrawn on a terminal, and elsewhere a line for each change.

use std::io::{self, IsTerminal};
use std::time::{Duration, SystemTime};

use leasehold::{Error, ErrorKind, Status};

use super::view::{self, StatusJson};
use crate::exit::Outcome;
use crate::output::{DIM, Output, Safe, WARN};

/// How often the picture is redrawn, for its ages, and how often a whole store is listed.
pub(crate) const TICK: Duration = Duration::from_secs(1);
const CLEAR: &[u8] = b"\x1b[H\x1b[2J";

pub(crate) struct Screen {
    out: Output,
    pub(crate) redraws: bool,
    /// Why what was last shown may be out of date.
    trouble: Option<String>,
}

impl Screen {
    pub(crate) fn new(out: Output) -> Self {
        let redraws = !out.is_json() && io::stdout().is_terminal();
        Self { out: out.endless(), redraws, trouble: None }
    }

    /// A look after the first outlasts an outage, which is reported once.
    pub(crate) fn bear<T>(&mut self, look: Result<T, Error>) -> Outcome<Option<T>> {
        match look {
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                if self.trouble.replace(error.to_string()).is_none() && !self.redraws {
                    self.out.warn(format_args!("changes may be missed: {error}"));
                }
                Ok(None)
            }
            look => {
                self.trouble = None;
                Ok(Some(look?))
            }
        }
    }

    pub(crate) fn changed(&self, status: &Status) -> Outcome<()> {
        if self.redraws {
            return Ok(());
        }
        let parts = [
            format!("{} is {}", Safe(&status.name), view::state(status)),
            view::holders(status),
            status
                .holders
                .iter()
                .find_map(|it| it.forced.as_ref())
                .map(|it| format!("revoked {}", Safe(&it.to_string())))
                .unwrap_or_default(),
            match status.waiters.iter().filter(|claim| !claim.revoked).count() {
                0 => String::new(),
                count => format!("{count} waiting"),
            },
        ];
        let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        let now = view::timestamp(SystemTime::now());
        self.out.result(&StatusJson::from(status), format_args!("{now} {}", parts.join("; ")))
    }

    pub(crate) fn redraw(&self, picture: impl FnOnce() -> String) -> Outcome<()> {
        if !self.redraws {
            return Ok(());
        }
        let footer = match &self.trouble {
            Some(trouble) => format!("{WARN}out of date:{WARN:#} {}", Safe(trouble)),
            None => format!("{DIM}watching; Ctrl-C stops{DIM:#}"),
        };
        self.out.raw(CLEAR)?;
        self.out.line(format_args!("{}\n\n{footer}", picture()))
    }
}
