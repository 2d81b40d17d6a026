//! A counter that only the lock protects.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use futures_util::future::join_all;
use leasehold::{Locker, Token};
use tokio::time::sleep;

use super::site::{Site, assert_empties, patient, take};

#[derive(Debug, Default)]
pub(super) struct Counter {
    value: Cell<usize>,
    /// The token of each increment, in the order that they began.
    tokens: RefCell<Vec<Token>>,
}

impl Counter {
    pub(super) fn value(&self) -> usize {
        self.value.get()
    }

    /// Reads, pauses and writes, so that any overlap loses an update.
    pub(super) async fn increment(&self, locker: &Locker, name: &str) {
        let guard = take(locker.lock(name)).await;
        self.tokens.borrow_mut().push(guard.token());
        let read = self.value();
        sleep(Duration::from_millis(5)).await;
        self.value.set(read + 1);
        guard.release().await.unwrap();
    }

    /// Every locker increments until `stop` is set, at least once.
    pub(super) async fn contend(&self, lockers: &[Locker], name: &str, stop: &Cell<bool>) {
        join_all(lockers.iter().map(async |locker| {
            self.increment(locker, name).await;
            while !stop.get() {
                self.increment(locker, name).await;
            }
        }))
        .await;
    }

    pub(super) fn assert_sound(&self) {
        let tokens = self.tokens.borrow();
        assert_eq!(self.value(), tokens.len(), "updates were lost");
        assert!(tokens.is_sorted_by(|earlier, later| earlier < later), "{tokens:?}");
    }
}

/// Clients with connections of their own.
pub(super) async fn clients(url: &str, count: usize) -> Vec<Locker> {
    join_all((0..count).map(async |_| patient().connect(url).await.unwrap())).await
}

pub(super) async fn contended(site: &Site) {
    let rounds = if site.is_rate_limited() { 2 } else { 10 };
    let (counter, lockers) = (Counter::default(), clients(&site.url, 4).await);
    join_all(lockers.iter().map(async |locker| {
        for _ in 0..rounds {
            counter.increment(locker, "counter").await;
        }
    }))
    .await;
    counter.assert_sound();
    assert_eq!(counter.value(), 4 * rounds);
    assert_empties(&lockers[0], "counter").await;
}
