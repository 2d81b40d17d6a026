//! A `Locker`, and the thread that runs it.

use std::collections::HashMap;
use std::mem;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, process, thread};

use futures_util::FutureExt;
use leasehold::Locker;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::sync::oneshot;

use crate::call::Call;
use crate::engine::Engine;
use crate::holds::Holds;
use crate::options::LockerOptions;
use crate::reply::{self, Failure, Reply};

/// Takes a call's number and its reply, or zero and news of trouble. It must not block.
pub type Deliver = Box<dyn Fn(u32, String) + Send + Sync>;

/// Dropping it releases its locks in the background. In a forked child it does nothing, and no call works.
pub struct Session {
    pid: u32,
    engine: Arc<Engine>,
    shared: Arc<Shared>,
    stop: Option<oneshot::Sender<()>>,
}

struct Shared {
    locks: Locker,
    holds: Holds,
    deliver: Deliver,
    started: Mutex<HashMap<u32, oneshot::Sender<()>>>,
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T, Failure> {
    serde_json::from_str(json).map_err(|error| {
        // The place is in text that the user never saw.
        let message = error.to_string();
        Failure::invalid(message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what))
    })
}

fn interrupted() -> Failure {
    Failure::new("Interrupted", "the call was interrupted")
}

impl Session {
    /// Checks the URL and the settings, and makes no request.
    ///
    /// # Errors
    ///
    /// A reply that says what is wrong.
    pub fn open(url: &str, options: &str, deliver: Deliver) -> Result<Self, String> {
        Self::try_open(url, options, deliver).map_err(|failure| reply::text(Err(failure)))
    }

    fn try_open(url: &str, options: &str, deliver: Deliver) -> Result<Self, Failure> {
        let no_thread =
            |error| Failure::new("Unavailable", format_args!("cannot start a thread: {error}"));
        let engine = Arc::new(Engine::new().map_err(no_thread)?);
        let locks =
            engine.runtime.block_on(parse::<LockerOptions>(options)?.builder().connect(url))?;
        let mut events = locks.events();
        let shared =
            Arc::new(Shared { locks, holds: Holds::default(), deliver, started: Mutex::default() });
        let (stop, stopped) = oneshot::channel();
        let session = Self {
            pid: process::id(),
            engine: Arc::clone(&engine),
            shared: Arc::clone(&shared),
            stop: Some(stop),
        };
        let serve = async move {
            let report = async {
                while let Some(event) = events.next().await {
                    reply::trouble(event)
                        .into_iter()
                        .for_each(|it| (shared.deliver)(0, reply::text(Ok(it))));
                }
                std::future::pending().await
            };
            let _ = tokio::select! { stopped = stopped => stopped, never = report => never };
            let _ = Call::Close {}.run(0, &shared.locks, &shared.holds).await;
        };
        thread::Builder::new()
            .name("leasehold".into())
            .spawn(move || engine.serve(serve))
            .map_err(no_thread)?;
        Ok(session)
    }

    /// It must come before any mutex, which a thread of the parent may have held at the fork.
    fn shared(&self) -> Result<&Arc<Shared>, Failure> {
        match self.pid == process::id() {
            true => Ok(&self.shared),
            false => Err(Failure::new(
                "Lost",
                "the lock belongs to the process that this one was forked from",
            )),
        }
    }

    /// Makes a call on this thread. It asks `go_on` at each `interval`, and is cancelled by a no.
    pub fn call(&self, call: &str, interval: Duration, mut go_on: impl FnMut() -> bool) -> String {
        reply::text(self.shared().and_then(|shared| {
            let _context = self.engine.runtime.enter();
            let mut answer = Box::pin(shared.answer(0, call));
            loop {
                if let Some(reply) = self.engine.wait(interval, &mut answer) {
                    return reply;
                }
                if !go_on() {
                    return Err(interrupted());
                }
            }
        }))
    }

    /// Starts a call, whose reply is delivered under `number`, which must not be zero.
    pub fn start(&self, number: u32, call: String) {
        let Ok(shared) = self.shared().cloned() else { return };
        let (cancel, cancelled) = oneshot::channel();
        shared.started().insert(number, cancel);
        self.engine.runtime.spawn(async move {
            // The call goes first, so that a release is under way before it can be cancelled.
            let reply = tokio::select! {
                biased;
                reply = shared.answer(number, &call) => reply,
                _ = cancelled => Err(interrupted()),
            };
            if shared.started().remove(&number).is_none() {
                shared.holds.undo(number);
            }
            (shared.deliver)(number, reply::text(reply));
        });
    }

    /// Withdraws a call. If it has already been granted a lock, that is released.
    pub fn cancel(&self, number: u32) {
        if let Ok(shared) = self.shared() {
            shared.started().remove(&number);
            shared.holds.undo(number);
        }
    }

    /// Whether a guard is valid, by the clock alone: its `remaining` time, and whether it is `revoked`.
    pub fn check(&self, hold: u64) -> String {
        reply::text(self.shared().and_then(|shared| {
            let lease = shared.holds.lease(hold)?;
            Ok(json!({ "remaining": lease.check()?.as_secs_f64(), "revoked": lease.is_revoked() }))
        }))
    }
}

impl Shared {
    fn started(&self) -> MutexGuard<'_, HashMap<u32, oneshot::Sender<()>>> {
        self.started.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn answer(&self, number: u32, call: &str) -> Reply {
        let running = Box::pin(parse::<Call>(call)?.run(number, &self.locks, &self.holds));
        let panicked = |_| Err(Failure::new("Internal", "leasehold has a bug: a call panicked"));
        AssertUnwindSafe(running).catch_unwind().await.unwrap_or_else(panicked)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.shared().is_err() {
            // Waking the runtime would write to a descriptor that the parent shares.
            mem::forget(self.stop.take());
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}
