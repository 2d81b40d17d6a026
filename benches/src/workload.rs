//! The workloads, and one round of one of them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use serde::{Serialize, Serializer};
use tokio::task::JoinSet;

use crate::meter::Meter;
use crate::subject::Client;
use crate::{Error, Requests, Site, Subject};

/// What the tasks of a benchmark do, over and over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    /// One task takes one name.
    Uncontended,
    /// 64 tasks of one client take a name each.
    ManyLocks,
    /// 16 separate clients take one name, and hold it for 1 ms.
    Contended,
    /// One task takes names that were never used.
    NewNames,
    /// The same, and their records are deleted.
    EphemeralNames,
    /// 16 tasks of one client take one name.
    Handover,
    /// 1,000 separate clients on one connection take one name, and hold it for 1 ms.
    Crowd,
}

impl Workload {
    /// In the order in which they run.
    pub const ALL: [Self; 7] = [
        Self::Uncontended,
        Self::ManyLocks,
        Self::Contended,
        Self::NewNames,
        Self::EphemeralNames,
        Self::Handover,
        Self::Crowd,
    ];

    /// Whether it runs without being named. A crowd takes minutes to drain on a store that is polled.
    pub fn is_usual(self) -> bool {
        self != Self::Crowd
    }

    pub(crate) fn makes_names(self) -> bool {
        matches!(self, Self::NewNames | Self::EphemeralNames)
    }

    pub(crate) fn shares_a_name(self) -> bool {
        matches!(self, Self::Contended | Self::Handover | Self::Crowd)
    }

    /// Its name on the command line, in tables and in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Uncontended => "uncontended",
            Self::ManyLocks => "many-locks",
            Self::Contended => "contended",
            Self::NewNames => "new-names",
            Self::EphemeralNames => "ephemeral-names",
            Self::Handover => "handover",
            Self::Crowd => "crowd",
        }
    }

    /// What it does, in a few words.
    pub fn summary(self) -> &'static str {
        match self {
            Self::Uncontended => "one task, one name",
            Self::ManyLocks => "64 tasks, a name each",
            Self::Contended => "16 separate clients on one name, holding for 1 ms",
            Self::NewNames => "one task, a new name each time",
            Self::EphemeralNames => "one task, a new name each time, whose record is then deleted",
            Self::Handover => "16 tasks of one client on one name",
            Self::Crowd => "1,000 separate clients on one name, holding for 1 ms",
        }
    }

    /// How many tasks run at once.
    pub fn tasks(self) -> usize {
        match self {
            Self::Uncontended | Self::NewNames | Self::EphemeralNames => 1,
            Self::ManyLocks => 64,
            Self::Contended | Self::Handover => 16,
            Self::Crowd => 1_000,
        }
    }

    /// Runs it for `time`, or until it has made `allowance` requests. Cycles that have begun are
    /// finished, so that the longest waits are counted too.
    pub async fn round(
        self,
        site: &Site,
        subject: Subject,
        time: Duration,
        allowance: u64,
    ) -> Result<Round, Error> {
        let tasks = self.prepare(site, subject).await?;
        let clients: Vec<Client> = tasks.iter().map(|task| task.client.clone()).collect();
        let (before, began) = (site.requests(), Instant::now());
        let end = End {
            at: began + time,
            meter: site.meter(),
            requests: before.total().saturating_add(allowance),
        };
        let mut running: JoinSet<_> = tasks.into_iter().map(|task| task.run(end.clone())).collect();
        let mut waits = Waits::new();
        while let Some(task) = running.join_next().await {
            waits.merge(&task??);
        }
        let elapsed = began.elapsed();
        for client in clients {
            client.close().await;
        }
        Ok(Round { elapsed, waits, requests: site.requests() - before })
    }

    /// Each task runs one cycle, which connects it and makes its record. A crowd comes unannounced.
    async fn prepare(self, site: &Site, subject: Subject) -> Result<Vec<Task>, Error> {
        let stem = format!("n{:08x}", rand::random::<u32>());
        let mut client = subject.connect(site, self).await?;
        let mut warming = JoinSet::new();
        for number in 0..self.tasks() {
            if matches!(self, Self::Contended | Self::Crowd) && number > 0 {
                client = subject.connect(site, self).await?;
            }
            let name = format!("{stem}-{number}");
            let mut task = Task { client: client.clone(), name, workload: self };
            warming.spawn(async move {
                if self != Self::Crowd {
                    task.client.cycle(&task.name, Duration::ZERO).await?;
                }
                Ok::<_, Error>(task)
            });
        }
        let mut tasks = warming.join_all().await.into_iter().collect::<Result<Vec<_>, _>>()?;
        if self.shares_a_name() {
            tasks.iter_mut().for_each(|task| task.name.clone_from(&stem));
            tasks[0].client.cycle(&stem, Duration::ZERO).await?;
        }
        Ok(tasks)
    }
}

impl Serialize for Workload {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// What one round measured.
#[derive(Clone, Debug)]
pub struct Round {
    /// Until the last task had finished.
    pub elapsed: Duration,
    /// One for each cycle.
    pub waits: Waits,
    /// Made in that time, and in closing the clients.
    pub requests: Requests,
}

impl Round {
    /// Cycles of taking and releasing a lock, a second.
    pub fn per_second(&self) -> f64 {
        self.waits.count() as f64 / self.elapsed.as_secs_f64()
    }
}

/// A histogram of the times from asking for a lock to having it, to within 1%.
#[derive(Clone, Debug)]
pub struct Waits(Histogram<u64>);

impl Waits {
    pub(crate) fn new() -> Self {
        const DAY_IN_NANOS: u64 = 86_400_000_000_000;
        Self(Histogram::new_with_max(DAY_IN_NANOS, 2).expect("these bounds are valid"))
    }

    fn record(&mut self, wait: Duration) {
        self.0.saturating_record(wait.as_nanos().try_into().unwrap_or(u64::MAX));
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.0 += &other.0;
    }

    /// How many there were.
    pub fn count(&self) -> u64 {
        self.0.len()
    }

    /// The wait that this share of all did not exceed, in milliseconds.
    pub fn quantile_ms(&self, share: f64) -> f64 {
        self.0.value_at_quantile(share) as f64 / 1e6
    }

    /// The share of waits in each of `bins` that divide `from_ms..to_ms` on a logarithmic scale.
    /// The outer two also take whatever lies beyond them.
    pub fn shares(&self, from_ms: f64, to_ms: f64, bins: usize) -> Vec<f64> {
        let mut shares = vec![0.0; bins];
        for value in self.0.iter_recorded() {
            let along = (value.value_iterated_to() as f64 / 1e6 / from_ms).log(to_ms / from_ms);
            let bin = ((along * bins as f64) as usize).min(bins - 1);
            shares[bin] += value.count_at_value() as f64 / self.count() as f64;
        }
        shares
    }
}

#[derive(Clone)]
struct End {
    at: Instant,
    meter: Arc<Meter>,
    requests: u64,
}

struct Task {
    client: Client,
    name: String,
    workload: Workload,
}

impl Task {
    async fn run(mut self, end: End) -> Result<Waits, Error> {
        let holds = matches!(self.workload, Workload::Contended | Workload::Crowd);
        let hold = Duration::from_millis(holds.into());
        let (mut waits, mut asked, stem) = (Waits::new(), Instant::now(), self.name.clone());
        loop {
            if self.workload.makes_names() {
                self.name = format!("{stem}-{}", waits.count());
            }
            waits.record(self.client.cycle(&self.name, hold).await? - asked);
            asked = Instant::now();
            if asked >= end.at || end.meter.reading().total() >= end.requests {
                return Ok(waits);
            }
            // A store that answers at once would otherwise let one task keep its thread.
            tokio::task::coop::consume_budget().await;
        }
    }
}
