//! What the application does with the lock.

use std::ops::RangeInclusive;

use super::store::Key;
use super::{Fault, Seconds};

/// One process, and its steps in order.
///
/// A client that is refused a lock skips to just after its release of that lock.
///
/// ```
/// use leasehold_model::recipe::{Client, Fault};
///
/// let a = Client::new("A").acquire().update().suffering(Fault::Pause).release();
/// let b = Client::new("B").starting(20..=40).acquire().work(10).release();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Client {
    pub(super) name: &'static str,
    pub(super) ops: Vec<Op>,
    pub(super) start: RangeInclusive<Seconds>,
    pub(super) clock_ahead: Seconds,
    /// Each fault, with how many steps the client has begun when it may strike.
    pub(super) faults: Vec<(Fault, usize)>,
    lock: Key,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Op {
    Acquire(Key),
    Work(Seconds),
    Update(Key),
    Release(Key),
    CleanUp(Key),
    Crash,
}

impl Client {
    /// A client with no steps yet, which may start at any time and uses the lock named "lock".
    pub fn new(name: &'static str) -> Self {
        let (ops, faults) = (Vec::new(), Vec::new());
        Self { name, ops, start: 0..=Seconds::MAX, clock_ahead: 0, faults, lock: "lock" }
    }

    /// Starts only within these times, which makes the search smaller.
    pub fn starting(self, start: RangeInclusive<Seconds>) -> Self {
        Self { start, ..self }
    }

    /// Sets this client's wall clock ahead of true time.
    pub fn clock_ahead(self, clock_ahead: Seconds) -> Self {
        Self { clock_ahead, ..self }
    }

    /// Names the lock that the following steps use.
    pub fn using(self, lock: &'static str) -> Self {
        Self { lock, ..self }
    }

    /// Calls [`Recipe::acquire`](super::Recipe::acquire).
    pub fn acquire(self) -> Self {
        self.then(Op::Acquire)
    }

    /// Works for any time from none up to `at_most`.
    pub fn work(self, at_most: Seconds) -> Self {
        self.then(|_| Op::Work(at_most))
    }

    /// If it still holds the lock, reads the resource's counter, and then writes it back plus one.
    pub fn update(self) -> Self {
        self.then(Op::Update)
    }

    /// Stops relying on the lock, and calls [`Recipe::release`](super::Recipe::release).
    pub fn release(self) -> Self {
        self.then(Op::Release)
    }

    /// Calls [`Recipe::clean_up`](super::Recipe::clean_up).
    pub fn clean_up(self) -> Self {
        self.then(Op::CleanUp)
    }

    /// Dies, leaving in the store whatever it wrote.
    pub fn crash(self) -> Self {
        self.then(|_| Op::Crash)
    }

    /// Lets `fault` strike this client once, during the step just added.
    pub fn suffering(mut self, fault: Fault) -> Self {
        self.faults.push((fault, self.ops.len()));
        self
    }

    fn then(mut self, op: impl FnOnce(Key) -> Op) -> Self {
        self.ops.push(op(self.lock));
        self
    }
}
