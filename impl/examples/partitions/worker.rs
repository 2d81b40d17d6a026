//! One worker of a pool that shares 32 partitions, with no coordinator.

use std::future::pending;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use leasehold::{Error, ErrorKind, Guard, Lease, Locker, Status};

pub(crate) const PARTITIONS: usize = 32;
/// Every worker holds this lock shared, so its holders are the pool.
const WORKERS: &str = "examples/workers";

pub(crate) fn partition(number: usize) -> String {
    format!("examples/partition-{number:02}")
}

/// Runs `work` on each partition that falls to this worker, until the worker loses its place in the pool.
pub(crate) async fn run<F: Future<Output = Result<(), Error>>>(
    locks: &Locker,
    lease: Duration,
    work: impl Fn(Lease) -> F,
) -> Result<(), Error> {
    // A death shows here first, and its partitions are then watched for a lease: a lease and a half in all.
    let member = locks.lock(WORKERS).shared().lease(lease / 2).await?;
    let mut pool = locks.watch(WORKERS);
    let (mut mine, mut jobs, mut share) = (Vec::<Guard>::new(), FuturesUnordered::new(), 0);
    loop {
        mine.retain(|guard| guard.is_valid());
        // Dropping a guard releases its partition, and so ends its job.
        mine.truncate(share);
        let others =
            (0..PARTITIONS).map(partition).filter(|name| mine.iter().all(|it| it.name() != name));
        let (call, wanted) = (locks.lock_any(others).lease(lease), share - mine.len());
        let more = async move {
            if wanted == 0 { pending().await } else { call.acquire_up_to(wanted).await }
        };
        tokio::select! {
            biased;
            why = member.lost() => return Err(why.into()),
            Some(ended) = jobs.next() => ended?,
            status = pool.next() => share = status.map_or(share, |status| share_of(member.id(), &status)),
            guards = more => for guard in guards? {
                jobs.push(while_held(guard.lease(), work(guard.lease())));
                mine.push(guard);
            },
        }
    }
}

/// All workers sort the pool alike, so their shares add up to all the partitions.
fn share_of(own_id: &str, pool: &Status) -> usize {
    let others = || pool.holders.iter().filter(|worker| !worker.overdue && worker.id != own_id);
    let (size, rank) =
        (others().count() + 1, others().filter(|worker| *worker.id < *own_id).count());
    PARTITIONS / size + usize::from(rank < PARTITIONS % size)
}

/// Losing one partition is no failure of the worker.
async fn while_held(
    lease: Lease,
    job: impl Future<Output = Result<(), Error>>,
) -> Result<(), Error> {
    tokio::select! {
        biased;
        _ = lease.lost() => Ok(()),
        ended = job => ended.or_else(|error| if error.kind() == ErrorKind::Lost { Ok(()) } else { Err(error) }),
    }
}
