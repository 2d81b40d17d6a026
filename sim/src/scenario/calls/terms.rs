//! A step's options, as the library is given them and as the checker is told of them.

use std::sync::Arc;
use std::time::Duration;

use leasehold::{Lock, Mode};

use super::{Caller, Ongoing};
use crate::history::{Call, CallKind};
use crate::scenario::{Key, Value, Verb, backoff};

impl Caller {
    pub(super) fn configure(&self, claim: Lock, call: &Ongoing<'_>) -> Lock {
        let width = if self.op.has(Key::LongTag) { 4_096 } else { 0 };
        let claim = self.with_mode(claim).tag(format!("{:<width$}", call.number));
        self.op.options.iter().fold(claim, |claim, option| match option {
            (Key::Lease, Value::Time(time)) => claim.lease(*time),
            (Key::Margin, Value::Time(time)) => claim.margin(*time),
            (Key::Timeout, Value::Time(time)) => claim.timeout(*time),
            (Key::AtLeast, Value::Time(time)) => claim.hold_at_least(*time),
            (Key::AtMost, Value::Time(time)) => claim.hold_at_most(*time),
            (Key::MaxSkew, Value::Time(time)) => claim.max_skew(*time),
            (Key::Attempts, Value::Number(count)) => claim.attempts(count.unsigned_abs()),
            (Key::Priority, Value::Number(priority)) => claim.priority(*priority),
            (Key::Password, Value::Word(password)) => claim.password(password),
            (Key::Once, Value::Word(period)) => claim.once(period),
            (Key::NoRetry, _) => claim.no_retry(),
            (Key::History, _) => claim.history(),
            (Key::Preempt, _) => claim.preempt(),
            (Key::Manual, _) => claim.manual_renewal(),
            (Key::Ephemeral, _) => claim.ephemeral(),
            _ => claim,
        })
    }

    pub(super) fn mode(&self) -> Mode {
        let number = |key| self.op.number(key).map(i32::unsigned_abs);
        match (number(Key::Permits), number(Key::Limit)) {
            (None, None) if self.op.has(Key::Shared) => Mode::Shared,
            (None, None) => Mode::Exclusive,
            (count, limit) => {
                Mode::Permits { count: count.unwrap_or(1), limit: limit.or(count).unwrap_or(1) }
            }
        }
    }

    pub(super) fn with_mode(&self, claim: Lock) -> Lock {
        match self.mode() {
            Mode::Shared => claim.shared(),
            Mode::Permits { count, limit } => claim.permits(count, limit),
            _ => claim,
        }
    }

    /// The step's call, as yet with no number.
    pub(super) fn describe(&self) -> Call {
        let op = &self.op;
        let kind = match op.verb {
            // Each of its locks has a call of its own.
            Verb::Acquires if op.has(Key::Together) => CallKind::Other,
            Verb::Detaches if op.has(Key::NoWait) => CallKind::Try,
            Verb::Acquires | Verb::Runs | Verb::Campaigns | Verb::Detaches => CallKind::Acquire,
            Verb::Tries => CallKind::Try,
            Verb::Awaits => CallKind::Wait,
            Verb::Forces | Verb::Cancels => CallKind::Force,
            Verb::Breaks => CallKind::Break,
            Verb::Closes => CallKind::Close,
            _ => CallKind::Other,
        };
        let shortest_lease = self.lease().min(op.time(Key::RenewFor).unwrap_or(Duration::MAX));
        Call {
            priority: op.number(Key::Priority).unwrap_or(0),
            manual_renewal: op.has(Key::Manual),
            mode: self.mode(),
            preempt: op.has(Key::Preempt),
            password: op.word(Key::Password).cloned(),
            queues_locally: kind == CallKind::Acquire
                && !op.has(Key::Password)
                && !op.has(Key::Id)
                && !op.has(Key::Once)
                && self.most().is_none(),
            most: self.most(),
            releases: op.word(Key::Id).filter(|_| op.verb == Verb::Releases).cloned(),
            period: op.word(Key::Once).map(|period| (Arc::clone(period), !op.has(Key::NoRetry))),
            records_history: op.has(Key::History) || op.has(Key::Once),
            timeout: op.time(Key::Timeout).into_iter().chain(self.time_of_attempts()).min(),
            step: Some(op.clone()),
            lease: self.lease(),
            margin: self.chosen_margin().unwrap_or(shortest_lease / 20),
            hold_at_least: op.time(Key::AtLeast).unwrap_or_default(),
            hold_at_most: op.time(Key::AtMost),
            max_skew: op.time(Key::MaxSkew).or(self.run_state.settings.max_skew),
            ..Call::new(0, kind, op.names.clone(), op.to_string())
        }
    }

    /// A further call of the step, for one lock, through a handle that may hold others.
    pub(super) fn describe_part(&self, name: &Arc<str>) -> Call {
        let (names, text) = (vec![Arc::clone(name)], format!("also acquires {name}"));
        Call {
            kind: CallKind::Acquire,
            names,
            queues_locally: false,
            text,
            step: None,
            ..self.describe()
        }
    }

    /// From the first of its attempts to the last, as its pauses double up to the store's poll.
    fn time_of_attempts(&self) -> Option<Duration> {
        let (first, longest) = backoff(self.client.world.profile);
        let pauses =
            std::iter::successors(Some(first), |pause| Some(*pause * 2).min(Some(longest)));
        Some(pauses.take(self.op.number(Key::Attempts)?.max(1) as usize - 1).sum())
    }

    /// How many of its locks it wants, if not all.
    pub(super) fn most(&self) -> Option<usize> {
        let most = self.op.number(Key::UpTo).map(|most| most.unsigned_abs() as usize);
        most.or(self.op.has(Key::Any).then_some(1))
    }

    pub(super) fn lease(&self) -> Duration {
        self.op.time(Key::Lease).unwrap_or(self.run_state.settings.lease)
    }

    pub(super) fn chosen_margin(&self) -> Option<Duration> {
        self.op.time(Key::Margin).or(self.run_state.settings.margin)
    }
}
