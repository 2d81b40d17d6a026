//! The one seam through which the client gets time, tasks and randomness, so that the simulator can
//! run the shipped code on virtual time. Not part of the stable API.

mod clock;
mod fork;
mod skewed;
mod system;

use std::fmt::Debug;
use std::pin::pin;
use std::time::{Duration, SystemTime};

pub use clock::monotonic;
pub use futures_util::future::BoxFuture;
use futures_util::future::{Either, select};
pub use skewed::Skewed;
pub(crate) use system::System;

/// What the client needs from the machine that it runs on.
pub trait Host: Debug + Send + Sync + 'static {
    /// Reads both clocks.
    fn now(&self) -> Now;
    /// Waits. It may overrun by any time for which the machine is suspended.
    fn sleep(&self, time: Duration) -> BoxFuture<'static, ()>;
    /// Runs a task in the background.
    fn spawn(&self, task: BoxFuture<'static, ()>);
    /// Whether the calling thread is one on which such a task could run at this moment.
    fn is_current(&self) -> bool;
    /// Runs slow computation where it does not hold up renewals.
    fn compute(&self, job: Box<dyn FnOnce() + Send>);
    /// 64 bits that no other client is likely ever to draw, not even a fork or a snapshot of this one.
    fn random(&self) -> u64;
    /// Whether this process is a fork of the one in which this host was made.
    fn has_forked(&self) -> bool {
        false
    }
    /// Who this process is, for people who read the record.
    fn identity(&self) -> Identity;
    /// How much memory a password hash should take, in KiB.
    fn password_cost(&self) -> u32;
}

/// One reading of both clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    /// Never goes back, and keeps counting while the machine is suspended.
    pub monotonic: Duration,
    /// May say anything.
    pub wall: SystemTime,
}

impl Now {
    pub(crate) fn into_protocol(self) -> leasehold_protocol::Now {
        leasehold_protocol::Now { monotonic: self.monotonic, wall: self.wall.into() }
    }
}

/// Who a process is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The owner of claims that name none.
    pub user: String,
    /// The host name.
    pub host: String,
    /// The process id.
    pub pid: u32,
}

/// The output of whichever future ends first. `first` is always polled first, so a run repeats.
pub(crate) async fn race<T>(first: impl Future<Output = T>, second: impl Future<Output = T>) -> T {
    match select(pin!(first), pin!(second)).await {
        Either::Left((output, _)) | Either::Right((output, _)) => output,
    }
}

/// The output of `work`, unless `limit` passes first.
pub(crate) async fn within<T>(
    host: &dyn Host,
    limit: Duration,
    work: impl Future<Output = T>,
) -> Option<T> {
    let expire = async {
        host.sleep(limit).await;
        None
    };
    race(async { Some(work.await) }, expire).await
}
