//! Reads a scenario. `docs/simulator.md` describes the language.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use super::phrases::Words;
use super::{Action, Key, Op, Scenario, Settings, Step, Value, Verb};
use crate::Character;
use crate::history::HEALER;

/// How long after the step before it a step with no time comes.
const DEFAULT_GAP: Duration = Duration::from_secs(1);
const MAX_STEPS: usize = 10_000;
const MAX_CLIENTS: usize = 1_000;
/// Longer than any lock's name. A client's name is repeated in each of its rows of a timeline.
const MAX_WORD_BYTES: usize = 1_000;

/// Why a scenario cannot be read or run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}{message}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
pub struct ScenarioError {
    pub(super) line: Option<usize>,
    pub(super) message: String,
}

struct Parser {
    scenario: Scenario,
    clients: Vec<Arc<str>>,
}

impl FromStr for Scenario {
    type Err = ScenarioError;

    fn from_str(text: &str) -> Result<Self, ScenarioError> {
        let (store, settings) = (Character::default(), Settings::default());
        let (latencies, steps) = Default::default();
        let scenario = Self { seed: 0, store, settings, latencies, steps };
        let mut parser = Parser { scenario, clients: Vec::new() };
        for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
            let mut sentences = line.split('#').next().unwrap_or_default().split(';');
            sentences
                .try_for_each(|sentence| {
                    parser.for_each_subject(sentence.trim().trim_end_matches('.'))
                })
                .map_err(|message| ScenarioError { line: Some(index + 1), message })?;
        }
        if parser.scenario.steps.is_empty() {
            let message = "there are no steps; write some, such as `A acquires; A pauses 40s`";
            return Err(ScenarioError { line: None, message: message.to_owned() });
        }
        parser.scenario.steps.sort_by_key(|step| step.at);
        Ok(parser.scenario)
    }
}

impl Parser {
    /// Reads a sentence, or if its subject is a range such as `W1..W20`, that sentence for each of them.
    fn for_each_subject(&mut self, sentence: &str) -> Result<(), String> {
        let mut start = sentence.split_whitespace().take_while(|word| Verb::named(word).is_none());
        let Some((word, (stem, numbers))) = start.find_map(|word| Some((word, range(word)?)))
        else {
            return self.sentence(sentence);
        };
        if numbers.is_empty() {
            return Err(format!("{word:?} has no clients; put the lower number first"));
        }
        let mut sentences = numbers.map(|it| sentence.replacen(word, &format!("{stem}{it}"), 1));
        sentences.try_for_each(|sentence| self.sentence(&sentence))
    }

    /// Either settings, or steps that share the first clause's subject.
    fn sentence(&mut self, sentence: &str) -> Result<(), String> {
        let first_step = self.scenario.steps.len();
        for clause in sentence.split(',') {
            let clause: Vec<&str> = clause.split_whitespace().collect();
            if clause.iter().any(|word| word.len() > MAX_WORD_BYTES) {
                return Err(format!("a word is too long; the most is {MAX_WORD_BYTES} bytes"));
            }
            let words = &mut Words(&clause);
            let has_subject = self.scenario.steps.len() > first_step;
            if has_subject && words.peek().and_then(Key::named).is_some() {
                self.options(words)?;
            }
            while !has_subject && self.setting(words)? {}
            if !words.0.is_empty() {
                self.step(words, has_subject)?;
            }
            if let Some(extra) = words.peek() {
                return Err(format!("did not expect {extra:?} here"));
            }
        }
        self.scenario.steps[first_step..].iter().try_for_each(|step| match &step.action {
            Action::Call(op) if matches!(op.verb, Verb::Renews | Verb::Resumes) => {
                let missing = || format!("`{}` needs the `id` of a detached lease", op.verb.word());
                op.word(Key::Id).map(drop).ok_or_else(missing)
            }
            _ => Ok(()),
        })
    }

    /// Reads one setting, if that is what comes next.
    fn setting(&mut self, words: &mut Words<'_>) -> Result<bool, String> {
        let Scenario { seed, store, settings, .. } = &mut self.scenario;
        let mut rest = Words(words.0);
        let Ok(word) = rest.next("") else { return Ok(false) };
        match word.to_ascii_lowercase().as_str() {
            "seed" => *seed = rest.number()?,
            "store" if Words(rest.0).fault()?.is_none() => *store = profile(&mut rest)?,
            "latency" => store.latency = rest.time()?,
            "poll" => store.poll = rest.time()?,
            "hints" => store.hints = true,
            "addressed-hints" => store.addressed_hints = true,
            "guarded-creates" => store.guarded_creates = true,
            "refuses-with-record" => store.refuses_with_record = true,
            "unsafe-deletes" => store.safe_deletes = false,
            "write-interval" => store.write_interval = rest.time()?,
            "page-size" => store.page_size = rest.number()?,
            "max-body" => store.max_body = rest.number()?,
            "max-lease" => store.max_lease = Some(rest.time()?),
            "min-replicas" => store.min_replicas = rest.number()?,
            "lease" => settings.lease = rest.time()?,
            "max-drift" => settings.max_drift = rest.percent()?,
            "max-skew" => settings.max_skew = Some(rest.time()?),
            "margin" => settings.margin = Some(rest.time()?),
            "request-timeout" => settings.request_timeout = rest.time()?,
            "cleanup-every" => settings.cleanup_every = Some(rest.time()?),
            _ => return Ok(false),
        }
        *words = rest;
        Ok(true)
    }

    fn step(&mut self, words: &mut Words<'_>, has_subject: bool) -> Result<(), String> {
        let previous = self.scenario.steps.last();
        let at = if words.eat("at") {
            words.time()?
        } else if words.eat("after") {
            previous.map_or(Duration::ZERO, |step| step.at) + words.time()?
        } else {
            previous.map_or(Duration::ZERO, |step| step.at + DEFAULT_GAP)
        };
        let who = match previous.filter(|_| has_subject) {
            Some(previous) => previous.who.clone(),
            None => self.subject(words)?,
        };
        if let Some(who) = who.as_ref().filter(|_| words.phrase("latency")) {
            self.scenario.latencies.insert(Arc::clone(who), words.time()?);
            return self.check_size();
        }
        let action = match words.fault()? {
            Some(fault) => Action::Fault(fault),
            None if who.is_none() => return Err("only a fault can befall everyone".to_owned()),
            None => Action::Call(op(words)?),
        };
        self.check_size()?;
        let is_call = matches!(action, Action::Call(_));
        self.scenario.steps.push(Step { at, who, action });
        if is_call { self.options(words) } else { Ok(()) }
    }

    fn check_size(&self) -> Result<(), String> {
        let is_full = self.scenario.steps.len() == MAX_STEPS || self.clients.len() > MAX_CLIENTS;
        let too_much = || format!("the most is {MAX_STEPS} steps and {MAX_CLIENTS} clients");
        if is_full { Err(too_much()) } else { Ok(()) }
    }

    fn subject(&mut self, words: &mut Words<'_>) -> Result<Option<Arc<str>>, String> {
        words.eat("the");
        let word = words.next("a client, such as A,")?;
        let name = word.split(['\'', '’']).next().unwrap_or(word);
        if ["everyone", "store"].iter().any(|all| all.eq_ignore_ascii_case(name)) {
            return Ok(None);
        }
        if !name.starts_with(char::is_alphabetic) || Verb::named(name).is_some() {
            return Err(format!(
                "expected a client such as A, or a time such as `at 5s`, not {word:?}"
            ));
        }
        if name.eq_ignore_ascii_case(HEALER) {
            return Err(format!(
                "{name:?} is the client that takes every lock at the end; use another name"
            ));
        }
        let known = self.clients.iter().find(|known| known.eq_ignore_ascii_case(name)).cloned();
        Ok(Some(known.unwrap_or_else(|| Arc::clone(self.clients.push_mut(name.into())))))
    }

    /// Adds the rest of the clause to the latest step.
    fn options(&mut self, words: &mut Words<'_>) -> Result<(), String> {
        while let Ok(word) = words.next("") {
            let Some(Step { action: Action::Call(op), .. }) = self.scenario.steps.last_mut() else {
                return Err(format!("a fault takes no {word:?}"));
            };
            let Some(key) = Key::named(word).filter(|key| op.verb.takes(*key)) else {
                let taken = Key::ALL.iter().filter(|key| op.verb.takes(**key));
                let taken: Vec<_> = taken.map(|key| key.word()).collect();
                let list = if taken.is_empty() { "nothing".to_owned() } else { taken.join(", ") };
                return Err(format!("`{}` takes no {word:?}; it takes {list}", op.verb.word()));
            };
            op.set(key, value(key, words)?);
        }
        Ok(())
    }
}

/// The stem and the numbers of `W1..W20`, or of `W1..20`.
fn range(word: &str) -> Option<(&str, RangeInclusive<u16>)> {
    let (first, last) = word.split_once("..")?;
    let stem = first.trim_end_matches(|it: char| it.is_ascii_digit());
    let (first, last) = (&first[stem.len()..], last.strip_prefix(stem).unwrap_or(last));
    Some((stem, first.parse().ok()?..=last.parse().ok()?))
}

fn profile(words: &mut Words<'_>) -> Result<Character, String> {
    match words.next("redis, s3, minio or gcs")?.to_ascii_lowercase().as_str() {
        "redis" => Ok(Character::REDIS),
        "s3" => Ok(Character::S3),
        "minio" => Ok(Character::MINIO),
        "gcs" => Ok(Character::GCS),
        other => Err(format!("expected redis, s3, minio or gcs, not {other:?}")),
    }
}

fn op(words: &mut Words<'_>) -> Result<Op, String> {
    let word = words.next("a verb, such as `acquires` or `pauses`,")?;
    let verb = Verb::named(word).ok_or_else(|| {
        let verbs: Vec<_> = Verb::ALL.iter().map(|verb| verb.word()).collect();
        format!(
            "{word:?} is neither a call ({}) nor a fault (crashes, pauses, suspends, clock drifts, \
             clock jumps, is cut off, has an outage, is throttled, is denied, has false conflicts, \
             next request, next write, rolls back, fails over losing, fails back, is misrouted)",
            verbs.join(", ")
        )
    })?;
    let mut op = Op::new(verb, []);
    if verb.most_names() > 0 {
        // The other options follow a comma, so that their words stay free as names of locks.
        let is_named = words.peek().is_some_and(|it| !Key::named(it).is_some_and(Key::is_drawn));
        op.names.push(if is_named { words.next("")? } else { "lock" }.into());
        while op.names.len() < verb.most_names() && words.eat("and") {
            op.names.push(words.next("another lock")?.into());
        }
    }
    Ok(op)
}

fn value(key: Key, words: &mut Words<'_>) -> Result<Value, String> {
    use Key::*;
    Ok(match key {
        For | Lease | Margin | Timeout | AtLeast | AtMost | RenewFor | MaxSkew | OlderThan
        | CancelAfter | Looping | Detaching | Within | NotWithin => Value::Time(words.time()?),
        Priority => Value::Number(words.number()?),
        Finding if words.eat("none") => Value::Word("none".into()),
        Attempts | Permits | Limit | CancelAt | UpTo | Finding | Requests => {
            Value::Number(words.number::<u16>()?.into())
        }
        Told if words.peek().is_some_and(|it| !it.contains(char::is_alphanumeric)) => {
            return Err("`told` needs a word to look for".to_owned());
        }
        Password | Then | Id | Once | Told => Value::Word(words.next("a word")?.into()),
        Part => {
            let part = ["floor", "history", "value"].into_iter().find(|part| words.eat(part));
            Value::Word(part.ok_or("expected floor, history or value after `part`")?.into())
        }
        Preempt | Shared | Together | Manual | Updating | Unfenced | Yielding | Dropping
        | NoWait | DryRun | Ephemeral | Any | Upgrading | Downgrading | Checkpointing | History
        | NoRetry | Failing | LongTag | Newer | Purge => Value::Flag,
    })
}
