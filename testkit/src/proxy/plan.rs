//! Decides which fault befalls each request, and keeps count.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::sync::futures::Notified;

use super::Fault;

#[derive(Debug, Default)]
pub(super) struct Plan {
    state: Mutex<State>,
    cut: Notify,
}

#[derive(Debug, Default)]
struct State {
    spell: Option<(Fault, Instant)>,
    queued: Vec<(String, Fault)>,
    standing: Vec<(String, Fault)>,
    mix: Option<Mix>,
    requests: u64,
    fired: HashMap<Fault, u64>,
}

#[derive(Debug)]
struct Mix {
    random: fastrand::Rng,
    rate: f64,
    faults: Vec<Fault>,
}

impl Plan {
    /// Counts a request and picks its fault.
    pub(super) fn draw(&self, request: &[u8]) -> Option<Fault> {
        let mut state = self.state();
        state.requests += 1;
        let fault = state.pick(request)?;
        *state.fired.entry(fault).or_default() += 1;
        Some(fault)
    }

    pub(super) fn inject(&self, text: &str, fault: Fault) {
        self.state().queued.push((text.to_owned(), fault));
    }

    pub(super) fn inject_always(&self, text: &str, fault: Fault) {
        self.state().standing.push((text.to_owned(), fault));
    }

    pub(super) fn mix(&self, seed: u64, rate: f64, faults: &[Fault]) {
        let random = fastrand::Rng::with_seed(seed);
        self.state().mix = Some(Mix { random, rate, faults: faults.to_vec() });
    }

    /// Makes `fault` befall every request for `length`.
    pub(super) fn spell(&self, fault: Fault, length: Duration) {
        self.state().spell = Some((fault, Instant::now() + length));
    }

    pub(super) fn heal(&self) {
        let mut state = self.state();
        state.spell = None;
        state.mix = None;
        state.queued.clear();
        state.standing.clear();
    }

    pub(super) fn cut_connections(&self) {
        self.cut.notify_waiters();
    }

    /// Completes at the next [`Plan::cut_connections`].
    pub(super) fn cut(&self) -> Notified<'_> {
        self.cut.notified()
    }

    pub(super) fn requests(&self) -> u64 {
        self.state().requests
    }

    pub(super) fn fired(&self, fault: Fault) -> u64 {
        self.state().fired.get(&fault).copied().unwrap_or(0)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no panic under the lock")
    }
}

impl State {
    fn pick(&mut self, request: &[u8]) -> Option<Fault> {
        if let Some((fault, end)) = self.spell
            && Instant::now() < end
        {
            return Some(fault);
        }
        let wanted = |(text, _): &(String, _)| String::from_utf8_lossy(request).contains(text);
        if let Some(index) = self.queued.iter().position(wanted) {
            return Some(self.queued.remove(index).1);
        }
        if let Some((_, fault)) = self.standing.iter().find(|rule| wanted(rule)) {
            return Some(*fault);
        }
        let Mix { random, rate, faults } = self.mix.as_mut()?;
        if random.f64() < *rate { random.choice(faults.iter().copied()) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draws(seed: u64) -> Vec<Option<Fault>> {
        let plan = Plan::default();
        plan.mix(seed, 0.5, &Fault::http(Duration::from_secs(1)));
        (0..300).map(|_| plan.draw(b"")).collect()
    }

    #[test]
    fn the_seed_fixes_the_mix() {
        assert_eq!(draws(1), draws(1));
        assert_ne!(draws(1), draws(2));
    }

    #[test]
    fn a_mix_fires_every_fault_and_spares_some_requests() {
        let drawn = draws(1);
        assert!(drawn.contains(&None));
        for fault in Fault::http(Duration::from_secs(1)) {
            assert!(drawn.contains(&Some(fault)), "{fault:?}");
        }
    }
}
