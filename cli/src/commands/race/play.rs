//! Plays a race on a real store, under a key prefix of its own.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use leasehold_model::races::{Case, Change, ChangeKind, OnlyIf, Played, Stage};
use serde::Serialize;

use super::emulated::Emulated;
use crate::exit::{Exit, Failure, Outcome};
use crate::output::{BAD, BOLD, Output, Safe, WARN};
use crate::platform::Interrupts;
use crate::runtime::block_on;

/// Real lengths of a tick to try in turn. All of a play's requests must fit in one.
const TICKS: [Duration; 4] = [
    Duration::from_millis(250),
    Duration::from_secs(1),
    Duration::from_secs(4),
    Duration::from_secs(16),
];
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);

/// What a store did with a race.
#[derive(Debug, Serialize)]
pub(super) struct Performance {
    #[serde(flatten)]
    played: Played,
    /// Which operations were the store's own.
    method: &'static str,
    prefix: String,
    tick_seconds: f64,
    reads: usize,
    writes: Vec<Logged>,
}

#[derive(Debug, Serialize)]
struct Logged {
    seconds: f64,
    request: String,
    applied: bool,
}

pub(super) fn run(case: &Case, url: &str, out: Output) -> Outcome<Performance> {
    block_on(async {
        let mut backend = in_time(Backend::open(url)).await?;
        let mut interrupts = Interrupts::catch()?;
        let mut performance = perform(case, &mut backend, &mut interrupts, TICKS[0]).await?;
        for tick in &TICKS[1..] {
            if performance.played == Played::TooSlow {
                out.note(format_args!(
                    "the store fell behind; trying again with ticks of {tick:?}"
                ));
                performance = perform(case, &mut backend, &mut interrupts, *tick).await?;
            }
        }
        Ok(performance)
    })
}

async fn perform(
    case: &Case,
    backend: &mut Backend,
    interrupts: &mut Interrupts,
    tick: Duration,
) -> Outcome<Performance> {
    let prefix = format!("race-{:016x}-", RandomState::new().hash_one(()));
    // Connects, so that the play's clock does not have to wait for that.
    in_time(backend.get(&prefix)).await?;
    let (began, written, writes) = (Instant::now(), BTreeSet::new(), Vec::new());
    let mut stage = Prefixed { backend, interrupts, prefix, began, written, reads: 0, writes };
    let played = case.play(&mut stage, tick).await;
    if let Err(failure) = stage.clean_up().await {
        let (cause, prefix) = (played.err().unwrap_or(failure).message, stage.prefix);
        return Err(Failure::system(format!("{cause}; keys that begin {prefix} may be left")));
    }
    let Prefixed { backend, prefix, reads, writes, .. } = stage;
    let (method, tick_seconds) = (backend.method(), tick.as_secs_f64());
    Ok(Performance { played: played?, method, prefix, tick_seconds, reads, writes })
}

async fn in_time<T>(request: impl Future<Output = Outcome<T>>) -> Outcome<T> {
    let late = |_| Failure::system(format!("the store gave no answer in {REQUEST_TIMEOUT:?}"));
    tokio::time::timeout(REQUEST_TIMEOUT, request).await.map_err(late)?
}

enum Backend {
    Emulated(Emulated),
    #[cfg(feature = "redis")]
    Native(super::native::Native),
}

impl Backend {
    async fn open(url: &str) -> Outcome<Self> {
        let store = leasehold::stores::open(url).await.map_err(Failure::usage)?;
        #[cfg(feature = "redis")]
        if let Some(native) = super::native::Native::connect(url).await? {
            return Ok(Self::Native(native));
        }
        Ok(Self::Emulated(Emulated::new(store)))
    }

    fn method(&self) -> &'static str {
        match self {
            Self::Emulated(_) => Emulated::METHOD,
            #[cfg(feature = "redis")]
            Self::Native(_) => super::native::Native::METHOD,
        }
    }

    async fn get(&mut self, key: &str) -> Outcome<Option<(String, String)>> {
        match self {
            Self::Emulated(store) => store.get(key).await.map_err(Failure::system),
            #[cfg(feature = "redis")]
            Self::Native(redis) => redis.get(key).await.map_err(Failure::system),
        }
    }

    async fn change(&mut self, change: &Change) -> Outcome<Option<String>> {
        match self {
            Self::Emulated(store) => store.change(change).await.map_err(Failure::system),
            #[cfg(feature = "redis")]
            Self::Native(redis) => redis.change(change).await.map_err(Failure::system),
        }
    }
}

/// Confines a play to its prefix, and notes what it does.
struct Prefixed<'a> {
    backend: &'a mut Backend,
    interrupts: &'a mut Interrupts,
    prefix: String,
    began: Instant,
    written: BTreeSet<String>,
    reads: usize,
    writes: Vec<Logged>,
}

impl Prefixed<'_> {
    /// A signal acts between requests, since a write that was dropped could land after the cleanup.
    async fn go_on(&mut self) -> Outcome<()> {
        tokio::select! {
            biased;
            exit = self.interrupts.next() => Err(Failure::interrupted(exit)),
            () = std::future::ready(()) => Ok(()),
        }
    }

    async fn clean_up(&mut self) -> Outcome<()> {
        for key in self.written.iter().cloned() {
            let delete =
                Change { key, kind: ChangeKind::Delete, only_if: OnlyIf::Always, ttl: None };
            in_time(self.backend.change(&delete)).await?;
        }
        Ok(())
    }
}

impl Stage for Prefixed<'_> {
    type Error = Failure;

    async fn get(&mut self, key: &str) -> Outcome<Option<(String, String)>> {
        self.go_on().await?;
        self.reads += 1;
        in_time(self.backend.get(&format!("{}{key}", self.prefix))).await
    }

    async fn change(&mut self, change: &Change) -> Outcome<Option<String>> {
        self.go_on().await?;
        let key = format!("{}{}", self.prefix, change.key);
        self.written.insert(key.clone());
        let seconds = self.began.elapsed().as_secs_f64();
        let version = in_time(self.backend.change(&Change { key, ..change.clone() })).await?;
        self.writes.push(Logged { seconds, request: describe(change), applied: version.is_some() });
        Ok(version)
    }

    async fn sleep(&mut self, length: Duration) {
        tokio::time::sleep(length).await;
    }
}

fn describe(Change { key, kind, only_if, ttl }: &Change) -> String {
    let action = match kind {
        ChangeKind::Set(body) => format!("SET {key} {body}"),
        ChangeKind::Delete => format!("DELETE {key}"),
        ChangeKind::Expire => format!("EXPIRE {key}"),
    };
    let ttl = ttl.map(|ttl| format!(" for {ttl:?}")).unwrap_or_default();
    match only_if {
        OnlyIf::Always => format!("{action}{ttl}"),
        OnlyIf::Absent => format!("{action}{ttl} if absent"),
        OnlyIf::Version(_) => format!("{action}{ttl} if unchanged"),
        OnlyIf::Body(body) => format!("{action}{ttl} if {body}"),
    }
}

impl Performance {
    pub(super) fn exit(&self) -> Exit {
        match self.played {
            Played::Observed(_) => Exit::DONE,
            Played::Diverged(_) => Exit::VIOLATED,
            Played::Unplayable(_) => Exit::USAGE,
            _ => Exit::SYSTEM,
        }
    }
}

impl fmt::Display for Performance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Played::Unplayable(why) = &self.played {
            return write!(f, "{WARN}This race cannot be played on a store:{WARN:#} {why}.");
        }
        let Self { prefix, tick_seconds, reads, .. } = self;
        writeln!(f, "{BOLD}On the store{BOLD:#}")?;
        let method = format!(
            "{} Faults and notifications are this program's. A tick lasted {tick_seconds}s. \
             The keys began {prefix} and have been removed. There were {reads} reads, and:",
            self.method
        );
        writeln!(f, "{}", textwrap::indent(&textwrap::fill(&method, 78), "  "))?;
        for Logged { seconds, request, applied } in &self.writes {
            let outcome = if *applied { "applied" } else { "refused" };
            writeln!(f, "  {seconds:7.3}s  {outcome}  {request}")?;
        }
        match &self.played {
            Played::Observed(harm) => write!(f, "{BAD}Observed:{BAD:#} {harm}"),
            Played::Diverged(how) => {
                write!(f, "{WARN}The store diverged from the model:{WARN:#} {}.", Safe(how))
            }
            _ => write!(f, "{WARN}The store was too slow to keep to the schedule.{WARN:#}"),
        }
    }
}
