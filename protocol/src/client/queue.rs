//! Which of one client's calls for a lock have a claim, and which wait their turn locally (rule 8).
//!
//! The record is rewritten whole, so it must stay small however many tasks wait. A call that is
//! still here has no claim, and so costs nothing when it times out or is cancelled.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use smallvec::SmallVec;

use super::message::CallId;
use crate::rare::{Rare, Unused};
use crate::{Intent, Mode, Terms};

/// How many of one client's claims are in the record, holders included.
const MAX_CLAIMS: usize = 500;
/// How many calls that do not wait have a claim at once. The rest mostly share their answer.
const MAX_TRIES: usize = 64;

/// Sorts by priority and then by arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Turn(Reverse<i32>, CallId);

/// What to do about one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Move {
    /// Make its claim.
    Admit(CallId),
    /// Withdraw its claim, since one of a higher priority needs the place. It keeps its turn.
    Displace(CallId),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct LocalQueue {
    /// Sorted, and each with its mode if it preempts. There are only a few.
    admitted_waiters: SmallVec<[(Turn, Option<Mode>); 1]>,
    backlog: Rare<Backlog>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Backlog {
    /// Each with its mode, if it preempts.
    waiters: BTreeMap<Turn, Option<Mode>>,
    /// How many of `waiters` preempt, by priority and mode.
    preemptors: BTreeMap<(i32, Mode), usize>,
    /// The waiters that skip the queue, until they are admitted.
    urgent: BTreeSet<Turn>,
    tries: BTreeMap<Turn, Try>,
    admitted_tries: BTreeSet<Turn>,
}

impl Unused for Backlog {
    const UNUSED: &Self = &Self {
        waiters: BTreeMap::new(),
        preemptors: BTreeMap::new(),
        urgent: BTreeSet::new(),
        tries: BTreeMap::new(),
        admitted_tries: BTreeSet::new(),
    };
}

/// A call that does not wait, or that waits no longer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Try {
    mode: Mode,
    intent: Intent,
    /// A request has been sent since it came, so every view from now on is newer than it (rule 6).
    fresh: bool,
}

impl Turn {
    pub(super) fn of(call: CallId, terms: &Terms) -> Self {
        Self(Reverse(terms.priority), call)
    }
}

impl LocalQueue {
    pub(super) fn is_empty(&self) -> bool {
        self.backlog.waiters.is_empty()
            && self.backlog.urgent.is_empty()
            && self.backlog.tries.is_empty()
    }

    /// The calls that have no claim yet.
    pub(super) fn calls(&self) -> impl Iterator<Item = CallId> {
        self.backlog
            .waiters
            .keys()
            .chain(&self.backlog.urgent)
            .chain(self.backlog.tries.keys())
            .map(|turn| turn.1)
    }

    /// The priorities and modes of the calls that preempt and have no claim to do it.
    pub(super) fn preemptors(&self) -> impl Iterator<Item = (i32, Mode)> {
        self.backlog.preemptors.keys().copied()
    }

    pub(super) fn push(&mut self, turn: Turn, terms: &Terms, intent: Intent) {
        match intent {
            Intent::Wait => self.push_waiter(turn, terms.preempt.then_some(terms.mode)),
            _ => drop(
                self.backlog.tries.insert(turn, Try { mode: terms.mode, intent, fresh: false }),
            ),
        }
    }

    /// Admits a waiter without queueing it, if no other call is here. Returns whether it has.
    pub(super) fn admit_alone(&mut self, turn: Turn, terms: &Terms) -> bool {
        let is_alone = self.is_empty() && self.admitted_waiters.is_empty();
        self.admitted_waiters
            .extend(is_alone.then_some((turn, terms.preempt.then_some(terms.mode))));
        is_alone
    }

    pub(super) fn push_urgent(&mut self, turn: Turn) {
        self.backlog.urgent.insert(turn);
    }

    fn push_waiter(&mut self, turn: Turn, preempts: Option<Mode>) {
        self.backlog.waiters.insert(turn, preempts);
        if let Some(mode) = preempts {
            *self.backlog.preemptors.entry((turn.0.0, mode)).or_default() += 1;
        }
    }

    fn take_waiter(&mut self, turn: Turn) -> Option<Option<Mode>> {
        let preempts = self.backlog.waiters.remove(&turn)?;
        if let Some(key) = preempts.map(|mode| (turn.0.0, mode))
            && let Some(count) = self.backlog.preemptors.remove(&key).filter(|count| *count > 1)
        {
            self.backlog.preemptors.insert(key, count - 1);
        }
        Some(preempts)
    }

    /// A waiter's claim goes on as a try, if there is room for another.
    pub(super) fn keep_as_try(&mut self, turn: Turn) -> bool {
        self.backlog.admitted_tries.len() < MAX_TRIES && self.backlog.admitted_tries.insert(turn)
    }

    pub(super) fn remove(&mut self, turn: Turn) {
        self.admitted_waiters.retain(|(other, _)| *other != turn);
        if self.backlog.is_unused() {
            return;
        }
        self.take_waiter(turn);
        self.backlog.urgent.remove(&turn);
        self.backlog.tries.remove(&turn);
        self.backlog.admitted_tries.remove(&turn);
        if self.is_empty() && self.backlog.admitted_tries.is_empty() {
            self.backlog.reset();
        }
    }

    /// The next change that is due. `places` is how many waiters may have a claim, and `others` counts
    /// the claims that do not wait.
    pub(super) fn next(&mut self, places: usize, others: impl FnOnce() -> usize) -> Option<Move> {
        if self.is_empty() {
            return None;
        }
        if let Some(turn) = self.backlog.urgent.pop_first() {
            return Some(Move::Admit(turn.1));
        }
        if self.backlog.admitted_tries.len() < MAX_TRIES
            && let Some((turn, _)) = self.backlog.tries.pop_first()
        {
            self.backlog.admitted_tries.insert(turn);
            return Some(Move::Admit(turn.1));
        }
        let (best, admitted) =
            (*self.backlog.waiters.first_key_value()?.0, self.admitted_waiters.len());
        let full = admitted >= places || admitted + others() >= MAX_CLAIMS;
        if full && self.admitted_waiters.last().is_some_and(|(last, _)| last.0 > best.0) {
            let (turn, preempts) = self.admitted_waiters.pop()?;
            self.push_waiter(turn, preempts);
            return Some(Move::Displace(turn.1));
        }
        if full {
            return None;
        }
        let preempts = self.take_waiter(best)?;
        let place = self.admitted_waiters.partition_point(|(other, _)| *other < best);
        self.admitted_waiters.insert(place, (best, preempts));
        Some(Move::Admit(best.1))
    }

    pub(super) fn note_request(&mut self) {
        if !self.backlog.is_unused() {
            self.backlog.tries.values_mut().for_each(|attempt| attempt.fresh = true);
        }
    }

    /// The view has shown the lock busy for a try. These are no better off, so it is busy for them too.
    pub(super) fn also_busy(&self, terms: &Terms, intent: Intent) -> Vec<CallId> {
        let no_higher = self.backlog.tries.range(Turn::of(CallId(0), terms)..);
        let alike = no_higher.filter(|(_, other)| {
            other.fresh
                && other.mode == terms.mode
                && [Intent::Once, intent].contains(&other.intent)
        });
        alike.map(|(turn, _)| turn.1).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn terms(priority: i32) -> Terms {
        Terms { priority, preempt: priority > 0, ..Terms::exclusive(Duration::from_secs(30)) }
    }

    fn push(queue: &mut LocalQueue, call: u64, priority: i32, intent: Intent) -> Turn {
        let turn = Turn::of(CallId(call), &terms(priority));
        queue.push(turn, &terms(priority), intent);
        turn
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_four_best_waiters_have_claims_and_the_rest_still_preempt(
            steps in prop::collection::vec((0..4, -2..3, any::<Index>()), 1..80),
        ) {
            let (mut queue, mut inside, mut waiting) = (LocalQueue::default(), BTreeSet::new(), Vec::new());
            for (step, (action, priority, which)) in (0..).zip(steps) {
                if action > 0 || waiting.is_empty() {
                    waiting.push(push(&mut queue, step, priority, Intent::Wait));
                    waiting.sort();
                } else {
                    let gone = waiting.remove(which.index(waiting.len()));
                    queue.remove(gone);
                    inside.remove(&gone.1);
                }
                while let Some(next) = queue.next(4, || 0) {
                    prop_assert!(match next {
                        Move::Admit(call) => inside.insert(call),
                        Move::Displace(call) => inside.remove(&call),
                    }, "{:?}", next);
                }
                prop_assert_eq!(&inside, &waiting.iter().take(4).map(|turn| turn.1).collect());
                let outside = waiting.iter().skip(4).map(|turn| turn.0.0).filter(|it| *it > 0);
                let lent = queue.preemptors().map(|(priority, _)| priority);
                prop_assert_eq!(lent.collect::<BTreeSet<_>>(), outside.collect());
            }
        }
    }

    #[test]
    fn holders_count_towards_the_limit_of_five_hundred() {
        let mut queue = LocalQueue::default();
        push(&mut queue, 1, 0, Intent::Wait);
        assert_eq!(queue.next(4, || 500), None);
        assert_eq!(queue.next(4, || 499), Some(Move::Admit(CallId(1))));
    }

    #[test]
    fn tries_beyond_the_limit_share_only_an_answer_that_is_newer_than_they_are() {
        let mut queue = LocalQueue::default();
        (0..70).for_each(|call| _ = push(&mut queue, call, 0, Intent::Once));
        assert_eq!(std::iter::from_fn(|| queue.next(4, || 0)).count(), 64);
        push(&mut queue, 70, 1, Intent::Once);
        push(&mut queue, 71, 0, Intent::Try);
        queue.note_request();
        push(&mut queue, 72, 0, Intent::Once);
        assert_eq!(queue.also_busy(&terms(0), Intent::Once), Vec::from_iter((64..70).map(CallId)));
    }
}
