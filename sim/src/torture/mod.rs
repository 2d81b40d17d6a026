//! Real processes on a real store, killed, frozen and given wrong clocks, and judged like a simulation.
//!
//! [`run`] starts the processes with a command of the caller's, which must call [`work`].

mod log;
mod member;
mod nemesis;
mod page;
mod report;
mod set;
mod wire;
mod worker;

use std::io;
use std::pin::pin;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use leasehold::store::{Limits, Store};
use leasehold::stores::{OpenError, Prefixed};
use leasehold::{ErrorKind, Locker};

use self::log::Log;
use self::nemesis::Nemesis;
pub use self::report::{Fault, FaultKind, Period, Report, Violation};
pub use self::set::Updates;
use self::wire::LOCKS;
pub use self::worker::work;
use crate::Property;
use crate::harness::resolve;

const MAX_WORKERS: usize = 64;
const MAX_DURATION: Duration = Duration::from_secs(6 * 3600);
const MAX_LEASE: Duration = Duration::from_secs(600);

/// What to run.
#[derive(Clone)]
pub struct Plan {
    /// The store's URL.
    pub store: String,
    /// For how long; at most six hours, since the history is kept in memory.
    pub duration: Duration,
    /// How many processes run at a time: 2 to 64.
    pub workers: usize,
    /// Their lease. The default is as short as suits the store.
    pub lease: Option<Duration>,
    /// Fixes the random choices, though not the scheduler.
    pub seed: u64,
    /// A shell command that restarts the store or fails it over, to be run again and again.
    pub store_fault: Option<String>,
    /// Each `HOST:PORT` of the URL that workers are to reach through a proxy, for network faults.
    pub servers: Vec<String>,
}

/// Why a run could not be judged.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The plan cannot work.
    #[error("{0}")]
    Invalid(String),
    /// The store's URL is not valid.
    #[error(transparent)]
    Open(#[from] OpenError),
    /// A setting was refused, or the store failed outside the workers.
    #[error(transparent)]
    Lock(#[from] leasehold::Error),
    /// A process could not be started or signalled.
    #[error("cannot control the workers: {0}")]
    Process(#[from] io::Error),
    /// The plan's command failed, so the run would pass without the fault that it was to test.
    #[error("the command that disturbs the store has failed ({0})")]
    StoreFault(io::Error),
    /// One of the plan's servers cannot be reached.
    #[error("cannot reach {0}: {1}")]
    Server(String, io::Error),
    /// A worker crashed, or somebody else killed it.
    #[error("a worker ended that this run had not killed")]
    WorkerDied,
    /// An empty history would pass every check.
    #[error("no worker was granted a lock, so there is nothing to judge; run for longer")]
    NoGrants,
}

/// Tortures the store under a new key prefix, judges the history, and removes the keys.
///
/// `worker` makes the command of a process that calls [`work`]. `progress` is given the number of
/// grants and faults so far. When `interrupt` ends, so does the run, and what it has is judged.
///
/// # Cancel safety
///
/// If it is cancelled, the workers are killed but the keys stay. Use `interrupt` instead.
pub async fn run(
    plan: &Plan,
    worker: impl Fn() -> Command,
    progress: impl Fn(usize, usize),
    interrupt: impl Future<Output = ()>,
) -> Result<Report, Error> {
    plan.check()?;
    let mut servers = Vec::new();
    for server in &plan.servers {
        let address =
            resolve(server).await.map_err(|error| Error::Server(server.clone(), error))?;
        servers.push((server.clone(), address));
    }
    let prefix = format!("torture-{:012x}.", fastrand::u64(..1 << 48));
    let store = Prefixed::new(leasehold::stores::open(&plan.store).await?, &prefix);
    let lease = plan.lease.unwrap_or_else(|| default_lease(store.limits()));
    let max_lease = store.limits().max_lease;
    let longest = lease + max_lease.unwrap_or_default();
    let locker = Locker::builder().lease(lease).build(Arc::new(store.clone()))?;
    let mut interrupt = pin!(interrupt);

    let mut outcome = async {
        // A store that cannot be used fails here, once, and not in every worker.
        let mut interrupted = tokio::select! {
            taken = take_each(&locker, longest) => taken.map(|()| false)?,
            () = &mut interrupt => true,
        };
        let mut nemesis = Nemesis::new(plan, (&prefix, &servers), (lease, max_lease), &worker);
        let mut ran = Ok(());
        if !interrupted {
            tokio::select! {
                result = nemesis.run(&progress) => ran = result,
                () = &mut interrupt => interrupted = true,
            }
        }
        let (log, faults, disturbed) = nemesis.disband().await;
        let mut report = Report::new(plan, &store, lease, log, faults);
        if !interrupted && report.violations.is_empty() {
            ran.and(disturbed)?;
            tokio::select! {
                judged = judge_progress(&locker, longest, &mut report) => judged?,
                () = &mut interrupt => interrupted = true,
            }
        }
        Ok(Report { interrupted, ..report })
    }
    .await;

    locker.close().await;
    // Nothing can be removed from a store that has just stayed silent, and its error names the prefix.
    if !matches!(&outcome, Err(Error::Lock(error)) if error.kind() == ErrorKind::Unavailable) {
        let cleared = store.clear().await;
        if let Ok(report) = &mut outcome {
            report.left_behind = cleared.err().map(|error| error.to_string());
        }
    }
    outcome
}

/// Short, so that many leases run out, but with room in the record for a holder and two waiters.
fn default_lease(limits: Limits) -> Duration {
    let lease = Duration::from_secs(1).max(limits.poll * 4).max(limits.write_interval * 18);
    lease.min(limits.max_lease.unwrap_or(lease))
}

/// With every worker dead, each lock must come free. The bound is loose, so that load cannot pass it.
async fn judge_progress(
    locker: &Locker,
    lease: Duration,
    report: &mut Report,
) -> Result<(), Error> {
    match take_each(locker, lease).await {
        Ok(()) if report.grants == 0 => return Err(Error::NoGrants),
        Err(error) if matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::Damaged) => {
            let detail = format!("after the last worker was killed, {error}");
            let (property, at) = (Property::Progress, report.seconds);
            report.violations.push(Violation { property, at, detail });
        }
        taken => taken?,
    }
    Ok(())
}

async fn take_each(locker: &Locker, lease: Duration) -> Result<(), leasehold::Error> {
    let timeout = lease * 3 + Duration::from_secs(30);
    let take = async |name| locker.lock(name).timeout(timeout).acquire().await.map(drop);
    join_all(LOCKS.map(take)).await.into_iter().collect()
}

impl Plan {
    fn check(&self) -> Result<(), Error> {
        let fault = if !(2..=MAX_WORKERS).contains(&self.workers) {
            format!("a run takes 2 to {MAX_WORKERS} workers, not {}", self.workers)
        } else if self.duration.is_zero() || self.duration > MAX_DURATION {
            "a run's duration must be above zero and at most six hours".into()
        } else if self.lease > Some(MAX_LEASE) {
            "a run's lease must be at most ten minutes".into()
        } else if self.store.trim().to_ascii_lowercase().starts_with("memory:") {
            "processes cannot share a memory store".into()
        } else if let Some(server) = self.servers.iter().find(|it| !self.store.contains(*it)) {
            format!(
                "the store's URL must name the server {server} in just that way, so that it can be replaced"
            )
        } else {
            return Ok(());
        };
        Err(Error::Invalid(fault))
    }
}

impl std::fmt::Debug for Plan {
    /// Leaves out the URL, which may hold a password.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Plan").field("seed", &self.seed).finish_non_exhaustive()
    }
}

impl Report {
    fn new(
        plan: &Plan,
        store: &dyn Store,
        lease: Duration,
        mut log: Log,
        faults: Vec<Fault>,
    ) -> Self {
        let seconds = log.now().as_secs_f64();
        log.history.entries.sort_by_key(|entry| entry.at);
        let (unfenced, fenced) = set::Sets::totals(&log.sets);
        let mut waits: Vec<_> = log.waits.iter().map(|(_, wait)| *wait).collect();
        let server = store.server().map(|server| format!(" on {server}")).unwrap_or_default();
        Self {
            store: store.locate("*") + &server,
            seed: plan.seed,
            workers: plan.workers,
            lease_seconds: lease.as_secs_f64(),
            seconds,
            interrupted: false,
            grants: waits.len(),
            wait_p50_ms: report::percentile_ms(&mut waits, 50),
            wait_p99_ms: report::percentile_ms(&mut waits, 99),
            violations: log.history.check().into_iter().map(Violation::of).collect(),
            unfenced,
            fenced,
            faults,
            periods: Period::divide(seconds, &log.waits),
            errors: log.errors,
            left_behind: None,
        }
    }
}
