use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use futures_util::future::{AbortHandle, abortable};
use leasehold::host::Host;
use leasehold::{Builder, Error, Lease, Locker, Mode};
use tokio::sync::oneshot;

use crate::history::Grant;
use crate::world::{Process, Promise, World};
use crate::{Fault, Requests, Resource};

/// A simulated process on a machine of its own, with its own clocks and its own connection to the
/// store.
#[derive(Clone, Debug)]
pub struct Client {
    pub(crate) world: Arc<World>,
    pub(crate) machine: usize,
}

/// A task of a [`Client`]. Awaiting it gives its output, or `None` if it was cancelled or its
/// process crashed. Dropping it lets the task run on.
#[derive(Debug)]
pub struct Task<T> {
    output: oneshot::Receiver<T>,
    abort: AbortHandle,
}

impl Client {
    /// This process's `Locker` with default settings. After a crash it is a new one.
    pub fn locker(&self) -> Locker {
        let made = self.world.state().machines[self.machine].locker.clone();
        made.unwrap_or_else(|| {
            let locker = self.build(Locker::builder()).expect("the store allows the defaults");
            self.world.state().machines[self.machine].locker.insert(locker).clone()
        })
    }

    /// Makes another `Locker` in this process, with settings of your own. After a crash it never
    /// works again, so build a new one.
    pub fn build(&self, builder: Builder) -> Result<Locker, Error> {
        let process = Arc::new(self.process());
        builder.host(Arc::clone(&process) as _).build(process)
    }

    /// Runs `future` in this process, so that it stops in a pause and dies in a crash.
    pub fn spawn<T: Send + 'static>(
        &self,
        future: impl Future<Output = T> + Send + 'static,
    ) -> Task<T> {
        let (finish, output) = oneshot::channel();
        let (future, abort) = abortable(future.map(|value| drop(finish.send(value))));
        self.process().spawn(Box::pin(future.map(drop)));
        Task { output, abort }
    }

    /// Runs `service` in this process now, and again after each crash.
    pub fn supervise<F: Future<Output = ()> + Send + 'static>(
        &self,
        service: impl Fn(Self) -> F + Send + Sync + 'static,
    ) {
        let client = self.clone();
        let service = Arc::new(move || service(client.clone()).boxed());
        self.process().spawn(service());
        self.world.state().machines[self.machine].services.push(service);
    }

    /// Waits by this machine's timers, which are subject to its clock drift, and stand still while
    /// it is suspended. Safe to cancel.
    pub fn sleep(&self, time: Duration) -> impl Future<Output = ()> + Send + use<> {
        self.world.sleep(Some(self.machine), time)
    }

    /// What this machine's wall clock reads.
    pub fn wall_clock(&self) -> SystemTime {
        self.process().now().wall
    }

    /// Sets this client's own latency to the store. Each of its round trips then takes from half of
    /// `latency` to all of it.
    pub fn set_latency(&self, latency: Duration) {
        self.world.state().machines[self.machine].latency =
            latency.min(Duration::from_secs(86_400));
    }

    /// Injects a fault into this client alone.
    pub fn inject(&self, fault: Fault) {
        self.world.inject(Some(self.machine), fault);
    }

    /// Gives access to a simulated resource for a lock to protect: a number that checks fencing
    /// tokens. All clients share the resource of one name.
    ///
    /// Each call begins a new *visit*, so make one call for each read and the write that is based
    /// on it.
    pub fn resource(&self, name: &str) -> Resource {
        Resource::new(self.clone(), name)
    }

    /// Registers a guard that this client has just been granted in `mode`, so that
    /// [`Sim::check`](crate::Sim::check) covers it. If a lock is taken reentrantly, register only
    /// the first guard.
    pub fn watch(&self, lease: &Lease, mode: Mode) {
        for (name, token) in lease.tokens() {
            let grant = Grant { mode, ..Grant::new(0, name, token.get(), Duration::ZERO) };
            self.world.watch(self.machine, grant, Promise::Guard(lease.clone()));
        }
    }

    /// This client's requests so far.
    pub fn requests(&self) -> Requests {
        self.world.state().machines[self.machine].requests
    }

    fn process(&self) -> Process {
        let life = self.world.state().machines[self.machine].life;
        Process { world: Arc::clone(&self.world), machine: self.machine, life }
    }
}

impl<T> Task<T> {
    /// Drops the task's future at the await where it stands, as soon as its process runs.
    pub fn cancel(&self) {
        self.abort.abort();
    }
}

impl<T> Future for Task<T> {
    type Output = Option<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        self.output.poll_unpin(cx).map(Result::ok)
    }
}
