//! Turns what the workers report into a history, and keeps the sets that they update.

use std::collections::BTreeMap;
use std::time::Duration;

use leasehold::{LostReason, Mode};

use super::set::{Reading, Sets};
use super::wire::{Access, Grant, LOCKS, Note, PERMITS, true_time};
use crate::history::{self, Event, History};

/// How many different errors are kept word for word.
const MAX_ERRORS: usize = 20;

#[derive(Debug)]
pub(super) struct Log {
    /// The reading of [`true_time`] from which the history counts.
    pub(super) started: Duration,
    /// Its clients are the processes. Its entries are in the order in which they were heard.
    pub(super) history: History,
    /// When each guard was granted, and how long it had been waited for.
    pub(super) waits: Vec<(Duration, Duration)>,
    pub(super) sets: [Sets; LOCKS.len()],
    pub(super) errors: BTreeMap<String, u64>,
    /// The guard of each process that has one, with its number.
    holding: BTreeMap<usize, (u64, Grant)>,
}

impl Log {
    pub(super) fn begin() -> Self {
        let (history, waits, sets, errors, holding) = Default::default();
        Self { started: true_time(), history, waits, sets, errors, holding }
    }

    pub(super) fn now(&self) -> Duration {
        self.since_start(true_time())
    }

    /// Returns the answer, if the note asks for one.
    pub(super) fn record(&mut self, process: usize, note: Note) -> Option<Reading> {
        match (note, self.holding.get(&process).copied()) {
            (Note::Granted(grant), _) => self.granted(process, grant),
            (Note::Renewed { at, until }, Some((guard, _))) => {
                self.push(at, process, Event::Valid { guard, until: self.since_start(until) });
            }
            (Note::Ended(at), Some((guard, _))) => {
                self.holding.remove(&process);
                self.push(at, process, Event::Ended(guard, LostReason::Released));
            }
            (Note::Read, Some(held @ (_, grant))) => {
                let reading = self.sets[grant.lock].read(grant.token);
                self.accessed(process, held, false, reading.was_admitted());
                return Some(reading);
            }
            (Note::Write(reading), Some(held @ (_, grant))) => {
                let accepted = self.sets[grant.lock].write(grant.token, reading);
                self.accessed(process, held, true, accepted);
            }
            (Note::Failed(error), _) => {
                let fits = self.errors.len() < MAX_ERRORS || self.errors.contains_key(&error);
                *self.errors.entry(if fits { error } else { "others".into() }).or_default() += 1;
            }
            (_, None) => {}
        }
        None
    }

    /// The lock that a process last reported holding.
    pub(super) fn lock_of(&self, process: usize) -> Option<usize> {
        self.holding.get(&process).map(|(_, grant)| grant.lock)
    }

    fn granted(&mut self, process: usize, grant: Grant) {
        let (guard, until) = (self.waits.len() as u64, self.since_start(grant.until));
        let mut event = history::Grant::new(guard, LOCKS[grant.lock], grant.token, until);
        event.asked = Some(self.since_start(grant.asked));
        event.mode = match grant.access {
            Access::Exclusive => Mode::Exclusive,
            Access::Shared => Mode::Shared,
            Access::Permit => Mode::Permits { count: 1, limit: PERMITS },
        };
        self.waits.push((self.since_start(grant.from), grant.from - grant.asked));
        self.holding.insert(process, (guard, grant));
        self.push(grant.from, process, Event::Granted(Box::new(event)));
    }

    /// Only the fenced set is judged. No lock can save the other.
    fn accessed(&mut self, process: usize, held: (u64, Grant), write: bool, accepted: bool) {
        let (visit, grant) = held;
        let (resource, token) = (LOCKS[grant.lock].into(), Some(grant.token));
        let access = history::Access { resource, visit, token, write, accepted };
        self.push(true_time(), process, Event::Accessed(Box::new(access)));
    }

    fn push(&mut self, at: Duration, process: usize, event: Event) {
        self.history.push(self.since_start(at), Some(process), event);
    }

    fn since_start(&self, time: Duration) -> Duration {
        time.saturating_sub(self.started)
    }
}
