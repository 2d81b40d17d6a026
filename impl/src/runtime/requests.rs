//! The requests and subscriptions that a reactor has open on its store.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::task::Poll;

use futures_util::future::{AbortHandle, Abortable, abortable};
use futures_util::stream::{self, BoxStream, FuturesUnordered, SelectAll};
use futures_util::{FutureExt, StreamExt};
use leasehold_protocol::{
    self as protocol, FLOOR_KEY, FaultKind, Input, Operation, Requester, Response, SessionId,
    StoreRequest,
};
use tracing::Instrument;

use super::context::Context;
use super::host::BoxFuture;
use crate::store::probe::{Probe, probe};
use crate::store::{Deleted, Failure, Object, StoreError, Version, Written};

#[derive(Default)]
pub(super) struct Requests {
    running: FuturesUnordered<Abortable<BoxFuture<'static, (Requester, Response)>>>,
    aborts: BTreeMap<Requester, AbortHandle>,
    hints: SelectAll<Abortable<BoxStream<'static, SessionId>>>,
    subscriptions: BTreeMap<SessionId, AbortHandle>,
}

impl Requests {
    pub(super) fn is_empty(&self) -> bool {
        self.running.is_empty() && self.hints.is_empty()
    }

    /// The request begins at the next [`poll`](Self::poll).
    pub(super) fn send(&mut self, context: &Arc<Context>, from: Requester, request: StoreRequest) {
        let lock = request.lock.as_ref().map(protocol::Name::as_str);
        let span = tracing::debug_span!(parent: None, "leasehold.driver", lock);
        let context = Arc::clone(context);
        let response = async move {
            // One lock's request must not take every other lock's renewals down with it.
            let result = AssertUnwindSafe(context.perform(request)).catch_unwind().await;
            let panicked =
                |_| Err(StoreError::new(Failure::Unknown, "the store's client panicked"));
            let response = result.unwrap_or_else(panicked).unwrap_or_else(|error| {
                tracing::debug!(%error, "a request failed");
                Response::Failed(error.into_protocol())
            });
            (from, response)
        };
        let (response, abort) = abortable(response.instrument(span).boxed());
        self.running.push(response);
        self.aborts.insert(from, abort);
    }

    pub(super) fn abort(&mut self, from: Requester) {
        self.aborts.remove(&from).iter().for_each(AbortHandle::abort);
        count(None);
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
            let (hints, abort) = stream::abortable(hints.map(move |()| session).boxed());
            self.hints.push(hints);
            self.subscriptions.insert(session, abort);
        }
    }

    pub(super) fn unsubscribe(&mut self, session: SessionId) {
        self.subscriptions.remove(&session).iter().for_each(AbortHandle::abort);
    }

    /// Adds the responses and hints that have come to `inputs`.
    pub(super) fn poll(&mut self, cx: &mut std::task::Context<'_>, inputs: &mut Vec<Input>) {
        while !self.running.is_empty()
            && let Poll::Ready(Some(ended)) = self.running.poll_next_unpin(cx)
        {
            if let Ok((from, response)) = ended {
                self.aborts.remove(&from);
                count(Some(&response));
                inputs.push(Input::Response(from, response));
            }
        }
        // A store may hint without end, and the responses must still get their turn.
        for _ in 0..self.hints.len() {
            let Poll::Ready(Some(session)) = self.hints.poll_next_unpin(cx) else { break };
            inputs.push(Input::Hint(session));
        }
    }
}

impl Context {
    async fn perform(&self, request: StoreRequest) -> Result<Response, StoreError> {
        let (store, key) = (&self.store, &*request.key);
        let response = match request.operation {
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
        probe(&*self.store, self.host.random(), |time| self.host.sleep(time)).await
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
        Some(Response::Read(_)) => count!("read"),
        Some(Response::Applied(_)) => count!("applied"),
        Some(Response::Refused | Response::RefusedWith(_)) => count!("refused"),
        Some(Response::Failed(fault)) if fault.kind != FaultKind::Unknown => count!("not_applied"),
        Some(Response::Failed(_)) | None => count!("unknown"),
        Some(Response::Probed { .. }) => {}
    }
}
