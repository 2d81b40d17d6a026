//! What the application does with the lock.

use std::ops::RangeInclusive;

use super::store::Key;
use super::{Fault, Seconds};

/// The script of one process: the steps that it takes, in order.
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
    pub(super) clock: Clock,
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

#[derive(Clone, Copy, Debug)]
pub(super) struct Clock {
    pub(super) ahead: Seconds,
    /// In percent of true time.
    pub(super) rate: u32,
}

impl Clock {
    pub(super) fn reading(self, now: Seconds) -> Seconds {
        (u64::from(now) * u64::from(self.rate) / 100).try_into().unwrap_or(Seconds::MAX)
    }

    /// How long this clock really takes to count `length`.
    pub(super) fn true_length(self, length: Seconds) -> Seconds {
        (u64::from(length) * 100).div_ceil(self.rate.into()).try_into().unwrap_or(Seconds::MAX)
    }
}

impl Client {
    /// A client with no steps yet, which may start at any time and uses the lock named "lock".
    pub fn new(name: &'static str) -> Self {
        let (ops, faults) = (Vec::new(), Vec::new());
        Self {
            name,
            ops,
            start: 0..=Seconds::MAX,
            clock: Clock { ahead: 0, rate: 100 },
            faults,
            lock: "lock",
        }
    }

    /// Starts only within these times, which makes the search smaller.
    pub fn starting(self, start: RangeInclusive<Seconds>) -> Self {
        Self { start, ..self }
    }

    /// Sets this client's wall clock ahead of true time.
    pub fn clock_ahead(self, clock_ahead: Seconds) -> Self {
        Self { clock: Clock { ahead: clock_ahead, ..self.clock }, ..self }
    }

    /// Sets the speed of this client's clocks: at 90, they count 90 seconds for every 100 that
    /// pass. They are read in whole seconds.
    pub fn clock_rate(self, percent: u32) -> Self {
        Self { clock: Clock { rate: percent, ..self.clock }, ..self }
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

    /// Its start, clocks and steps, in one line.
    pub(super) fn describe(&self) -> String {
        let mut words = Vec::new();
        match self.start.clone().into_inner() {
            (0, Seconds::MAX) => {}
            (first, last) if first == last => words.push(format!("starts at {first}s")),
            (first, last) => words.push(format!("starts from {first}s to {last}s")),
        }
        words.extend(self.clock_faults());
        words.extend(self.ops.iter().map(|op| match op {
            Op::Acquire(lock) => format!("acquires {lock}"),
            Op::Work(at_most) => format!("works up to {at_most}s"),
            Op::Update(_) => "updates the resource".into(),
            Op::Release(lock) => format!("releases {lock}"),
            Op::CleanUp(lock) => format!("cleans up {lock}"),
            Op::Crash => "crashes".into(),
        }));
        format!("{} {}", self.name, words.join(", "))
    }

    pub(super) fn clock_faults(&self) -> impl Iterator<Item = String> {
        let Clock { ahead, rate } = self.clock;
        let ahead = (ahead > 0).then(|| format!("has a wall clock {ahead}s ahead"));
        ahead.into_iter().chain((rate != 100).then(|| format!("has clocks that run at {rate}%")))
    }

    fn then(mut self, op: impl FnOnce(Key) -> Op) -> Self {
        self.ops.push(op(self.lock));
        self
    }
}
