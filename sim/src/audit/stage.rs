//! The three workers of one trial, and all that they are asked and answer.

use std::process::Command;
use std::time::{Duration, Instant};

use leasehold_model::timeline::{LaneKind, Step, Timeline};
use tokio::time::timeout;

use super::claims::Claim;
use super::trial::Trial;
use super::worker::{Answer, Question, Worker};
use super::{Audit, Error, Plan, faketime};
use crate::harness::Proxy;

pub(super) const NAMES: [&str; 3] = ["A", "B", "C"];
pub(super) const A: usize = 0;
pub(super) const B: usize = 1;
pub(super) const C: usize = 2;

pub(super) struct Stage<'a> {
    pub(super) plan: &'a Plan,
    pub(super) trial: Trial,
    /// Multiplies the time that the lock is given to come free.
    pub(super) slack: u32,
    pub(super) workers: Vec<Worker>,
    pub(super) proxies: Vec<Proxy>,
    pub(super) claims: Vec<Claim>,
    /// Each with whether its worker begins or ceases to believe that it holds.
    steps: Vec<(Step, Option<bool>)>,
    began: Instant,
    /// When the trial proper began, if it has.
    opened: Option<Duration>,
}

impl<'a> Stage<'a> {
    /// Starts the workers, and has each use the lock once, so that no trial is about opening a connection.
    pub(super) async fn start(audit: &Audit<'a>, trial: Trial, slack: u32) -> Result<Self, Error> {
        let (plan, (workers, proxies, claims, steps)) = (audit.plan, Default::default());
        let mut stage = Self {
            plan,
            trial,
            slack,
            workers,
            proxies,
            claims,
            steps,
            began: Instant::now(),
            opened: None,
        };
        let name = format!("leasehold-audit-{:012x}", fastrand::u64(..1 << 48));
        let skewed = match trial {
            Trial::Skew { holder_is_behind } => {
                Some(if holder_is_behind { (A, "-3600") } else { (B, "+3600") })
            }
            _ => None,
        };
        for worker in [A, B, C] {
            let proxy = Proxy::start(&audit.servers).await?;
            let addresses: Vec<_> = proxy.addresses.iter().map(ToString::to_string).collect();
            let mut command = Command::new(&plan.command[0]);
            command.args(&plan.command[1..]).env("LOCK_SERVERS", addresses.join(","));
            command.env("LOCK_NAME", &name).env("LOCK_LEASE", plan.lease.as_secs_f64().to_string());
            if let Some(((_, offset), library)) =
                skewed.filter(|it| it.0 == worker).zip(audit.faketime.as_ref())
            {
                faketime::skew(&mut command, library, offset);
            }
            stage.workers.push(Worker::start(command)?);
            stage.proxies.push(proxy);
        }
        for worker in [A, B, C] {
            let answer = stage.hear(worker, plan.patience).await;
            stage.expect(worker, Question::Start, answer, |it| *it == Answer::Ready).await?;
        }
        if skewed.is_some_and(|(worker, _)| {
            !stage.workers[worker].process.id().is_some_and(faketime::is_loaded)
        }) {
            return Err(Error::Worker("it does not load libfaketime".into()));
        }
        for worker in [C, B, A] {
            stage.take(worker).await?;
            stage.give_back(worker).await?;
        }
        Ok(stage)
    }

    pub(super) fn open(&mut self) {
        self.opened = self.opened.or(Some(self.now()));
    }

    /// Has a worker take a lock that nobody holds.
    pub(super) async fn take(&mut self, worker: usize) -> Result<(), Error> {
        let answer = self.acquire(worker, self.plan.patience).await;
        self.expect(worker, Question::Acquire, answer, |it| matches!(it, Answer::Acquired(_))).await
    }

    /// A lease may have run out on a slow machine, and a release may then say so.
    pub(super) async fn give_back(&mut self, worker: usize) -> Result<(), Error> {
        let is_late = |stage: &Self| {
            stage.claims.last().is_some_and(|it| stage.now() > it.asked + stage.plan.lease / 2)
        };
        let answer = self.call(worker, Question::Release, self.plan.patience).await;
        let is_late = is_late(self);
        let is_right =
            |it: &Answer| *it == Answer::Released || (is_late && matches!(it, Answer::Error(_)));
        self.expect(worker, Question::Release, answer, is_right).await
    }

    pub(super) async fn expect(
        &mut self,
        worker: usize,
        question: Question,
        answer: Option<Answer>,
        is_right: impl FnOnce(&Answer) -> bool,
    ) -> Result<(), Error> {
        let patience = self.plan.patience;
        let what = match (question, answer) {
            (_, Some(answer)) if is_right(&answer) => return Ok(()),
            (Question::Start, None) => format!(
                "it has not said `ready` after {patience:?}; check that it flushes its output"
            ),
            (Question::Start, Some(answer)) => format!("before it is ready, it {answer}"),
            (_, None) => format!(
                "it has not answered `{question}` after {patience:?}; check that it flushes its output"
            ),
            (_, Some(Answer::Busy)) => {
                format!("after {patience:?} it still says busy of a lock that nobody holds")
            }
            (_, Some(answer)) => format!("asked to {question}, it {answer}"),
        };
        Err(Error::Worker(what + &self.workers[worker].post_mortem().await))
    }

    /// Asks a worker again and again until it has the lock, and returns its last answer.
    pub(super) async fn acquire(&mut self, worker: usize, within: Duration) -> Option<Answer> {
        let (until, pause) = (Instant::now() + within, self.plan.lease / 20);
        loop {
            let left = until.saturating_duration_since(Instant::now());
            // The last question gets its answer too, unless the worker waits.
            let answer = self.call(worker, Question::Acquire, left.max(pause * 2)).await;
            let retries_errors = self.trial == Trial::Restart && self.opened.is_some();
            match answer {
                Some(Answer::Busy) if left > pause => {}
                Some(Answer::Error(_)) if left > pause && retries_errors => {}
                answer => return answer,
            }
            tokio::time::sleep(pause).await;
        }
    }

    /// Asks, unless the worker is busy with another question, and waits so long for an answer.
    pub(super) async fn call(
        &mut self,
        worker: usize,
        question: Question,
        within: Duration,
    ) -> Option<Answer> {
        self.ask(worker, question).await;
        self.hear(worker, within).await
    }

    pub(super) async fn ask(&mut self, worker: usize, question: Question) {
        if self.workers[worker].pending.is_none() && !self.workers[worker].is_gone {
            let is_release = question == Question::Release;
            is_release.then(|| self.let_go(worker));
            let asked = self.workers[worker].ask(question).await - self.began;
            self.steps.push((
                Step::new(asked, worker, format!("is asked to {question}")),
                is_release.then_some(false),
            ));
        }
    }

    /// The answer to a worker's pending question, if it comes in time.
    ///
    /// Safe to cancel.
    pub(super) async fn hear(&mut self, worker: usize, within: Duration) -> Option<Answer> {
        let (_, asked) = self.workers[worker].pending?;
        let (at, answer) = timeout(within, self.workers[worker].answer()).await.ok()?;
        let (asked, at) = (asked - self.began, at - self.began);
        let believes = match &answer {
            Answer::Acquired(token) => {
                self.claims.push(Claim {
                    worker,
                    token: *token,
                    asked,
                    granted: at,
                    held_until: None,
                    let_go: None,
                });
                Some(true)
            }
            Answer::Held(left) => {
                let claim = self.claim(worker)?;
                claim.held_until = claim.held_until.max(Some(asked + left.unwrap_or_default()));
                None
            }
            Answer::Lost | Answer::Gone => Some(false),
            _ => None,
        };
        self.steps.push((Step::new(at, worker, answer.to_string()), believes));
        Some(answer)
    }

    /// The claim that a worker has been granted and has not let go of.
    pub(super) fn claim(&mut self, worker: usize) -> Option<&mut Claim> {
        self.claims.iter_mut().rfind(|claim| claim.worker == worker && claim.let_go.is_none())
    }

    fn let_go(&mut self, worker: usize) {
        let now = self.now();
        self.claim(worker).into_iter().for_each(|claim| claim.let_go = Some(now));
    }

    pub(super) async fn kill(&mut self, worker: usize, text: &str) {
        self.let_go(worker);
        self.steps.push((Step::new(self.now(), worker, text).fault(), Some(false)));
        let worker = &mut self.workers[worker];
        let _ = worker.process.kill().await;
        (worker.pending, worker.is_gone) = (None, true);
    }

    pub(super) fn now(&self) -> Duration {
        self.began.elapsed()
    }

    pub(super) fn note(&mut self, step: Step) {
        self.steps.push((step, None));
    }

    /// A question that is answered at once is one step, and one that is repeated is left out.
    pub(super) fn timeline(&self) -> Timeline {
        let from = self.opened.unwrap_or_default();
        let mut timeline = Timeline::new(self.trial.to_string());
        NAMES.into_iter().for_each(|name| _ = timeline.lane(name, LaneKind::Client));
        let mut steps: Vec<_> =
            self.steps.iter().filter(|(step, _)| step.at >= from).cloned().collect();
        steps.sort_by_key(|(step, _)| step.at);
        steps.dedup_by(|(answer, believes), (question, before)| {
            let is_pair = answer.lane == question.lane
                && question.text.starts_with("is asked")
                && !question.text.contains(';')
                && answer.text.starts_with("says");
            is_pair
                .then(|| {
                    (question.text, *before) =
                        (format!("{}; {}", question.text, answer.text), believes.or(*before))
                })
                .is_some()
        });
        steps.dedup_by(|(later, _), (earlier, _)| {
            (later.lane, &later.text) == (earlier.lane, &earlier.text)
        });
        for (mut step, believes) in steps {
            let lane = step.lane.unwrap_or_default();
            step.at = Duration::from_millis((step.at - from).as_millis() as u64);
            timeline.push(step);
            match believes {
                Some(true) => drop(timeline.begin_lease(lane, "")),
                Some(false) => timeline.end_leases(lane),
                None => {}
            }
        }
        timeline
    }
}
