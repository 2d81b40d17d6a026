//! Finding a deadlock across processes from the records alone (rule 9).
//!
//! A waiter's claim lists the locks that it holds, but a holder's does not say what it waits for. So
//! the search runs backwards: who waits for what I hold, what do they hold, and who waits for that?

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use crate::{Claim, ClaimId, Hold, Mode, Name, Record};

/// The most records that one round reads. A deadlock that spans more is not found.
const MAX_RECORDS: usize = 256;

/// One waiter in a cycle. It waits for a lock that the next link holds, and the last for the first's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Link {
    /// The lock that it waits for.
    pub name: Name,
    /// Its claim on that lock.
    pub claim: Claim,
}

/// What a [`DeadlockSearch`] needs next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SearchStep {
    /// Read this lock's record, and pass it to [`DeadlockSearch::saw`].
    Read(Name),
    /// The claim is in no cycle, or is not the one to give way.
    CarryOn,
    /// The claim must give way. The cycle begins with it.
    GiveWay(Vec<Link>),
}

/// One look for a deadlock that a given waiter has to end.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct DeadlockSearch {
    waiter: Hold,
    records: BTreeMap<Name, Arc<Record>>,
    /// Records are read one after another, so a cycle in them may never have existed all at once. One
    /// that two rounds both show did exist, between the rounds.
    first_round: Option<Vec<(ClaimId, Vec<Hold>)>>,
}

/// A waiter, and the lock that it waits for.
type Waiter<'a> = (&'a Name, &'a Claim);

impl DeadlockSearch {
    /// Starts a search for the claim `id`, which waits for `name`.
    pub fn new(name: Name, id: ClaimId) -> Self {
        Self { waiter: Hold { name, id }, records: BTreeMap::new(), first_round: None }
    }

    /// Takes a record that [`SearchStep::Read`] asked for; `None` if it was absent.
    pub fn saw(&mut self, name: Name, record: Option<Arc<Record>>) {
        self.records.insert(name, record.unwrap_or_default());
    }

    /// Whether the first round showed a cycle, which the second has yet to confirm.
    pub fn has_seen_a_cycle(&self) -> bool {
        self.first_round.is_some()
    }

    /// What to do next.
    pub fn step(&mut self) -> SearchStep {
        if let Some(name) = self.unread() {
            return if self.records.len() < MAX_RECORDS {
                SearchStep::Read(name.clone())
            } else {
                SearchStep::CarryOn
            };
        }
        let Some(cycle) = self.cycle() else { return SearchStep::CarryOn };
        let ids: Vec<_> = cycle
            .iter()
            .map(|link| (link.claim.id.clone(), link.claim.holding().to_vec()))
            .collect();
        match self.first_round.replace(ids.clone()) {
            Some(first) if first == ids => SearchStep::GiveWay(cycle),
            Some(_) => SearchStep::CarryOn,
            None => {
                self.records.clear();
                SearchStep::Read(self.waiter.name.clone())
            }
        }
    }

    fn waiters(&self) -> impl Iterator<Item = Waiter<'_>> {
        self.records
            .iter()
            .flat_map(|(name, record)| record.waiters().map(move |claim| (name, claim)))
    }

    /// A cycle needs somebody who waits for a lock that this waiter holds, so those records come first.
    fn unread(&self) -> Option<&Name> {
        let Some(wanted) = self.records.get(&self.waiter.name) else {
            return Some(&self.waiter.name);
        };
        let held = wanted.claim(&self.waiter.id)?.holding();
        let is_awaited = held
            .iter()
            .filter_map(|hold| self.records.get(&hold.name))
            .any(|record| record.waiters().next().is_some());
        let others = self.waiters().filter(|_| is_awaited).flat_map(|(_, claim)| claim.holding());
        held.iter()
            .chain(others)
            .map(|hold| &hold.name)
            .find(|name| !self.records.contains_key(name))
    }

    /// The waiters that can never be granted. Start from all of them, and strike out any that would
    /// be granted once every holder that is not itself stuck had left.
    fn stuck(&self) -> Vec<Waiter<'_>> {
        let mut stuck: Vec<Waiter<'_>> = self.waiters().collect();
        loop {
            let pinned: BTreeSet<(&Name, &ClaimId)> = stuck
                .iter()
                .flat_map(|(_, claim)| claim.holding())
                .map(|hold| (&hold.name, &hold.id))
                .collect();
            let before = stuck.len();
            stuck.retain(|&(name, waiter)| {
                let record = &self.records[name];
                let staying = record
                    .holders()
                    .filter(|holder| !holder.revoked && pinned.contains(&(name, &holder.id)));
                let blocked = |claim: &Claim| {
                    !Mode::can_share(staying.clone().map(|holder| holder.mode).chain([claim.mode]))
                };
                blocked(waiter)
                    || record.waiters().take_while(|ahead| ahead.id != waiter.id).any(blocked)
            });
            if stuck.len() == before {
                return stuck;
            }
        }
    }

    /// The shortest cycle of stuck waiters in which this one has the lowest priority, with ties
    /// settled by claim id. Every cycle has exactly one such member.
    fn cycle(&self) -> Option<Vec<Link>> {
        let stuck = self.stuck();
        let start = stuck
            .iter()
            .position(|(name, claim)| **name == self.waiter.name && claim.id == self.waiter.id)?;
        let order = |at: usize| (stuck[at].1.priority, &stuck[at].1.id);
        let waits_for = |from: usize, to: usize| {
            let name = stuck[from].0;
            let holds = |hold: &Hold| {
                self.records[name].holders().any(|holder| holder.id == hold.id && !holder.revoked)
            };
            stuck[to].1.holding().iter().any(|hold| hold.name == *name && holds(hold))
        };
        let mut reached = BTreeSet::from([start]);
        let mut paths = VecDeque::from([(start, vec![start])]);
        while let Some((last, path)) = paths.pop_front() {
            if waits_for(last, start) {
                let link =
                    |at: usize| Link { name: stuck[at].0.clone(), claim: stuck[at].1.clone() };
                return Some(path.into_iter().map(link).collect());
            }
            for next in 0..stuck.len() {
                if order(next) > order(start) && waits_for(last, next) && reached.insert(next) {
                    paths.push_back((next, [path.as_slice(), &[next]].concat()));
                }
            }
        }
        None
    }
}
