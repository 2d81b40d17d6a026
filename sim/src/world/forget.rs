//! A store that loses what it has acknowledged: by a restart, or by a failover.

use std::collections::BTreeMap;
use std::time::Duration;

use leasehold::store::Bytes;

use super::State;
use crate::Fault;
use crate::history::Event;

impl State {
    /// Does what `fault` does to the store itself, if anything.
    pub(super) fn forget(&mut self, fault: Fault) {
        let all = &mut self.registers.all;
        let bodies = match fault {
            Fault::Rollback(lost) => self.bodies_before(lost),
            Fault::Failover(lag) => {
                all.iter_mut().for_each(|it| it.old_object.clone_from(&it.object));
                self.registers.old_epoch = Some(self.registers.epoch);
                self.bodies_before(lag)
            }
            Fault::Failback if self.registers.swap_primaries() => {
                self.registers.all.iter().map(|it| Some(it.object.clone()?.body)).collect()
            }
            _ => return,
        };
        self.registers.epoch = self.number() + 1;
        for (place, body) in bodies.into_iter().enumerate() {
            self.registers.all[place].object = None;
            body.into_iter().for_each(|body| drop(self.registers.put(place, body)));
            self.stored(place, None, self.now, |_| true);
        }
    }

    /// What each register held this long ago.
    fn bodies_before(&self, time: Duration) -> Vec<Option<Bytes>> {
        let kept = self.history.entries.iter().take_while(|entry| entry.at + time <= self.now);
        let writes = kept.filter_map(|entry| match &entry.event {
            Event::Stored { key, body, .. } => Some((key, body)),
            _ => None,
        });
        let last: BTreeMap<_, _> = writes.collect();
        self.registers.all.iter().map(|it| (*last.get(&it.key)?).clone()).collect()
    }
}
