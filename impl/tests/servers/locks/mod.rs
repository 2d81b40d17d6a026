//! Real locks on every store. Scenarios mostly wait, so those of one store run side by side.
#![allow(dead_code, reason = "which parts are used depends on the stores that are built")]

mod access;
mod behaviours;
mod counter;
mod faults;
#[cfg(feature = "redis")]
mod order;
mod servers;
mod site;
mod upkeep;

use std::cell::Cell;

use self::counter::{Counter, clients};
use self::site::{Site, assert_empties, is_busy, take};
use self::upkeep::Deletes;
use crate::common::eventually;

/// Everything that must work on any store. `risks` are what `diagnose` should warn of.
async fn assert_locks(url: &str, deletes: Deletes, risks: &[&str]) {
    let site = Site::open(url).await;
    tokio::join!(
        Box::pin(counter::contended(&site)),
        Box::pin(behaviours::all(&site)),
        Box::pin(upkeep::tokens_rise(&site, deletes)),
        Box::pin(upkeep::cleanup_spares_a_live_lock(&site)),
        Box::pin(upkeep::diagnosis(&site, deletes, risks)),
    );
}

/// Clients count under a lock, and hold another, before and after `fault` strikes their store.
pub(crate) async fn assert_outlasts(url: &str, fault: impl AsyncFnOnce()) {
    let lockers = clients(url, 4).await;
    let held = take(lockers[0].lock("held")).await;
    let (counter, stop) = (Counter::default(), Cell::new(false));
    let twenty_more = async || {
        let goal = counter.value() + 20;
        eventually("the count rises", async || (counter.value() >= goal).then_some(())).await;
    };
    tokio::join!(counter.contend(&lockers, "counter", &stop), async {
        twenty_more().await;
        fault().await;
        twenty_more().await;
        stop.set(true);
    });
    counter.assert_sound();
    assert_empties(&lockers[0], "counter").await;
    assert!(is_busy(lockers[1].lock("held")).await);
    held.release().await.unwrap();
}

#[tokio::test]
async fn file() {
    let dir = tempfile::tempdir().unwrap();
    assert_locks(&format!("file://{}", dir.path().display()), Deletes::Safe, &[]).await;
}
