//! What one search of whole clients covers: their calls, how long it runs, and what may go wrong.

use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{
    Acquire, AnyOf, Backoff, ClaimId, HandleId, Intent, Label, Mode, Name, Period, Recovery, Terms,
};

use super::work::Work;
use crate::check::bounds::{Fault, LEASE, client_name};
use crate::check::property::Property;

/// Callers act once a tick, which is also how often claims are renewed and records polled.
pub(super) const TICK: Duration = Duration::from_secs(LEASE.as_secs() / 3);
/// A waiter sees a new epoch at its next poll, and then watches it for a lease.
pub(super) const RECOVERED_WITHIN: Duration = TICK.saturating_add(LEASE);
pub(super) const MAX_CLIENTS: usize = 3;
pub(super) const MAX_CALLS: usize = 5;
pub(super) const LOCKS: [&str; 2] = ["x", "y"];

#[derive(Clone, Debug)]
pub(in crate::check) struct Setup {
    /// They begin before any time passes, those of one client in this order.
    pub(super) calls: Vec<Script>,
    pub(super) ticks: u32,
    pub(super) faults: u8,
    pub(super) kinds: Vec<Fault>,
    /// How many of a client's waiters have a claim. The rest queue locally.
    pub(super) waiters_in_record: usize,
    /// The first client may close at any moment.
    pub(super) closes: bool,
    /// The store reports its epochs.
    pub(super) recovery: Option<Recovery>,
    /// The last tick at which the store may lose writes.
    pub(super) upsets_until: u32,
    /// How many clients a failover may leave with the former primary.
    pub(super) most_stranded: u32,
}

/// One call, and what its caller may do with it.
#[derive(Clone, Debug)]
pub(super) struct Script {
    pub(super) client: usize,
    pub(super) locks: &'static [&'static str],
    pub(super) terms: Terms,
    /// In ticks.
    pub(super) timeout: Option<u32>,
    /// It belongs to its client's handle, which keeps all that it gets.
    pub(super) has_handle: bool,
    /// Its caller may ask once for a renewal, for a lease of the same length.
    pub(super) renews: bool,
    pub(super) work: Work,
}

impl Script {
    /// Waits for `locks` from the start, with no margin.
    pub(super) fn of(client: usize, locks: &'static [&'static str]) -> Self {
        let backoff = Backoff { initial: TICK, max: TICK, jitter_percent: 0 };
        let terms = Terms { backoff, ..Terms::exclusive(LEASE) };
        Self {
            client,
            locks,
            terms,
            timeout: None,
            has_handle: false,
            renews: false,
            work: Work::Holds,
        }
    }

    pub(super) fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    pub(super) fn overlaps(&self, other: &Self) -> bool {
        self.locks.iter().any(|lock| other.locks.contains(lock))
    }

    fn describe(&self) -> String {
        let terms = &self.terms;
        let traits = [
            (terms.priority != 0, format!("at priority {}", terms.priority)),
            (terms.preempt, "by preemption".to_owned()),
            (self.has_handle, "through a handle".to_owned()),
            (
                self.timeout.is_some(),
                format!("with a timeout of {:?}", TICK * self.timeout.unwrap_or(0)),
            ),
            (terms.keeps_margin, format!("with a margin of {:?}", terms.timing.margin)),
            (
                terms.hold_at_most.is_some(),
                format!("for at most {:?}", terms.hold_at_most.unwrap_or_default()),
            ),
            (terms.mode == Mode::Shared, "shared".to_owned()),
            (!terms.auto_renew, "with manual renewal".to_owned()),
            (self.renews, "and may renew once".to_owned()),
        ];
        let traits = traits.into_iter().filter_map(|(has, text)| has.then_some(text));
        [format!("acquires {}", self.locks.join(" and "))]
            .into_iter()
            .chain(traits)
            .chain(self.work.describe())
            .collect::<Vec<_>>()
            .join(" ")
    }
}

impl Setup {
    pub(super) fn of(calls: impl Into<Vec<Script>>, ticks: u32) -> Self {
        Self {
            calls: calls.into(),
            ticks,
            faults: 0,
            kinds: Vec::new(),
            waiters_in_record: 4,
            closes: false,
            recovery: None,
            upsets_until: 0,
            most_stranded: 0,
        }
    }

    pub(super) fn with_faults(self, faults: u8, kinds: &[Fault]) -> Self {
        Self { faults, kinds: kinds.to_vec(), ..self }
    }

    pub(super) fn with_max_lease(self, min_replicas: u16) -> Self {
        Self { recovery: Some(Recovery { max_lease: LEASE, min_replicas }), ..self }
    }

    pub(super) fn can_forget(&self) -> bool {
        self.kinds.iter().any(|kind| matches!(kind, Fault::Restart | Fault::Failover))
    }

    /// The configurations of single records judge the tokens of all other grants.
    pub(super) fn judges_tokens(&self) -> bool {
        self.can_forget() || self.calls.iter().any(|call| call.work == Work::Converts)
    }

    pub(in crate::check) fn clients(&self) -> usize {
        self.calls.iter().map(|call| call.client + 1).max().unwrap_or_default()
    }

    /// `A1` for the first call of the first client.
    pub(super) fn call_name(&self, call: usize) -> String {
        let client = self.calls[call].client;
        let number = self.calls[..=call].iter().filter(|other| other.client == client).count();
        format!("{}{number}", client_name(client))
    }

    /// What a call that begins at `now` asks of its endpoint. Its claims carry its name and its index.
    pub(super) fn plan(&self, call: usize, now: Duration) -> Acquire {
        let script = &self.calls[call];
        let period = match script.work {
            Work::RunsOnce { retries } => Some(Period::new("today", retries)),
            _ => None,
        };
        let siblings =
            self.calls.iter().filter(|it| (it.client, it.work) == (script.client, script.work));
        let any_of = match script.work {
            Work::Chooses { most } => {
                Some(AnyOf { choice: 0, calls: siblings.count() as u16, most })
            }
            _ => None,
        };
        let is_target = self.calls.iter().any(|other| other.work == Work::Cancels(call));
        let (tag, history) = (Some(self.call_name(call).into()), period.is_some());
        let label = Label { tag, pid: call as u32, history, ..Label::default() };
        Acquire {
            names: script.locks.iter().map(|lock| name(lock)).collect(),
            terms: Arc::new(Terms { label: Some(Arc::new(label)), ..script.terms.clone() }),
            intent: Intent::Wait,
            deadline: script.timeout.map(|ticks| now + TICK * ticks),
            id: is_target.then(|| ClaimId::new(&self.call_name(call))),
            handle: script.has_handle.then_some(HandleId(0)),
            detach: None,
            ephemeral: false,
            period,
            any_of,
        }
    }

    pub(in crate::check) fn describe(&self) -> Vec<String> {
        let calls = self.calls.iter().enumerate();
        let calls = calls.map(|(call, script)| match script.work {
            Work::Cancels(target) => {
                format!("{} cancels {} by force", self.call_name(call), self.call_name(target))
            }
            _ => format!("{} {}", self.call_name(call), script.describe()),
        });
        let closes = self.closes.then(|| "A may close".to_owned());
        let kinds = self.kinds.iter().map(|fault| fault.text()).collect::<Vec<_>>().join(", ");
        let faults =
            if self.faults == 0 { "0".to_owned() } else { format!("{} of {kinds}", self.faults) };
        let store = self.recovery.map(|Recovery { max_lease, min_replicas }| {
            format!(
                "max_lease {max_lease:?}, min_replicas {min_replicas}; the store loses its last write, every write or every key, at a tick up to tick {}; clients that stay with an old primary: up to {}",
 self.upsets_until, self.most_stranded
            )
        });
        let lines = [
            format!("whole clients: {}", calls.chain(closes).collect::<Vec<_>>().join("; ")),
            format!(
                "faults: {faults}; waiters of one client in a record: {}; a request is three steps, and takes no time",
                self.waiters_in_record
            ),
            format!(
                "{} ticks of {TICK:?} on leases of {LEASE:?}; callers act at ticks, and timers fire on time",
                self.ticks
            ),
        ];
        lines.into_iter().chain(store).collect()
    }

    pub(in crate::check) fn properties(&self) -> impl Iterator<Item = Property> {
        let any = |has: fn(&Script) -> bool| self.calls.iter().any(has);
        let checked = [
            (true, Property::Exclusion),
            (self.judges_tokens(), Property::Fencing),
            (true, Property::Order),
            (true, Property::Progress),
            (true, Property::NoOrphan),
            (true, Property::Hold),
            (any(|call| call.timeout.is_some()), Property::Timeout),
            (any(|call| call.terms.preempt), Property::Preemption),
            (any(|call| call.terms.keeps_margin), Property::Margin),
            (any(|call| call.has_handle || call.work == Work::Converts), Property::Deadlock),
            (self.closes, Property::Close),
            (any(|call| call.work == Work::Updates), Property::NoLostUpdate),
            (any(|call| matches!(call.work, Work::RunsOnce { .. })), Property::OncePerPeriod),
            (any(|call| matches!(call.work, Work::Chooses { .. })), Property::Choice),
            (any(|call| matches!(call.work, Work::Cancels(_))), Property::Cancellation),
        ];
        checked.into_iter().filter_map(|(is_checked, property)| is_checked.then_some(property))
    }
}

pub(super) fn name(lock: &str) -> Name {
    Name::new(lock).expect("the name is short")
}
