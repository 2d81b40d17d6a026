//! The monthly bill of a workload, from the requests that the real client makes in the simulator.

use std::pin::pin;
use std::time::Duration;

use futures_util::future::{Either, select, try_join_all};
use leasehold::{Builder, Locker};
use leasehold_sim::history::Event;
use leasehold_sim::{Character, Sim, Simulation};
use serde::Serialize;

use crate::{Error, Price, Requests};

const MONTH: Duration = Duration::from_secs(30 * 24 * 3600);
const NAME: &str = "job";
/// On the default lease, a longer pause between rounds changes no count.
const QUIET: Duration = Duration::from_secs(30);
const MOST_TRYING: u32 = 10_000;
const MOST_WAITING: u32 = 100;
/// About how many times the clients may wake in one simulation, which keeps it to seconds.
const MOST_STEPS: f64 = 500_000.0;
/// The steps are only an estimate, so the simulation is also stopped at these.
const MILLION_OPERATIONS: u64 = 15;
const MEBIBYTES: u64 = 1024;
/// About the least time in which one waiter hands over to the next.
const HANDOVER: Duration = Duration::from_millis(100);
/// Latency and jitter are random, so a bill is the mean of up to this many rounds.
const ROUNDS: f64 = 10.0;

/// How a lock is used. In each round a new process takes it and holds it, and meanwhile other new
/// processes come for it, evenly spread.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// From the start of one round to that of the next.
    pub every: Duration,
    /// How long the first process holds the lock.
    pub hold: Duration,
    /// How many other processes come.
    pub contenders: u32,
    /// Each of them tries once. Otherwise each waits for the lock, and releases it at once.
    pub try_once: bool,
    /// The first process never lets go, as a leader does, and the others wait all the while.
    pub leader: bool,
    /// How many locks are used in this way.
    pub locks: u32,
    /// `None` for the library's default, here and below.
    pub lease: Option<Duration>,
    /// How often a claim is renewed.
    pub renew_every: Option<Duration>,
    /// How often a waiter reads.
    pub poll: Option<Duration>,
}

/// What a [`Usage`] costs on one store.
#[derive(Clone, Debug, Serialize)]
pub struct Bill {
    /// The mean of the rounds simulated, for one lock.
    pub reads_per_round: f64,
    /// The same.
    pub writes_per_round: f64,
    /// If this is longer than [`Usage::every`], the bill is for rounds that follow without a break.
    pub seconds_per_round: f64,
    /// For the requests of 30 days, for all the locks.
    pub dollars_per_month: f64,
}

impl Usage {
    /// Simulates this on a store like that of `price`. Call it outside any tokio runtime.
    pub fn bill(&self, price: &Price) -> Result<Bill, Error> {
        let rounds = self.rounds()?;
        let character = match price.scheme.as_str() {
            "gs" => Character::GCS,
            scheme if scheme.starts_with("redis") => Character::REDIS,
            _ => Character::S3,
        };
        let simulation = Simulation::new(0).store(character).time_limit(Duration::MAX);
        // A lock that is taken again at once is busy, and its clients also listen for knocks.
        let pause = (self.every - self.hold).min(self.lease.unwrap_or(QUIET));
        let play = async |sim: &Sim| {
            // The probe and the record are made once, and are no part of a month.
            self.process(sim)?.lock(NAME).acquire().await?.release().await?;
            if self.leader {
                return Ok((self.lead(sim, self.every * rounds).await?, self.every * rounds));
            }
            let (before, mut busy) = (requests(sim), Duration::ZERO);
            for _ in 0..rounds {
                sim.sleep(pause.max(character.write_interval)).await;
                let began = sim.now();
                self.round(sim).await?;
                busy += sim.now() - began;
            }
            Ok::<_, Error>((requests(sim) - before, busy))
        };
        let (played, price) = simulation.run(|sim| async move {
            let played = sim.within_budget(MILLION_OPERATIONS, MEBIBYTES, play(&sim)).await;
            (played, price.for_sizes(&record_sizes(&sim)))
        });
        let (requests, busy) = played.map_err(|why| {
            Error::Invalid(format!(
                "that is too much to simulate: {why}; use fewer contenders, or a lease and a poll \
                 nearer their defaults"
            ))
        })??;
        let per_round = |total: f64| total / f64::from(rounds);
        let period = self.every.max(busy / rounds);
        Ok(Bill {
            reads_per_round: per_round(requests.reads as f64),
            writes_per_round: per_round(requests.writes as f64),
            seconds_per_round: per_round(busy.as_secs_f64()),
            dollars_per_month: per_round(price.dollars(requests))
                * MONTH.div_duration_f64(period)
                * f64::from(self.locks),
        })
    }

    /// Refuses what makes no sense or would take too long to simulate.
    fn rounds(&self) -> Result<u32, Error> {
        let invalid = |why: String| Err(Error::Invalid(why));
        if self.every.is_zero() || self.hold > self.every {
            let Self { every, hold, .. } = self;
            return invalid(format!(
                "a lock cannot be taken every {every:?} and held for {hold:?}"
            ));
        }
        if self.contenders > if self.try_once { MOST_TRYING } else { MOST_WAITING } {
            return invalid(format!(
                "at most {MOST_WAITING} contenders that wait can be simulated, or {MOST_TRYING} that try"
            ));
        }
        let wakes = [
            Some(Duration::from_secs(1)),
            self.lease.map(|lease| lease / 3),
            self.renew_every,
            self.poll,
        ];
        let step =
            wakes.into_iter().flatten().min().unwrap_or_default().max(Duration::from_millis(1));
        let (contenders, held) = (f64::from(self.contenders), self.hold.div_duration_f64(step));
        let handover = HANDOVER.div_duration_f64(step).max(1.0);
        let steps = match self.try_once {
            true => held + contenders,
            false => (held + contenders * handover) * (contenders + 1.0),
        };
        if steps > MOST_STEPS {
            return invalid(format!(
                "that is too much to simulate: about {steps:.0} steps, where the most is \
                 {MOST_STEPS}; poll less often, or divide the hold and the time between rounds by \
                 one factor, which gives nearly the same bill"
            ));
        }
        Ok((MOST_STEPS / ROUNDS / steps).clamp(1.0, ROUNDS) as u32)
    }

    /// The requests of this much time under a leader, once the others have settled down to wait.
    async fn lead(&self, sim: &Sim, time: Duration) -> Result<Requests, Error> {
        let _leader = self.process(sim)?.lock(NAME).acquire().await?;
        let waiting = (0..self.contenders).map(|_| Ok(self.process(sim)?.lock(NAME).acquire()));
        let waiting = try_join_all(waiting.collect::<Result<Vec<_>, Error>>()?);
        let counting = async {
            sim.sleep(self.lease.unwrap_or(QUIET) * 2).await;
            let before = requests(sim);
            sim.sleep(time).await;
            requests(sim) - before
        };
        match select(pin!(counting), waiting).await {
            Either::Left((requests, _)) => Ok(requests),
            Either::Right((ended, counting)) => {
                ended?;
                Ok(counting.await)
            }
        }
    }

    async fn round(&self, sim: &Sim) -> Result<(), Error> {
        let guard = self.process(sim)?.lock(NAME).acquire().await?;
        let holding = async {
            sim.sleep(self.hold).await;
            Ok(guard.release().await?)
        };
        let contending = (1..=self.contenders).map(|number| async move {
            sim.sleep(self.hold * number / (self.contenders + 1)).await;
            let lock = self.process(sim)?.lock(NAME);
            let guard = match self.try_once {
                true => lock.try_acquire().await?,
                false => Some(lock.acquire().await?),
            };
            if let Some(guard) = guard {
                guard.release().await?;
            }
            Ok::<_, Error>(())
        });
        futures_util::future::try_join(holding, try_join_all(contending)).await.map(drop)
    }

    fn process(&self, sim: &Sim) -> Result<Locker, Error> {
        let builder = self.lease.into_iter().fold(Locker::builder(), Builder::lease);
        let builder = self.renew_every.into_iter().fold(builder, Builder::renew_every);
        Ok(sim.client("host").build(self.poll.into_iter().fold(builder, Builder::poll))?)
    }
}

fn record_sizes(sim: &Sim) -> Vec<usize> {
    let sizes = sim.history().entries.into_iter().filter_map(|entry| match entry.event {
        Event::Stored { key, body, .. } if key.starts_with("lock-") => Some(body?.len()),
        _ => None,
    });
    sizes.collect()
}

fn requests(sim: &Sim) -> Requests {
    let leasehold_sim::Requests { reads, writes, deletes, lists, .. } = sim.requests();
    Requests { reads, writes, deletes, lists }
}

impl Default for Usage {
    /// A lock taken every minute, held for a second, and wanted by nobody else.
    fn default() -> Self {
        Self {
            every: Duration::from_secs(60),
            hold: Duration::from_secs(1),
            contenders: 0,
            try_once: false,
            leader: false,
            locks: 1,
            lease: None,
            renew_every: None,
            poll: None,
        }
    }
}
