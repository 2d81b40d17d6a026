//! What happens in each kind of trial.
//!
//! The waits here decide only how much a trial gets to see. What it has seen is judged in `claims`.

use std::time::{Duration, Instant};

use leasehold_model::timeline::{Step, Timeline};
use tokio::time::{sleep, timeout};

use super::Error;
use super::claims::{Harm, judge};
use super::stage::{A, B, C, Stage};
use super::trial::{Counts, Fault, Phase, Trial};
use super::worker::{Answer, Question};
use crate::harness::{Trap, shell};

/// What a worker may need beyond its leases, on a slow machine or with a slow poll.
const EXTRA: Duration = Duration::from_secs(1);
/// How long a worker has to release and exit once its input has ended.
const EXIT_WITHIN: Duration = Duration::from_millis(500);

#[derive(Debug)]
pub(super) enum Outcome {
    Clean,
    Harmed(Harm, Timeline),
    NotTried(String),
}

impl Outcome {
    pub(super) fn harm(&self) -> Option<Harm> {
        if let Self::Harmed(harm, _) = self { Some(*harm) } else { None }
    }
}

impl Stage<'_> {
    pub(super) async fn play(mut self) -> Result<Outcome, Error> {
        self.open();
        match self.trial {
            Trial::Calm => drop(self.count().await?),
            Trial::Strike { fault, during, request } => {
                if !self.strike(fault, during, request).await? {
                    return Ok(Outcome::NotTried(
                        "the request that it was to strike did not come".into(),
                    ));
                }
                self.succeed().await;
                self.go_on(fault).await;
            }
            Trial::Takeover { requests } => self.take_over(requests).await?,
            Trial::Skew { .. } => {
                self.hold(A).await?;
                self.acquire(B, self.plan.lease / 2).await;
                self.check_all().await;
            }
            Trial::Restart => {
                self.hold(A).await?;
                self.note(Step::everyone(self.now(), "the server restarts").fault());
                let command = self.plan.restart_with.as_deref().unwrap_or_default();
                async { shell(command)?.await }.await.map_err(Error::Restart)?;
                self.succeed().await;
                self.check_all().await;
            }
        }
        self.finish().await
    }

    /// Counts the requests of each phase, and has B ask for a lock that is held.
    pub(super) async fn count(&mut self) -> Result<Counts, Error> {
        let mut counts = Counts::default();
        self.open();
        self.proxies[A].take_count();
        for (during, count) in Phase::ALL.into_iter().zip(&mut counts.phases) {
            self.go_through(during).await?;
            *count = self.proxies[A].take_count();
        }
        if counts.phases.iter().sum::<usize>() == 0 {
            return Err(Error::Worker(
                "it has sent nothing to the addresses in LOCK_SERVERS, so no fault could reach it"
                    .into(),
            ));
        }
        self.hold(A).await?;
        self.acquire(B, self.plan.lease / 4).await;
        self.check_all().await;
        if self.harm().is_none() && self.claim(B).is_none() {
            self.kill(A, "is killed").await;
            sleep(self.plan.lease * 5 / 4).await;
            self.proxies[B].take_count();
            self.acquire(B, self.plan.lease * 2 + EXTRA).await;
            counts.takeover = self.proxies[B].take_count() * usize::from(self.claim(B).is_some());
        }
        Ok(counts)
    }

    /// Has A do one phase undisturbed.
    async fn go_through(&mut self, phase: Phase) -> Result<(), Error> {
        match phase {
            Phase::Acquire => self.take(A).await,
            Phase::Check => self.confirm(A).await,
            Phase::Hold => {
                sleep(self.plan.lease * 7 / 10).await;
                Ok(())
            }
            Phase::Release => self.give_back(A).await,
        }
    }

    async fn hold(&mut self, worker: usize) -> Result<(), Error> {
        self.take(worker).await?;
        self.confirm(worker).await
    }

    /// On a slow machine, a lease may be over by the first `check`.
    async fn confirm(&mut self, worker: usize) -> Result<(), Error> {
        let answer = self.call(worker, Question::Check, self.plan.patience).await;
        let late_from =
            self.plan.lease / 2 + self.claim(worker).map_or(Duration::ZERO, |it| it.asked);
        let is_late = self.now() > late_from;
        let is_right =
            |it: &Answer| matches!(it, Answer::Held(_)) || (is_late && *it == Answer::Lost);
        self.expect(worker, Question::Check, answer, is_right).await
    }

    /// Brings A to the point, and returns whether the fault has struck there.
    async fn strike(
        &mut self,
        fault: Fault,
        during: Phase,
        request: Option<usize>,
    ) -> Result<bool, Error> {
        for phase in [Phase::Acquire, Phase::Check].into_iter().filter(|phase| *phase < during) {
            self.go_through(phase).await?;
        }
        let trap = match fault {
            Fault::DelayedReply => Trap::DelayReply,
            Fault::LostRequest => Trap::LoseRequest,
            Fault::LostReply => Trap::LoseReply,
            Fault::Partition => Trap::Partition,
            _ => Trap::DelayRequest,
        };
        let question = match during {
            Phase::Acquire => Some(Question::Acquire),
            Phase::Check => Some(Question::Check),
            Phase::Hold => None,
            Phase::Release => Some(Question::Release),
        };
        let mut text = fault.phrase().to_owned();
        if let Some(request) = request {
            let Some(place) = self.trap(A, (trap, request), question).await else {
                return Ok(false);
            };
            text += &place;
        }
        match fault {
            Fault::Kill => self.kill(A, &text).await,
            Fault::Pause => self.workers[A].process.freeze(),
            Fault::Partition => self.proxies[A].partition(),
            _ => {}
        }
        (fault != Fault::Kill).then(|| self.note(Step::new(self.now(), A, text).fault()));
        // The request was held only so that its sender could be struck before the reply.
        matches!(fault, Fault::Kill | Fault::Pause).then(|| self.proxies[A].heal());
        Ok(true)
    }

    /// Lays a trap and asks. If the trap springs, returns where, in words.
    async fn trap(
        &mut self,
        worker: usize,
        (trap, request): (Trap, usize),
        question: Option<Question>,
    ) -> Option<String> {
        self.proxies[worker].lay(trap, request.saturating_sub(1));
        let (sprung, plan) = (self.proxies[worker].sprung(), self.plan);
        let unsprung = async {
            match question {
                Some(question) => drop(self.call(worker, question, plan.lease * 2 + EXTRA).await),
                None => sleep(plan.lease).await,
            }
        };
        let bytes =
            tokio::select! { biased; bytes = sprung => bytes, () = unsprung => return None };
        let excerpt = plan.shows_bytes.then(|| format!(": {}", bytes.escape_ascii()));
        Some(format!(", at request {request}{}", excerpt.unwrap_or_default()))
    }

    /// Lets B take the lock if it can, with a lease that is known to be fresh.
    async fn succeed(&mut self) {
        self.acquire(B, self.plan.lease * 2 + EXTRA).await;
        let stale_from = self.now().saturating_sub(self.plan.lease / 8);
        if self.claim(B).is_some_and(|claim| claim.asked < stale_from) {
            self.check_all().await;
            self.call(B, Question::Release, self.plan.lease).await;
            self.acquire(B, self.plan.lease).await;
        }
        self.check(B).await;
    }

    /// Lets A go on. It is asked at once, as an application that wakes up would act at once.
    async fn go_on(&mut self, fault: Fault) {
        self.hear(A, Duration::ZERO).await;
        if self.claim(A).is_some() {
            self.ask(A, Question::Check).await;
        }
        if !matches!(fault, Fault::Kill | Fault::LostRequest | Fault::LostReply) {
            self.note(Step::new(self.now(), A, "goes on"));
        }
        self.workers[A].process.thaw();
        self.proxies[A].heal();
        self.hear(A, self.moment()).await;
        // What it sends in the background gives no answer to wait for.
        sleep(self.plan.lease / 50).await;
        for releases in [false, true] {
            if releases && self.claim(A).is_some() {
                self.call(A, Question::Release, self.moment()).await;
            }
            if self.claim(C).is_none() {
                self.call(C, Question::Acquire, self.moment()).await;
            }
            self.check_all().await;
        }
    }

    async fn take_over(&mut self, requests: [usize; 2]) -> Result<(), Error> {
        self.hold(A).await?;
        self.kill(A, "is killed").await;
        sleep(self.plan.lease * 5 / 4).await;
        for (worker, request) in [B, C].into_iter().zip(requests) {
            if let Some(place) =
                self.trap(worker, (Trap::DelayRequest, request), Some(Question::Acquire)).await
            {
                self.note(
                    Step::new(
                        self.now(),
                        worker,
                        Fault::DelayedRequest.phrase().to_owned() + &place,
                    )
                    .fault(),
                );
            }
        }
        for worker in [B, C] {
            self.note(Step::new(self.now(), worker, "goes on"));
            self.proxies[worker].heal();
            self.hear(worker, self.moment()).await;
            self.check_all().await;
        }
        Ok(())
    }

    async fn check(&mut self, worker: usize) {
        self.hear(worker, Duration::ZERO).await;
        if self.claim(worker).is_some() {
            self.call(worker, Question::Check, self.moment()).await;
        }
    }

    /// All grants are heard first, so that each question comes after them.
    async fn check_all(&mut self) {
        for worker in [A, B, C] {
            self.hear(worker, Duration::ZERO).await;
        }
        for worker in [C, B, A] {
            self.check(worker).await;
        }
    }

    /// Long enough for an answer that needs no waiting, and short beside a lease.
    fn moment(&self) -> Duration {
        self.plan.lease / 8
    }

    fn harm(&self) -> Option<Harm> {
        let struck = matches!(self.trial, Trial::Strike { .. }).then_some(A);
        judge(&self.claims, struck, self.plan.lease)
    }

    /// Sees the lock come free, unless there is harm already, and ends the workers.
    pub(super) async fn finish(mut self) -> Result<Outcome, Error> {
        let is_stuck = self.harm().is_none() && !self.comes_free().await?;
        let stuck = if self.workers[A].is_gone { Harm::Stuck } else { Harm::Orphan };
        let harm = self.harm().or(is_stuck.then_some(stuck));
        let outcome = harm.map_or(Outcome::Clean, |harm| Outcome::Harmed(harm, self.timeline()));
        self.workers.iter_mut().for_each(|worker| worker.process.close_input());
        for worker in &mut self.workers {
            let _ = timeout(EXIT_WITHIN, async {
                while !worker.is_gone {
                    worker.answer().await;
                }
            })
            .await;
            let _ = worker.process.kill().await;
        }
        Ok(outcome)
    }

    /// Has all let go, and returns whether C can then take the lock. A call of A's that never ends is no
    /// fault of the lock's, so it is killed.
    async fn comes_free(&mut self) -> Result<bool, Error> {
        let patience = (self.plan.lease + EXTRA) * 4 * self.slack;
        let (mut until, mut last) = (Instant::now() + patience, None);
        loop {
            let mut heard = None;
            for worker in [A, B, C] {
                heard = self.hear(worker, Duration::ZERO).await;
                if self.claim(worker).is_some() {
                    self.call(worker, Question::Release, self.moment()).await;
                }
            }
            let is_settled = self.workers[A].pending.is_none()
                && (self.workers[A].is_gone || self.claim(A).is_none());
            let answer = if is_settled {
                self.call(C, Question::Acquire, self.moment()).await
            } else {
                None
            };
            // C was heard last, and may have been waiting since the round before.
            let heard = heard.filter(|it| is_settled && matches!(it, Answer::Acquired(_)));
            last = heard
                .or(answer
                    .filter(|it| !matches!(it, Answer::Released | Answer::Held(_) | Answer::Lost)))
                .or(last);
            match &last {
                Some(Answer::Acquired(_)) => return Ok(true),
                _ if Instant::now() < until && !self.workers[C].is_gone => {
                    sleep(self.plan.lease / 20).await
                }
                _ if !is_settled => {
                    self.kill(A, "has not answered, and is killed").await;
                    until = Instant::now() + patience;
                }
                None | Some(Answer::Busy) if !self.workers[C].is_gone => return Ok(false),
                _ => {
                    let answer = last.or(Some(Answer::Gone));
                    return self
                        .expect(C, Question::Acquire, answer, |_| false)
                        .await
                        .map(|()| false);
                }
            }
        }
    }
}
