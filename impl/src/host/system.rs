use std::time::{Duration, SystemTime};

use tokio::runtime::Handle;

use super::{BoxFuture, Host, Identity, Now, clock};
use crate::Error;

/// The real machine, and the tokio runtime on which a `Locker` was made.
#[derive(Debug)]
pub(crate) struct System(Handle);

impl System {
    pub(crate) fn current() -> Result<Self, Error> {
        Handle::try_current().map(Self).map_err(|_| {
            Error::invalid("a Locker must be made inside a tokio runtime; without one, use leasehold::blocking")
        })
    }
}

impl Host for System {
    fn now(&self) -> Now {
        Now { monotonic: clock::monotonic(), wall: SystemTime::now() }
    }

    fn sleep(&self, time: Duration) -> BoxFuture<'static, ()> {
        // A `Locker` can outlive its runtime, whose timers then panic. Its caller's is running.
        let _runtime = Handle::try_current().is_err().then(|| self.0.enter());
        Box::pin(tokio::time::sleep(time))
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.0.spawn(task);
    }

    fn compute(&self, job: Box<dyn FnOnce() + Send>) {
        self.0.spawn_blocking(job);
    }

    fn random(&self) -> u64 {
        rand::random()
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
