//! Any of several locks (rule 14), and the pool of workers that is built on it.

#[path = "../../../impl/examples/partitions/worker.rs"]
mod worker;

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use leasehold::{ErrorKind, Lease};
use leasehold_sim::{Fault, Sim};
use worker::{PARTITIONS, partition};

use crate::support::*;

fn names(count: usize) -> Vec<String> {
    (0..count).map(partition).collect()
}

#[test]
fn sixteen_dead_holders_cost_one_lease() {
    everywhere(async |sim| {
        let dead = locker(sim, "dead").lock_any(names(16)).acquire_up_to(16).await.unwrap();
        let live = locker(sim, "live").lock_any(names(32)).acquire_up_to(32).await.unwrap();
        assert_eq!((dead.len(), live.len()), (16, 16));
        crash(sim, "dead");
        let (locks, mut taken) = (locker(sim, "A"), Vec::new());
        within(sim, LEASE + secs(8), async {
            while taken.len() < 16 {
                taken.extend(locks.lock_any(names(32)).acquire_up_to(16).await.unwrap());
            }
        })
        .await;
        assert!(taken.iter().all(|guard| guard.after_unclean()));
        assert!(live.iter().all(|guard| guard.is_valid()));
    });
}

#[test]
fn only_the_lock_that_is_taken_is_written() {
    on_redis_and_s3(async |sim| {
        let guard = locker(sim, "A").lock_any(names(32)).await.unwrap();
        sim.sleep(secs(2)).await;
        let listed = locker(sim, "B").list("").await.unwrap().locks;
        assert_eq!(Vec::from_iter(listed.iter().map(|status| &*status.name)), [guard.name()]);
    });
}

#[test]
fn as_many_tries_as_locks_each_get_one_and_the_next_gets_none() {
    everywhere(async |sim| {
        let attempt =
            |client: usize| locker(sim, &format!("c{client}")).lock_any(names(6)).try_acquire();
        let guards = join_all((0..6).map(attempt)).await;
        assert!(guards.iter().all(|guard| matches!(guard, Ok(Some(_)))), "{guards:?}");
        assert!(attempt(6).await.unwrap().is_none());
    });
}

#[test]
fn a_wait_takes_whichever_is_released_first_and_leaves_the_other_queues() {
    on_redis_and_s3(async |sim| {
        let mut held = locker(sim, "A").lock_any(names(3)).acquire_up_to(3).await.unwrap();
        let waiter = enqueue(sim, locker(sim, "B").lock_any(names(3))).await;
        let freed = held.remove(1);
        let name = freed.name().to_owned();
        freed.release().await.unwrap();
        assert_eq!(within(sim, secs(2), granted(waiter)).await.name(), name);
        sim.sleep(secs(1)).await;
        assert!(
            locker(sim, "C").list("").await.unwrap().locks.iter().all(|it| it.waiters.is_empty())
        );
    });
}

#[test]
fn a_damaged_lock_is_passed_over_while_another_is_free_and_then_reported() {
    on_redis(async |sim| {
        sim.overwrite(&locker(sim, "A").key(&partition(0)).unwrap(), "not a record");
        let guard = locker(sim, "A").lock_any(names(2)).await.unwrap();
        assert_eq!(guard.name(), partition(1));
        fails(locker(sim, "B").lock_any(names(2)).await, ErrorKind::Damaged, "partition-00");
    });
}

#[test]
fn settings_that_make_no_sense_for_a_choice_are_refused() {
    on_redis(async |sim| {
        let any = |count| locker(sim, "A").lock_any(names(count));
        fails(any(257).await, ErrorKind::InvalidInput, "256");
        fails(any(2).preempt().await, ErrorKind::InvalidInput, "preempt");
        fails(any(2).acquire_up_to(0).await, ErrorKind::InvalidInput, "at least one");
        fails(any(1).acquire_detached(LEASE).await, ErrorKind::InvalidInput, "detached");
        fails(lock(sim, "A").acquire_up_to(2).await, ErrorKind::InvalidInput, "lock_any");
    });
}

/// Counts in each partition's value, and notes every count that is confirmed.
fn join(sim: &Sim, name: &str, confirmed: &std::sync::mpsc::Sender<(String, u8)>) {
    let (client, confirmed) = (sim.client(name), confirmed.clone());
    sim.client(name).spawn(async move {
        let consume = async |partition: Lease| {
            let mut count = partition.value().get().await?.map_or(0, |bytes| bytes[0]);
            loop {
                count += 1;
                partition.value().put([count]).await?;
                confirmed.send((partition.name().to_owned(), count)).unwrap();
                client.sleep(secs(5)).await;
            }
        };
        worker::run(&client.locker(), LEASE, consume).await
    });
}

async fn shares_after(sim: &Sim, time: Duration) -> Vec<usize> {
    sim.sleep(time).await;
    let mut counts = BTreeMap::<_, usize>::new();
    for status in locker(sim, "onlooker").list("examples/partition-").await.unwrap().locks {
        status.holders.into_iter().for_each(|holder| *counts.entry(holder.owner).or_default() += 1);
    }
    let mut shares = Vec::from_iter(counts.into_values());
    shares.sort_unstable();
    shares
}

#[test]
fn a_pool_spreads_evenly_within_two_leases_of_each_change_and_loses_no_checkpoint() {
    on_redis_and_s3(async |sim| {
        let (confirmed, counts) = std::sync::mpsc::channel();
        join(sim, "A", &confirmed);
        assert_eq!(shares_after(sim, secs(5)).await, [PARTITIONS]);
        ["B", "C", "D", "E"].iter().for_each(|name| join(sim, name, &confirmed));
        assert_eq!(shares_after(sim, LEASE).await, [6, 6, 6, 7, 7]);
        crash(sim, "A");
        sim.client("B").inject(Fault::Pause(LEASE * 3));
        assert_eq!(shares_after(sim, LEASE * 2 - secs(1)).await, [10, 11, 11]);
        join(sim, "F", &confirmed);
        assert_eq!(shares_after(sim, LEASE * 2 - secs(1)).await, [8; 4]);

        let mut latest = BTreeMap::new();
        for (name, count) in counts.try_iter() {
            assert!(latest.insert(name, count) < Some(count), "a checkpoint went back");
        }
        assert_eq!(latest.len(), PARTITIONS);
    });
}
