//! Plays a scenario's steps, and then a healed phase in which everything must come to an end.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::{Either, select};
use futures_util::stream::FuturesUnordered;
use leasehold::{Builder, Locker};
use leasehold_model::timeline::Timeline;

use super::calls::{Caller, RunState};
use super::{Action, Key, Op, Scenario, ScenarioError, Step, Value, Verb};
use crate::check::{self, Coverage};
use crate::history::{HEALER, History, Pace};
use crate::world::{World, lock};
use crate::{Fault, Property, Requests, Sim, Task, Violation};

/// Two are enough to race, and more would only drown the other requests.
const CLEANERS: usize = 2;

/// What came of a [`Scenario`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Run {
    /// The first violation of each property, the gravest property first.
    pub violations: Vec<Violation>,
    /// All that happened.
    #[doc(hidden)]
    pub history: History,
    /// What all clients asked of the store.
    pub requests: Requests,
    /// How much virtual time it took.
    pub duration: Duration,
    /// How often each fault and rare path was reached.
    #[doc(hidden)]
    pub coverage: Coverage,
    /// When the last step and fault were over.
    healed_at: Duration,
}

struct Player<'a> {
    scenario: &'a Scenario,
    sim: Sim,
    run_state: Arc<RunState>,
    lockers: BTreeMap<Arc<str>, Locker>,
    calls: Vec<Task<()>>,
}

impl Scenario {
    /// Plays it and judges its history. Fails if its settings cannot work together, or if it would
    /// take too much time or memory.
    pub fn run(&self) -> Result<Run, ScenarioError> {
        let sim = Sim(World::new(self.seed, self.store));
        let run_state = Arc::new(RunState::new(self.settings));
        let (lockers, calls) = Default::default();
        let player = Player {
            scenario: self,
            sim: sim.clone(),
            run_state: Arc::clone(&run_state),
            lockers,
            calls,
        };
        let mut history = None;
        let (operations, mebibytes) = self.budget();
        let played = catch_unwind(AssertUnwindSafe(|| {
            sim.0.block_on(Duration::MAX, async {
                let played = sim.within_budget(operations, mebibytes, player.play()).await;
                // Before the tasks that are stuck are dropped, and so look finished.
                history = Some(std::mem::take(&mut sim.0.state().history));
                played
            })
        }));
        let played = match played {
            Ok(Ok(played)) => Ok(played),
            Ok(Err(why)) => {
                let message = format!(
                    "the scenario is too long to run: {why}; shorten its times, or lengthen its \
                     lease and poll"
                );
                return Err(ScenarioError { line: None, message });
            }
            Err(panic) => Err(panic),
        };
        let mut history = history.unwrap_or_else(|| sim.history());
        (history.pace, history.store) = (Some(self.pace()), Some(self.store));
        history.cleaners = self.settings.cleanup_every.map_or(0, |_| CLEANERS);
        let (mut violations, mut coverage) = check::judge_and_count(&history);
        coverage.add(&lock(&run_state.coverage));
        match played {
            Ok(played) => played.map_err(|message| ScenarioError { line: None, message })?,
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
                violations = vec![Property::NoPanic.violated(sim.now(), text.to_owned())];
            }
        }
        let (requests, duration) = (sim.requests(), sim.now());
        Ok(Run { violations, history, requests, duration, coverage, healed_at: self.healed_at() })
    }

    /// Millions of operations, and MiB of history. Each client makes the records longer.
    fn budget(&self) -> (u64, u64) {
        let clients: BTreeSet<_> = self.steps.iter().filter_map(|step| step.who.as_ref()).collect();
        (10 + clients.len() as u64 / 5, 256 + 2 * clients.len() as u64)
    }

    fn pace(&self) -> Pace {
        Pace {
            latency: self.latencies.values().fold(self.store.latency, |most, it| most.max(*it)),
            hints: self.store.hints,
            poll: self.store.poll,
            write_interval: self.store.write_interval,
            request_timeout: self.settings.request_timeout,
        }
    }

    fn builder(&self) -> Builder {
        let (settings, (first_pause, longest_pause)) = (self.settings, super::backoff(self.store));
        let mut builder = Locker::builder()
            .lease(settings.lease)
            .backoff(first_pause, longest_pause)
            .max_drift(f64::from(settings.max_drift) / 1e6)
            .request_timeout(settings.request_timeout)
            .connect_timeout(settings.request_timeout * 2);
        if let Some(skew) = settings.max_skew {
            builder = builder.max_skew(skew);
        }
        if let Some(margin) = settings.margin {
            builder = builder.margin(margin);
        }
        builder
    }

    /// When the last step has been taken, and the last fault that has a length is over.
    fn healed_at(&self) -> Duration {
        let end = |step: &Step| match step.action {
            Action::Fault(fault) => step.at + fault.length().unwrap_or_default(),
            Action::Call(_) => step.at,
        };
        self.steps.iter().map(end).max().unwrap_or_default()
    }

    /// Once faults have stopped, some call ends within this time: after dead claims, a hold and the
    /// longest wait for a lost request.
    fn longest_turn(&self) -> Duration {
        let times = self.ops().flat_map(|op| &op.options).filter_map(|(_, value)| match value {
            Value::Time(time) => Some(*time),
            _ => None,
        });
        let delays = self.steps.iter().filter_map(|step| match step.action {
            Action::Fault(Fault::NextRequest(it) | Fault::NextWrite(it)) => it.delay(),
            _ => None,
        });
        times.chain(delays).chain(self.store.max_lease).fold(self.settings.lease, Duration::max) * 5
            + self.pace().recovery() * 8
    }
}

impl Player<'_> {
    async fn play(mut self) -> Result<(), String> {
        let (scenario, sim) = (self.scenario, self.sim.clone());
        for step in &scenario.steps {
            sim.sleep_until(step.at).await;
            match (&step.who, &step.action) {
                (Some(who), Action::Call(op)) => self.call(who, op.clone())?,
                (None, Action::Call(_)) => unreachable!("only faults befall everyone"),
                (who, Action::Fault(fault)) => self.inject(who.as_ref(), *fault),
            }
        }
        sim.sleep_until(scenario.healed_at()).await;
        self.heal().await?;
        lock(&self.run_state.refused).take().map_or(Ok(()), Err)
    }

    async fn heal(&mut self) -> Result<(), String> {
        let (scenario, healer, pace) = (self.scenario, HEALER.into(), self.scenario.pace());
        self.sim.0.state().forget_mishaps();
        for op in scenario.ops().filter(|op| op.verb == Verb::Damages) {
            self.call(&healer, Op::new(Verb::Repairs, op.names.clone()))?;
        }
        if scenario.ops().any(|op| op.verb.holds() && !op.has(Key::For)) {
            self.sim.sleep(scenario.settings.lease * 2).await;
        }
        self.run_state.end_open_holds();
        if self.finish_calls().await {
            // Long enough to tell a claim that is being withdrawn from one that never will be.
            self.sim.sleep(pace.recovery() + pace.slack() * 2).await;
            self.sim.0.state().note_idle_subscription();
            for name in scenario.locks() {
                if scenario.ops().any(|op| op.has(Key::History) || op.has(Key::Once)) {
                    self.call(&healer, Op::new(Verb::Inspects, [Arc::clone(&name)]))?;
                }
                let take = Op::new(Verb::Acquires, [name]);
                self.call(&healer, take.with(Key::For, Value::Time(Duration::ZERO)))?;
            }
            self.finish_calls().await;
        }
        Ok(())
    }

    /// Returns whether they all did.
    async fn finish_calls(&mut self) -> bool {
        let mut calls: FuturesUnordered<_> = self.calls.drain(..).collect();
        let turn = self.scenario.longest_turn();
        while !calls.is_empty() {
            if let Either::Right(_) = select(calls.next(), pin!(self.sim.sleep(turn))).await {
                return false;
            }
        }
        true
    }

    fn inject(&mut self, who: Option<&Arc<str>>, fault: Fault) {
        match who {
            Some(who) => self.sim.client(who).inject(fault),
            None => self.sim.inject(fault),
        }
        if matches!(fault, Fault::Crash(_)) {
            self.lockers.retain(|owner, _| who.is_some_and(|who| who != owner));
        }
    }

    fn call(&mut self, who: &Arc<str>, op: Op) -> Result<(), String> {
        let client = self.sim.client(who);
        self.scenario.latencies.get(who).into_iter().for_each(|it| client.set_latency(*it));
        let locker = match self.lockers.remove(who) {
            Some(locker) => locker,
            None => {
                let mut builder = self.scenario.builder();
                if let Some(every) = self.scenario.settings.cleanup_every
                    && client.machine < CLEANERS
                {
                    builder = builder.cleanup_every(every, Duration::ZERO);
                }
                client.build(builder).map_err(|error| error.to_string())?
            }
        };
        if op.verb != Verb::Closes {
            self.lockers.insert(Arc::clone(who), locker.clone());
        }
        let (sim, until) =
            (self.sim.clone(), self.sim.now() + op.time(Key::Looping).unwrap_or_default());
        let caller =
            Caller { client: client.clone(), locker, run_state: Arc::clone(&self.run_state), op };
        self.calls.push(client.spawn(async move {
            let mut began = None;
            // A call that takes no time has failed, and would fail again.
            while began.is_none_or(|began| began < sim.now() && sim.now() < until) {
                began = Some(sim.now());
                caller.run().await;
            }
        }));
        Ok(())
    }
}

impl Run {
    /// The run up to its gravest violation, or else until its faults are over and their consequences
    /// have played out. Polls are left out, and each lock's tokens are numbered from 1.
    pub fn timeline(&self, title: &str) -> Timeline {
        let healer = self.history.clients.iter().position(|name| name == HEALER);
        let mut healing = self.history.entries.iter().filter(|entry| entry.at > self.healed_at);
        let healing = healing.find(|entry| healer.is_some() && entry.client == healer);
        let end = healing.map_or(self.duration, |entry| entry.at - Duration::from_nanos(1));
        let violation = self.violations.first();
        super::draw::draw(&self.history, title, violation.map_or(end, |it| it.at), violation)
    }
}
