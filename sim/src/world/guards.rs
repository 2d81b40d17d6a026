//! Asks each watched guard how long it is valid, whenever its process has done anything, and writes
//! the answers into the history in true time.

use std::time::{Duration, SystemTime};

use leasehold::{Lease, LostReason};

use super::World;
use crate::history::{Event, Grant};

/// Converting between clocks rounds, so a smaller change than this is none.
const ROUNDING: Duration = Duration::from_micros(1);

/// What a caller relies on.
pub(crate) enum Promise {
    Guard(Lease),
    /// A detached lease, until this reading of its caller's wall clock.
    Until(SystemTime),
}

pub(super) struct Watched {
    guard: u64,
    promise: Promise,
    until: Duration,
}

impl World {
    /// Records `grant`, whose `guard` and `until` are filled in here. Returns the guard's number.
    pub(crate) fn watch(&self, machine: usize, mut grant: Grant, promise: Promise) -> u64 {
        let until = self.valid_until(machine, &promise).unwrap_or_default();
        let mut state = self.state();
        let guard = state.number();
        (grant.guard, grant.until) = (guard, until);
        state.record(Some(machine), Event::Granted(Box::new(grant)));
        state.machines[machine].guards.push(Watched { guard, promise, until });
        guard
    }

    /// Nobody relies on this guard any more.
    pub(crate) fn unwatch(&self, guard: u64) {
        let mut state = self.state();
        let owner = state.machines.iter_mut().position(|machine| {
            machine.guards.extract_if(.., |watched| watched.guard == guard).count() > 0
        });
        if owner.is_some() {
            state.record(owner, Event::Ended(guard, LostReason::Released));
        }
    }

    pub(super) fn sample_all_guards(&self) {
        let state = self.state();
        let machines = state.machines.iter().enumerate();
        let watching: Vec<usize> =
            machines.filter(|(_, it)| !it.guards.is_empty()).map(|(index, _)| index).collect();
        drop(state);
        watching.into_iter().for_each(|machine| self.sample_guards(machine));
    }

    pub(crate) fn sample_guards(&self, machine: usize) {
        let mut guards = std::mem::take(&mut self.state().machines[machine].guards);
        guards.retain_mut(|Watched { guard, promise, until }| {
            let event = match self.valid_until(machine, promise) {
                Ok(new) if new.abs_diff(*until) <= ROUNDING => return true,
                // A wall clock that steps back adds nothing to a detached lease.
                Ok(new) if new > *until && matches!(promise, Promise::Until(_)) => return true,
                Ok(new) => {
                    *until = new;
                    Event::Valid { guard: *guard, until: new }
                }
                Err(reason) => Event::Ended(*guard, reason),
            };
            let goes_on = matches!(event, Event::Valid { .. });
            self.state().record(Some(machine), event);
            goes_on
        });
        self.state().machines[machine].guards = guards;
    }

    fn valid_until(&self, machine: usize, promise: &Promise) -> Result<Duration, LostReason> {
        match promise {
            Promise::Guard(lease) => {
                let left = lease.check().map_err(|lost| lost.reason())?;
                let state = self.state();
                Ok(state.now + state.machines[machine].clock.true_span(left))
            }
            Promise::Until(expiry) => {
                let state = self.state();
                let wall = state.machines[machine].clock.read(state.now).wall;
                Ok(state.now + expiry.duration_since(wall).map_err(|_| LostReason::Expired)?)
            }
        }
    }
}
