//! A child process: it takes locks for ever, and reports what its guards say.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;
use std::{process, thread};

use leasehold::host::Skewed;
use leasehold::stores::Prefixed;
use leasehold::{ErrorKind, Guard, Lock, Locker};
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::Error;
use super::set::Reading;
use super::wire::{Access, Brief, Grant, LOCKS, Note, Order, PERMITS, line, true_time};

/// Runs one worker on standard input and output. The process exits when its input ends, so no worker
/// outlives its parent.
///
/// # Cancel safety
///
/// Not to be cancelled: it is all that its process does.
pub async fn work() -> Result<std::convert::Infallible, Error> {
    let mut first = String::new();
    io::stdin().read_line(&mut first)?;
    let brief: Brief = serde_json::from_str(&first)
        .map_err(|_| Error::Invalid("a worker is started only by a torture run".into()))?;
    let host = Arc::new(Skewed::new(brief.clock_rate)?);
    let readings = obey(Arc::clone(&host));
    let store = Prefixed::new(leasehold::stores::open(&brief.store).await?, &brief.prefix);
    let locker = Locker::builder().host(host).lease(brief.lease).build(Arc::new(store))?;
    let mut worker = Worker { rng: fastrand::Rng::with_seed(brief.seed), brief, locker, readings };
    loop {
        match worker.turn().await {
            Err(error) if !matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::Lost) => {
                tell(&Note::Failed(error.to_string()));
                sleep(worker.brief.lease / 4).await;
            }
            _ => {}
        }
    }
}

fn obey(host: Arc<Skewed>) -> mpsc::UnboundedReceiver<Reading> {
    let (sender, readings) = mpsc::unbounded_channel();
    thread::spawn(move || {
        for order in io::stdin().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
            match order {
                Order::Skew(millis) => host.set_wall_offset(millis),
                Order::Contents(reading) => drop(sender.send(reading)),
            }
        }
        process::exit(0)
    });
    readings
}

/// One short write, so that a kill leaves the whole line in the pipe or none of it.
fn tell(note: &Note) {
    if io::stdout().write_all(line(note).as_bytes()).is_err() {
        process::exit(0);
    }
}

struct Worker {
    brief: Brief,
    locker: Locker,
    rng: fastrand::Rng,
    readings: mpsc::UnboundedReceiver<Reading>,
}

impl Worker {
    async fn turn(&mut self) -> Result<(), leasehold::Error> {
        sleep(Duration::from_millis(self.rng.u64(..20))).await;
        let lock = self.rng.usize(..LOCKS.len());
        if self.one_in(25) {
            return self.locker.delete(LOCKS[lock]).run().await.map(drop);
        }
        let (access, call) = self.plan_call(lock);
        let asked = true_time();
        let guard = match self.one_in(10) {
            true => call.try_acquire().await?,
            false if self.one_in(20) => Some(call.preempt().acquire().await?),
            false => Some(call.acquire().await?),
        };
        let Some(guard) = guard else { return Ok(()) };
        let ((from, until), token) = (self.validity(&guard), guard.token().get());
        tell(&Note::Granted(Grant { lock, access, token, asked, from, until }));
        self.hold(&guard, access).await;
        tell(&Note::Ended(true_time()));
        guard.release().await
    }

    fn plan_call(&mut self, lock: usize) -> (Access, Lock) {
        let timeout = self.brief.lease.mul_f64(self.rng.f64() * 8.0 + 0.01);
        let call = self.locker.lock(LOCKS[lock]).priority(self.rng.i32(0..2)).timeout(timeout);
        match lock {
            1 if !self.one_in(3) => (Access::Shared, call.shared()),
            2 => (Access::Permit, call.permits(1, PERMITS)),
            _ => (Access::Exclusive, call),
        }
    }

    /// The write follows the read with no look at the guard, as it does after any pause that falls
    /// between such a look and the write.
    async fn hold(&mut self, guard: &Guard, access: Access) {
        let mut reading = None;
        if access == Access::Exclusive && guard.is_valid() {
            tell(&Note::Read);
            reading = self.readings.recv().await;
        }
        // A few holds are long enough to need renewals.
        let short = Duration::from_millis(self.rng.u64(..20));
        let time = if self.one_in(200) { self.brief.lease * 3 / 2 } else { short };
        tokio::select! {
            () = sleep(time) => {}
            () = guard.revoked() => {}
            () = self.report_renewals(guard) => {}
        }
        if let Some(reading) = reading {
            tell(&Note::Write(reading));
        }
    }

    async fn report_renewals(&self, guard: &Guard) {
        let mut changed = Box::pin(guard.changed());
        loop {
            changed.await;
            changed = Box::pin(guard.changed());
            let (at, until) = self.validity(guard);
            tell(&Note::Renewed { at, until });
        }
    }

    /// From now until when the guard says that it is valid. The clock is read before the guard, so a
    /// pause between the two can only understate that.
    fn validity(&self, guard: &Guard) -> (Duration, Duration) {
        let now = true_time();
        (now, now + guard.remaining().div_f64(self.brief.clock_rate))
    }

    fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }
}
