//! The one task of a `Locker`: it waits for anything to happen, tells the endpoint, and does as told.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::task::Poll;
use std::time::Duration;

use futures_util::FutureExt;
use leasehold_protocol::{
    CallId, Effects, Endpoint, Entropy, GuardChange, Input, LockEvent, Output,
};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};
use rustc_hash::FxHashMap;

use super::cell::Cell;
use super::context::Context;
use super::events::EventKind;
use super::host::{BoxFuture, Host};
use super::mailbox::{Mailbox, Posted};
use super::password::Password;
use super::requests::Requests;
use super::task::Wakeup;
use crate::store::let_others_run;
use crate::types::{Forced, LostReason, Token};

/// Timers miss suspend, so the clock is read at least this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// Locks are often taken in a loop, so a reactor with nothing to do stays for this long.
const STAY_READY: Duration = Duration::from_millis(50);

/// A `Locker`'s way to its reactor, which runs only while it has work.
#[derive(Debug)]
pub(crate) struct Client {
    pub(crate) context: Arc<Context>,
    pub(super) mailbox: Mailbox<Message, Box<Memory>>,
    numbers: AtomicU64,
    pub(super) closed: AtomicBool,
}

/// An input, and with a call's first the way back to its caller.
pub(super) type Message = (Input, Option<(CallId, Caller)>);

#[derive(Debug)]
pub(super) struct Caller {
    pub(super) cell: Arc<Cell>,
    pub(super) password: Option<Password>,
}

/// What outlasts one run of a reactor.
#[derive(Debug)]
pub(super) struct Memory {
    endpoint: Endpoint,
    callers: FxHashMap<CallId, Caller>,
}

pub(super) struct Reactor {
    client: Arc<Client>,
    /// `None` once it has parked.
    memory: Option<Box<Memory>>,
    requests: Requests,
    /// A sleep, and when it ends.
    timer: Option<(BoxFuture<'static, ()>, Duration)>,
    dice: Dice,
    messages: Vec<Message>,
    inputs: Vec<Input>,
    outputs: Vec<Output>,
}

/// A fork or a snapshot copies a generator, so each turn that draws an identity first mixes in bits from
/// the operating system. A copy's writes then differ too, from its first claim or operation on.
struct Dice {
    host: Arc<dyn Host>,
    generator: Xoshiro256PlusPlus,
    is_fresh: bool,
}

impl Client {
    pub(crate) fn new(context: Arc<Context>) -> Arc<Self> {
        let memory =
            Memory { endpoint: Endpoint::new(context.settings), callers: FxHashMap::default() };
        let (numbers, closed) = (AtomicU64::new(1), AtomicBool::new(false));
        Arc::new(Self { context, mailbox: Mailbox::new(Box::new(memory)), numbers, closed })
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    /// A number above every earlier one, for a call, a handle or a renewal.
    pub(crate) fn next_number(&self) -> u64 {
        self.numbers.fetch_add(1, Ordering::Relaxed)
    }

    /// Returns the duty to rouse the reactor, or `None` if its runtime has stopped.
    pub(super) fn post(self: &Arc<Self>, message: Message) -> Option<Wakeup> {
        match self.mailbox.post(message) {
            Posted::ToRunning(wakeup) => Some(wakeup),
            Posted::ToParked(memory, task) => {
                self.context.host.spawn(task.start(Box::pin(Reactor::new(self, memory).run())));
                (!self.mailbox.is_stopped()).then_some(Wakeup(None))
            }
            Posted::Returned(_) => None,
        }
    }
}

impl Reactor {
    pub(super) fn new(client: &Arc<Client>, memory: Box<Memory>) -> Self {
        let host = Arc::clone(&client.context.host);
        let dice = Dice {
            generator: Xoshiro256PlusPlus::seed_from_u64(host.random()),
            host,
            is_fresh: false,
        };
        let (requests, timer, messages, inputs, outputs) = Default::default();
        let (client, memory) = (Arc::clone(client), Some(memory));
        Self { client, memory, requests, timer, dice, messages, inputs, outputs }
    }

    pub(super) async fn run(self) {
        let host = Arc::clone(&self.dice.host);
        let mut serving = pin!(self.serve());
        // A fork must do nothing at all.
        poll_fn(|cx| if host.has_forked() { Poll::Ready(()) } else { serving.as_mut().poll(cx) })
            .await;
    }

    async fn serve(mut self) {
        let (mut now, mut wake_at, mut last_busy) = (Duration::ZERO, Duration::MAX, Duration::ZERO);
        let mut responses = 0;
        loop {
            // A store that answers at once must not let this reactor, or its caller, keep a thread.
            tokio::task::coop::consume_budget().await;
            poll_fn(|cx| self.poll_wake(cx, now, wake_at)).await;
            if !self.inputs.is_empty() {
                responses = self.inputs.len();
            } else if self.client.context.batches
                && !self.messages.is_empty()
                && (responses > 1 || self.requests.is_waiting())
            {
                // Other callers are about to post too, and their writes can share a request.
                let_others_run().await;
                self.client.mailbox.take(&mut self.messages);
            }
            let had_input = !self.messages.is_empty() || !self.inputs.is_empty();
            let deadline;
            (now, deadline) = self.turn();
            if had_input || deadline.is_some() || !self.requests.is_empty() {
                last_busy = now;
            } else if now >= last_busy + STAY_READY && self.client.mailbox.park(&mut self.memory) {
                return;
            }
            wake_at = deadline.unwrap_or(last_busy + STAY_READY).min(now + LONGEST_SLEEP);
        }
    }

    /// Ready when there is something to do.
    fn poll_wake(
        &mut self,
        cx: &mut std::task::Context<'_>,
        now: Duration,
        wake_at: Duration,
    ) -> Poll<()> {
        // Responses come before timers, since one may be waiting if it was this process that was slow.
        self.requests.poll(cx.waker(), &mut self.inputs);
        if self.client.mailbox.poll_take(cx, &mut self.messages).is_ready()
            || !self.inputs.is_empty()
        {
            return Poll::Ready(());
        }
        // A timer that ends too soon costs one idle turn, which is less than setting a new one each time.
        self.timer.take_if(|(_, ends_at)| *ends_at > wake_at);
        let sleep = || (self.dice.host.sleep(wake_at.saturating_sub(now)), wake_at);
        std::task::ready!(self.timer.get_or_insert_with(sleep).0.poll_unpin(cx));
        self.timer = None;
        Poll::Ready(())
    }

    /// Returns the time of this turn, and that of the next if one is due.
    fn turn(&mut self) -> (Duration, Option<Duration>) {
        let now = self.dice.host.now().into_protocol();
        let Some(Memory { endpoint, callers }) = self.memory.as_deref_mut() else {
            return (now.monotonic, None);
        };
        self.dice.is_fresh = false;
        let fx = &mut Effects { now, entropy: &mut self.dice, outputs: &mut self.outputs };
        if self.client.context.has_answered() {
            endpoint.handle(Input::StoreAnswered, fx);
        }
        for input in self.inputs.drain(..) {
            endpoint.handle(input, fx);
        }
        for (input, caller) in self.messages.drain(..) {
            callers.extend(caller);
            endpoint.handle(input, fx);
        }
        endpoint.flush(fx);
        let deadline = endpoint.next_deadline();
        let mut outputs = std::mem::take(&mut self.outputs);
        outputs.drain(..).for_each(|output| _ = self.apply(output));
        self.outputs = outputs;
        self.requests.flush(&self.client.context);
        (now.monotonic, deadline)
    }

    fn apply(&mut self, output: Output) -> Option<()> {
        let (context, callers) = (&self.client.context, &mut self.memory.as_mut()?.callers);
        match output {
            Output::Send(from, request) => self.requests.send(context, from, request),
            Output::Abort(from) => self.requests.abort(from, &mut self.inputs),
            Output::Subscribe(session, key, listener) => {
                self.requests.subscribe(context, session, &key, listener)
            }
            Output::Unsubscribe(session) => self.requests.unsubscribe(session),
            Output::CheckPassword { call, claim, holder, hash } => {
                let (password, client) =
                    (callers.get(&call)?.password.clone()?, Arc::clone(&self.client));
                context.host.compute(Box::new(move || {
                    if password.matches(&hash) {
                        client.post((Input::PasswordMatches { call, claim, holder }, None));
                    }
                }));
            }
            Output::Answer(call, answer) => {
                callers.get(&call)?.cell.answer(answer.map_err(|failure| context.explain(failure)));
            }
            Output::Guard(call, change) => {
                let lapse = tell(&callers.get(&call)?.cell, change, context).err()?;
                self.inputs.push(Input::Lapsed(call, lapse));
            }
            Output::Forget(call) => drop(callers.remove(&call)),
            Output::Event(name, token, event) => {
                context.events.emit(&name, Token::new(token), measure(event, context));
            }
            Output::Trouble(session, name, trouble) => {
                context.set_store_error(
                    name,
                    session,
                    trouble.map(|it| context.explain_trouble(&it)),
                );
            }
        }
        Some(())
    }
}

/// Fails if the guard's owner has read the clock first, and found the guard run out.
fn tell(
    cell: &Cell,
    change: GuardChange,
    context: &Context,
) -> Result<(), leasehold_protocol::Lapse> {
    match change {
        GuardChange::Deadline(deadline) => cell.set_deadline(deadline)?,
        GuardChange::Revoked(name) => cell.update(|contents| {
            contents.revoked.get_or_insert(name);
            contents.changes += 1;
        }),
        GuardChange::Renewed(number) => cell.update(|it| it.renewed = it.renewed.max(number)),
        GuardChange::Forced(forced) => {
            cell.update(|it| _ = it.forced.get_or_insert_with(|| Arc::new(Forced::new(&forced))))
        }
        GuardChange::Converted(number, result) => {
            let result = result.map_err(|failure| context.explain(failure));
            cell.update(|it| it.converted = Some(Box::new((number, result))))
        }
        GuardChange::Lost(lapse) => cell.lose(lapse),
        GuardChange::Trouble(name, trouble) => {
            cell.set_store_error(name, trouble.map(|it| context.explain_trouble(&it)));
        }
    }
    Ok(())
}

/// Records an event's times, and returns the rest of it.
fn measure(event: LockEvent, context: &Context) -> EventKind {
    if let LockEvent::Lost(_, held) | LockEvent::Released(held) = event {
        metrics::histogram!("leasehold_hold_seconds").record(held);
    }
    match event {
        LockEvent::Granted { after_unclean, waited } => {
            metrics::histogram!("leasehold_wait_seconds").record(waited);
            EventKind::Granted { after_unclean }
        }
        LockEvent::RenewalFailed(trouble) => {
            EventKind::RenewalFailed(context.explain_trouble(&trouble))
        }
        LockEvent::Revoked => EventKind::Revoked,
        LockEvent::Lost(loss, _) => EventKind::Lost(LostReason::of(loss)),
        LockEvent::Released(_) => EventKind::Released,
    }
}

/// If the runtime drops a reactor that has not parked, its callers are told.
impl Drop for Reactor {
    fn drop(&mut self) {
        // In a fork, a thread that no longer exists may hold any of these mutexes.
        let Some(memory) = self.memory.take().filter(|_| !self.dice.host.has_forked()) else {
            return;
        };
        let unseen = self.client.mailbox.stop().into_iter().chain(self.messages.drain(..));
        for (_, caller) in memory.callers.into_iter().chain(unseen.filter_map(|(_, caller)| caller))
        {
            caller.cell.stop();
        }
    }
}

impl Entropy for Dice {
    fn identity(&mut self) -> u64 {
        if !std::mem::replace(&mut self.is_fresh, true) {
            let seed = self.generator.next_u64() ^ self.host.random();
            self.generator = Xoshiro256PlusPlus::seed_from_u64(seed);
        }
        self.generator.next_u64()
    }

    fn write_id(&mut self) -> u64 {
        self.generator.next_u64()
    }

    fn jitter(&mut self) -> u64 {
        self.generator.next_u64()
    }
}
