//! A worker process, and the lines that it answers with.

use std::fmt;
use std::io;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, ChildStdout};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::harness::Process;

/// A worker that prints more than this between two answers is flooding.
const MOST_PASSED_OVER: u64 = 1 << 20;
/// So is one with this many answers that nobody has asked for.
const MOST_UNASKED: usize = 1_000;
const ERROR_CHARS: usize = 300;
const LAST_WORDS_BYTES: usize = 2_000;
/// No lease is longer, and a time that is can be added to any other.
const LONGEST_PROMISE: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Question {
    /// Never said aloud.
    Start,
    Acquire,
    Check,
    Release,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Answer {
    Ready,
    Acquired(Option<u64>),
    Busy,
    /// With the time left, counted from the question.
    Held(Option<Duration>),
    Lost,
    Released,
    Error(String),
    /// Its output has ended.
    Gone,
    Flood,
}

pub(super) struct Worker {
    pub(super) process: Process,
    answers: mpsc::Receiver<(Instant, Answer)>,
    /// The question that it has yet to answer, and when that was about to be asked.
    pub(super) pending: Option<(Question, Instant)>,
    pub(super) is_gone: bool,
    last_words: Option<JoinHandle<Vec<u8>>>,
}

impl Worker {
    pub(super) fn start(mut command: Command) -> io::Result<Self> {
        command.stderr(Stdio::piped());
        let (mut process, output) = Process::start(command)?;
        let (sender, answers) = mpsc::channel(MOST_UNASKED);
        tokio::spawn(read_answers(output, sender));
        let last_words = process.errors().map(|errors| tokio::spawn(read_last_words(errors)));
        Ok(Self {
            process,
            answers,
            pending: Some((Question::Start, Instant::now())),
            is_gone: false,
            last_words,
        })
    }

    pub(super) async fn ask(&mut self, question: Question) -> Instant {
        let asked = Instant::now();
        self.pending = Some((question, asked));
        self.process.tell(&format!("{question}\n")).await;
        asked
    }

    /// The answer to the pending question, and a time by which it had been given.
    ///
    /// Safe to cancel.
    pub(super) async fn answer(&mut self) -> (Instant, Answer) {
        loop {
            // The reader has the last word, unless it has found no room for it.
            let (at, answer) = self.answers.recv().await.unwrap_or((Instant::now(), Answer::Flood));
            let is_end = matches!(answer, Answer::Gone | Answer::Flood);
            let fits =
                |(question, asked): (Question, Instant)| asked <= at && answer.fits(question);
            if is_end || self.pending.is_some_and(fits) {
                (self.pending, self.is_gone) = (None, is_end);
                return (at, answer);
            }
        }
    }

    /// Kills it, and returns how it ended if that was not by this, and the end of its standard error.
    pub(super) async fn post_mortem(&mut self) -> String {
        let status = self.process.kill().await.ok().filter(|status| status.code().is_some());
        let mut text = status.map(|status| format!(" ({status})")).unwrap_or_default();
        // A process that has left its group may keep the pipe open.
        if let Some(reader) = self.last_words.take()
            && let Ok(Ok(bytes)) = timeout(Duration::from_secs(1), reader).await
        {
            let words = String::from_utf8_lossy(&bytes);
            let lines: Vec<_> =
                words.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
            if !lines.is_empty() {
                text += &format!(
                    "; its standard error ends: {}",
                    lines[lines.len().saturating_sub(8)..].join(" | ")
                );
            }
        }
        text
    }
}

async fn read_answers(output: ChildStdout, answers: mpsc::Sender<(Instant, Answer)>) {
    let (mut output, mut line) = (BufReader::new(output).take(MOST_PASSED_OVER), Vec::new());
    while output.read_until(b'\n', &mut line).await.unwrap_or(0) > 0 {
        if let Some(answer) = Answer::parse(&String::from_utf8_lossy(&line)) {
            output.set_limit(MOST_PASSED_OVER);
            if answers.try_send((Instant::now(), answer)).is_err() {
                return;
            }
        }
        line.clear();
    }
    let _ = answers
        .try_send((Instant::now(), if output.limit() == 0 { Answer::Flood } else { Answer::Gone }));
}

async fn read_last_words(mut errors: ChildStderr) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(4 * LAST_WORDS_BYTES);
    while errors.read_buf(&mut bytes).await.unwrap_or(0) > 0 {
        bytes.drain(..bytes.len().saturating_sub(LAST_WORDS_BYTES));
    }
    bytes
}

impl Answer {
    /// `None` for any other line, such as one of a log.
    fn parse(line: &str) -> Option<Self> {
        let (word, rest) = line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
        let rest = rest.trim();
        Some(match (word.to_ascii_lowercase().as_str(), rest) {
            ("ready", "") => Self::Ready,
            // A token that is no number, such as an owner's id, fences nothing.
            ("acquired", token) if !token.contains(' ') => Self::Acquired(token.parse().ok()),
            ("busy", "") => Self::Busy,
            ("held", "") => Self::Held(None),
            ("held", left) => {
                let left = Duration::try_from_secs_f64(left.parse::<f64>().ok()?.max(0.0));
                Self::Held(Some(left.unwrap_or(Duration::MAX).min(LONGEST_PROMISE)))
            }
            ("lost", "") => Self::Lost,
            ("released", "") => Self::Released,
            ("error", text) => Self::Error(text.chars().take(ERROR_CHARS).collect()),
            _ => return None,
        })
    }

    fn fits(&self, question: Question) -> bool {
        matches!(
            (question, self),
            (_, Self::Error(_))
                | (Question::Start, Self::Ready)
                | (Question::Acquire, Self::Acquired(_) | Self::Busy)
                | (Question::Check, Self::Held(_) | Self::Lost)
                | (Question::Release, Self::Released)
        )
    }
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Start => "ready",
            Self::Acquire => "acquire",
            Self::Check => "check",
            Self::Release => "release",
        })
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ready => f.write_str("says ready"),
            Self::Acquired(None) => f.write_str("says acquired"),
            Self::Acquired(Some(token)) => write!(f, "says acquired {token}"),
            Self::Busy => f.write_str("says busy"),
            Self::Held(None) => f.write_str("says held"),
            Self::Held(Some(left)) => write!(f, "says held {:.3}", left.as_secs_f64()),
            Self::Lost => f.write_str("says lost"),
            Self::Released => f.write_str("says released"),
            Self::Error(text) => write!(f, "says error {}", text.escape_debug()),
            Self::Gone => f.write_str("exits"),
            Self::Flood => f.write_str("floods its standard output"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_answers_as_programs_print_them_and_passes_logs_over() {
        assert_eq!(Answer::parse("ACQUIRED 42\r\n"), Some(Answer::Acquired(Some(42))));
        assert_eq!(Answer::parse("acquired 5f0c-9e77\n"), Some(Answer::Acquired(None)));
        assert_eq!(
            Answer::parse(" held\t9.5"),
            Some(Answer::Held(Some(Duration::from_millis(9500))))
        );
        assert_eq!(Answer::parse("held -0.01"), Some(Answer::Held(Some(Duration::ZERO))));
        assert_eq!(Answer::parse("held inf"), Some(Answer::Held(Some(LONGEST_PROMISE))));
        for log in ["", "acquired the lock", "held by worker 3", "lost connection", "errors: 0"] {
            assert_eq!(Answer::parse(log), None, "{log:?}");
        }
    }
}
