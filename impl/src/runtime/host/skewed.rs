use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use super::{BoxFuture, Host, Identity, Now, System};
use crate::types::{Error, require};

/// The real machine with wrong clocks, for tests on real stores.
#[derive(Debug)]
pub struct Skewed {
    system: System,
    origin: Duration,
    rate: f64,
    wall_offset_ms: AtomicI64,
}

impl Skewed {
    /// A host whose monotonic clock runs at `rate` times the real one. Call it inside a tokio runtime.
    pub fn new(rate: f64) -> Result<Self, Error> {
        require!((0.1..=10.0).contains(&rate), "a clock's rate must be from 0.1 to 10, not {rate}");
        let system = System::current()?;
        Ok(Self { origin: system.now().monotonic, system, rate, wall_offset_ms: 0.into() })
    }

    /// Steps the wall clock to this many milliseconds ahead of the real one, or behind if negative.
    pub fn set_wall_offset(&self, millis: i64) {
        self.wall_offset_ms.store(millis, Ordering::Relaxed);
    }
}

impl Host for Skewed {
    fn now(&self) -> Now {
        let real = self.system.now();
        let millis = self.wall_offset_ms.load(Ordering::Relaxed);
        let offset = Duration::from_millis(millis.unsigned_abs());
        Now {
            monotonic: self.origin + (real.monotonic - self.origin).mul_f64(self.rate),
            wall: if millis < 0 { real.wall - offset } else { real.wall + offset },
        }
    }

    fn sleep(&self, time: Duration) -> BoxFuture<'static, ()> {
        let real = Duration::try_from_secs_f64(time.as_secs_f64() / self.rate);
        self.system.sleep(real.unwrap_or(Duration::MAX))
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.system.spawn(task);
    }

    fn is_current(&self) -> bool {
        self.system.is_current()
    }

    fn compute(&self, job: Box<dyn FnOnce() + Send>) {
        self.system.compute(job);
    }

    fn random(&self) -> u64 {
        self.system.random()
    }

    fn has_forked(&self) -> bool {
        self.system.has_forked()
    }

    fn identity(&self) -> Identity {
        self.system.identity()
    }

    fn password_cost(&self) -> u32 {
        self.system.password_cost()
    }
}
