//! Which of one client's claims on a name are in the record, and which wait their turn locally
//! (rule 8). The record is rewritten whole, so it must stay small however many tasks wait.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::ClaimId;

/// How many of one client's waiters are in the record. More than one, so that a release can hand
/// over and bring the next waiter in with the same write.
const WAITERS_ADMITTED: usize = 4;
/// How many of one client's claims are in the record, holders included.
const CLAIMS_ADMITTED: usize = 500;

/// Sorts by priority and then by arrival.
type Turn = (Reverse<i32>, u64);

/// The local queue of one name.
#[derive(Clone, Debug, Default)]
pub struct Backlog {
    arrivals: u64,
    turns: BTreeMap<ClaimId, Turn>,
    outside: BTreeMap<Turn, ClaimId>,
    admitted: BTreeMap<Turn, ClaimId>,
    /// On their way out of the record, to wait outside again.
    displaced: BTreeSet<ClaimId>,
    holders: BTreeSet<ClaimId>,
}

impl Backlog {
    /// Queues a claim.
    pub fn push(&mut self, id: ClaimId, priority: i32) {
        self.arrivals += 1;
        let turn = (Reverse(priority), self.arrivals);
        self.turns.insert(id.clone(), turn);
        self.outside.insert(turn, id);
    }

    /// The next claim to enter into the machine, if there is room for it.
    pub fn admit(&mut self) -> Option<ClaimId> {
        let waiters = self.admitted.len();
        if waiters >= WAITERS_ADMITTED || waiters + self.holders.len() >= CLAIMS_ADMITTED {
            return None;
        }
        // A displaced claim keeps its turn, so nobody passes it while it is on its way out.
        let first =
            self.outside.first_entry().filter(|first| !self.displaced.contains(first.get()))?;
        let (turn, id) = first.remove_entry();
        self.admitted.insert(turn, id.clone());
        Some(id)
    }

    /// A claim to withdraw from the machine, because one of higher priority waits outside.
    pub fn displace(&mut self) -> Option<ClaimId> {
        let (best, _) = self.outside.iter().find(|(_, id)| !self.displaced.contains(id))?;
        let full = self.admitted.len() >= WAITERS_ADMITTED;
        let (turn, id) =
            self.admitted.last_entry().filter(|last| full && last.key().0 > best.0)?.remove_entry();
        self.outside.insert(turn, id.clone());
        self.displaced.insert(id.clone());
        Some(id)
    }

    /// A claim has left the machine. Returns true if it was displaced and still has its turn.
    pub fn left(&mut self, id: &ClaimId) -> bool {
        self.holders.remove(id);
        self.displaced.remove(id) && self.turns.contains_key(id)
    }

    /// A claim has been granted.
    pub fn granted(&mut self, id: &ClaimId) {
        self.remove(id);
        self.holders.insert(id.clone());
    }

    /// A claim no longer waits.
    pub fn remove(&mut self, id: &ClaimId) {
        if let Some(turn) = self.turns.remove(id) {
            self.outside.remove(&turn);
            self.admitted.remove(&turn);
        }
    }
}
