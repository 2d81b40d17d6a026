//! Tests any real lock, through worker processes that answer `acquire`, `check` and `release`.
//!
//! Each call is first run undisturbed, to count its requests. Then each fault strikes at each request, in a
//! short trial on a lock of its own. A finding is reported only if its trial shows it a second time.

mod claims;
mod faketime;
mod report;
mod script;
mod stage;
mod trial;
mod worker;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
pub use report::{Coverage, Finding, Report};
use script::Outcome;
use stage::Stage;
use trial::Counts;
pub use trial::{Fault, Trial};

use crate::harness::resolve;

/// How often a trial that has shown something is run again, before that is put down to chance.
const REPEATS: usize = 3;

/// What to test.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The worker's program and arguments.
    pub command: Vec<OsString>,
    /// Each `HOST:PORT` that the lock uses.
    pub servers: Vec<String>,
    /// What workers are told to use as their lease.
    pub lease: Duration,
    /// The faults to try.
    pub faults: Vec<Fault>,
    /// A shell command that restarts the server.
    pub restart_with: Option<String>,
    /// Only these trials, instead of all.
    pub replay: Option<Vec<Trial>>,
    /// How many trials run at once.
    pub jobs: usize,
    /// How long a worker that nothing disturbs may take to start, or to answer.
    pub patience: Duration,
    /// Timelines show the first bytes of the request at which a fault struck.
    pub shows_bytes: bool,
}

/// Why a lock could not be judged.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A server cannot be reached.
    #[error("cannot reach {0}: {1}")]
    Server(String, io::Error),
    /// The worker's program could not be started.
    #[error("cannot start the worker: {0}")]
    Start(#[from] io::Error),
    /// A worker hung, flooded, died or failed, with no fault to excuse it.
    #[error("the worker does not work undisturbed: {0}")]
    Worker(String),
    /// The plan's command failed.
    #[error("the command that restarts the server has failed ({0})")]
    Restart(io::Error),
}

/// One audit under way.
struct Audit<'a> {
    plan: &'a Plan,
    servers: Vec<SocketAddr>,
    /// The library that gives a process a wrong clock, if there is one.
    faketime: Option<OsString>,
}

/// Runs the audit. `progress` is given how many trials are done, and how many there are.
///
/// # Cancel safety
///
/// If it is cancelled, all workers are killed.
pub async fn run(plan: &Plan, progress: impl Fn(usize, usize)) -> Result<Report, Error> {
    let (began, mut servers) = (Instant::now(), Vec::new());
    for server in &plan.servers {
        servers.push(resolve(server).await.map_err(|error| Error::Server(server.clone(), error))?);
    }
    let audit = Audit { plan, servers, faketime: faketime::library().await };
    let (counts, calm) = audit.count().await?;
    let trials = match &plan.replay {
        // A lock that admits two at once would fail every trial.
        _ if calm.harm().is_some() => Vec::new(),
        Some(trials) => trials.iter().map(|trial| trial.within(counts)).collect(),
        None => Trial::all(&plan.faults, counts),
    };
    let mut outcomes = vec![(Trial::Calm, calm)];
    // A restart befalls every trial that is under way.
    let (alone, together): (Vec<_>, Vec<_>) = trials.iter().partition(|it| **it == Trial::Restart);
    let (mut played, mut failed) = (audit.play_all(together), Vec::new());
    while let Some((trial, outcome)) = played.next().await {
        match outcome {
            Ok(outcome) => outcomes.push((trial, outcome)),
            Err(_) if failed.len() < plan.jobs => failed.push(trial),
            Err(error) => return Err(error),
        }
        progress(outcomes.len() - 1, trials.len());
    }
    // The others may have been too much load for it.
    for trial in failed.into_iter().chain(alone) {
        outcomes.push((trial, audit.play(trial, 1).await?));
        progress(outcomes.len() - 1, trials.len());
    }
    outcomes.sort_by_key(|(trial, _)| *trial);
    let (findings, unconfirmed) = audit.confirm(&outcomes).await?;
    Ok(Report::new(plan, &outcomes, (findings, unconfirmed), began.elapsed()))
}

impl Audit<'_> {
    /// Runs the calls undisturbed.
    async fn count(&self) -> Result<(Counts, Outcome), Error> {
        let mut stage = Stage::start(self, Trial::Calm, 1).await?;
        let counts = stage.count().await?;
        Ok((counts, stage.finish().await?))
    }

    /// `slack` multiplies the time that a lock is given to come free.
    async fn play(&self, trial: Trial, slack: u32) -> Result<Outcome, Error> {
        if let Some(why) = self.lacks(trial) {
            return Ok(Outcome::NotTried(why.to_owned()));
        }
        match async { Stage::start(self, trial, slack).await?.play().await }.await {
            Err(Error::Worker(why)) if matches!(trial, Trial::Skew { .. } | Trial::Restart) => {
                Ok(Outcome::NotTried(format!("the worker failed in that trial: {why}")))
            }
            outcome => outcome,
        }
    }

    fn play_all(
        &self,
        trials: Vec<Trial>,
    ) -> impl stream::Stream<Item = (Trial, Result<Outcome, Error>)> + Unpin {
        let play = move |trial| async move { (trial, self.play(trial, 1).await) };
        stream::iter(trials).map(play).buffer_unordered(self.plan.jobs)
    }

    fn lacks(&self, trial: Trial) -> Option<&'static str> {
        match trial {
            Trial::Skew { .. } if self.faketime.is_none() => {
                Some("it needs libfaketime's `faketime` on PATH")
            }
            Trial::Restart if self.plan.restart_with.is_none() => Some("it needs --restart-with"),
            _ => None,
        }
    }

    /// Returns a finding for each kind of harm that each fault does again, and how many kinds did not recur.
    async fn confirm(&self, outcomes: &[(Trial, Outcome)]) -> Result<(Vec<Finding>, usize), Error> {
        let mut suspects = BTreeMap::<_, Vec<Trial>>::new();
        for (trial, outcome) in outcomes {
            outcome
                .harm()
                .into_iter()
                .for_each(|harm| suspects.entry((trial.fault(), harm)).or_default().push(*trial));
        }
        let repeat = async |((_, harm), trials): (&(_, _), &Vec<Trial>)| {
            for trial in trials.iter().cycle().take(REPEATS.max(trials.len())) {
                match self.play(*trial, 2).await {
                    Ok(Outcome::Harmed(again, timeline)) if again == *harm => {
                        return Ok(Some((*trial, again, timeline)));
                    }
                    Ok(_) | Err(Error::Worker(_)) => {}
                    Err(error) => return Err(error),
                }
            }
            Ok(None)
        };
        let (alone, together): (Vec<_>, Vec<_>) =
            suspects.iter().partition(|((fault, _), _)| *fault == Some(Fault::Restart));
        let mut repeated = Vec::new();
        for (group, jobs) in [(together, self.plan.jobs), (alone, 1)] {
            repeated.extend(
                stream::iter(group).map(&repeat).buffered(jobs).try_collect::<Vec<_>>().await?,
            );
        }
        let unconfirmed = repeated.iter().filter(|it| it.is_none()).count();
        Ok((
            Finding::all(repeated.into_iter().flatten().collect(), report::is_blind(outcomes)),
            unconfirmed,
        ))
    }
}
