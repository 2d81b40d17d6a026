//! Locks through the fault proxy.

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::join_all;
use leasehold::Locker;
use leasehold_testkit::{Fault, Proxy};
use tokio::time::{sleep, timeout};

use super::counter::Counter;
use super::site::{Site, assert_empties, patient, take};
use crate::common::eventually;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);

/// How to put a proxy before a store.
pub(super) struct Route<'a> {
    pub(super) proxy: &'a dyn Fn() -> Proxy,
    pub(super) url_via: fn(SocketAddr) -> String,
    pub(super) faults: fn(Duration) -> Vec<Fault>,
    /// Text that only writes contain.
    pub(super) in_a_write: &'static str,
}

impl<'a> Route<'a> {
    pub(super) fn new(
        proxy: &'a dyn Fn() -> Proxy,
        url_via: fn(SocketAddr) -> String,
        faults: fn(Duration) -> Vec<Fault>,
    ) -> Self {
        // Every record has this field.
        Self { proxy, url_via, faults, in_a_write: "claims" }
    }
}

pub(super) async fn all(url: &str, route: Route<'_>) {
    let site = Site::open(url).await;
    #[cfg(feature = "_http")]
    crate::faults::assert_distrusts_a_stranger(route.url_via).await;
    // Outages leave a few seconds in which to renew, so they do not share the server with a load.
    outages(&route).await;
    nothing_is_lost_or_orphaned(&site, &route).await;
}

async fn nothing_is_lost_or_orphaned(site: &Site, route: &Route<'_>) {
    let proxy = (route.proxy)();
    let url = (route.url_via)(proxy.address());
    let connect = async |_| patient().request_timeout(REQUEST_TIMEOUT).connect(&url).await.unwrap();
    let lockers = join_all((0..4).map(connect)).await;
    let (quitter, contenders) = lockers.split_first().unwrap();
    let counters = ["faults/a", "faults/b", "faults/c"].map(|name| (name, Counter::default()));
    let stop = Cell::new(false);

    let work = counters.iter().map(async |(name, counter)| {
        tokio::join!(counter.contend(contenders, name, &stop), give_up_often(quitter, name, &stop))
    });
    let torment = async {
        let mut faults = (route.faults)(Duration::from_millis(200));
        // This one lands after its sender has given it up.
        faults.push(Fault::Stall(REQUEST_TIMEOUT + Duration::from_millis(500)));
        fire_each(&proxy, &faults, route.in_a_write).await;
        stop.set(true);
    };
    tokio::join!(join_all(work), torment);

    for (name, counter) in &counters {
        counter.assert_sound();
        // The lease is longer than the wait for this, so only a withdrawal can empty the record.
        assert_empties(&site.locker(), name).await;
    }
}

/// Returns once each fault has befallen a write, and then two more requests in a random mix.
async fn fire_each(proxy: &Proxy, faults: &[Fault], in_a_write: &str) {
    let fired = async |fault, times| {
        let done = async || (proxy.fired(fault) >= times).then_some(());
        eventually(&format!("{fault:?} has fired"), done).await;
    };
    for &fault in faults {
        proxy.inject_on(in_a_write, fault);
        fired(fault, 1).await;
    }
    proxy.mix(4, 0.15, faults);
    for &fault in faults {
        fired(fault, 3).await;
    }
    proxy.heal();
}

/// Cancels acquisitions at many stages, and drops any guard that it gets.
async fn give_up_often(locker: &Locker, name: &str, stop: &Cell<bool>) {
    for millis in [1, 10, 40, 150, 600].into_iter().cycle().take_while(|_| !stop.get()) {
        if let Ok(acquired) =
            timeout(Duration::from_millis(millis), locker.lock(name).acquire()).await
        {
            drop(acquired.unwrap());
        }
        sleep(Duration::from_millis(200)).await;
    }
}

/// Outages that reset and outages that are silent, each begun at four points between two renewals.
async fn outages(route: &Route<'_>) {
    let kinds = [Fault::Reset, Fault::DropRequest];
    let cases = kinds.into_iter().flat_map(|kind| [0.0, 0.35, 0.65, 0.97].map(|at| (kind, at)));
    join_all(cases.map(|(kind, phase)| outlasts_an_outage(route, kind, phase))).await;
}

async fn outlasts_an_outage(route: &Route<'_>, kind: Fault, phase: f64) {
    const LEASE: Duration = Duration::from_secs(30);
    let (proxy, name) = ((route.proxy)(), format!("outage/{kind:?}/{phase}"));
    let locker = patient().connect(&(route.url_via)(proxy.address())).await.unwrap();
    let guard = take(locker.lock(&name).lease(LEASE)).await;
    guard.renew().await.unwrap();
    sleep((LEASE / 3).mul_f64(phase)).await;
    match kind {
        Fault::Reset => proxy.outage(LEASE / 2),
        _ => proxy.blackout(LEASE / 2),
    }
    sleep(LEASE / 2).await;
    eventually("the lease is renewed", async || {
        let left = guard.check().unwrap_or_else(|lost| panic!("{lost}"));
        (left > LEASE / 2).then_some(())
    })
    .await;
    assert!(proxy.fired(kind) > 0, "{name} met no fault");
    guard.release().await.unwrap();
}
