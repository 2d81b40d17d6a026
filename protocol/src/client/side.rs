//! Runs a call's operations on the keys beside a record: a read, and then a conditional write (rule 13).

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::Endpoint;
use super::call::{Call, Phase};
use super::failure::{Failure, Trouble};
use super::guard::Release;
use super::message::{Answer, CallId, Effects, Output};
use super::wire::{Operation, Requester, Response, StoreRequest, Version};
use crate::side::{Change, Verdict};
use crate::{Backoff, Name, ReleaseReason, SideOp};

const RETRY: Backoff =
    Backoff { initial: Duration::from_millis(20), max: Duration::from_secs(1), jitter_percent: 50 };
/// How often a store may refuse a write and then show the very version that the write expected.
const MAX_CONTRADICTIONS: u8 = 8;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct SideWork {
    /// The first is under way.
    operations: VecDeque<(Name, SideOp)>,
    pub(super) then: Then,
    step: Step,
    /// When the request under way is given up, or the next is sent.
    pub(super) due: Duration,
    /// When the present operation last got further: it began, lost a race, or had its first read since.
    pub(super) stalled_since: Duration,
    has_read: bool,
    trouble: Option<Trouble>,
    setbacks: u32,
    /// The version on which a write was last refused, and how often.
    refused: Option<(Option<Version>, u8)>,
}

/// What a call does once its operations are done.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Then {
    /// Answers with their result.
    Report,
    /// Queues for its locks.
    Acquire,
    /// Gives them to its caller.
    HandOut,
    /// Lets go of them, even if an operation has failed.
    Release(Release),
    /// Gives this answer, even if an operation has failed.
    Answer(Box<Result<Answer, Failure>>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Step {
    Pausing,
    Reading,
    /// On this version. The verdict stands if it is applied.
    Writing(Option<Version>, Verdict),
}

impl Endpoint {
    pub(super) fn use_side(
        &mut self,
        id: CallId,
        operation: (Name, SideOp),
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        self.calls.insert(id, Box::new(Call::new(None, None, fx.time())));
        self.start_side_work(id, [operation].into(), Then::Report, fx)
    }

    /// There must be at least one operation.
    pub(super) fn start_side_work(
        &mut self,
        id: CallId,
        operations: VecDeque<(Name, SideOp)>,
        then: Then,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let (call, now) = (self.calls.get_mut(&id)?, fx.time());
        let (has_read, trouble, setbacks, refused) = Default::default();
        let step = Step::Pausing;
        let work = SideWork {
            operations,
            then,
            step,
            due: now,
            stalled_since: now,
            has_read,
            trouble,
            setbacks,
            refused,
        };
        (call.phase, call.since) = (Phase::Side(Box::new(work)), now);
        self.send_side(id, Step::Reading, Operation::Read, fx)
    }

    pub(super) fn stop_side_work(&mut self, id: CallId, fx: &mut Effects<'_>) -> Option<SideWork> {
        let call = self.calls.get_mut(&id).filter(|call| matches!(call.phase, Phase::Side(_)))?;
        let Phase::Side(work) = std::mem::replace(&mut call.phase, Phase::Administering) else {
            return None;
        };
        fx.outputs
            .extend((work.step != Step::Pausing).then_some(Output::Abort(Requester::Side(id))));
        Some(*work)
    }

    pub(super) fn side_work(&mut self, id: CallId) -> Option<&mut SideWork> {
        if let Phase::Side(work) = &mut self.calls.get_mut(&id)?.phase { Some(work) } else { None }
    }

    fn send_side(
        &mut self,
        id: CallId,
        step: Step,
        operation: Operation,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let due = fx.time() + self.settings.request_timeout;
        let work = self.side_work(id)?;
        (work.step, work.due) = (step, due);
        let request = StoreRequest::new(Some(&work.operations.front()?.0), work.key()?, operation);
        fx.emit(Output::Send(Requester::Side(id), request));
        self.schedule(id, fx)
    }

    /// Gives up a request, or sends the next, if it is time to.
    pub(super) fn wake_side_work(&mut self, id: CallId, fx: &mut Effects<'_>) -> Option<()> {
        match self.side_work(id).filter(|work| work.due <= fx.time())?.step {
            Step::Pausing => self.send_side(id, Step::Reading, Operation::Read, fx),
            _ => self.abort(Requester::Side(id), fx),
        }
    }

    /// Takes a response; `None` if the request timed out.
    pub(super) fn receive_side(
        &mut self,
        id: CallId,
        response: Option<Response>,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let work = self.side_work(id)?;
        match (std::mem::replace(&mut work.step, Step::Pausing), response) {
            (Step::Reading, Some(Response::Read(found))) => {
                let (body, version) = found.map(|it| (it.body, it.version)).unzip();
                self.decide(id, body.as_deref(), version, fx)
            }
            (Step::Reading, Some(Response::Absent(version))) => {
                self.decide(id, None, Some(version), fx)
            }
            (Step::Writing(_, verdict), Some(Response::Applied(_))) => {
                self.conclude_side(id, verdict, fx)
            }
            (Step::Writing(version, _), Some(Response::Refused | Response::RefusedWith(_))) => {
                let before = work.refused.take().filter(|(last, _)| *last == version);
                let count = before.map_or(1, |(_, count)| count + 1);
                work.refused = Some((version, count));
                (work.stalled_since, work.has_read) = (fx.time(), false);
                let trouble =
                    (count >= MAX_CONTRADICTIONS).then_some(Trouble::Contradiction(work.key()?));
                self.retry_side(id, trouble, fx)
            }
            (step, response) => {
                let fault = if let Some(Response::Failed(it)) = response { Some(it) } else { None };
                let trouble = Trouble::of(fault);
                let trouble = if step == Step::Reading { trouble } else { trouble.despite_reads() };
                self.retry_side(id, Some(trouble), fx)
            }
        }
    }

    fn decide(
        &mut self,
        id: CallId,
        body: Option<&[u8]>,
        version: Option<Version>,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let limits = (fx.entropy.write_id(), self.settings.max_bytes);
        let work = self.side_work(id)?;
        if !std::mem::replace(&mut work.has_read, true) {
            work.stalled_since = fx.time();
        }
        let (name, operation) = work.operations.front()?;
        let (request, verdict) = match (operation.apply(name, body, limits), version.clone()) {
            (Ok((Change::Write(body), verdict)), version) => {
                (Operation::Write(body.into(), version), verdict)
            }
            (Ok((Change::Delete, verdict)), Some(version)) => (Operation::Delete(version), verdict),
            (Ok((_, verdict)), _) => return self.conclude_side(id, verdict, fx),
            (Err(why), _) => {
                let trouble = Trouble::Unreadable(work.key()?, why);
                return self.retry_side(id, Some(trouble), fx);
            }
        };
        self.send_side(id, Step::Writing(version, verdict), request, fx)
    }

    fn retry_side(
        &mut self,
        id: CallId,
        trouble: Option<Trouble>,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        let work = self.side_work(id)?;
        work.due = fx.time() + RETRY.delay(work.setbacks, fx.entropy.jitter());
        (work.trouble, work.setbacks) = (trouble, work.setbacks.saturating_add(1));
        match work.trouble.as_ref().is_none_or(Trouble::may_pass) {
            true => self.schedule(id, fx),
            false => self.give_up_side_work(id, fx),
        }
    }

    pub(super) fn give_up_side_work(&mut self, id: CallId, fx: &mut Effects<'_>) -> Option<()> {
        let mut work = self.stop_side_work(id, fx)?;
        let (name, trouble) =
            (work.operations.pop_front()?.0, work.trouble.unwrap_or(Trouble::Silent(None)));
        match work.then {
            Then::Release(release) => {
                let failure = release.failure.or(Some(Failure::Unrecorded(name, trouble)));
                let is_unclean = self.calls.get(&id)?.has_succeeded();
                let reason = if is_unclean { ReleaseReason::Abandon } else { release.reason };
                self.leave(id, Release { reason, failure, ..release }, fx)
            }
            Then::Answer(answer) => self.finish(id, Some(*answer), fx),
            _ => self.fail(id, Failure::Store(name, trouble), fx),
        }
    }

    fn conclude_side(&mut self, id: CallId, verdict: Verdict, fx: &mut Effects<'_>) -> Option<()> {
        let SideWork { mut operations, then, .. } = self.stop_side_work(id, fx)?;
        let (name, _) = operations.pop_front()?;
        match (verdict, then) {
            (Verdict::Fenced(fence), _) => self.fail(id, Failure::Fenced(name, fence), fx),
            (Verdict::Finished(run), _) => self.fail(id, Failure::PeriodFinished(name, run), fx),
            (_, then) if !operations.is_empty() => self.start_side_work(id, operations, then, fx),
            (Verdict::Done(value), Then::Report) => {
                self.finish(id, Some(Ok(Answer::Value(value))), fx)
            }
            (_, Then::Acquire) => self.take_next(id, fx),
            (_, Then::HandOut) => self.hand_out(id, fx),
            (_, Then::Release(release)) => self.leave(id, release, fx),
            (_, Then::Answer(answer)) => self.finish(id, Some(*answer), fx),
        }
    }
}

impl SideWork {
    fn key(&self) -> Option<Arc<str>> {
        self.operations.front().map(|(name, operation)| operation.key(name).into())
    }
}
