//! A new version of a worker asks the old one to leave. The old one finishes its batch first, so no
//! batch is cut short or done twice.
//!
//! `cargo run -p leasehold --example graceful_handover`, on `LEASEHOLD_STORE` or else in memory.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use leasehold::{Guard, Locker, stores};

const LOCK: &str = "examples/consumer";

/// Returns how many batches it finished.
async fn work_until_asked_to_leave(guard: Guard) -> Result<u32, leasehold::Error> {
    let mut batches = 0;
    // A revoked lease stays valid for the rest of its time, so a batch must be shorter than that.
    while !guard.is_revoked() {
        tokio::select! {
            () = tokio::time::sleep(Duration::from_millis(20)) => batches += 1,
            why = guard.lost() => return Err(why.into()),
        }
    }
    guard.release().await?;
    Ok(batches)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::var("LEASEHOLD_STORE").unwrap_or("memory://".into());
    let store = stores::open(&url).await?;
    let version = |number| Locker::builder().priority(number).build(Arc::clone(&store));

    let old = version(1)?.lock(LOCK).acquire().await?;
    let old_lease = old.lease();
    let old_worker = tokio::spawn(work_until_asked_to_leave(old));

    let new = version(2)?.lock(LOCK).preempt().acquire().await?;
    assert!(!old_lease.is_valid(), "the old guard ends before the new one begins");
    assert!(new.token() > old_lease.token() && !new.after_unclean());
    println!("version 1 finished {} batch(es), and version 2 took over", old_worker.await??);

    new.release().await?;
    Ok(())
}
