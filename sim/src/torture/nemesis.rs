//! Runs the workers, kills, freezes and skews them, and upsets their connections. Has the store disturbed too.

use std::io;
use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::log::Log;
use super::member::{Member, Notes};
use super::wire::{Brief, Note, Order};
use super::{Error, Fault, FaultKind, Plan};
use crate::harness::{Trap, shell};

const HOUR_MS: i64 = 3_600_000;
/// Any two clocks' rates then differ by less than the default `max_drift` of 1%.
const MAX_RATE_ERROR: f64 = 0.0045;

pub(super) struct Nemesis<'a> {
    log: Log,
    faults: Vec<Fault>,
    plan: &'a Plan,
    prefix: &'a str,
    servers: &'a [(String, SocketAddr)],
    lease: Duration,
    max_lease: Option<Duration>,
    command: &'a dyn Fn() -> Command,
    rng: fastrand::Rng,
    workers: Vec<Member>,
    freezes: Vec<Freeze>,
    /// The faults yet to come in this round, so that a short run has every kind.
    deck: Vec<FaultKind>,
    /// The next holder to read a set is frozen before it gets its answer.
    ambush: bool,
    /// The command that is disturbing the store, and its place in `faults`.
    disturbance: Option<(JoinHandle<io::Result<()>>, usize)>,
    next_disturbance: Duration,
    sender: Notes,
    notes: mpsc::UnboundedReceiver<(usize, Option<Note>)>,
}

/// A worker that is frozen, or whose connections are upset.
struct Freeze {
    worker: usize,
    /// Its place in `faults`.
    fault: usize,
    until: Duration,
    /// It ends sooner if a successor reads this lock's set.
    lock: Option<usize>,
}

impl<'a> Nemesis<'a> {
    pub(super) fn new(
        plan: &'a Plan,
        (prefix, servers): (&'a str, &'a [(String, SocketAddr)]),
        (lease, max_lease): (Duration, Option<Duration>),
        command: &'a dyn Fn() -> Command,
    ) -> Self {
        let (sender, notes) = mpsc::unbounded_channel();
        Self {
            log: Log::begin(),
            faults: Vec::new(),
            rng: fastrand::Rng::with_seed(plan.seed),
            workers: Vec::new(),
            freezes: Vec::new(),
            deck: Vec::new(),
            ambush: false,
            plan,
            prefix,
            servers,
            lease,
            max_lease,
            disturbance: None,
            next_disturbance: lease * 2,
            command,
            sender,
            notes,
        }
    }

    /// Runs for the plan's duration. Call [`Self::disband`] afterwards, also if this is cancelled.
    pub(super) async fn run(&mut self, progress: &dyn Fn(usize, usize)) -> Result<(), Error> {
        for worker in 0..self.plan.workers {
            let process = self.start(worker).await?;
            self.workers.push(process);
        }
        let end = self.plan.duration;
        let mut next_fault = self.lease / 2;
        while self.log.now() < end {
            let wake =
                self.freezes.iter().map(|it| it.until).fold(next_fault.min(end), Duration::min);
            tokio::select! {
                Some((process, note)) = self.notes.recv() => self.hear(process, note).await?,
                () = sleep(wake.saturating_sub(self.log.now())) => {}
            }
            let now = self.log.now();
            self.thaw(|freeze| freeze.until <= now);
            self.disturb_store(now).await?;
            if now >= next_fault {
                self.strike().await?;
                next_fault = now + self.lease.mul_f64(0.25 + self.rng.f64());
                progress(self.log.waits.len(), self.faults.len());
            }
        }
        Ok(())
    }

    /// Kills every worker, and hears their last notes: a release that went unheard would look like
    /// an overlap.
    pub(super) async fn disband(mut self) -> (Log, Vec<Fault>, Result<(), Error>) {
        for mut worker in std::mem::take(&mut self.workers) {
            // It can only fail for a process that is gone.
            let _ = worker.process.kill().await;
        }
        self.thaw(|_| true);
        // Cut short, it might leave the store down.
        let disturbed = self.end_disturbance().await;
        drop(self.sender);
        while let Some((process, note)) = self.notes.recv().await {
            note.and_then(|note| self.log.record(process, note));
        }
        (self.log, self.faults, disturbed)
    }

    async fn start(&mut self, worker: usize) -> Result<Member, Error> {
        let brief = Brief {
            store: self.plan.store.clone(),
            prefix: self.prefix.to_owned(),
            lease: self.lease,
            clock_rate: 1.0 + MAX_RATE_ERROR * (self.rng.f64() * 2.0 - 1.0),
            seed: self.rng.u64(..),
        };
        let number = self.log.history.client(format!("worker {worker}"));
        Ok(Member::start((self.command)(), (number, brief), self.servers, self.sender.clone())
            .await?)
    }

    async fn hear(&mut self, process: usize, note: Option<Note>) -> Result<(), Error> {
        let worker = self.workers.iter().position(|worker| worker.number == process);
        let Some(note) = note else { return worker.map_or(Ok(()), |_| Err(Error::WorkerDied)) };
        let Some((reading, worker)) = self.log.record(process, note).zip(worker) else {
            return Ok(());
        };
        let lock = self.log.lock_of(process);
        self.thaw(|freeze| freeze.lock == lock);
        if self.ambush && self.may_freeze(worker) {
            self.ambush = false;
            self.freeze(worker, FaultKind::PauseHolder, self.lease * 5, lock);
        }
        self.workers[worker].tell(&Order::Contents(reading)).await;
        Ok(())
    }

    async fn strike(&mut self) -> Result<(), Error> {
        if self.deck.is_empty() {
            self.deck = FaultKind::OF_WORKERS.to_vec();
            self.deck.extend(FaultKind::OF_NETWORKS.iter().filter(|_| !self.servers.is_empty()));
            self.rng.shuffle(&mut self.deck);
        }
        let worker = self.victim();
        match self.deck.pop() {
            Some(FaultKind::Kill) => {
                let successor = self.start(worker).await?;
                self.note(worker, FaultKind::Kill);
                std::mem::replace(&mut self.workers[worker], successor).process.kill().await?;
            }
            Some(FaultKind::PauseHolder) => self.ambush = true,
            Some(FaultKind::Skew) => {
                let reach =
                    if self.rng.bool() { HOUR_MS } else { self.lease.as_millis() as i64 * 2 };
                // With a `max_lease`, tokens rise only while clocks differ by less than that.
                let reach = self.max_lease.map_or(reach, |most| most.as_millis() as i64 / 4);
                let millis = self.rng.i64(-reach..=reach);
                self.note(worker, FaultKind::Skew).skew_ms = Some(millis);
                self.workers[worker].tell(&Order::Skew(millis)).await;
            }
            Some(kind) if self.may_freeze(worker) => {
                let length = self.lease.mul_f64(self.rng.f64() * 2.0);
                self.freeze(worker, kind, length, None);
            }
            _ => {}
        }
        Ok(())
    }

    /// Runs the plan's command, and then leaves time for a pause and some grants.
    async fn disturb_store(&mut self, now: Duration) -> Result<(), Error> {
        if let Some((command, _)) = &self.disturbance {
            return if command.is_finished() { self.end_disturbance().await } else { Ok(()) };
        }
        if let Some(text) = self.plan.store_fault.as_ref().filter(|_| now >= self.next_disturbance)
        {
            self.disturbance = Some((tokio::spawn(shell(text)?), self.faults.len()));
            self.note(self.plan.workers, FaultKind::Store);
        }
        Ok(())
    }

    async fn end_disturbance(&mut self) -> Result<(), Error> {
        let Some((command, fault)) = self.disturbance.take() else { return Ok(()) };
        let (ended, now) = (command.await.map_err(io::Error::from)?, self.log.now());
        self.faults[fault].seconds = now.as_secs_f64() - self.faults[fault].at;
        let calm = self.lease.mul_f64(2.0 + self.rng.f64() * 3.0);
        self.next_disturbance = now + self.max_lease.unwrap_or_default() + calm;
        ended.map_err(Error::StoreFault)
    }

    /// A worker that runs; half the time, if there is one, a holder.
    fn victim(&mut self) -> usize {
        let mut running: Vec<_> =
            (0..self.workers.len()).filter(|&it| !self.is_frozen(it)).collect();
        self.rng.shuffle(&mut running);
        let holds = |worker: &&usize| self.log.lock_of(self.workers[**worker].number).is_some();
        let holder = running.iter().find(holds).filter(|_| self.rng.bool());
        *holder.unwrap_or(&running[0])
    }

    fn is_frozen(&self, worker: usize) -> bool {
        self.freezes.iter().any(|freeze| freeze.worker == worker)
    }

    /// At least half of the workers keep running.
    fn may_freeze(&self, worker: usize) -> bool {
        !self.is_frozen(worker) && self.freezes.len() < self.workers.len() / 2
    }

    fn freeze(&mut self, worker: usize, kind: FaultKind, length: Duration, lock: Option<usize>) {
        let Member { process, proxy, .. } = &self.workers[worker];
        match kind {
            FaultKind::Partition => proxy.partition(),
            FaultKind::DelayedRequest => proxy.lay(Trap::DelayRequest, 0),
            FaultKind::DelayedReply => proxy.lay(Trap::DelayReply, 0),
            FaultKind::LostRequest => proxy.lay(Trap::LoseRequest, 0),
            FaultKind::LostReply => proxy.lay(Trap::LoseReply, 0),
            _ => process.freeze(),
        }
        self.freezes.push(Freeze {
            worker,
            fault: self.faults.len(),
            until: self.log.now() + length,
            lock,
        });
        self.note(worker, kind);
    }

    fn thaw(&mut self, is_over: impl Fn(&Freeze) -> bool) {
        for freeze in self.freezes.extract_if(.., |freeze| is_over(freeze)) {
            let fault = &mut self.faults[freeze.fault];
            fault.seconds = self.log.now().as_secs_f64() - fault.at;
            if let Some(Member { process, proxy, .. }) = self.workers.get(freeze.worker) {
                process.thaw();
                proxy.heal();
            }
        }
    }

    fn note(&mut self, worker: usize, kind: FaultKind) -> &mut Fault {
        let at = self.log.now().as_secs_f64();
        self.faults.push_mut(Fault { kind, worker, at, seconds: 0.0, skew_ms: None })
    }
}
