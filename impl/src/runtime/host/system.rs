use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::fork::Generation;
use super::{BoxFuture, Host, Identity, Now, clock};
use crate::types::Error;

/// A password hash takes 19 MiB, and a thread of the pool that the file store needs for its renewals.
const JOBS_AT_ONCE: usize = 2;

/// The real machine, and the tokio runtime on which a `Locker` was made.
#[derive(Debug)]
pub(crate) struct System {
    runtime: Handle,
    jobs: Arc<Semaphore>,
    generation: Generation,
    /// Callers are threads that only borrow the runtime's handle, so none of them can run its tasks.
    pub(crate) callers_block: bool,
}

impl System {
    pub(crate) fn current() -> Result<Self, Error> {
        let runtime = Handle::try_current().map_err(|_| {
            Error::invalid("a Locker must be made inside a tokio runtime; without one, use leasehold::blocking")
        })?;
        let (jobs, generation) = (Arc::new(Semaphore::new(JOBS_AT_ONCE)), Generation::current());
        Ok(Self { runtime, jobs, generation, callers_block: false })
    }
}

impl Host for System {
    fn now(&self) -> Now {
        Now { monotonic: clock::monotonic(), wall: SystemTime::now() }
    }

    fn sleep(&self, time: Duration) -> BoxFuture<'static, ()> {
        // A `Locker` can outlive its runtime, whose timers then panic. Its caller's is running.
        let _runtime = Handle::try_current().is_err().then(|| self.runtime.enter());
        Box::pin(tokio::time::sleep(time))
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.runtime.spawn(task);
    }

    fn is_current(&self) -> bool {
        !self.callers_block
            && Handle::try_current().is_ok_and(|current| current.id() == self.runtime.id())
    }

    fn compute(&self, job: Box<dyn FnOnce() + Send>) {
        let turn = Arc::clone(&self.jobs).acquire_owned();
        self.runtime.spawn(async move {
            let _turn = turn.await;
            let _ = tokio::task::spawn_blocking(job).await;
        });
    }

    /// A generator in this process's memory would be copied by a fork or a snapshot. The system's is not.
    fn random(&self) -> u64 {
        getrandom::u64().expect("the operating system has a source of random numbers")
    }

    fn has_forked(&self) -> bool {
        self.generation.is_past()
    }

    fn identity(&self) -> Identity {
        Identity {
            user: ["USER", "USERNAME", "LOGNAME"]
                .into_iter()
                .find_map(|name| std::env::var(name).ok())
                .unwrap_or_default(),
            host: gethostname::gethostname().to_string_lossy().into_owned(),
            pid: std::process::id(),
        }
    }

    fn password_cost(&self) -> u32 {
        argon2::Params::DEFAULT_M_COST
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[tokio::test]
    async fn every_job_runs_but_only_a_few_at_once() {
        let (system, running) = (System::current().unwrap(), Arc::new(AtomicUsize::new(0)));
        let jobs = [(); 12].map(|()| {
            let (running, (sender, crowd)) =
                (Arc::clone(&running), tokio::sync::oneshot::channel());
            system.compute(Box::new(move || {
                running.fetch_add(1, Ordering::SeqCst);
                std::thread::sleep(Duration::from_millis(20));
                sender.send(running.fetch_sub(1, Ordering::SeqCst)).unwrap();
            }));
            crowd
        });
        for crowd in jobs {
            assert!(crowd.await.unwrap() <= JOBS_AT_ONCE);
        }
    }
}
