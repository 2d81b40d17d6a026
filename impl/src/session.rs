//! Joins a machine to a store: turns its requests into calls, and their results into its replies.

use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{
    Backoff, Core, Errand, MAX_RECORD_BYTES, Name, Pace, Pacer, Reply, Request, Snapshot, Token,
    Writer,
};

use crate::context::Context;
use crate::host::{BoxFuture, Now};
use crate::store::{Deleted, Failure, Object, StoreError, Version, Written};
use crate::{Error, ErrorKind};

/// How long a call whose time is up waits for the one last look that tells "held" from "unreachable".
pub(crate) const LAST_LOOK: Duration = Duration::from_secs(1);

/// A machine, its pacer, and the version that its next write expects.
#[derive(Debug)]
pub(crate) struct Session {
    pub(crate) name: Name,
    pub(crate) key: Arc<str>,
    pub(crate) core: Core,
    pub(crate) pacer: Pacer,
    /// The time that the machine has been advanced to.
    pub(crate) now: Now,
    /// Why the latest request that failed did.
    last_failure: Option<Error>,
    version: Option<Version>,
}

/// What to do next.
pub(crate) enum Step {
    /// Await this, but only for so long.
    Await(BoxFuture<'static, Response>, Duration),
    Wait(Duration),
    Idle,
}

pub(crate) enum Response {
    Read(Option<Object>),
    Floor(Token),
    Written(Written),
    Deleted(Deleted),
    NotApplied(Error),
    Unknown(Error),
    TimedOut,
}

impl Session {
    pub(crate) fn new(context: &Context, name: Name, errand: Option<Errand>) -> Self {
        let (now, limits) = (context.host.now(), context.limits);
        let writer = Writer::from_random(context.host.random());
        let core = match errand {
            Some(errand) => Core::for_errand(errand, writer, now.wall.into()),
            None => Core::new(writer, limits.write_interval, now.wall.into()),
        };
        let pacer =
            Pacer::new(limits.write_interval, context.request_timeout, Backoff::up_to(limits.poll));
        Self { key: name.key().into(), name, core, pacer, now, last_failure: None, version: None }
    }

    /// Brings the machine up to the present. A lease then runs from no later than its beat is sent,
    /// and a watch from no earlier than its view arrived.
    pub(crate) fn advance(&mut self, context: &Context) {
        let now = context.host.now();
        self.core.advance(now.monotonic.saturating_sub(self.now.monotonic), now.wall.into());
        self.now = now;
    }

    /// The call in a [`Step::Await`] begins only when it is first polled.
    pub(crate) fn next(&mut self, context: &Arc<Context>) -> Step {
        match self.pacer.next(&mut self.core, self.now.monotonic) {
            Pace::Send(request, timeout) => {
                Step::Await(self.call(Arc::clone(context), request), timeout)
            }
            Pace::Wait(time) => Step::Wait(time),
            Pace::Idle => Step::Idle,
        }
    }

    fn call(&self, context: Arc<Context>, request: Request) -> BoxFuture<'static, Response> {
        let (name, key, version) = (self.name.clone(), Arc::clone(&self.key), self.version.clone());
        Box::pin(async move {
            let store = &context.store;
            let result = match (request, version) {
                (Request::Read, _) | (Request::Delete, None) => {
                    store.read(&key).await.map(Response::Read)
                }
                (Request::Delete, Some(version)) => {
                    store.delete(&key, &version).await.map(Response::Deleted)
                }
                (Request::ReadFloor, _) => {
                    let floor = Box::pin(context.floor()).await;
                    return floor.map_or_else(Response::NotApplied, |(floor, _)| {
                        Response::Floor(floor.token)
                    });
                }
                (Request::Write(record), version) => {
                    let body = record.encode(&name, context.host.random());
                    if body.len() > MAX_RECORD_BYTES {
                        return Response::NotApplied(queue_full(&name));
                    }
                    store.write(&key, body.into(), version.as_ref()).await.map(Response::Written)
                }
            };
            result.unwrap_or_else(Response::from)
        })
    }

    /// Passes a response to the machine. Returns why it was no use, if it was not.
    pub(crate) fn receive(&mut self, context: &Context, response: Response) -> Result<(), Error> {
        self.advance(context);
        response.counter().increment(1);
        let (reply, mut failure) = match response {
            Response::Read(object) => match self.snapshot(context, object) {
                Ok(snapshot) => (Reply::Read(snapshot), None),
                Err(error) => (Reply::NotApplied, Some(error)),
            },
            Response::Floor(token) => (Reply::Floor(token), None),
            Response::Written(Written::Applied(version)) => {
                self.version = Some(version);
                (Reply::Applied, None)
            }
            Response::Deleted(Deleted::Applied) => {
                self.version = None;
                (Reply::Applied, None)
            }
            Response::Written(Written::Refused) | Response::Deleted(Deleted::Refused) => {
                (Reply::Refused(None), None)
            }
            // If what was found is damaged, the read that follows says so.
            Response::Written(Written::RefusedWith(found)) => {
                (Reply::Refused(self.snapshot(context, found).ok()), None)
            }
            Response::NotApplied(error) => (Reply::NotApplied, Some(error)),
            Response::Unknown(error) => (Reply::Unknown, Some(error)),
            Response::TimedOut => {
                (Reply::Unknown, Some(Error::new(ErrorKind::Unavailable, "a request timed out")))
            }
        };
        self.pacer.receive(&mut self.core, reply, self.now.monotonic, context.host.random());
        if failure.is_none() {
            context.note_answer();
            if self.pacer.is_too_slow_for(&self.core) {
                let cause = "a write takes more than half the lease; use a longer one";
                self.last_failure = Some(Error::new(ErrorKind::Unavailable, cause));
            }
            failure =
                self.pacer.store_contradicts_itself().then(|| context.contradiction(&self.key));
        }
        let Some(error) = failure else { return Ok(()) };
        tracing::debug!(lock = self.name.as_str(), %error, "a request failed");
        Err(self.last_failure.insert(error).clone())
    }

    fn snapshot(&mut self, context: &Context, object: Option<Object>) -> Result<Snapshot, Error> {
        let changed = object.as_ref().map(|object| &object.version) != self.version.as_ref();
        let record = match (&object, self.core.record()) {
            (None, _) => None,
            (Some(_), Some(same)) if !changed => Some(Arc::clone(same)),
            (Some(object), _) => Some(Arc::new(context.decode(&self.name, &self.key, object)?)),
        };
        self.version = object.map(|object| object.version);
        Ok(Snapshot { record, changed })
    }

    /// The error for a caller that will wait no longer for the store.
    pub(crate) fn unavailable(&self, context: &Context) -> Error {
        context
            .unavailable(&self.key, self.last_failure.as_ref().filter(|_| self.pacer.is_failing()))
    }

    /// The error for a caller whose time is up: "held" is only ever said by a store that answers.
    pub(crate) fn timed_out(&self, context: &Context) -> Error {
        if self.pacer.is_failing() || !context.has_answered() {
            self.unavailable(context)
        } else {
            still_held(&self.name)
        }
    }
}

pub(crate) fn still_held(name: &Name) -> Error {
    Error::of_lock(ErrorKind::TimedOut, name, "is still held, and the time to wait for it is up")
}

pub(crate) fn queue_full(name: &Name) -> Error {
    let about = format!(
        "has as many claims as a record takes ({} claims or {} MiB)",
        leasehold_protocol::MAX_CLAIMS,
        MAX_RECORD_BYTES >> 20
    );
    Error::of_lock(ErrorKind::QueueFull, name, about)
}

impl Response {
    fn counter(&self) -> metrics::Counter {
        // Only a literal label needs no allocation.
        macro_rules! counter {
            ($outcome:literal) => {
                metrics::counter!("leasehold_requests_total", "outcome" => $outcome)
            };
        }
        match self {
            Self::Read(_) | Self::Floor(_) => counter!("read"),
            Self::Written(Written::Applied(_)) | Self::Deleted(Deleted::Applied) => {
                counter!("applied")
            }
            Self::Written(_) | Self::Deleted(_) => counter!("refused"),
            Self::NotApplied(_) => counter!("not_applied"),
            Self::Unknown(_) | Self::TimedOut => counter!("unknown"),
        }
    }
}

impl From<StoreError> for Response {
    fn from(error: StoreError) -> Self {
        match error.failure() {
            Failure::NotApplied | Failure::Rejected => Self::NotApplied(error.into()),
            Failure::Unknown => Self::Unknown(error.into()),
        }
    }
}
