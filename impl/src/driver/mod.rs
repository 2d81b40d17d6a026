//! One task per active name. It owns all of that name's I/O, and serves timers while a request is out.

mod claims;
mod command;
mod limits;
mod publish;

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use claims::Claims;
pub(crate) use command::{Command, Entry, Patience};
use futures_util::{FutureExt, StreamExt};
use leasehold_protocol::Name;
use tracing::Instrument;

use crate::Error;
use crate::context::Context;
use crate::handoff::{Bell, Mailbox, Posted, Registry};
use crate::host::BoxFuture;
use crate::session::{Response, Session, Step};
use crate::store::Hints;

/// Timers miss suspend, so the clock is read at least this often.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// A lock held for less than this is not worth a subscription.
const SUBSCRIBE_AFTER: Duration = Duration::from_millis(500);
/// A contended name is likely to be wanted again soon, so its subscription is kept for this long.
const STAY_SUBSCRIBED: Duration = Duration::from_millis(500);
/// A name that is taken for a second time may be in a loop, so its driver stays for this long.
const STAY_READY: Duration = Duration::from_millis(50);
/// A view with more claims than this is not worth remembering: it will be stale.
const CLAIMS_REMEMBERED: usize = 4;
/// The most claims whose watches are kept for a call with a lane of its own.
const CLAIMS_WATCHED: usize = 64;

/// Which driver serves a claim. Ids that callers choose can repeat, and one machine cannot tell such
/// claims apart, so each gets a lane of its own. All others share lane 0.
pub(crate) type Lane = (Name, u64);

pub(crate) type Drivers = Registry<Lane, Command, Box<Session>>;

/// Gives a new claim to the driver of `lane`, and starts one if there is none.
pub(crate) fn enter(
    context: &Arc<Context>,
    lane: Lane,
    entry: Entry,
) -> Result<Arc<Mailbox<Command>>, Error> {
    let (mailbox, memory) = match context.drivers.post(&lane, Command::Enter(Box::new(entry))) {
        Posted::ToRunning(mailbox, bell) => {
            rouse(context, &mailbox, bell);
            return Ok(mailbox);
        }
        Posted::ToNew(mailbox, memory) => (mailbox, memory),
        Posted::Closed => return Err(Error::closed()),
    };
    let span = tracing::debug_span!(parent: None, "leasehold.driver", lock = lane.0.as_str());
    let stay = if memory.is_some() { STAY_READY } else { Duration::ZERO };
    let session = memory.unwrap_or_else(|| Box::new(Session::new(context, lane.0.clone(), None)));
    let post = Post { context: Arc::clone(context), lane, retired: false };
    let driver = Driver {
        claims: Claims::new(Arc::clone(context), Arc::clone(&mailbox)),
        started: context.host.now().monotonic,
        idle_since: None,
        stay,
        mailbox: Arc::clone(&mailbox),
        request: None,
        timer: None,
        hints: None,
        subscribed: false,
        post,
    };
    context.host.spawn(mailbox.seat.occupy(Box::pin(driver.run(session).instrument(span))));
    Ok(mailbox)
}

/// For a caller that is about to wait for the driver's answer, and so has nothing better to do.
pub(crate) fn rouse(context: &Context, mailbox: &Mailbox<Command>, bell: Bell) {
    if context.host.is_current() {
        mailbox.seat.stand_in(bell);
    }
}

struct Driver {
    post: Post,
    claims: Claims,
    mailbox: Arc<Mailbox<Command>>,
    /// Since when it has had claims without a break.
    started: Duration,
    idle_since: Option<Duration>,
    /// How long it waits for another claim, when it has no subscription.
    stay: Duration,
    /// The outstanding request, and when it is given up.
    request: Option<(BoxFuture<'static, Response>, Duration)>,
    /// A sleep, and when it ends.
    timer: Option<(BoxFuture<'static, ()>, Duration)>,
    hints: Option<Hints>,
    subscribed: bool,
}

/// A driver's place in the registry. If the runtime drops the driver, its callers are told.
struct Post {
    context: Arc<Context>,
    lane: Lane,
    retired: bool,
}

impl Drop for Post {
    fn drop(&mut self) {
        if !self.retired {
            for command in self.context.drivers.abort(&self.lane) {
                if let Command::Enter(entry) = command {
                    entry.stop();
                }
            }
        }
    }
}

impl Driver {
    async fn run(mut self, mut session: Box<Session>) {
        loop {
            // A store that answers at once must not let this driver, or its caller, keep a thread.
            tokio::task::coop::consume_budget().await;
            let wait = self.turn(&mut session);
            if self.retire_at().is_some_and(|at| session.now.monotonic >= at) {
                let worth_keeping =
                    session.core.record().is_some_and(|record| match self.post.lane.1 {
                        0 => record.claims.len() <= CLAIMS_REMEMBERED,
                        // If its call queues again, it must not have to watch the dead all over again.
                        _ => (1..=CLAIMS_WATCHED).contains(&record.claims.len()),
                    });
                let mut memory = Some(session);
                self.post.retired = self
                    .post
                    .context
                    .drivers
                    .retire(&self.post.lane, || memory.take().filter(|_| worth_keeping));
                match memory {
                    Some(kept) if !self.post.retired => session = kept,
                    _ => return,
                }
            }
            let wake_at = session.now.monotonic + wait;
            if let Some(response) = poll_fn(|cx| self.poll_wake(cx, &mut session, wake_at)).await {
                self.receive(&mut session, response);
            }
        }
    }

    /// Does all that is due, and returns how long there is nothing more to do.
    fn turn(&mut self, session: &mut Session) -> Duration {
        session.advance(&self.post.context);
        if self.request.as_ref().is_some_and(|(_, limit)| session.now.monotonic >= *limit) {
            // Its answer may be waiting, if it was this process that was slow.
            let answer = self.request.as_mut().and_then(|(call, _)| call.now_or_never());
            self.receive(session, answer.unwrap_or(Response::TimedOut));
        }
        if session.core.has_events() {
            self.claims.settle(session);
        }
        for command in self.mailbox.take() {
            self.claims.obey(session, command);
        }
        self.claims.enforce_limits(session);
        self.claims.settle(session);

        let now = session.now.monotonic;
        let mut pause = None;
        if self.request.is_none() {
            match session.next(&self.post.context) {
                Step::Await(call, timeout) => self.request = Some((call, now + timeout)),
                Step::Wait(time) => pause = Some(time),
                Step::Idle => {}
            }
            // A beat that shortens a lease must shorten its guard before the request goes out.
            if self.request.is_some() {
                self.claims.settle(session);
            }
        }
        if self.idle_since.is_some() {
            self.started = now;
        }
        self.subscribe_if_worthwhile(session);
        self.idle_since = (session.core.is_idle() && self.claims.is_empty())
            .then(|| self.idle_since.unwrap_or(now));

        let deadlines = [
            Some(self.started + SUBSCRIBE_AFTER).filter(|at| !self.subscribed && *at > now),
            self.request.as_ref().map(|(_, limit)| *limit),
            self.claims.next_limit(session),
            self.retire_at(),
        ];
        let waits = deadlines.into_iter().flatten().map(|at| at.saturating_sub(now));
        waits.chain(pause).chain(session.core.next_expiry()).fold(LONGEST_SLEEP, Duration::min)
    }

    fn receive(&mut self, session: &mut Session, response: Response) {
        self.request = None;
        if let Err(error) = session.receive(&self.post.context, response) {
            self.claims.request_failed(session, &error);
        }
    }

    fn subscribe_if_worthwhile(&mut self, session: &mut Session) {
        let long_held = session.now.monotonic.saturating_sub(self.started) >= SUBSCRIBE_AFTER;
        let paused =
            self.request.is_none() && !self.claims.is_empty() && !session.pacer.is_failing();
        if !self.subscribed && paused && (long_held || self.claims.has_waiters()) {
            (self.hints, self.subscribed) = (self.post.context.store.watch(&session.key), true);
            session.pacer.subscribed();
        }
    }

    fn retire_at(&self) -> Option<Duration> {
        Some(self.idle_since? + if self.hints.is_some() { STAY_SUBSCRIBED } else { self.stay })
    }

    /// Ready when there is something to do, with the response if that is what came.
    fn poll_wake(
        &mut self,
        cx: &mut std::task::Context<'_>,
        session: &mut Session,
        wake_at: Duration,
    ) -> Poll<Option<Response>> {
        if let Some((call, _)) = &mut self.request
            && let Poll::Ready(response) = call.poll_unpin(cx)
        {
            return Poll::Ready(Some(response));
        }
        if self.mailbox.poll_ready(cx).is_ready() {
            return Poll::Ready(None);
        }
        while let Some(Poll::Ready(hint)) =
            self.hints.as_mut().map(|hints| hints.poll_next_unpin(cx))
        {
            match hint {
                // Every waiter hears of every write, so one that is passed over must cost no turn.
                Some(()) if !session.pacer.hint(&session.core) => continue,
                Some(()) => {}
                None => self.hints = None,
            }
            return Poll::Ready(None);
        }
        // A timer that ends too soon costs one idle turn, which is less than setting a new one each time.
        self.timer.take_if(|(_, ends_at)| *ends_at > wake_at);
        let host = &self.post.context.host;
        let (sleep, _) = self.timer.get_or_insert_with(|| {
            (host.sleep(wake_at.saturating_sub(session.now.monotonic)), wake_at)
        });
        std::task::ready!(sleep.poll_unpin(cx));
        self.timer = None;
        Poll::Ready(None)
    }
}
