//! Results go to stdout; progress and errors go to stderr.
//!
//! Text may carry the styles below: they are stripped unless the stream is a terminal.

use std::fmt::{self, Display, Write as _};
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;

use crate::exit::{Exit, Failure, Outcome};

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default().bold();
pub(crate) const WARN: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();

/// Where a command prints, and in which form.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Output {
    json: bool,
    /// How to exit if nobody reads standard output any more, if at all.
    without_reader: Option<Exit>,
}

impl Output {
    pub(crate) fn new(json: bool) -> Self {
        Self { json, without_reader: None }
    }

    /// For what cannot be had again, so that a reader that has gone is a failure.
    pub(crate) fn needing_a_reader(self) -> Self {
        Self { without_reader: Some(Exit::SYSTEM), ..self }
    }

    /// For output that never ends, so that a reader that has gone ends the command.
    pub(crate) fn endless(self) -> Self {
        Self { without_reader: Some(Exit::DONE), ..self }
    }

    pub(crate) fn is_json(self) -> bool {
        self.json
    }

    /// Prints `value` under `--json`, and otherwise `text`.
    pub(crate) fn result(self, value: &impl Serialize, text: impl Display) -> Outcome<()> {
        if self.json { self.json(value) } else { self.line(text) }
    }

    /// Prints a line for a person. Under `--json` it prints nothing, so stdout stays parseable.
    pub(crate) fn line(self, text: impl Display) -> Outcome<()> {
        if self.json {
            return Ok(());
        }
        self.written(writeln!(anstream::stdout(), "{text}"))
    }

    /// Prints `value` as one line of JSON.
    pub(crate) fn json(self, value: &impl Serialize) -> Outcome<()> {
        let json = serde_json::to_string(value).map_err(Failure::system)?;
        // serde_json leaves DEL and the C1 controls as they are, and terminals obey them.
        let mut line = String::with_capacity(json.len() + 1);
        for c in json.chars() {
            if steers_terminal(c) {
                let _ = write!(line, "\\u{:04x}", u32::from(c));
            } else {
                line.push(c);
            }
        }
        line.push('\n');
        self.raw(line.as_bytes())
    }

    /// Prints a generated file; under `--json`, as the string `field`.
    pub(crate) fn document(self, field: &str, text: &[u8]) -> Outcome<()> {
        if self.json {
            return self.json(&serde_json::json!({field: String::from_utf8_lossy(text)}));
        }
        self.raw(text)
    }

    /// Prints bytes to stdout exactly as they are.
    pub(crate) fn raw(self, bytes: &[u8]) -> Outcome<()> {
        let mut stdout = io::stdout();
        self.written(stdout.write_all(bytes).and_then(|()| stdout.flush()))
    }

    /// Prints a line to stderr.
    pub(crate) fn note(self, text: impl Display) {
        // One write, so that lines of several processes do not mix.
        let _ = anstream::stderr().write_all(format!("{text}\n").as_bytes());
    }

    /// Reports on stderr what went wrong without failing the command.
    pub(crate) fn warn(self, text: impl Display) {
        self.note(format_args!("{WARN}warning:{WARN:#} {}", Safe(&text.to_string())));
    }

    /// Reports a failure on stderr, and returns its exit code.
    pub(crate) fn fail(self, failure: &Failure) -> Exit {
        if failure.exit != Exit::DONE {
            self.note(format_args!("{BAD}error:{BAD:#} {}", Safe(&failure.message)));
        }
        failure.exit
    }

    /// A reader that has gone, as after `| head`, is usually no failure. A full disk is.
    fn written(self, result: io::Result<()>) -> Outcome<()> {
        let Err(error) = result else { return Ok(()) };
        let is_unread = error.kind() == io::ErrorKind::BrokenPipe;
        let exit = if is_unread { self.without_reader } else { Some(Exit::SYSTEM) };
        let message = format!("cannot write to standard output: {error}");
        exit.map_or(Ok(()), |exit| Err(Failure::new(exit, message)))
    }
}

/// The terminal's width, or a usual one if there is no terminal.
pub(crate) fn width() -> usize {
    terminal_size::terminal_size().map_or(100, |(width, _)| width.0.into())
}

/// Text that someone else wrote, shown with its control characters escaped.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Safe<'a>(pub(crate) &'a str);

impl Display for Safe<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::with_capacity(self.0.len());
        for c in self.0.chars() {
            if steers_terminal(c) {
                text.extend(c.escape_default());
            } else {
                text.push(c);
            }
        }
        f.pad(&text)
    }
}

/// Controls, line and paragraph separators, and the marks that reorder a line.
fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::Safe;

    #[test]
    fn escapes_what_a_terminal_would_obey_and_nothing_else() {
        let shown = Safe("é\"\x1b[2J\n\u{9b}\u{202e}日").to_string();
        assert_eq!(shown, r#"é"\u{1b}[2J\n\u{9b}\u{202e}日"#);
    }
}
