//! Workers share 32 partitions, each with a checkpoint. Some join and one dies, and each time the partitions
//! spread evenly again.
//!
//! `cargo run -p leasehold --example partitions`, on `LEASEHOLD_STORE` or else in memory.

mod worker;

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use leasehold::store::Store;
use leasehold::{Lease, Locker, stores};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use worker::PARTITIONS;

const LEASE: Duration = Duration::from_secs(4);

/// Carries on from the checkpoint. If this worker is paused and replaced, the store refuses its next one.
async fn consume(partition: Lease) -> Result<(), leasehold::Error> {
    let checkpoint = partition.value();
    let saved = checkpoint.get().await?.and_then(|bytes| bytes.try_into().ok());
    for offset in saved.map_or(0, u64::from_be_bytes).. {
        sleep(LEASE / 4).await;
        checkpoint.put((offset + 1).to_be_bytes()).await?;
    }
    Ok(())
}

/// Starts a worker on a thread of its own. Dropping what this returns kills it, with no release.
fn start(name: &str, store: &Arc<dyn Store>) -> std::io::Result<oneshot::Sender<()>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (builder, store) = (Locker::builder().owner(name), Arc::clone(store));
    runtime.spawn(async move { worker::run(&builder.build(store)?, LEASE, consume).await });
    let (life, death) = oneshot::channel();
    std::thread::spawn(move || {
        let _ = runtime.block_on(death);
        std::mem::forget(runtime);
    });
    Ok(life)
}

/// Waits until these workers have all the partitions, evenly.
async fn spread_over(workers: &[&str], locks: &Locker) -> Result<(), leasehold::Error> {
    loop {
        let mut counts = BTreeMap::<_, usize>::new();
        for status in locks.list("examples/partition-").await?.locks {
            status.holders.into_iter().for_each(|it| *counts.entry(it.owner).or_default() += 1);
        }
        let is_even = counts.values().all(|count| count.abs_diff(PARTITIONS / workers.len()) <= 1);
        if is_even && counts.keys().eq(workers) && counts.values().sum::<usize>() == PARTITIONS {
            println!("{counts:?}");
            return Ok(());
        }
        sleep(LEASE / 20).await;
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let store =
        stores::open(&std::env::var("LEASEHOLD_STORE").unwrap_or("memory://".into())).await?;
    let onlooker = Locker::builder().build(Arc::clone(&store))?;
    let spread = |workers| timeout(LEASE * 20, spread_over(workers, &onlooker));

    let first = start("a", &store)?;
    spread(&["a"]).await??;
    let _others = [start("b", &store)?, start("c", &store)?];
    spread(&["a", "b", "c"]).await??;
    println!("a dies");
    drop(first);
    spread(&["b", "c"]).await??;
    Ok(())
}
