//! Runs a range of seeds on several threads, with the same result however many there are.

use std::hash::BuildHasher;
use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Mutex;

use super::Workload;
use crate::world::lock;
use crate::{Coverage, Run, ScenarioError, Violation};

/// What came of a range of seeds.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// How many were run.
    pub seeds: u64,
    /// How many requests they sent to the store.
    pub requests: u64,
    /// How much virtual time they took, in whole leases.
    pub leases: u64,
    /// A hash of all their histories.
    pub digest: u64,
    /// How often each fault and rare path was reached.
    pub coverage: Coverage,
    /// In order of their seeds.
    pub failures: Vec<Failure>,
}

/// A seed that violates something.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Failure {
    /// The seed.
    pub seed: u64,
    /// The first violation of each property, the gravest property first.
    pub violations: Vec<Violation>,
}

impl Workload {
    /// Runs every seed, and calls `progress` after each. Fails if the settings cannot work together.
    pub fn sweep(
        &self,
        seeds: Range<u64>,
        threads: NonZeroUsize,
        progress: impl Fn() + Sync,
    ) -> Result<Summary, ScenarioError> {
        let (seeds, summary) = (Mutex::new(seeds), Mutex::new(Ok(Summary::default())));
        let next = || lock(&seeds).next();
        let work = || {
            while let Some(seed) = next() {
                let scenario = self.scenario(seed);
                let run = scenario.run().map(|run| Summary::of(seed, run, scenario.settings.lease));
                let mut summary = lock(&summary);
                match (&mut *summary, run) {
                    (Ok(summary), Ok(one)) => {
                        summary.add(one);
                        progress();
                    }
                    (Ok(_), Err(error)) => *summary = Err(error),
                    (Err(_), _) => return,
                }
            }
        };
        std::thread::scope(|scope| {
            (1..threads.get()).for_each(|_| drop(scope.spawn(work)));
            work();
        });
        let mut summary = lock(&summary).clone()?;
        summary.failures.sort_by_key(|failure| failure.seed);
        Ok(summary)
    }
}

impl Summary {
    fn of(seed: u64, run: Run, lease: std::time::Duration) -> Self {
        let failure = Failure { seed, violations: run.violations };
        Self {
            seeds: 1,
            requests: run.requests.total(),
            leases: run.duration.div_duration_f64(lease) as u64,
            digest: rustc_hash::FxBuildHasher.hash_one((seed, run.history.digest())),
            coverage: run.coverage,
            failures: Vec::from_iter((!failure.violations.is_empty()).then_some(failure)),
        }
    }

    /// Adds the summary of later seeds.
    pub fn add(&mut self, other: Self) {
        self.seeds += other.seeds;
        self.requests += other.requests;
        self.leases += other.leases;
        // A sum does not depend on the order in which the threads finish.
        self.digest = self.digest.wrapping_add(other.digest);
        self.coverage.add(&other.coverage);
        self.failures.extend(other.failures);
    }
}
