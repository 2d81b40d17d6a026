//! Stops a run that would take too much time or memory. Both are counted, not measured, so that a
//! run stops at the same point on every machine.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Either, select};
use rustc_hash::FxHashMap;
use tokio::sync::oneshot;

use crate::Sim;
use crate::history::{Entry, Event};
use crate::world::World;

/// How many turns of the executor pass between two checks.
pub(super) const CHECK_EVERY: u64 = 1024;
/// Handling this much of a record takes about as long as one turn.
const BYTES_PER_OPERATION: u64 = 256;

pub(super) struct Budget {
    max_operations: u64,
    max_bytes: u64,
    operations: u64,
    bytes: u64,
    /// How many entries of the history have been counted.
    counted: usize,
    record_sizes: FxHashMap<Arc<str>, u64>,
    stop: oneshot::Sender<String>,
}

impl Sim {
    /// Awaits `main`, unless the run first passes so many million operations or its history so many
    /// MiB. The error names that limit. Only one call may be under way.
    #[doc(hidden)]
    pub async fn within_budget<F: Future>(
        &self,
        million_operations: u64,
        mebibytes: u64,
        main: F,
    ) -> Result<F::Output, String> {
        let (stop, stopped) = oneshot::channel();
        self.0.state().tasks.budget = Some(Budget {
            max_operations: million_operations * 1_000_000,
            max_bytes: mebibytes << 20,
            operations: 0,
            bytes: 0,
            counted: 0,
            record_sizes: FxHashMap::default(),
            stop,
        });
        match select(pin!(main), stopped).await {
            Either::Left((output, _)) => Ok(output),
            Either::Right((why, _)) => Err(why.expect("only another call drops the budget")),
        }
    }
}

impl World {
    pub(super) fn check_budget(&self) {
        let mut state = self.state();
        let Some(mut budget) = state.tasks.budget.take() else { return };
        budget.count(&state.history.entries);
        let Some(limit) = budget.limit_passed() else {
            state.tasks.budget = Some(budget);
            return;
        };
        let now = humantime::format_duration(Duration::from_secs(state.now.as_secs()));
        let _ = budget.stop.send(format!("it passed the limit of {limit} after {now} of its time"));
    }
}

impl Budget {
    fn count(&mut self, entries: &[Entry]) {
        self.operations += CHECK_EVERY;
        for entry in entries.iter().skip(self.counted) {
            self.bytes += size_of::<Entry>() as u64;
            match &entry.event {
                Event::Stored { key, body, .. } => {
                    let size = body.as_ref().map_or(0, |body| body.len() as u64);
                    self.bytes += size;
                    self.record_sizes.insert(Arc::clone(key), size);
                }
                Event::Sent { key, .. } => {
                    let size = self.record_sizes.get(key).copied().unwrap_or_default();
                    self.operations += size / BYTES_PER_OPERATION;
                }
                _ => {}
            }
        }
        self.counted = entries.len();
    }

    fn limit_passed(&self) -> Option<String> {
        if self.bytes > self.max_bytes {
            return Some(format!("{} MiB of history", self.max_bytes >> 20));
        }
        let millions = self.max_operations / 1_000_000;
        (self.operations > self.max_operations).then(|| format!("{millions} million operations"))
    }
}
