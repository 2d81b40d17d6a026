//! A caller's end of one call. It exists before the first await, and dropping it ends the call.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use leasehold_protocol::{
    Acquire, Admin, Answer, CallId, Input, Mode, Name, ReleaseReason, SideOp, Timing,
};

use super::cell::Cell;
use super::host::race;
use super::mailbox::Posted;
use super::password::Password;
use super::reactor::{Caller, Client, Message, Reactor};
use crate::types::{Error, Lost};

#[derive(Debug)]
pub(crate) struct Ticket {
    id: CallId,
    pub(crate) cell: Arc<Cell>,
    pub(crate) client: Arc<Client>,
    /// What dropping it does, if anything is left to do.
    pub(crate) on_drop: Option<ReleaseReason>,
}

impl Client {
    pub(crate) fn acquire(
        self: &Arc<Self>,
        plan: Acquire,
        password: Option<Password>,
    ) -> Result<Ticket, Error> {
        let ticket = Ticket::new(self)?;
        ticket.ask(ticket.first(Input::Acquire(ticket.id, Box::new(plan)), password));
        Ok(ticket)
    }

    pub(crate) async fn administer(self: &Arc<Self>, admin: Admin) -> Result<Answer, Error> {
        self.call(|id| Input::Admin(id, Box::new(admin.clone()))).await
    }

    /// Uses a lock's value or history, and returns the value if that was read.
    pub(crate) async fn use_side(
        self: &Arc<Self>,
        name: &Name,
        operation: SideOp,
    ) -> Result<Option<Bytes>, Error> {
        let input = |id| Input::Side(id, Box::new((name.clone(), operation.clone())));
        let Answer::Value(value) = self.call(input).await? else { return Err(Error::closed()) };
        Ok(value)
    }

    /// Makes a call that has no claim.
    async fn call(self: &Arc<Self>, input: impl Fn(CallId) -> Input) -> Result<Answer, Error> {
        let mut ticket = Ticket::new(self)?;
        if ticket.ask(ticket.first(input(ticket.id), None)) {
            ticket.answer().await
        } else {
            // It leaves no claim to renew, so it outlives the runtime, with a reactor in the caller's task.
            let spare = Self::new(Arc::clone(&self.context));
            let mut ticket = Ticket::new(&spare)?;
            let Posted::ToParked(memory, _) =
                spare.mailbox.post(ticket.first(input(ticket.id), None))
            else {
                return Err(Error::closed());
            };
            let reactor = async {
                Box::pin(Reactor::new(&spare, memory).run()).await;
                Err(Error::closed())
            };
            race(ticket.answer(), reactor).await
        }
    }

    pub(crate) async fn close(self: &Arc<Self>) {
        self.closed.store(true, Ordering::Relaxed);
        if let Ok(mut ticket) = Ticket::new(self) {
            ticket.on_drop = None;
            ticket.ask(ticket.first(Input::Close(ticket.id), None));
            // If the runtime has stopped, there is nothing left to wait for.
            let _ = ticket.answer().await;
        }
    }
}

impl Ticket {
    fn new(client: &Arc<Client>) -> Result<Self, Error> {
        client.context.require_same_process()?;
        let (id, on_drop) = (CallId(client.next_number()), Some(ReleaseReason::Withdraw));
        Ok(Self { id, cell: Arc::default(), client: Arc::clone(client), on_drop })
    }

    fn first(&self, input: Input, password: Option<Password>) -> Message {
        (input, Some((self.id, Caller { cell: Arc::clone(&self.cell), password })))
    }

    /// Posts what the caller is about to wait for, and so runs the reactor if it can. Returns whether
    /// there is one.
    fn ask(&self, message: Message) -> bool {
        let Some(wakeup) = self.client.post(message) else {
            self.cell.stop();
            return false;
        };
        if self.client.context.host.is_current() {
            wakeup.run_inline();
        }
        true
    }

    /// The next answer. After any but a grant, the call is over.
    pub(crate) async fn answer(&mut self) -> Result<Answer, Error> {
        let answer = self.cell.take_answer().await;
        match answer {
            Ok(Answer::Granted(_)) => self.on_drop = Some(ReleaseReason::Release),
            Ok(Answer::Detached { .. }) => {
                self.on_drop = None;
                self.client.post((Input::Accept(self.id), None));
            }
            _ => self.on_drop = None,
        }
        answer
    }

    /// Asks for a renewal, and returns the number by which to know its confirmation.
    pub(crate) fn ask_to_renew(&self, timing: Option<Timing>) -> u64 {
        let number = self.client.next_number();
        self.ask((Input::Renew { call: self.id, timing, number }, None));
        number
    }

    /// Asks for another mode, and returns the number by which to know the answer.
    pub(crate) fn ask_to_convert(&self, mode: Mode, deadline: Option<Duration>) -> u64 {
        let number = self.client.next_number();
        self.client.post((Input::Convert { call: self.id, mode, deadline, number }, None));
        number
    }

    pub(crate) fn report_exit(&self, status: i32) {
        self.client.post((Input::Exited(self.id, status), None));
    }

    /// Ends the guard now, and waits until the store shows it. Fails if the guard had been lost.
    pub(crate) async fn release(mut self, reason: ReleaseReason) -> Result<Answer, Error> {
        let (reason, lost) = self.end_guard(reason);
        // Should this future be dropped, a claim that is being detached must be withdrawn after all.
        self.on_drop =
            matches!(reason, ReleaseReason::Detach(_)).then_some(ReleaseReason::Withdraw);
        self.ask((Input::Release { call: self.id, reason, awaited: true }, None));
        let answer = self.answer().await;
        lost.map_or(answer, |lost| Err(lost.into()))
    }

    /// The guard ends before the reactor hears of it, so it is never valid beside a successor's.
    fn end_guard(&self, reason: ReleaseReason) -> (ReleaseReason, Option<Lost>) {
        let now = self.client.context.host.now().into_protocol();
        match self.cell.release(now).filter(|_| reason != ReleaseReason::Withdraw) {
            None => (reason, None),
            Some((lost, lapse)) => {
                if let Some(lapse) = lapse {
                    self.client.post((Input::Lapsed(self.id, lapse), None));
                }
                (ReleaseReason::Abandon, Some(lost))
            }
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        // A fork's copy is not the holder, and must leave its parent's lock alone.
        let reason = match self.on_drop.filter(|_| !self.client.context.host.has_forked()) {
            Some(ReleaseReason::Release) if std::thread::panicking() => ReleaseReason::Abandon,
            Some(reason) => reason,
            None => return,
        };
        let (reason, _) = self.end_guard(reason);
        self.client.post((Input::Release { call: self.id, reason, awaited: false }, None));
    }
}
