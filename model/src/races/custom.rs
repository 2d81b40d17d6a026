//! A check of a common lock, with the timings and faults that a user gives.

use super::Design;
use crate::recipe::{Check, Client, Fault, Property, Report, Seconds};

const NAMES: [&str; 4] = ["A", "B", "C", "D"];
const MOST_RENEWALS: Seconds = 100;

/// Clients that each take the lock once, at any time, and what may go wrong as they do.
#[derive(Clone, Debug)]
pub struct Custom {
    /// The lock.
    pub design: Design,
    /// From two to four.
    pub clients: usize,
    /// The longest that a holder works.
    pub work: Seconds,
    /// Each may strike once.
    pub faults: Vec<Fault>,
    /// At least one.
    pub properties: Vec<Property>,
    /// How far the last client's wall clock is ahead.
    pub skew: Seconds,
    /// By how many percent the first client's clocks run slow.
    pub drift: u32,
    /// How long a node that restarts stays down.
    pub restart_delay: Seconds,
    /// How far a node's clock jumps.
    pub clock_jump: Seconds,
    /// How long a run lasts. By default, the work and then a lease.
    pub horizon: Option<Seconds>,
    /// The step of time. By default, the longest that divides every timing.
    pub tick: Option<Seconds>,
    /// Where the search stops as incomplete.
    pub max_states: usize,
}

impl Custom {
    /// Searches every run, telling `progress` the number of states so far.
    ///
    /// # Errors
    ///
    /// Why the check cannot run, or could not fail.
    pub fn run(&self, title: &str, progress: impl FnMut(usize)) -> Result<Report, String> {
        let Design { lease, renew_every, .. } = self.design;
        let names = NAMES.get(..self.clients).ok_or("a check has at most four clients")?;
        let timings =
            [renew_every.unwrap_or(0), self.work, self.skew, self.restart_delay, self.clock_jump];
        let tick = self.tick.unwrap_or_else(|| timings.into_iter().fold(lease, common_divisor));
        let horizon = self.horizon.unwrap_or(self.work.saturating_add(lease));
        if renew_every.is_some_and(|every| horizon / every.max(tick).max(1) > MOST_RENEWALS) {
            return Err(format!(
                "a run has time for over {MOST_RENEWALS} renewals, which is too many to search"
            ));
        }
        if tick > 0 && horizon / tick * tick < lease {
            return Err("time ends before a lease can run out, so a pass would show little".into());
        }
        let clients = names.iter().enumerate().map(|(index, name)| {
            let client = Client::new(name)
                .clock_rate(if index == 0 { 100u32.saturating_sub(self.drift) } else { 100 })
                .clock_ahead(if index + 1 == names.len() { self.skew } else { 0 })
                .acquire()
                .work(self.work);
            let updates = self.properties.contains(&Property::NoLostUpdate);
            if updates { client.update() } else { client }.release()
        });
        let check = Check::new(self.design)
            .title(title)
            .time(horizon, tick)
            .restart_delay(self.restart_delay)
            .clock_jump(self.clock_jump)
            .max_states(self.max_states);
        let check = clients.fold(check, Check::client);
        let check = self.faults.iter().copied().fold(check, Check::fault);
        let check = self.properties.iter().copied().fold(check, Check::property);
        check.mistake().map_or(Ok(()), Err)?;
        Ok(check.run_with_progress(progress))
    }
}

fn common_divisor(a: Seconds, b: Seconds) -> Seconds {
    if b == 0 { a } else { common_divisor(b, a % b) }
}
