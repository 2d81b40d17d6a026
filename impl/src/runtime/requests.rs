//! The requests and subscriptions that a reactor has open on its store.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::task::{Poll, Waker};

use futures_util::{FutureExt, StreamExt};
use leasehold_protocol::{
    self as protocol, FLOOR_KEY, FaultKind, Input, Operation, Requester, Response, SessionId,
    StoreRequest,
};
use rustc_hash::FxHashMap;
use tracing::Instrument;

use super::context::Context;
use super::host::BoxFuture;
use super::pending::{Pending, Progress};
use crate::store::probe::{Probe, probe};
use crate::store::{Change, Deleted, Failure, Hints, Object, StoreError, Version, Written};

/// Enough to spread the cost of a request, and few enough that the client prepares one batch while the
/// store works on another.
const BATCH: usize = 16;

#[derive(Default)]
pub(super) struct Requests {
    running: Pending<Running>,
    slots: FxHashMap<Requester, usize>,
    /// The writes of this turn, on a store that takes several at once.
    unsent: Vec<(Requester, StoreRequest)>,
    hints: Pending<(SessionId, Hints)>,
    subscriptions: FxHashMap<SessionId, usize>,
}

enum Running {
    One(Requester, BoxFuture<'static, Result<Response, StoreError>>),
    Batch(Vec<Requester>, BoxFuture<'static, Vec<Result<Written, StoreError>>>),
}

impl Requests {
    pub(super) fn is_empty(&self) -> bool {
        self.running.is_empty() && self.hints.is_empty()
    }

    pub(super) fn is_waiting(&self) -> bool {
        !self.running.is_empty()
    }

    /// The request begins at the first [`poll`](Self::poll) after a [`flush`](Self::flush).
    pub(super) fn send(&mut self, context: &Arc<Context>, from: Requester, request: StoreRequest) {
        if context.batches && matches!(request.operation, Operation::Write(_, Some(_))) {
            self.unsent.push((from, request));
        } else {
            self.send_alone(context, from, request);
        }
    }

    fn send_alone(&mut self, context: &Arc<Context>, from: Requester, request: StoreRequest) {
        let lock = request.lock.as_ref().map(protocol::Name::as_str);
        let span = tracing::debug_span!(parent: None, "leasehold.driver", lock);
        let context = Arc::clone(context);
        let response = async move { context.perform(request).await }.instrument(span);
        self.slots.insert(from, self.running.insert(Running::One(from, response.boxed())));
    }

    pub(super) fn flush(&mut self, context: &Arc<Context>) {
        while self.unsent.len() > 1 {
            let size = self.unsent.len().div_ceil(self.unsent.len().div_ceil(BATCH));
            let (from, changes): (Vec<_>, Vec<_>) =
                self.unsent.drain(self.unsent.len() - size..).filter_map(change).unzip();
            let span = tracing::debug_span!(parent: None, "leasehold.driver", locks = size);
            let store = Arc::clone(&context.store);
            let written = async move { store.write_many(changes).await }.instrument(span);
            let slot = self.running.insert(Running::Batch(from.clone(), written.boxed()));
            self.slots.extend(from.into_iter().map(|from| (from, slot)));
        }
        if let Some((from, request)) = self.unsent.pop() {
            self.send_alone(context, from, request);
        }
    }

    /// A batch has one fate, so the others in it fail too.
    pub(super) fn abort(&mut self, from: Requester, inputs: &mut Vec<Input>) {
        count(None);
        self.unsent.retain(|(other, _)| *other != from);
        let running = self.slots.remove(&from).and_then(|slot| self.running.remove(slot));
        if let Some(Running::Batch(all, _)) = running {
            let silent = || StoreError::new(Failure::Unknown, "no answer in time");
            for other in all.into_iter().filter(|other| *other != from) {
                self.slots.remove(&other);
                inputs.push(respond(other, Err(silent())));
            }
        } else {
            inputs.retain(|input| !matches!(input, Input::Response(other, _) if *other == from));
        }
    }

    pub(super) fn subscribe(
        &mut self,
        context: &Context,
        session: SessionId,
        key: &str,
        listener: Option<u64>,
    ) {
        let store = &context.store;
        if let Some(hints) = listener.map_or_else(|| store.watch(key), |it| store.watch_as(key, it))
        {
            self.subscriptions.insert(session, self.hints.insert((session, hints)));
        }
    }

    pub(super) fn unsubscribe(&mut self, session: SessionId) {
        self.subscriptions.remove(&session).and_then(|slot| self.hints.remove(slot));
    }

    /// Adds the responses and hints that have come to `inputs`.
    pub(super) fn poll(&mut self, task: &Waker, inputs: &mut Vec<Input>) {
        self.running.poll(task, |running, cx| {
            let mut deliver = |from, result| {
                self.slots.remove(&from);
                inputs.push(respond(from, result));
            };
            // One lock's request must not take every other lock's renewals down with it.
            let polled =
                std::panic::catch_unwind(AssertUnwindSafe(|| running.poll(cx, &mut deliver)));
            let panicked = || StoreError::new(Failure::Unknown, "the store's client panicked");
            match polled {
                Ok(Poll::Pending) => return Progress::Waiting,
                Ok(Poll::Ready(())) => {}
                Err(_) => running.requesters().iter().for_each(|it| deliver(*it, Err(panicked()))),
            }
            Progress::Ended
        });
        self.hints.poll(task, |(session, hints), cx| match hints.poll_next_unpin(cx) {
            Poll::Pending => Progress::Waiting,
            Poll::Ready(Some(())) => {
                inputs.push(Input::Hint(*session));
                Progress::Yielded
            }
            Poll::Ready(None) => {
                self.subscriptions.remove(session);
                Progress::Ended
            }
        });
    }
}

impl Running {
    fn requesters(&self) -> &[Requester] {
        match self {
            Self::One(from, _) => std::slice::from_ref(from),
            Self::Batch(from, _) => from,
        }
    }

    fn poll(
        &mut self,
        cx: &mut std::task::Context<'_>,
        deliver: &mut impl FnMut(Requester, Result<Response, StoreError>),
    ) -> Poll<()> {
        match self {
            Self::One(from, response) => response.poll_unpin(cx).map(|it| deliver(*from, it)),
            Self::Batch(from, written) => written.poll_unpin(cx).map(|written| {
                for (from, written) in from.iter().zip(written) {
                    deliver(*from, written.map(Written::into_protocol));
                }
            }),
        }
    }
}

fn change((from, request): (Requester, StoreRequest)) -> Option<(Requester, Change)> {
    let StoreRequest { key, listeners, operation: Operation::Write(body, expected), .. } = request
    else {
        return None;
    };
    Some((from, Change { key, body, expected: Version::from_protocol(expected?), listeners }))
}

fn respond(from: Requester, result: Result<Response, StoreError>) -> Input {
    let response = result.unwrap_or_else(|error| {
        tracing::debug!(%error, "a request failed");
        Response::Failed(error.into_protocol())
    });
    count(Some(&response));
    Input::Response(from, response)
}

impl Context {
    async fn perform(&self, request: StoreRequest) -> Result<Response, StoreError> {
        let (store, key) = (&self.store, &*request.key);
        let response = match request.operation {
            Operation::Read if self.settings.recovery.is_some() => {
                match store.read_in_epoch(key).await? {
                    Ok(object) => Response::Read(Some(object.into_protocol())),
                    Err(absent) => Response::Absent(absent.into_protocol()),
                }
            }
            Operation::Read => Response::Read(store.read(key).await?.map(Object::into_protocol)),
            Operation::Write(body, expected) => {
                let expected = expected.map(Version::from_protocol);
                let write = match self.settings.addressed_hints {
                    true => {
                        store.write_for(key, body, expected.as_ref(), request.listeners.as_deref())
                    }
                    false => store.write(key, body, expected.as_ref()),
                };
                write.await?.into_protocol()
            }
            Operation::Create(body, floor) => {
                let guard = (FLOOR_KEY, &Version::from_protocol(floor));
                store.create_guarded(key, body, guard).await?.into_protocol()
            }
            Operation::Delete(expected) => {
                match store.delete(key, &Version::from_protocol(expected)).await? {
                    Deleted::Applied => Response::Applied(None),
                    Deleted::Refused => Response::Refused,
                }
            }
            Operation::Probe => {
                let probe = Box::pin(self.probe()).await?;
                Response::Probed { conditions: probe.conditions, safe_deletes: probe.safe_deletes }
            }
        };
        self.note_answer();
        Ok(response)
    }

    pub(crate) async fn probe(&self) -> Result<Probe, StoreError> {
        let timeout = Some(self.settings.request_timeout);
        probe(&*self.store, self.host.random(), timeout, |time| self.host.sleep(time)).await
    }
}

impl Written {
    fn into_protocol(self) -> Response {
        match self {
            Self::Applied(version) => Response::Applied(Some(version.into_protocol())),
            Self::Refused => Response::Refused,
            Self::RefusedWith(found) => Response::RefusedWith(found.map(Object::into_protocol)),
        }
    }
}

impl Object {
    pub(crate) fn into_protocol(self) -> protocol::Object {
        protocol::Object { body: self.body, version: self.version.into_protocol() }
    }
}

/// `None` is a request that was given up.
fn count(response: Option<&Response>) {
    // Only a literal label needs no allocation.
    macro_rules! count {
        ($outcome:literal) => {
            metrics::counter!("leasehold_requests_total", "outcome" => $outcome).increment(1)
        };
    }
    match response {
        Some(Response::Read(_) | Response::Absent(_)) => count!("read"),
        Some(Response::Applied(_)) => count!("applied"),
        Some(Response::Refused | Response::RefusedWith(_)) => count!("refused"),
        Some(Response::Failed(fault)) if fault.kind != FaultKind::Unknown => count!("not_applied"),
        Some(Response::Failed(_)) | None => count!("unknown"),
        Some(Response::Probed { .. }) => {}
    }
}
