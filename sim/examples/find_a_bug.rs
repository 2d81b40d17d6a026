//! Tests an application under seeded faults, and finds its bug: a write that lacks its token.
//!
//! ```sh
//! cargo run -p leasehold-sim --example find_a_bug
//! ```

use std::error::Error;
use std::time::Duration;

use leasehold_sim::{Client, FaultKind, Simulation, Violation};

const LEASE: Duration = Duration::from_secs(30);

/// The application: adds one to a balance, under a lock.
async fn deposit(client: &Client, mended: bool) -> Result<(), Box<dyn Error + Send + Sync>> {
    let guard = client.locker().lock("balance").acquire().await?;
    let account = client.resource("balance");
    let balance = account.read(guard.token()).await?;
    client.sleep(Duration::from_secs(2)).await;
    // The bug: the lease may have passed to somebody else by now, and only the token would tell.
    account.write(mended.then(|| guard.token()), balance + 1).await?;
    Ok(guard.release().await?)
}

fn simulate(seed: u64, mended: bool) -> Vec<Violation> {
    Simulation::new(seed).run(|sim| async move {
        for name in ["A", "B", "C"] {
            sim.client(name).supervise(move |client| async move {
                loop {
                    // A deposit that fails is simply not made.
                    let _ = deposit(&client, mended).await;
                    client.sleep(Duration::from_secs(1)).await;
                }
            });
        }
        sim.random_faults(FaultKind::ALL, LEASE, LEASE * 10).await;
        sim.check()
    })
}

fn first_failure(mended: bool) -> Option<(u64, Violation)> {
    (0..100).find_map(|seed| Some((seed, simulate(seed, mended).into_iter().next()?)))
}

fn main() {
    for (version, mended) in [("without the token", false), ("with the token", true)] {
        match first_failure(mended) {
            Some((seed, violation)) => println!("{version}: seed {seed}: {violation}"),
            None => println!("{version}: 100 seeds pass"),
        }
    }
}

#[test]
fn the_bug_is_found_and_the_mended_version_passes() {
    assert_eq!(first_failure(false).unwrap().1.property, leasehold_sim::Property::NoLostUpdate);
    assert_eq!(first_failure(true), None);
}
