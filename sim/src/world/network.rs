//! The way of a request: it is sent, it is served, and its reply is delivered, each at its own time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use leasehold::store::{Bytes, Deleted, Failure, StoreError, Written};
use rand::RngExt;
use tokio::sync::{mpsc, oneshot};

use super::State;
use super::registers::{Operation, Response, TooSoon, Watcher};
use super::schedule::Due;
use crate::Mishap;
use crate::history::{Answer, Event, RequestKind};

pub(super) type Reply = Result<Response, StoreError>;

/// What is wrong between a machine and the store.
#[derive(Clone, Debug, Default)]
pub(super) struct Link {
    pub(super) cut_until: Duration,
    pub(super) down_until: Duration,
    pub(super) throttled_until: Duration,
    pub(super) misrouted_until: Duration,
    pub(super) denied_until: Duration,
    pub(super) conflicts_until: Duration,
    /// Each with whether it waits for a write.
    pub(super) mishaps: VecDeque<(Mishap, bool)>,
}

pub(super) struct Request {
    number: u64,
    machine: usize,
    place: usize,
    operation: Operation,
    sent: Duration,
    mishap: Option<Mishap>,
    caller: Option<oneshot::Sender<Reply>>,
}

impl State {
    /// The sender is dropped if there will be no reply.
    pub(super) fn send(
        &mut self,
        (machine, life): (usize, u32),
        key: &str,
        operation: Operation,
    ) -> oneshot::Receiver<Reply> {
        let (caller, reply) = oneshot::channel();
        if !self.is_alive(Some((machine, life))) {
            return reply;
        }
        let (number, place, kind) = (self.number(), self.registers.place(key), operation.kind());
        let (sent, sender) = (self.now, &mut self.machines[machine]);
        sender.requests.count(kind);
        let mishaps = &mut sender.link.mishaps;
        let due = mishaps.iter().position(|(_, on_write)| !on_write || operation.changes());
        let mishap = due.and_then(|due| mishaps.remove(due)).map(|(mishap, _)| mishap);
        let key = Arc::clone(&self.registers.all[place].key);
        self.record(Some(machine), Event::Sent { request: number, kind, key, mishap });

        let mut caller = Some(caller);
        let delay = match mishap {
            Some(Mishap::Delayed(delay) | Mishap::Late(delay)) => delay,
            _ => Duration::ZERO,
        };
        if mishap.is_some() {
            self.record(Some(machine), Event::Disturbed(sent + delay));
        }
        if let Some(caller) = caller.take_if(|_| matches!(mishap, Some(Mishap::Late(_)))) {
            let _ = caller.send(Err(StoreError::new(Failure::Unknown, "the connection broke")));
        }
        if mishap != Some(Mishap::Lost) && !self.is_cut(machine) {
            let request = Request { number, machine, place, operation, sent, mishap, caller };
            let at = sent + delay + self.one_way(machine);
            self.schedule.plan(at, Due::Request(Box::new(request)));
        }
        reply
    }

    pub(super) fn serve(&mut self, request: Box<Request>) {
        let machine = request.machine;
        let is_misrouted = self.now < self.machines[machine].link.misrouted_until
            && self.registers.swap_primaries();
        let (answer, mut reply) = self.answer(&request);
        self.record(Some(machine), Event::Served(request.number, answer));
        let has_changed = answer == Answer::Done && request.operation.changes();
        if is_misrouted {
            self.registers.swap_primaries();
            if has_changed && self.registers.profile.min_replicas > 0 {
                reply = Err(StoreError::new(Failure::Unknown, "no replica confirmed the write"));
            }
        } else if has_changed {
            self.stored(request.place, Some(machine), request.sent, |it| {
                request.operation.wakes(it)
            });
        }
        let delay = match request.mishap {
            Some(Mishap::ReplyLost | Mishap::Late(_)) => return,
            Some(Mishap::ReplyDelayed(delay)) => {
                self.record(Some(machine), Event::Disturbed(self.now + delay));
                delay
            }
            _ => Duration::ZERO,
        };
        let at = self.now + delay + self.one_way(machine);
        self.schedule.plan(at, Due::Reply(request, reply));
    }

    fn answer(&mut self, request: &Request) -> (Answer, Reply) {
        let link = &self.machines[request.machine].link;
        let slow_down = || Err(StoreError::new(Failure::NotApplied, "slow down"));
        if self.now < link.down_until {
            // A refused connection is known not to have been applied, and a reset one is not.
            let failure = [Failure::NotApplied, Failure::Unknown][request.number as usize % 2];
            return (Answer::Failed, Err(StoreError::new(failure, "the store is down")));
        }
        if self.now < link.denied_until {
            return (Answer::Failed, Err(StoreError::new(Failure::Rejected, "access is denied")));
        }
        if self.now < link.conflicts_until && request.operation.kind() == RequestKind::Write {
            return (Answer::Refused, Ok(self.registers.refusal(request.place)));
        }
        if self.now < link.throttled_until && request.operation.changes() {
            return (Answer::Failed, slow_down());
        }
        if let Operation::Write(body, ..) | Operation::Create(body, ..) = &request.operation
            && body.len() > self.registers.profile.max_body
        {
            return (Answer::Failed, Err(StoreError::new(Failure::Rejected, "it is too large")));
        }
        match self.registers.apply(request.place, &request.operation, self.now) {
            Err(TooSoon) => (Answer::TooSoon, slow_down()),
            Ok(
                refusal @ (Response::Written(Written::Refused | Written::RefusedWith(_))
                | Response::Deleted(Deleted::Refused)),
            ) => (Answer::Refused, Ok(refusal)),
            Ok(response) => (Answer::Done, Ok(response)),
        }
    }

    pub(super) fn deliver(&mut self, request: Request, reply: Reply) {
        let caller = request.caller.filter(|_| !self.is_cut(request.machine));
        if caller.is_some_and(|caller| caller.send(reply).is_ok()) {
            self.record(Some(request.machine), Event::Delivered(request.number));
        }
    }

    pub(super) fn subscribe(
        &mut self,
        machine: usize,
        key: &str,
        listener: Option<u64>,
    ) -> mpsc::Receiver<()> {
        let (hint, hints) = mpsc::channel(1);
        let (place, at) = (self.registers.place(key), self.now + self.one_way(machine));
        self.schedule.plan(at, Due::Hint(machine, hint.clone()));
        self.registers.all[place].watchers.push(Watcher { machine, listener, hint });
        hints
    }

    pub(crate) fn subscriptions(&self) -> usize {
        let watchers = self.registers.all.iter().flat_map(|register| &register.watchers);
        watchers.filter(|watcher| !watcher.hint.is_closed()).count()
    }

    /// No client has had a call for a while.
    pub(crate) fn note_idle_subscription(&mut self) {
        self.history.idle_subscription = (self.subscriptions() > 0).then_some(self.now);
    }

    pub(super) fn hint(&self, machine: usize, hint: &mpsc::Sender<()>) {
        if !self.is_cut(machine) {
            // One that is already waiting says the same.
            let _ = hint.try_send(());
        }
    }

    /// What `key` holds.
    pub(crate) fn peek(&mut self, key: &str) -> Option<Bytes> {
        let place = self.registers.place(key);
        self.registers.all[place].object.as_ref().map(|object| object.body.clone())
    }

    /// Writes `key` behind the clients' backs.
    pub(crate) fn overwrite(&mut self, key: &str, body: Bytes) {
        let place = self.registers.place(key);
        self.registers.put(place, body);
        self.stored(place, None, self.now, |_| true);
    }

    pub(super) fn stored(
        &mut self,
        place: usize,
        writer: Option<usize>,
        sent: Duration,
        wakes: impl Fn(Option<u64>) -> bool,
    ) {
        let register = &mut self.registers.all[place];
        let body = register.object.as_ref().map(|object| object.body.clone());
        let (key, mut watchers) =
            (Arc::clone(&register.key), std::mem::take(&mut register.watchers));
        self.record(writer, Event::Stored { key, body, sent });
        watchers.retain(|watcher| !watcher.hint.is_closed());
        for Watcher { machine, hint, .. } in watchers.iter().filter(|it| wakes(it.listener)) {
            let at = self.now + self.one_way(*machine);
            self.schedule.plan(at, Due::Hint(*machine, hint.clone()));
        }
        self.registers.all[place].watchers = watchers;
    }

    fn is_cut(&self, machine: usize) -> bool {
        self.now < self.machines[machine].link.cut_until
    }

    pub(crate) fn one_way(&mut self, machine: usize) -> Duration {
        let most = (self.machines[machine].latency.as_micros() as u64 / 2).max(2);
        Duration::from_micros(self.machines[machine].rng.random_range(most / 2..=most))
    }
}
