//! A whole client as one pure machine: all its calls, on all its locks.
//!
//! A *call* is what a caller asked for. It queues in the *session* of each of its locks, which has the
//! one [`Core`](crate::Core) for that record, and gives it a claim there when its turn comes.

mod acquire;
mod admin;
mod call;
mod choice;
mod convert;
mod deadline;
mod deadlock;
mod detach;
mod dispatch;
mod drive;
mod failure;
mod floor;
mod guard;
mod handle;
mod hints;
mod history;
mod interpret;
mod knock;
mod limits;
mod message;
mod names;
mod queue;
mod session;
mod sessions;
mod side;
mod table;
mod timers;
mod wire;

use std::collections::BTreeSet;
use std::time::Duration;

use call::Call;
use choice::Choices;
pub use deadline::{Deadline, Lapse};
pub use deadlock::{DeadlockSearch, Link, SearchStep};
pub use failure::{Failure, Trouble};
use floor::FloorKeeper;
pub use handle::MAX_HELD;
use limits::RoundTrips;
pub use message::{
    Acquire, Admin, Answer, AnyOf, CallId, Effects, Entropy, Grant, GuardChange, HandleId, Input,
    LockEvent, Output, Settings,
};
use names::NewNames;
use sessions::Sessions;
use table::Table;
use timers::{Timer, Timers};
pub use wire::{
    FaultKind, Object, Operation, Requester, Response, SessionId, StoreFault, StoreRequest, Version,
};

/// How many of one client's waiters are in a record. More than one, so that a release can hand over
/// and bring the next waiter in with the same write.
const WAITERS_IN_RECORD: usize = 4;

/// Makes every decision of one `Locker`.
///
/// A turn is any number of [`handle`](Self::handle)s and then one [`flush`](Self::flush), with the same
/// [`Effects`]. The next turn is due at the next input, or else at [`next_deadline`](Self::next_deadline).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint {
    settings: Settings,
    waiters_in_record: usize,
    calls: Table<CallId, Call>,
    handles: BTreeSet<(HandleId, CallId)>,
    choices: Choices,
    sessions: Sessions,
    floor: FloorKeeper,
    new_names: NewNames,
    timers: Timers,
    round_trips: RoundTrips,
    /// Until it has, silence more likely means a wrong address than an outage, and is not waited out.
    store_has_answered: bool,
    closing: Option<Closing>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Closing {
    /// The calls of `close` that have yet to be answered.
    callers: Vec<CallId>,
    /// The sessions that they wait for.
    releasing: BTreeSet<SessionId>,
}

impl Endpoint {
    /// An endpoint with no calls.
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            waiters_in_record: WAITERS_IN_RECORD,
            calls: Table::default(),
            handles: BTreeSet::new(),
            choices: Choices::default(),
            sessions: Sessions::default(),
            floor: FloorKeeper::new(settings.recovery),
            new_names: NewNames::default(),
            timers: Timers::default(),
            round_trips: RoundTrips::default(),
            store_has_answered: false,
            closing: None,
        }
    }

    /// With fewer places in each record, so that a small model reaches the local queue.
    #[must_use]
    pub fn with_waiters_in_record(self, waiters_in_record: usize) -> Self {
        Self { waiters_in_record, ..self }
    }

    /// Takes in something that has happened. One about a call that is over changes nothing.
    pub fn handle(&mut self, input: Input, fx: &mut Effects<'_>) {
        match input {
            Input::Acquire(call, plan) => self.acquire(call, plan, fx),
            Input::Admin(call, admin) => self.administer(call, *admin, fx),
            Input::Side(call, operation) => self.use_side(call, *operation, fx),
            Input::Convert { call, mode, deadline, number } => {
                self.convert(call, (mode, deadline, number), fx)
            }
            Input::Exited(call, status) => self
                .entries(call)
                .map(|entries| entries.for_each(|it| it.exit_status = Some(status))),
            Input::Renew { call, timing, number } => self.renew(call, timing, number, fx),
            Input::Release { call, reason, awaited } => self.release(call, reason, awaited, fx),
            Input::Accept(call) => self.accept(call, fx),
            Input::Lapsed(call, lapse) => self.lose_guard(call, lapse, fx),
            Input::PasswordMatches { call, claim, holder } => {
                self.password_matches(call, &claim, holder, fx)
            }
            Input::Close(call) => self.close(call, fx),
            Input::Response(requester, response) => self.receive(requester, Some(response), fx),
            Input::Hint(session) => self.hint(session, fx),
            Input::StoreAnswered => {
                self.store_has_answered = true;
                None
            }
        };
    }

    /// Does all that is due, by the inputs so far and by the clock.
    pub fn flush(&mut self, fx: &mut Effects<'_>) {
        while let Some(timer) = self.timers.take_due(fx.time()) {
            match timer {
                Timer::Session(session) => self.wake_session(session, fx),
                Timer::Floor => {
                    self.floor.wake_at = None;
                    self.abort(Requester::Floor, fx)
                }
                Timer::Sweep => self.sweep(fx),
                Timer::Call(call) => self.enforce_limits(call, fx),
            };
        }
        while let Some(session) = self.next_to_drive(fx) {
            self.drive(session, fx);
        }
        self.floor.start(fx);
        let floor_deadline = self.floor.deadline(&self.settings, self.round_trips.fastest());
        self.timers.set(Timer::Floor, &mut self.floor.wake_at, floor_deadline);
        if let Some(closing) =
            self.closing.as_mut().filter(|it| !it.callers.is_empty() && it.releasing.is_empty())
            && !self.calls.values().any(|call| call.is_recording_its_end())
        {
            for call in closing.callers.drain(..) {
                fx.emit(Output::Answer(call, Ok(Answer::Done)));
                fx.emit(Output::Forget(call));
            }
        }
    }

    fn next_to_drive(&mut self, fx: &mut Effects<'_>) -> Option<SessionId> {
        if !self.sessions.any_dirty() && !self.choices.is_empty() {
            self.steer_choices(fx);
        }
        if !self.sessions.any_dirty() && self.must_sweep() {
            self.sweep(fx);
        }
        self.sessions.next_dirty()
    }

    /// The reading of the monotonic clock at which there is next something to do. With `None`, no
    /// request is outstanding and no guard is valid, so only a caller can give it work.
    pub fn next_deadline(&self) -> Option<Duration> {
        self.timers.next()
    }

    fn close(&mut self, caller: CallId, fx: &mut Effects<'_>) -> Option<()> {
        self.closing.get_or_insert_default().callers.push(caller);
        let waiting = self.calls.sorted().into_iter().filter(|(_, call)| call.is_acquiring());
        for call in waiting.map(|(id, _)| id).collect::<Vec<_>>() {
            self.fail(call, Failure::Closed, fx);
        }
        for session in self.sessions.busy() {
            self.sessions.touch(session, fx);
        }
        Some(())
    }

    /// Answers a call with a failure. Its claims are still withdrawn, whenever the store allows it.
    fn fail(&mut self, call: CallId, failure: Failure, fx: &mut Effects<'_>) -> Option<()> {
        self.finish(call, Some(Err(failure)), fx)
    }

    /// Ends a call, and withdraws whatever it still has.
    fn finish(
        &mut self,
        id: CallId,
        answer: Option<Result<Answer, Failure>>,
        fx: &mut Effects<'_>,
    ) -> Option<()> {
        self.withdraw(id, fx);
        let mut call = self.calls.remove(&id)?;
        self.timers.set(Timer::Call(id), &mut call.wake_at, None);
        if let Some(any_of) = call.plan.as_ref().and_then(|plan| plan.any_of) {
            let has_failed =
                matches!(&answer, Some(Err(failure)) if !matches!(failure, Failure::Busy(..)));
            self.choices.remove(any_of, id, has_failed);
        }
        if let Some(handle) = call.plan.and_then(|plan| plan.handle) {
            self.handles.remove(&(handle, id));
        }
        if let Some(session) = call.own_session {
            self.sessions.touch(session, fx);
        }
        fx.outputs.extend(answer.map(|answer| Output::Answer(id, answer)));
        fx.emit(Output::Forget(id));
        Some(())
    }
}
