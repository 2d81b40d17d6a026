//! The words for faults and quantities, in both directions.

use std::fmt;
use std::time::Duration;

use crate::{Fault, Mishap};

/// The longest time that a scenario may name, apart from a clock's step.
const LONGEST: Duration = Duration::from_secs(24 * 3600);
const LONGEST_STEP: Duration = Duration::from_secs(50 * 365 * 24 * 3600);
/// Words that a fault's phrase may have or lack.
const FILLERS: [&str; 6] = ["is", "has", "an", "its", "for", "by"];

pub(super) struct Seconds(pub(super) Duration);
/// From parts per million.
pub(super) struct Percent(pub(super) u32);
pub(super) struct Phrase(pub(super) Fault);

/// The words of one clause that have yet to be read.
pub(super) struct Words<'a>(pub(super) &'a [&'a str]);

impl<'a> Words<'a> {
    pub(super) fn peek(&self) -> Option<&'a str> {
        self.0.first().copied()
    }

    pub(super) fn next(&mut self, expected: &str) -> Result<&'a str, String> {
        self.0.split_off_first().copied().ok_or_else(|| format!("expected {expected} at the end"))
    }

    pub(super) fn eat(&mut self, word: &str) -> bool {
        let found = self.peek().is_some_and(|next| next.eq_ignore_ascii_case(word));
        self.0 = &self.0[usize::from(found)..];
        found
    }

    pub(super) fn number<T: std::str::FromStr>(&mut self) -> Result<T, String> {
        let word = self.next("a whole number")?;
        word.parse().map_err(|_| format!("expected a whole number, not {word:?}"))
    }

    pub(super) fn time(&mut self) -> Result<Duration, String> {
        self.time_up_to(LONGEST)
    }

    /// `40s`, `40 s`, or bare seconds.
    fn time_up_to(&mut self, longest: Duration) -> Result<Duration, String> {
        let word = self.next("a time such as 40s")?.trim_end_matches(':');
        let parse = |text: String| humantime::parse_duration(&text.to_ascii_lowercase()).ok();
        let is_bare = word.parse::<f64>().is_ok();
        let unit = self.peek().filter(|unit| is_bare && unit.chars().all(char::is_alphabetic));
        let with_unit = unit.and_then(|unit| parse(format!("{word}{unit}")));
        self.0 = &self.0[usize::from(with_unit.is_some())..];
        match with_unit.or_else(|| parse(format!("{word}{}", if is_bare { "s" } else { "" }))) {
            Some(time) if time <= longest => Ok(time),
            Some(_) => Err(format!("{word} is too long; the most is {}", Seconds(longest))),
            None => Err(format!("expected a time such as 40s, not {word:?}")),
        }
    }

    /// In parts per million.
    pub(super) fn percent(&mut self) -> Result<u32, String> {
        let word = self.next("a percentage such as 1%")?;
        let number = if self.eat("%") { Some(word) } else { word.strip_suffix('%') };
        let percent = number.and_then(|number| number.parse::<f64>().ok());
        let percent = percent.filter(|percent| (0.0..=100.0).contains(percent));
        let ppm = percent.map(|percent| (percent * 1e4).round() as u32);
        ppm.ok_or_else(|| format!("expected a percentage from 0% to 100%, not {word:?}"))
    }

    /// Takes `phrase` and the fillers in and around it, or else nothing.
    pub(super) fn phrase(&mut self, phrase: &str) -> bool {
        let mut rest = Self(self.0);
        let found = phrase.split(' ').all(|word| {
            while FILLERS.iter().any(|filler| rest.eat(filler)) {}
            rest.eat(word)
        });
        if found {
            while FILLERS.iter().any(|filler| rest.eat(filler)) {}
            *self = rest;
        }
        found
    }

    /// `None` if the words do not begin like a fault.
    pub(super) fn fault(&mut self) -> Result<Option<Fault>, String> {
        type Lasting = fn(Duration) -> Fault;
        const LASTING: [(&str, Lasting); 11] = [
            ("pauses", Fault::Pause),
            ("suspends", Fault::Suspend),
            ("cut off", Fault::Partition),
            ("outage", Fault::Outage),
            ("down", Fault::Outage),
            ("throttled", Fault::Throttle),
            ("denied", Fault::Denial),
            ("false conflicts", Fault::FalseConflicts),
            ("misrouted", Fault::Misroute),
            ("rolls back", Fault::Rollback),
            ("fails over losing", Fault::Failover),
        ];
        let fault = if let Some((_, make)) = LASTING.iter().find(|(words, _)| self.phrase(words)) {
            make(self.time()?)
        } else if self.phrase("fails back") {
            Fault::Failback
        } else if self.phrase("crashes") {
            Fault::Crash(if self.0.is_empty() { Duration::ZERO } else { self.time()? })
        } else if self.phrase("drifts") || self.phrase("clock drifts") {
            Fault::Drift(self.percent()?)
        } else if self.phrase("clock jumps back") {
            Fault::ClockBack(self.step()?)
        } else if self.phrase("clock jumps forward") || self.phrase("clock jumps") {
            Fault::ClockForward(self.step()?)
        } else if self.phrase("next request") {
            Fault::NextRequest(self.mishap()?)
        } else if self.phrase("next write") {
            Fault::NextWrite(self.mishap()?)
        } else {
            return Ok(None);
        };
        Ok(Some(fault))
    }

    fn step(&mut self) -> Result<Duration, String> {
        if self.0.is_empty() {
            Ok(Duration::from_secs(3600))
        } else {
            self.time_up_to(LONGEST_STEP)
        }
    }

    fn mishap(&mut self) -> Result<Mishap, String> {
        if self.phrase("lost") {
            Ok(Mishap::Lost)
        } else if self.phrase("delayed") {
            self.time().map(Mishap::Delayed)
        } else if self.phrase("fails but lands after") {
            self.time().map(Mishap::Late)
        } else if self.phrase("loses reply") {
            Ok(Mishap::ReplyLost)
        } else if self.phrase("reply delayed") {
            self.time().map(Mishap::ReplyDelayed)
        } else {
            Err("expected `is lost`, `is delayed by 5s`, `fails but lands after 5s`, \
                 `loses its reply` or `has its reply delayed by 5s`"
                .to_owned())
        }
    }
}

impl fmt::Display for Phrase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (words, time) = match self.0 {
            Fault::Crash(time) => ("crashes for", time),
            Fault::Pause(time) => ("pauses for", time),
            Fault::Suspend(time) => ("suspends for", time),
            Fault::ClockForward(time) => ("clock jumps forward by", time),
            Fault::ClockBack(time) => ("clock jumps back by", time),
            Fault::Partition(time) => ("is cut off for", time),
            Fault::Outage(time) => ("has an outage for", time),
            Fault::Throttle(time) => ("is throttled for", time),
            Fault::Denial(time) => ("is denied for", time),
            Fault::FalseConflicts(time) => ("has false conflicts for", time),
            Fault::Misroute(time) => ("is misrouted for", time),
            Fault::Rollback(time) => ("rolls back by", time),
            Fault::Failover(time) => ("fails over losing", time),
            Fault::Failback => return f.write_str("fails back"),
            Fault::Drift(rate) => return write!(f, "clock drifts by {}", Percent(rate)),
            Fault::NextRequest(mishap) => return write!(f, "next request {}", fate(mishap)),
            Fault::NextWrite(mishap) => return write!(f, "next write {}", fate(mishap)),
        };
        write!(f, "{words} {}", Seconds(time))
    }
}

pub(super) fn fate(mishap: Mishap) -> String {
    match mishap {
        Mishap::Lost => "is lost".to_owned(),
        Mishap::Delayed(time) => format!("is delayed by {}", Seconds(time)),
        Mishap::Late(time) => format!("fails but lands after {}", Seconds(time)),
        Mishap::ReplyLost => "loses its reply".to_owned(),
        Mishap::ReplyDelayed(time) => format!("has its reply delayed by {}", Seconds(time)),
    }
}

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{}.{:09}", self.0.as_secs(), self.0.subsec_nanos());
        write!(f, "{}s", text.trim_end_matches('0').trim_end_matches('.'))
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", f64::from(self.0) / 1e4)
    }
}
