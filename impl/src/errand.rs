//! Runs an errand to its end in the caller's own task. It leaves no claim behind, so it needs no driver.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use leasehold_protocol::{Errand, Event, Name, Outcome};

use crate::Error;
use crate::context::Context;
use crate::host::within;
use crate::session::{LAST_LOOK, Response, Session, Step};
use crate::store::Hints;

/// How long an errand may go on.
#[derive(Clone, Copy)]
pub(crate) enum Patience {
    /// For as long as the store keeps answering.
    WhileAnswered,
    /// Through outages too, until this reading of the monotonic clock.
    Until(Duration),
}

pub(crate) async fn run(
    context: &Arc<Context>,
    name: Name,
    errand: Errand,
) -> Result<Outcome, Error> {
    Session::new(context, name, Some(errand)).conclude(context, Patience::WhileAnswered).await
}

impl Session {
    pub(crate) async fn conclude(
        &mut self,
        context: &Arc<Context>,
        patience: Patience,
    ) -> Result<Outcome, Error> {
        let (deadline, outlasts_outages) = match patience {
            Patience::WhileAnswered => (Duration::MAX, false),
            Patience::Until(deadline) => (deadline, true),
        };
        let mut hints = None;
        let mut looked_last = false;
        loop {
            if let Some(Event::Concluded(outcome)) = self.core.events().pop() {
                return Ok(outcome);
            }
            self.advance(context);
            let step = self.next(context);
            let left = deadline.saturating_sub(self.now.monotonic);
            let bearable = self.bearable_silence(context, outlasts_outages);
            let wait = match step {
                _ if bearable.is_zero() => return Err(self.unavailable(context)),
                Step::Await(call, timeout) => {
                    let limit = timeout.min(bearable).min(left.saturating_add(LAST_LOOK));
                    let response = within(&*context.host, limit, call).await;
                    looked_last = context.host.now().monotonic >= deadline;
                    match self.receive(context, response.unwrap_or(Response::TimedOut)) {
                        Err(error) if !error.is_transient() => return Err(error),
                        Err(_) if looked_last => return Err(self.unavailable(context)),
                        _ => continue,
                    }
                }
                Step::Wait(time) => time.min(bearable),
                Step::Idle => context.limits.poll,
            };
            if left.is_zero() && looked_last {
                return Err(self.timed_out(context));
            } else if left.is_zero() {
                self.pacer.hurry();
                self.pacer.hint(&self.core);
            } else {
                let hints = hints.get_or_insert_with(|| {
                    context.store.watch(&self.key).filter(|_| outlasts_outages)
                });
                if within(&*context.host, wait.min(left), next_hint(hints)).await.is_some() {
                    self.pacer.hint(&self.core);
                }
            }
        }
    }

    /// For how much longer the store may stay silent.
    fn bearable_silence(&self, context: &Context, outlasts_outages: bool) -> Duration {
        match self.pacer.silent_since() {
            Some(since) if !(outlasts_outages && context.has_answered()) => {
                (since + context.connect_timeout).saturating_sub(self.now.monotonic)
            }
            _ => Duration::MAX,
        }
    }
}

/// Never ends if there are no hints, or no more.
pub(crate) async fn next_hint(hints: &mut Option<Hints>) {
    if let Some(stream) = hints
        && stream.next().await.is_some()
    {
        return;
    }
    *hints = None;
    std::future::pending().await
}
