//! What each fault does.

use std::time::Duration;

use super::schedule::Due;
use super::{Clock, Link, State, World};
use crate::Fault;
use crate::history::Event;

impl World {
    /// Injects a fault into one machine, or else into all.
    pub(crate) fn inject(&self, target: Option<usize>, fault: Fault) {
        let mut state = self.state();
        let (now, fault) = (state.now, fault.capped());
        state.record(target, Event::Fault(fault));
        if let Some(time) = fault.length() {
            state.record(target, Event::Disturbed(now + time));
        }
        state.history.can_forget |= fault.kind().forgets();
        state.forget(fault);
        if target.is_none() {
            let (clock, link) = &mut state.common;
            apply_fault(clock, link, now, fault);
        }
        let machines = target.map_or(0..state.machines.len(), |only| only..only + 1);
        drop(state);
        for machine in machines {
            self.state().apply_fault(machine, fault);
            if matches!(fault, Fault::Crash(_)) {
                self.restart(machine);
            }
            self.sample_guards(machine);
        }
    }

    fn restart(&self, machine: usize) {
        let mut state = self.state();
        let crashed = &mut state.machines[machine];
        crashed.life += 1;
        let (life, services, locker) =
            (crashed.life, crashed.services.clone(), crashed.locker.take());
        drop(state);
        drop(locker);
        self.drop_dead_tasks();
        for service in services {
            self.spawn(Some((machine, life)), service());
        }
    }
}

impl State {
    /// Drops the mishaps that have not struck yet.
    pub(crate) fn forget_mishaps(&mut self) {
        self.common.1.mishaps.clear();
        self.machines.iter_mut().for_each(|machine| machine.link.mishaps.clear());
    }

    fn apply_fault(&mut self, index: usize, fault: Fault) {
        let (now, machine) = (self.now, &mut self.machines[index]);
        apply_fault(&mut machine.clock, &mut machine.link, now, fault);
        if let Fault::Crash(time) | Fault::Pause(time) | Fault::Suspend(time) = fault {
            if matches!(fault, Fault::Suspend(_)) {
                machine.suspended += (now + time).saturating_sub(machine.stopped_until.max(now));
            }
            machine.stopped_until = machine.stopped_until.max(now + time);
            self.schedule.plan(now + time, Due::Resume(index));
        }
    }
}

fn apply_fault(clock: &mut Clock, link: &mut Link, now: Duration, fault: Fault) {
    let extend = |until: &mut Duration, time| *until = (*until).max(now + time);
    match fault {
        Fault::Crash(_) | Fault::Pause(_) | Fault::Suspend(_) => {}
        Fault::Rollback(_) | Fault::Failover(_) | Fault::Failback => {}
        Fault::Misroute(time) => extend(&mut link.misrouted_until, time),
        Fault::Drift(rate) => clock.set_drift(now, rate),
        Fault::ClockForward(step) => clock.step(step, Duration::ZERO),
        Fault::ClockBack(step) => clock.step(Duration::ZERO, step),
        Fault::Partition(time) => extend(&mut link.cut_until, time),
        Fault::Outage(time) => extend(&mut link.down_until, time),
        Fault::Throttle(time) => extend(&mut link.throttled_until, time),
        Fault::Denial(time) => extend(&mut link.denied_until, time),
        Fault::FalseConflicts(time) => extend(&mut link.conflicts_until, time),
        Fault::NextRequest(mishap) => link.mishaps.push_back((mishap, false)),
        Fault::NextWrite(mishap) => link.mishaps.push_back((mishap, true)),
    }
}
