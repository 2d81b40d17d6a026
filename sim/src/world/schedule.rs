//! What is going to happen, in order of time and then of planning.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use tokio::sync::{mpsc, oneshot};

use super::network::{Reply, Request};

pub(super) enum Due {
    /// A machine's timer, with how long that machine had been suspended when it was set.
    Timer(Option<(usize, Duration)>, oneshot::Sender<()>),
    Resume(usize),
    Request(Box<Request>),
    Reply(Box<Request>, Reply),
    Hint(usize, mpsc::Sender<()>),
}

#[derive(Default)]
pub(super) struct Schedule {
    /// Nanoseconds, the order of planning, and an index into `items`.
    order: BinaryHeap<Reverse<(u64, u64, usize)>>,
    items: Vec<Option<Due>>,
    free: Vec<usize>,
    planned: u64,
}

impl Schedule {
    pub(super) fn plan(&mut self, at: Duration, due: Due) {
        let place = self.free.pop().unwrap_or_else(|| {
            self.items.push(None);
            self.items.len() - 1
        });
        self.items[place] = Some(due);
        self.planned += 1;
        let at = u64::try_from(at.as_nanos()).unwrap_or(u64::MAX);
        self.order.push(Reverse((at, self.planned, place)));
    }

    pub(super) fn next(&mut self) -> Option<(Duration, Due)> {
        let Reverse((at, _, place)) = self.order.pop()?;
        self.free.push(place);
        Some((Duration::from_nanos(at), self.items[place].take()?))
    }
}
