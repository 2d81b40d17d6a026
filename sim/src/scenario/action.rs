//! What a step does, and the words for it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::phrases::{Phrase, Seconds};
use crate::Fault;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    Call(Op),
    Fault(Fault),
}

/// One use of the library.
#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Op {
    pub(crate) verb: Verb,
    pub(crate) names: Vec<Arc<str>>,
    pub(crate) options: Vec<(Key, Value)>,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) enum Value {
    Flag,
    Time(Duration),
    Number(i32),
    Word(Arc<str>),
}

/// Defines an enum whose variants each have a word.
macro_rules! words {
    ($name:ident { $($variant:ident = $word:literal,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub(crate) enum $name { $($variant,)* }

        impl $name {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant,)*];

            pub(crate) fn word(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }

            pub(super) fn named(word: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|it| it.word().eq_ignore_ascii_case(word))
            }
        }
    };
}

words!(Verb {
    Acquires = "acquires",
    Tries = "tries",
    Runs = "runs",
    Campaigns = "campaigns",
    Detaches = "detaches",
    Renews = "renews",
    Resumes = "resumes",
    Releases = "releases",
    Forces = "forces",
    Breaks = "breaks",
    Deletes = "deletes",
    Cleans = "cleans",
    Damages = "damages",
    Repairs = "repairs",
    Extends = "extends",
    Awaits = "awaits",
    Inspects = "inspects",
    Lists = "lists",
    Observes = "observes",
    Closes = "closes",
    Cancels = "cancels",
});

words!(Key {
    For = "for",
    Lease = "lease",
    Margin = "margin",
    Timeout = "timeout",
    Attempts = "attempts",
    Priority = "priority",
    Preempt = "preempt",
    Password = "password",
    Shared = "shared",
    Permits = "permits",
    Limit = "limit",
    AtLeast = "at-least",
    AtMost = "at-most",
    Manual = "manual",
    RenewFor = "renew-for",
    MaxSkew = "max-skew",
    Then = "then",
    Together = "together",
    Updating = "updating",
    Unfenced = "unfenced",
    Yielding = "yielding",
    Dropping = "dropping",
    Ephemeral = "ephemeral",
    Looping = "looping",
    Id = "id",
    NoWait = "no-wait",
    OlderThan = "older-than",
    DryRun = "dry-run",
    CancelAfter = "cancel-after",
    CancelAt = "cancel-at",
    Any = "any",
    UpTo = "up-to",
    Upgrading = "upgrading",
    Downgrading = "downgrading",
    Checkpointing = "checkpointing",
    History = "history",
    Once = "once",
    NoRetry = "no-retry",
    Failing = "failing",
    LongTag = "long-tag",
    Newer = "newer",
    Detaching = "detaching",
    Part = "part",
    Purge = "purge",
    Told = "told",
    Within = "within",
    NotWithin = "not-within",
    Finding = "finding",
    Requests = "requests",
});

impl Key {
    /// The options that say what is to come of a call, and change nothing.
    pub(crate) const EXPECTATIONS: [Self; 5] =
        [Self::Told, Self::Within, Self::NotWithin, Self::Finding, Self::Requests];

    /// Whether random calls may have it. The others are for written scenarios.
    pub(crate) fn is_drawn(self) -> bool {
        !matches!(self, Self::Detaching | Self::Part | Self::Purge)
            && !Self::EXPECTATIONS.contains(&self)
    }
}

impl Verb {
    /// Whether it leaves its caller with a guard.
    pub(crate) fn holds(self) -> bool {
        matches!(self, Self::Acquires | Self::Tries | Self::Runs | Self::Campaigns | Self::Resumes)
    }

    /// The most locks that it can name.
    pub(super) fn most_names(self) -> usize {
        match self {
            Self::Acquires | Self::Tries | Self::Runs => 64,
            Self::Cleans | Self::Lists | Self::Closes => 0,
            _ => 1,
        }
    }

    pub(super) fn takes(self, key: Key) -> bool {
        let claims = self.holds() || self == Self::Detaches;
        match key {
            Key::CancelAfter | Key::CancelAt => !matches!(self, Self::Closes | Self::Damages),
            Key::For => claims || matches!(self, Self::Renews | Self::Observes),
            Key::Timeout => claims || self == Self::Awaits,
            Key::Id => {
                matches!(self, Self::Detaches | Self::Renews | Self::Resumes | Self::Releases)
            }
            Key::NoWait => self == Self::Detaches,
            Key::Newer | Key::Part => self == Self::Damages,
            Key::Purge => self == Self::Deletes,
            Key::Finding => self.most_names() > 0,
            Key::Told | Key::Within | Key::NotWithin | Key::Requests => true,
            Key::OlderThan | Key::DryRun => matches!(self, Self::Cleans | Self::Deletes),
            Key::Then | Key::Together | Key::Detaching => self == Self::Acquires,
            Key::Any
            | Key::UpTo
            | Key::Upgrading
            | Key::Downgrading
            | Key::Once
            | Key::NoRetry
            | Key::Failing => {
                matches!(self, Self::Acquires | Self::Tries)
            }
            Key::Manual | Key::RenewFor | Key::Dropping => self.holds() && self != Self::Runs,
            Key::AtLeast
            | Key::AtMost
            | Key::Ephemeral
            | Key::Looping
            | Key::Updating
            | Key::Checkpointing
            | Key::Unfenced
            | Key::Yielding => self.holds(),
            _ => claims,
        }
    }
}

impl Op {
    pub(crate) fn new(verb: Verb, names: impl IntoIterator<Item = Arc<str>>) -> Self {
        Self { verb, names: names.into_iter().collect(), options: Vec::new() }
    }

    pub(crate) fn set(&mut self, key: Key, value: Value) {
        match self.options.iter_mut().find(|(other, _)| *other == key) {
            Some((_, old)) => *old = value,
            None => self.options.push((key, value)),
        }
    }

    pub(crate) fn with(mut self, key: Key, value: Value) -> Self {
        self.set(key, value);
        self
    }

    pub(crate) fn has(&self, key: Key) -> bool {
        self.get(key).is_some()
    }

    pub(crate) fn time(&self, key: Key) -> Option<Duration> {
        if let Value::Time(time) = self.get(key)? { Some(*time) } else { None }
    }

    pub(crate) fn number(&self, key: Key) -> Option<i32> {
        if let Value::Number(number) = self.get(key)? { Some(*number) } else { None }
    }

    pub(crate) fn word(&self, key: Key) -> Option<&Arc<str>> {
        if let Value::Word(word) = self.get(key)? { Some(word) } else { None }
    }

    fn get(&self, key: Key) -> Option<&Value> {
        self.options.iter().find(|(other, _)| *other == key).map(|(_, value)| value)
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Call(op) => op.fmt(f),
            Self::Fault(fault) => Phrase(*fault).fmt(f),
        }
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.verb.word())?;
        for (index, name) in self.names.iter().enumerate() {
            write!(f, "{}{name}", if index == 0 { " " } else { " and " })?;
        }
        for (key, value) in &self.options {
            write!(f, "{} {}", if *key == Key::For { "" } else { "," }, key.word())?;
            match value {
                Value::Flag => {}
                Value::Time(time) => write!(f, " {}", Seconds(*time))?,
                Value::Number(number) => write!(f, " {number}")?,
                Value::Word(word) => write!(f, " {word}")?,
            }
        }
        Ok(())
    }
}
