//! A whole client: a real `Endpoint`, its requests on their way, and what its callers know.
//!
//! Nothing here decides anything about a lock. It only holds the endpoint to what it tells its callers.

use std::collections::BTreeMap;
use std::time::Duration;

use leasehold_protocol::{
    Answer, CallId, Effects, Endpoint, Entropy, Failure, GuardChange, Input, Loss, Mode, Now,
    Output, ReleaseReason, Requester, Response, Settings, StoreRequest, Terms, Token, Trouble,
    WallTime,
};

use super::setup::{MAX_CALLS, RECOVERED_WITHIN, Setup, TICK};
use super::work::{SIDE_CALLS, Stage, Work};
use crate::check::property::Property;
use crate::check::witness::{Witness, Witnesses};

const CLOSE: CallId = CallId(MAX_CALLS as u64);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Client {
    endpoint: Endpoint,
    draws: Draws,
    pub(super) callers: [Caller; MAX_CALLS],
    pub(super) stages: [Stage; MAX_CALLS],
    pub(super) wires: BTreeMap<Requester, Wire>,
    pub(super) closing: Closing,
    /// Until then, a request that was lost may keep it from what it would otherwise have done.
    pub(super) troubled_until: Duration,
    pub(super) route: Route,
}

/// Which primary a client reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Route {
    Current,
    Old,
    /// The current one, after a time with the old one, in which it may have lost its lock.
    Restored,
}

/// What the caller of one call knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Caller {
    Unstarted,
    Waiting { since: Duration },
    Holding(Guard),
    Releasing,
    Over,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Guard {
    pub(super) since: Duration,
    pub(super) token: Token,
    pub(super) mode: Mode,
    pub(super) valid_until: Duration,
    /// When its owner asked for a renewal, and whether that is confirmed.
    pub(super) renewal: Option<(Duration, bool)>,
    pub(super) revoked: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Wire {
    Sent(StoreRequest),
    Answered(Response),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Closing {
    Open,
    Asked,
    Closed,
}

/// What can befall a client. Calls are given by their index, and requests by their place among its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Stimulus {
    Begin(u8),
    Renew(u8),
    Release(u8),
    Cancel(u8),
    /// The next step of its [`Work`].
    Work(u8),
    /// Its caller gives up on an upgrade.
    TakeBack(u8),
    Close,
    Deliver(u8),
    LoseRequest(u8),
    LoseReply(u8),
    Wake,
    Reroute(Route),
}

/// Identities that are all different, and no jitter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Draws(u64);

/// A client in the course of one step.
pub(super) struct Turn<'a> {
    pub(super) setup: &'a Setup,
    now: Duration,
    pub(super) client: Client,
    pub(super) violated: Option<Property>,
    pub(super) witnesses: Witnesses,
    /// A deadline that came ahead of its grant.
    first_deadlines: [Duration; MAX_CALLS],
}

impl Client {
    pub(super) fn new(index: usize, setup: &Setup) -> Self {
        let settings = Settings {
            write_interval: Duration::ZERO,
            max_bytes: leasehold_protocol::MAX_RECORD_BYTES,
            poll: TICK,
            connect_timeout: TICK,
            request_timeout: TICK / 4,
            addressed_hints: false,
            guarded_creates: setup.recovery.is_some(),
            recovery: setup.recovery,
        };
        Self {
            endpoint: Endpoint::new(settings).with_waiters_in_record(setup.waiters_in_record),
            draws: Draws(1000 * index as u64),
            callers: [Caller::Unstarted; _],
            stages: Default::default(),
            wires: BTreeMap::new(),
            closing: Closing::Open,
            troubled_until: Duration::ZERO,
            route: Route::Current,
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Duration> {
        self.endpoint.next_deadline()
    }

    pub(super) fn step<'a>(&self, stimulus: Stimulus, now: Duration, setup: &'a Setup) -> Turn<'a> {
        let (violated, witnesses, first_deadlines) = Default::default();
        let mut turn =
            Turn { setup, now, client: self.clone(), violated, witnesses, first_deadlines };
        let inputs = turn.act(stimulus);
        let (Self { endpoint, draws, .. }, mut outputs) = (&mut turn.client, Vec::new());
        let now = Now { monotonic: now, wall: WallTime::since_epoch(now) };
        let fx = &mut Effects { now, entropy: draws, outputs: &mut outputs };
        inputs.into_iter().for_each(|input| endpoint.handle(input, fx));
        endpoint.flush(fx);
        outputs.into_iter().for_each(|output| turn.hear(output));
        turn
    }
}

impl Turn<'_> {
    pub(super) fn act(&mut self, stimulus: Stimulus) -> Vec<Input> {
        match stimulus {
            Stimulus::Work(call) | Stimulus::TakeBack(call) => self.work(call.into()),
            _ => self.input(stimulus).into_iter().collect(),
        }
    }

    fn input(&mut self, stimulus: Stimulus) -> Option<Input> {
        let (client, now) = (&mut self.client, self.now);
        let id = |call: u8| CallId(call.into());
        match stimulus {
            Stimulus::Begin(call) => {
                client.callers[usize::from(call)] = Caller::Waiting { since: now };
                Some(match self.setup.calls[usize::from(call)].work {
                    Work::Cancels(target) => self.cancellation(call.into(), target),
                    _ => Input::Acquire(id(call), Box::new(self.setup.plan(call.into(), now))),
                })
            }
            Stimulus::Renew(call) => {
                let Caller::Holding(guard) = &mut client.callers[usize::from(call)] else {
                    return None;
                };
                guard.renewal = Some((now, false));
                // As the library asks for it: the margin is the endpoint's to keep.
                let lease = self.setup.calls[usize::from(call)].terms.timing.lease;
                Some(Input::Renew {
                    call: id(call),
                    timing: Some(Terms::exclusive(lease).timing),
                    number: 1,
                })
            }
            Stimulus::Release(call) => {
                client.callers[usize::from(call)] = Caller::Releasing;
                Some(Input::Release {
                    call: id(call),
                    reason: ReleaseReason::Release,
                    awaited: true,
                })
            }
            Stimulus::Cancel(call) => {
                client.callers[usize::from(call)] = Caller::Over;
                Some(Input::Release {
                    call: id(call),
                    reason: ReleaseReason::Withdraw,
                    awaited: false,
                })
            }
            Stimulus::Close => {
                client.closing = Closing::Asked;
                Some(Input::Close(CLOSE))
            }
            Stimulus::Deliver(place)
            | Stimulus::LoseRequest(place)
            | Stimulus::LoseReply(place) => {
                let requester = *client.wires.keys().nth(place.into())?;
                match (client.wires.remove(&requester)?, stimulus) {
                    (Wire::Answered(response), Stimulus::Deliver(_)) => {
                        Some(Input::Response(requester, response))
                    }
                    _ => {
                        client.troubled_until = now + TICK / 2;
                        None
                    }
                }
            }
            Stimulus::Reroute(route) => {
                (client.route, client.troubled_until) = (route, now + RECOVERED_WITHIN);
                None
            }
            Stimulus::Wake | Stimulus::Work(_) | Stimulus::TakeBack(_) => None,
        }
    }

    pub(super) fn demand(&mut self, holds: bool, property: Property) {
        self.violated = self.violated.or((!holds).then_some(property));
    }

    fn hear(&mut self, output: Output) {
        match output {
            Output::Send(requester, request) => {
                drop(self.client.wires.insert(requester, Wire::Sent(request)))
            }
            Output::Abort(requester) => drop(self.client.wires.remove(&requester)),
            Output::Answer(CLOSE, _) => self.client.closing = Closing::Closed,
            Output::Answer(CallId(call @ SIDE_CALLS..), answer) => {
                self.hear_of_value((call - SIDE_CALLS) as usize, answer)
            }
            Output::Answer(call, answer) => self.hear_answer(call.0 as usize, answer),
            Output::Guard(call, change) => self.hear_of_guard(call.0 as usize, change),
            _ => {}
        }
    }

    fn hear_answer(&mut self, call: usize, answer: Result<Answer, Failure>) {
        let (script, now) = (&self.setup.calls[call], self.now);
        let before = std::mem::replace(&mut self.client.callers[call], Caller::Over);
        let Caller::Waiting { since } = before else { return };
        let Some(answer) = self.hear_of_work(call, answer) else { return };
        // Once a choice has one of its locks, the rest get only a last look.
        let has_some = matches!(script.work, Work::Chooses { .. })
            && self.client.stages.contains(&Stage::Granted);
        let is_up = has_some || script.timeout.is_some_and(|ticks| now >= since + TICK * ticks);
        match answer {
            Ok(answer) => {
                let token = if let Answer::Granted(grants) = answer {
                    grants[0].token
                } else {
                    Token::default()
                };
                if script.work != Work::Holds {
                    self.client.stages[call] = Stage::Granted;
                }
                let mode = script.terms.mode;
                let guard = Guard {
                    since: now,
                    token,
                    mode,
                    valid_until: now,
                    renewal: None,
                    revoked: false,
                };
                self.client.callers[call] = Caller::Holding(guard);
                self.set_deadline(call, self.first_deadlines[call]);
                self.demand(self.first_deadlines[call] > now, Property::Hold);
                self.demand(!self.has_passed_another(call), Property::Order);
                self.witnesses.add_if(true, Witness::Grant);
                self.witnesses.add_if(is_up, Witness::LastLook);
                self.witnesses.add_if(script.locks.len() > 1, Witness::AllLocks);
            }
            Err(Failure::Store(_, Trouble::Recovering(_))) => {
                self.demand(is_up, Property::Timeout);
                self.witnesses.add_if(true, Witness::Recovering);
            }
            Err(Failure::Busy(_, record)) => {
                let is_known = record.is_some_and(|it| it.checked || it.holders().next().is_some());
                // Once the floor is settled, a waiter ahead is as good as a holder.
                let may_be_settled = now >= self.setup.recovery.map_or(now, |it| it.max_lease);
                self.demand(is_up && (is_known || may_be_settled), Property::Timeout);
                self.witnesses.add_if(true, Witness::TimedOut);
            }
            Err(Failure::Closed) => {
                self.demand(self.client.closing != Closing::Open, Property::Close);
                self.witnesses.add_if(true, Witness::Closed);
            }
            Err(Failure::Deadlock(_)) => {
                let holds = |caller: &Caller| matches!(caller, Caller::Holding(_));
                self.demand(
                    script.has_handle && self.client.callers.iter().any(holds),
                    Property::Deadlock,
                );
                self.witnesses.add_if(true, Witness::Deadlock);
            }
            // Only a last look can meet a store that is silent for long enough.
            Err(_) => {
                let is_troubled =
                    now <= self.client.troubled_until || self.client.route == Route::Old;
                self.demand(is_up && is_troubled, Property::Progress)
            }
        }
    }

    /// Whether a call for the same lock still waits that should have gone first. One of a higher priority
    /// that has only just come may be too late for a grant that is on its way.
    fn has_passed_another(&self, call: usize) -> bool {
        let granted = &self.setup.calls[call];
        self.setup.calls.iter().zip(self.client.callers).enumerate().any(
            |(other, (script, caller))| {
                let Caller::Waiting { since } = caller else { return false };
                let is_settled = since < self.now
                    && self.client.troubled_until < since.max(Duration::from_nanos(1));
                script.locks == granted.locks
                    && match script.terms.priority.cmp(&granted.terms.priority) {
                        std::cmp::Ordering::Greater => is_settled,
                        std::cmp::Ordering::Equal => other < call,
                        std::cmp::Ordering::Less => false,
                    }
            },
        )
    }

    fn hear_of_guard(&mut self, call: usize, change: GuardChange) {
        let (terms, now) = (&self.setup.calls[call].terms, self.now);
        let was_stranded = self.client.route != Route::Current;
        let Caller::Holding(guard) = &mut self.client.callers[call] else {
            if let GuardChange::Deadline(deadline) = change {
                self.first_deadlines[call] = deadline.monotonic;
            }
            return;
        };
        let hold_ends = terms.hold_at_most.map_or(Duration::MAX, |most| guard.since + most);
        match change {
            GuardChange::Deadline(deadline) => self.set_deadline(call, deadline.monotonic),
            GuardChange::Revoked(_) => {
                guard.revoked = true;
                self.witnesses.add_if(true, Witness::Revocation);
            }
            GuardChange::Renewed(_) => {
                let asked_at =
                    guard.renewal.as_mut().map(|(at, confirmed)| (*at, *confirmed = true).0);
                let promised = asked_at.map(|at| at + terms.safe_lease() - terms.timing.margin);
                let is_kept =
                    promised.is_some_and(|until| guard.valid_until >= until.min(hold_ends));
                self.demand(is_kept, Property::Hold);
                self.witnesses.add_if(true, Witness::RenewedByHand);
            }
            GuardChange::Lost(lapse) => {
                let has_cause = match lapse.loss {
                    Loss::HeldTooLong => now >= hold_ends,
                    Loss::Revoked => guard.revoked,
                    Loss::Expired => !terms.auto_renew,
                    Loss::Removed | Loss::Companion => false,
                };
                let has_run_out = guard.valid_until <= now;
                if !has_run_out {
                    guard.valid_until = now;
                }
                self.demand(has_cause && has_run_out || was_stranded, Property::Hold);
                self.witnesses.add_if(true, Witness::RanOut);
                self.witnesses.add_if(lapse.loss == Loss::HeldTooLong, Witness::HeldTooLong);
            }
            GuardChange::Converted(_, result) => self.hear_of_conversion(call, result),
            GuardChange::Trouble(..) | GuardChange::Forced(_) => {}
        }
    }

    fn set_deadline(&mut self, call: usize, until: Duration) {
        let terms = &self.setup.calls[call].terms;
        let Caller::Holding(guard) = &mut self.client.callers[call] else { return };
        let (was_valid, is_first) =
            (guard.valid_until > self.now, guard.valid_until == guard.since);
        guard.valid_until = until;
        // A heartbeat that was asked for may be sent again after a fault, but none is sent unasked.
        let last_heartbeat = match guard.renewal {
            _ if terms.auto_renew => self.now,
            Some((asked_at, _)) => asked_at.max(self.client.troubled_until),
            None => guard.since,
        };
        let hold_ends = terms.hold_at_most.map_or(Duration::MAX, |most| guard.since + most);
        let is_allowed = until <= hold_ends.min(last_heartbeat + terms.timing.lease);
        self.demand(is_allowed && (was_valid || is_first), Property::Hold);
    }
}

impl Entropy for Draws {
    fn identity(&mut self) -> u64 {
        self.0 += 1;
        self.0
    }

    /// This store's versions do not come from its bodies.
    fn write_id(&mut self) -> u64 {
        0
    }

    fn jitter(&mut self) -> u64 {
        0
    }
}
