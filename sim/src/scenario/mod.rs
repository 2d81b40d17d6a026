//! A schedule of calls and faults, as a text that people can read and write.

mod action;
mod calls;
mod draw;
mod parse;
mod phrases;
mod play;
mod shrink;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use action::{Action, Key, Op, Value, Verb};
pub use parse::ScenarioError;
use phrases::{Percent, Seconds};
pub use play::Run;

use crate::{Character, Fault};

/// Who does what when, and what goes wrong. Parse one from text, such as a failure that
/// `leasehold sim` has saved; `Display` gives the text back.
///
/// ```
/// use leasehold_sim::Scenario;
///
/// let scenario: Scenario = "A acquires, pauses 40 s; B acquires; B's clock jumps".parse()?;
/// assert!(scenario.run()?.violations.is_empty());
/// # Ok::<(), leasehold_sim::ScenarioError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Scenario {
    /// Decides latencies, interleavings and ids.
    pub(crate) seed: u64,
    pub(crate) store: Character,
    pub(crate) settings: Settings,
    /// The longest round trips of the clients that are not at the store's usual distance.
    pub(crate) latencies: BTreeMap<Arc<str>, Duration>,
    /// In order of time.
    pub(crate) steps: Vec<Step>,
}

/// What every client's `Locker` is built with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Settings {
    pub(crate) lease: Duration,
    /// In parts per million.
    pub(crate) max_drift: u32,
    pub(crate) max_skew: Option<Duration>,
    pub(crate) margin: Option<Duration>,
    pub(crate) request_timeout: Duration,
    pub(crate) cleanup_every: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Step {
    pub(crate) at: Duration,
    /// `None` for everyone, whom only a fault can befall.
    pub(crate) who: Option<Arc<str>>,
    pub(crate) action: Action,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            lease: Duration::from_secs(30),
            max_drift: 10_000,
            max_skew: None,
            margin: None,
            request_timeout: Duration::from_secs(5),
            cleanup_every: None,
        }
    }
}

impl Scenario {
    /// How many calls and faults it has.
    pub fn steps(&self) -> usize {
        self.steps.len()
    }

    fn ops(&self) -> impl Iterator<Item = &Op> {
        self.steps.iter().filter_map(|step| match &step.action {
            Action::Call(op) => Some(op),
            Action::Fault(_) => None,
        })
    }

    /// Every lock that a call may take.
    fn locks(&self) -> Vec<Arc<str>> {
        let names = self.ops().flat_map(|op| op.names.iter().chain(op.word(Key::Then)));
        let mut names: Vec<_> = names.cloned().collect();
        names.sort();
        names.dedup();
        names
    }

    fn write_store(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (store, plain) = (self.store, Character::S3);
        write!(f, "store s3, latency {}, poll {}", Seconds(store.latency), Seconds(store.poll))?;
        let traits = [
            (store.hints, "hints"),
            (store.addressed_hints, "addressed-hints"),
            (store.guarded_creates, "guarded-creates"),
            (store.refuses_with_record, "refuses-with-record"),
            (!store.safe_deletes, "unsafe-deletes"),
        ];
        traits.iter().filter(|(has, _)| *has).try_for_each(|(_, word)| write!(f, ", {word}"))?;
        if !store.write_interval.is_zero() {
            write!(f, ", write-interval {}", Seconds(store.write_interval))?;
        }
        if store.page_size != plain.page_size {
            write!(f, ", page-size {}", store.page_size)?;
        }
        if store.max_body != plain.max_body {
            write!(f, ", max-body {}", store.max_body)?;
        }
        if let Some(max_lease) = store.max_lease {
            write!(f, ", max-lease {}", Seconds(max_lease))?;
        }
        if store.min_replicas > 0 {
            write!(f, ", min-replicas {}", store.min_replicas)?;
        }
        writeln!(f)
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let settings = self.settings;
        writeln!(f, "seed {}", self.seed)?;
        self.write_store(f)?;
        write!(f, "lease {}, max-drift {}", Seconds(settings.lease), Percent(settings.max_drift))?;
        for (word, time) in [
            ("max-skew", settings.max_skew),
            ("margin", settings.margin),
            ("request-timeout", Some(settings.request_timeout)),
            ("cleanup-every", settings.cleanup_every),
        ] {
            time.map_or(Ok(()), |time| write!(f, ", {word} {}", Seconds(time)))?;
        }
        for (who, latency) in &self.latencies {
            write!(f, "\n{who} has latency {}", Seconds(*latency))?;
        }
        writeln!(f, "\n")?;
        for Step { at, who, action } in &self.steps {
            let forgets = matches!(
                action,
                Action::Fault(Fault::Rollback(_) | Fault::Failover(_) | Fault::Failback)
            );
            let all = if forgets { "the store" } else { "everyone" };
            let (who, action) = (who.as_deref().unwrap_or(all), action.to_string());
            let owns = ["clock", "next"].iter().any(|noun| action.starts_with(noun));
            writeln!(f, "at {} {who}{} {action}", Seconds(*at), if owns { "'s" } else { "" })?;
        }
        Ok(())
    }
}

/// The first and the longest pause between a waiter's reads.
fn backoff(store: Character) -> (Duration, Duration) {
    ((store.poll / 8).max(Duration::from_millis(1)), store.poll)
}
