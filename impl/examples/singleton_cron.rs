//! Five hosts fire the same cron job at slightly different times, and one of them runs it.
//!
//! `cargo run -p leasehold --example singleton_cron`, on `LEASEHOLD_STORE` or else in memory.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use leasehold::{Locker, stores};

/// Returns whether this host ran the job.
async fn on_tick(locks: &Locker, job: &str) -> Result<bool, leasehold::Error> {
    let lock = locks
        .lock(job)
        // A quick job would otherwise be over, and run again, before a slower host's tick.
        .hold_at_least(Duration::from_secs(300))
        // A hung job must not block the next tick.
        .hold_at_most(Duration::from_secs(3000));
    let Some(guard) = lock.try_acquire().await? else { return Ok(false) };
    tokio::select! {
        () = tokio::time::sleep(Duration::from_millis(20)) => println!("the report is sent"),
        why = guard.lost() => return Err(why.into()),
    }
    guard.release().await?;
    Ok(true)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::var("LEASEHOLD_STORE").unwrap_or("memory://".into());
    let store = stores::open(&url).await?;
    // A real job has one name. This one is new each time, so that the example can be run again at once.
    let job =
        format!("examples/report-{}", SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos());

    let mut runs = 0;
    for host in 1..=5 {
        let locks = Locker::builder().owner(format!("host-{host}")).build(Arc::clone(&store))?;
        let ran = on_tick(&locks, &job).await?;
        println!("host-{host} {}", if ran { "ran the job" } else { "skipped it" });
        runs += u32::from(ran);
        locks.close().await;
    }
    assert_eq!(runs, 1);
    Ok(())
}
