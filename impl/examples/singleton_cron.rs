//! Five hosts fire the same nightly job at different times. The first one fails, and the second does the work.
//!
//! `cargo run -p leasehold --example singleton_cron`, on `LEASEHOLD_STORE` or else in memory.

use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use leasehold::{Locker, Schedule, stores};

const JOB: &str = "examples/nightly-report";
const HOUR: Duration = Duration::from_secs(3600);

async fn send_report(host: u32) -> Result<(), Box<dyn Error>> {
    if host == 1 { Err("the mail server is down".into()) } else { Ok(()) }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let store =
        stores::open(&std::env::var("LEASEHOLD_STORE").unwrap_or("memory://".into())).await?;
    let onlooker = Locker::builder().build(Arc::clone(&store))?;
    // Only so that the example can be run again today.
    onlooker.purge(JOB).await?;
    let today = Schedule::every(24 * HOUR)?.starting(2 * HOUR).period_at(SystemTime::now())?;

    for host in 1..=5 {
        let locks = Locker::builder().owner(format!("host-{host}")).build(Arc::clone(&store))?;
        // A hung job must not keep the other hosts from trying.
        let job = locks.lock(JOB).once(&today).hold_at_most(2 * HOUR);
        match job.run_once(|_| send_report(host)).await {
            Ok(Some(())) => println!("host-{host} sent the report"),
            Ok(None) => println!("host-{host} had nothing to do"),
            Err(error) => println!("host-{host} failed: {error}"),
        }
        locks.close().await;
    }

    let history = onlooker.history(JOB).await?;
    let runs: Vec<_> = history.iter().map(|hold| (&*hold.owner, hold.exit_status)).collect();
    assert_eq!(runs, [("host-2", Some(0)), ("host-1", Some(1))]);
    Ok(())
}
