//! Plans a seed's faults.

use std::sync::Arc;
use std::time::Duration;

use super::Choices;
use crate::scenario::{Action, Key, Step};
use crate::{Fault, FaultKind, Mishap};

/// What faults to plan, and on what scale.
pub(crate) struct Chaos {
    pub(crate) kinds: Vec<FaultKind>,
    pub(crate) clients: Vec<Arc<str>>,
    pub(crate) lease: Duration,
    pub(crate) latency: Duration,
    /// Faults begin within this time.
    pub(crate) length: Duration,
    /// In parts per million.
    pub(crate) drift: u32,
    /// No wall clock ever reads more than this behind what any has read; `None` for no bound.
    pub(crate) skew: Option<Duration>,
}

impl Chaos {
    /// Most faults are aimed at a client while one of its `calls` begins, holds or ends.
    pub(crate) fn plan(&self, count: usize, calls: &[Step], rng: &mut Choices) -> Vec<Step> {
        let mut steps = Vec::new();
        if self.kinds.is_empty() || self.clients.is_empty() {
            return steps;
        }
        for who in self.clients.iter().filter(|_| self.kinds.contains(&FaultKind::Drift)) {
            let drift = Action::Fault(Fault::Drift(self.drift));
            let step = Step { at: Duration::ZERO, who: Some(Arc::clone(who)), action: drift };
            steps.extend(rng.chance(0.5).then_some(step));
        }
        let mut moments: Vec<_> = (0..count).map(|_| self.moment(calls, rng)).collect();
        moments.sort();
        // How far each clock is ahead of the slowest that is still allowed.
        let mut leads = vec![self.skew.unwrap_or_default(); self.clients.len()];
        for (at, client) in moments {
            let (kind, mut who) = (rng.pick(&self.kinds), Some(Arc::clone(&self.clients[client])));
            let shared = matches!(kind, FaultKind::Outage | FaultKind::Throttle | FaultKind::Skew);
            who.take_if(|_| rng.chance(if shared { 0.3 } else { 0.02 }));
            let fault = match kind {
                FaultKind::Skew if who.is_none() => Some(Fault::ClockForward(self.span(rng))),
                FaultKind::Skew => Some(self.step_clock(client, &mut leads, rng)),
                kind => self.fault(kind, rng),
            };
            steps.extend(fault.map(|fault| Step { at, who, action: Action::Fault(fault) }));
        }
        steps
    }

    /// A few restarts and failovers, each while some call holds or waits.
    pub(crate) fn plan_losses(
        &self,
        kinds: &[FaultKind],
        calls: &[Step],
        rng: &mut Choices,
    ) -> Vec<Step> {
        let mut steps = Vec::new();
        let mut add = |at, who, fault| steps.push(Step { at, who, action: Action::Fault(fault) });
        for _ in 0..if kinds.is_empty() { 0 } else { rng.between(1, 4) } {
            let (at, _) = self.moment(calls, rng);
            let lost = rng.up_to_one_of(&[self.latency * 4, self.lease, self.length * 2]);
            if rng.pick(kinds) == FaultKind::Rollback {
                add(at, None, Fault::Rollback(lost));
                continue;
            }
            add(at, None, Fault::Failover(lost));
            for who in &self.clients {
                let from = at + rng.up_to_one_of(&[Duration::ZERO, Duration::ZERO, self.lease * 3]);
                if rng.chance(0.5) {
                    add(from, Some(Arc::clone(who)), Fault::Misroute(self.span(rng) * 2));
                }
            }
            if rng.chance(0.4) {
                add(at + self.span(rng) * 2, None, Fault::Failback);
            }
        }
        steps
    }

    fn moment(&self, calls: &[Step], rng: &mut Choices) -> (Duration, usize) {
        let anywhere = (rng.up_to(self.length), rng.between(0, self.clients.len() - 1));
        if calls.is_empty() || rng.chance(0.2) {
            return anywhere;
        }
        let call = &calls[rng.between(0, calls.len() - 1)];
        let client = self.clients.iter().position(|client| call.who.as_ref() == Some(client));
        let hold = match &call.action {
            Action::Call(op) => op.time(Key::For).unwrap_or_default(),
            Action::Fault(_) => Duration::ZERO,
        };
        let after = rng.up_to_one_of(&[self.latency, self.latency * 5, hold, hold + self.lease]);
        (call.at + after, client.unwrap_or(anywhere.1))
    }

    /// From a few round trips to a few leases.
    fn span(&self, rng: &mut Choices) -> Duration {
        rng.up_to_one_of(&[self.latency * 10, self.lease / 2, self.lease * 3 / 2, self.lease * 3])
    }

    fn fault(&self, kind: FaultKind, rng: &mut Choices) -> Option<Fault> {
        let span = self.span(rng);
        let next = rng.pick(&[Fault::NextRequest, Fault::NextWrite, Fault::NextWrite]);
        Some(match kind {
            FaultKind::Crash => Fault::Crash(span),
            FaultKind::Pause => Fault::Pause(span),
            FaultKind::Suspend => Fault::Suspend(span),
            FaultKind::Drift => Fault::Drift(rng.pick(&[0, self.drift / 2, self.drift])),
            FaultKind::Partition => Fault::Partition(span),
            FaultKind::Outage => Fault::Outage(span),
            FaultKind::Throttle => Fault::Throttle(span),
            FaultKind::LostRequest => next(Mishap::Lost),
            FaultKind::DelayedRequest => next(Mishap::Delayed(span)),
            FaultKind::LateRequest => next(Mishap::Late(span)),
            FaultKind::LostReply => next(Mishap::ReplyLost),
            FaultKind::DelayedReply => next(Mishap::ReplyDelayed(span)),
            FaultKind::Skew | FaultKind::Cancel | FaultKind::Damage => return None,
            FaultKind::Rollback | FaultKind::Failover => return None,
        })
    }

    /// Steps one clock, most often as far as the bound allows.
    fn step_clock(&self, client: usize, leads: &mut [Duration], rng: &mut Choices) -> Fault {
        let Some(bound) = self.skew else {
            let step = rng.up_to_one_of(&[self.lease, self.lease * 3, self.lease * 1000]);
            return rng.pick(&[Fault::ClockForward(step), Fault::ClockBack(step)]);
        };
        let highest = bound + leads.iter().copied().min().unwrap_or_default();
        let (old, anywhere) = (leads[client], rng.up_to(highest));
        let new = rng.pick(&[Duration::ZERO, highest, anywhere]);
        leads[client] = new;
        // A new highest reading raises the slowest that is allowed from now on.
        leads.iter_mut().for_each(|lead| *lead -= new.saturating_sub(bound));
        if new < old { Fault::ClockBack(old - new) } else { Fault::ClockForward(new - old) }
    }
}
