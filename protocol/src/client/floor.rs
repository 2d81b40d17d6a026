//! Reads, makes, raises, settles and repairs the floor for all of an endpoint's sessions (rules 5 and 11).
//!
//! Those that ask at about the same time share each request, and a namespace is probed once.

use std::sync::Arc;
use std::time::Duration;

use super::failure::Trouble;
use super::message::{Effects, Output, Settings};
use super::wire::{Object, Operation, Requester, Response, SessionId, StoreRequest, Version};
use crate::{Epoch, FLOOR_KEY, Floor, Raise, RaiseStep, Recovery, Reply, Request, Token};

/// How long a probe waits when the store tells it to slow down.
const PROBE_PAUSE: Duration = Duration::from_secs(1);

/// A session, and what it is told.
pub(super) type Verdict = (SessionId, Result<Reply, Trouble>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct FloorKeeper {
    /// Those whom the request under way may answer, since they asked before it was sent.
    serving: Vec<(SessionId, Request)>,
    /// Those who asked since.
    next: Vec<(SessionId, Request)>,
    /// The request under way, and when it was sent.
    step: Option<(Step, Duration)>,
    /// Whether this client's own probe found deletes safe, once it has made one.
    safe_deletes: Option<bool>,
    probe_timed_out: bool,
    recovery: Option<Recovery>,
    /// The store's epoch, and when this client first saw it.
    watched: Option<(Epoch, Duration)>,
    /// The floor's token and version, as last seen settled.
    pub(super) known: Option<(Token, Version)>,
    pub(super) wake_at: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Step {
    Read,
    /// A read after a write that expected this version was refused.
    Reread(Option<Version>),
    Probe,
    Write {
        floor: Floor,
        expected: Option<Version>,
        repairs: bool,
    },
}

impl FloorKeeper {
    /// A store that has epochs is known to honour conditions, and needs no probe.
    pub(super) fn new(recovery: Option<Recovery>) -> Self {
        Self { recovery, safe_deletes: recovery.map(|_| true), ..Self::default() }
    }

    /// The store has answered in `epoch`, so that began before now.
    pub(super) fn watch(&mut self, epoch: Epoch, now: Duration) {
        self.watched.take_if(|(watched, _)| *watched != epoch);
        self.watched.get_or_insert((epoch, now));
    }

    pub(super) fn ask(&mut self, session: SessionId, request: Request) {
        self.next.push((session, request));
    }

    pub(super) fn forget(&mut self, session: SessionId) {
        for askers in [&mut self.serving, &mut self.next] {
            askers.retain(|(asker, _)| *asker != session);
        }
    }

    pub(super) fn is_probing(&self) -> bool {
        matches!(self.step, Some((Step::Probe, _)))
    }

    pub(super) fn read_sent_at(&self) -> Option<Duration> {
        self.step.as_ref().filter(|(step, _)| *step == Step::Read).map(|(_, at)| *at)
    }

    /// Those that wait for an answer.
    pub(super) fn sessions(&self) -> Vec<SessionId> {
        self.serving.iter().chain(&self.next).map(|(session, _)| *session).collect()
    }

    /// Begins on those who have asked, unless a request is under way.
    pub(super) fn start(&mut self, fx: &mut Effects<'_>) {
        if self.step.is_none() && !self.next.is_empty() {
            self.send(Step::Read, fx);
        }
    }

    /// When the request under way is given up.
    pub(super) fn deadline(&self, settings: &Settings, round_trip: Duration) -> Option<Duration> {
        let (step, sent_at) = self.step.as_ref()?;
        // A probe is up to eight requests to one key. It is slower if the store turns out to limit them,
        // so one that has run out of time gets more.
        let interval = if self.probe_timed_out { PROBE_PAUSE } else { Duration::ZERO };
        let pauses = settings.write_interval.max(interval) * 8;
        let trips = (round_trip * 24).min(settings.request_timeout * 6);
        let extra = if *step == Step::Probe { pauses + trips } else { Duration::ZERO };
        Some(*sent_at + settings.request_timeout + extra)
    }

    fn send(&mut self, step: Step, fx: &mut Effects<'_>) {
        let operation = match &step {
            Step::Read | Step::Reread(_) => {
                self.serving.append(&mut self.next);
                Operation::Read
            }
            Step::Probe => Operation::Probe,
            Step::Write { floor, expected, .. } => {
                Operation::Write(floor.encode(fx.entropy.write_id()).into(), expected.clone())
            }
        };
        self.step = Some((step, fx.time()));
        fx.emit(Output::Send(
            Requester::Floor,
            StoreRequest::new(None, FLOOR_KEY.into(), operation),
        ));
    }

    /// Takes the response to the request under way; `None` if it timed out.
    pub(super) fn receive(
        &mut self,
        response: Option<Response>,
        fx: &mut Effects<'_>,
    ) -> Vec<Verdict> {
        let Some((step, _)) = self.step.take() else { return Vec::new() };
        self.probe_timed_out |= step == Step::Probe && response.is_none();
        let mut verdicts = Vec::new();
        let next = match (step, response) {
            (Step::Reread(expected), Some(read @ (Response::Read(_) | Response::Absent(_))))
                if read.version() == expected.as_ref() =>
            {
                Err(Trouble::Contradiction(FLOOR_KEY.into()))
            }
            (_, Some(Response::Read(Some(found)))) => Ok(self.examine(found, &mut verdicts, fx)),
            (_, Some(Response::Read(None))) => Ok(self.create(None, &mut verdicts, fx)),
            (_, Some(Response::Absent(version))) => {
                Ok(self.create(Some(version), &mut verdicts, fx))
            }
            (_, Some(Response::Probed { conditions: false, .. })) => Err(Trouble::NoConditions),
            (_, Some(Response::Probed { safe_deletes, .. })) => {
                self.safe_deletes = Some(safe_deletes);
                Ok(Some(Step::Read))
            }
            (Step::Write { floor, repairs, .. }, Some(Response::Applied(version))) => {
                Ok(self.answer(floor, version, repairs, &mut verdicts, fx))
            }
            (Step::Write { expected, .. }, Some(Response::Refused | Response::RefusedWith(_))) => {
                Ok(Some(Step::Reread(expected)))
            }
            (step, response) => {
                let fault =
                    if let Some(Response::Failed(fault)) = response { Some(fault) } else { None };
                // Every write here follows a read that was answered.
                let is_refusal =
                    fault.is_some() && matches!(step, Step::Probe | Step::Write { .. });
                let trouble = Trouble::of(fault);
                Err(if is_refusal { trouble.despite_reads() } else { trouble })
            }
        };
        match next {
            Ok(Some(step)) if !self.serving.is_empty() => self.send(step, fx),
            Ok(_) => {}
            Err(trouble) => self.tell(&mut verdicts, |_| Some(Err(trouble.clone()))),
        }
        verdicts
    }

    /// There is no floor.
    fn create(
        &mut self,
        absent: Option<Version>,
        verdicts: &mut Vec<Verdict>,
        fx: &Effects<'_>,
    ) -> Option<Step> {
        self.tell(verdicts, |request| {
            is_repair(request).then_some(Ok(Reply::FloorRepaired(false)))
        });
        match self.recovery {
            Some(_) => self.settle(Floor::new(true), absent, verdicts, fx),
            None => Some(self.once_probed(None, false, Floor::new)),
        }
    }

    /// Answers whom it can from what was read, and returns what the rest need.
    fn examine(
        &mut self,
        Object { body, version }: Object,
        verdicts: &mut Vec<Verdict>,
        fx: &Effects<'_>,
    ) -> Option<Step> {
        let trouble = match Floor::decode(&body).map(|it| (it.epoch.map(|it| it.recovery), it)) {
            Ok((written_on, floor)) if written_on == self.recovery => {
                return self.answer(floor, Some(version), false, verdicts, fx);
            }
            Ok((written_on, _)) => Trouble::Mismatch(Arc::from(FLOOR_KEY), written_on),
            Err(why) => Trouble::Unreadable(Arc::from(FLOOR_KEY), why),
        };
        self.tell(verdicts, |request| (!is_repair(request)).then(|| Err(trouble.clone())));
        Some(self.once_probed(Some(version), true, |safe| {
            let mut floor = Floor::repaired(&body, safe, fx.now.wall);
            floor.epoch = self.recovery.map(|recovery| Epoch { id: 0, recovery });
            floor
        }))
    }

    /// Once this client has watched the epoch for the longest lease, every guard that the store has
    /// forgotten is over, or back in its record. The write that says so can land in that epoch alone.
    fn settle(
        &mut self,
        mut floor: Floor,
        expected: Option<Version>,
        verdicts: &mut Vec<Verdict>,
        fx: &Effects<'_>,
    ) -> Option<Step> {
        self.known = None;
        let (epoch, since) = self.watched?;
        let left = (since + epoch.recovery.max_lease).saturating_sub(fx.time());
        self.tell(verdicts, |_| (!left.is_zero()).then_some(Ok(Reply::Unsettled(left))));
        floor.epoch = Some(epoch);
        left.is_zero().then_some(Step::Write { floor, expected, repairs: false })
    }

    /// A floor is made only on a store that has passed the probe.
    fn once_probed(
        &self,
        expected: Option<Version>,
        repairs: bool,
        floor: impl FnOnce(bool) -> Floor,
    ) -> Step {
        self.safe_deletes.map_or(Step::Probe, |safe| Step::Write {
            floor: floor(safe),
            expected,
            repairs,
        })
    }

    /// The store holds `floor`. Answers whom that satisfies, and returns what the rest need.
    fn answer(
        &mut self,
        mut floor: Floor,
        version: Option<Version>,
        repaired: bool,
        verdicts: &mut Vec<Verdict>,
        fx: &Effects<'_>,
    ) -> Option<Step> {
        self.tell(verdicts, |it| is_repair(it).then_some(Ok(Reply::FloorRepaired(repaired))));
        if floor.epoch != self.watched.map(|(epoch, _)| epoch) {
            return self.settle(floor, version, verdicts, fx);
        }
        let safe_deletes = self.safe_deletes;
        self.known = version.clone().map(|version| (floor.token, version));
        self.tell(verdicts, |request| match *request {
            Request::RaiseFloor(target) => match raise(target, &floor) {
                RaiseStep::Confirmed(floor) => Some(Ok(Reply::FloorRaised(Some(floor)))),
                RaiseStep::Unsafe if safe_deletes == Some(false) => {
                    Some(Ok(Reply::FloorRaised(None)))
                }
                _ => None,
            },
            _ => Some(Ok(match floor.epoch {
                Some(epoch) => Reply::Settled(floor.token, epoch),
                None => Reply::Floor(floor.token),
            })),
        });
        let targets = self.serving.iter().filter_map(|(_, request)| match request {
            Request::RaiseFloor(target) => Some(*target),
            _ => None,
        });
        let target = targets.max()?;
        // The namespace's first user may only have lacked the permission to delete.
        if !floor.safe_deletes && safe_deletes.is_none() {
            return Some(Step::Probe);
        }
        floor.safe_deletes = true;
        if let RaiseStep::Write(raised) = raise(target, &floor) {
            floor = raised;
        }
        Some(Step::Write { floor, expected: version, repairs: false })
    }

    fn tell(
        &mut self,
        verdicts: &mut Vec<Verdict>,
        verdict: impl Fn(&Request) -> Option<Result<Reply, Trouble>>,
    ) {
        self.serving.retain(|(session, request)| {
            verdict(request).map(|verdict| verdicts.push((*session, verdict))).is_none()
        });
    }
}

fn is_repair(request: &Request) -> bool {
    *request == Request::RepairFloor
}

fn raise(target: Token, stored: &Floor) -> RaiseStep {
    let mut raise = Raise::to(target);
    raise.stored(stored.clone());
    raise.step()
}
