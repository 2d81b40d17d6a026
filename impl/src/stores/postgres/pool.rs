//! Connections to the primary. Each serves one request at a time, so that none waits for another's commit.

use std::future::poll_fn;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout};
use tokio_postgres::{AsyncMessage, Client, Config, Notification};

use super::config::Settings;
use super::errors;
use crate::store::{Failure, StoreError};

const LOGIN_LIMIT: Duration = Duration::from_secs(30);
/// How long a host has to itself before the next is tried too.
const HEAD_START: Duration = Duration::from_millis(500);
/// A connection that has been idle for longer may have been forgotten by a firewall.
const IDLE_LIMIT: Duration = Duration::from_secs(60);

pub(super) struct Pool {
    pub(super) settings: Settings,
    /// The last to be used comes last.
    idle: Mutex<Vec<Connection>>,
    slots: Semaphore,
}

pub(super) struct Connection {
    pub(super) client: Client,
    pub(super) notifications: UnboundedReceiver<Notification>,
    /// A commit has stopped waiting for its standby. The server reports that as success, with a warning.
    unreplicated: Arc<AtomicBool>,
    task: AbortHandle,
    used_at: Instant,
}

/// A connection in use. Unless it is given back, its request has been given up or has broken it.
pub(super) struct Lent<'a> {
    pool: &'a Pool,
    since: Instant,
    closer: Closer,
    _slot: SemaphorePermit<'a>,
}

/// Closes a connection when dropped, even if the server still owes it an answer. The statement is never
/// cancelled, since that would show a write which no standby has.
pub(super) struct Closer(Option<AbortHandle>);

impl Pool {
    pub(super) fn new(settings: Settings) -> Self {
        Self { slots: Semaphore::new(settings.pool_size), idle: Mutex::default(), settings }
    }

    pub(super) async fn take(self: &Arc<Self>) -> Result<(Connection, Lent<'_>), StoreError> {
        let stopped = || StoreError::new(Failure::NotApplied, "the runtime is stopping");
        let slot = self.slots.acquire().await.map_err(|_| stopped())?;
        let connection = match self.take_idle() {
            Some(connection) => connection,
            None => {
                let (pool, (sender, login)) = (Arc::clone(self), oneshot::channel());
                // A slow login goes on after its request is dropped, and serves a later one.
                tokio::spawn(async move {
                    if let Err(Ok(connection)) = sender.send(pool.connect().await) {
                        pool.keep(connection);
                    }
                });
                login.await.map_err(|_| stopped())??
            }
        };
        let closer = connection.closer();
        Ok((connection, Lent { pool: self, since: Instant::now(), closer, _slot: slot }))
    }

    /// A new connection, to the first host that takes writes.
    pub(super) async fn connect(&self) -> Result<Connection, StoreError> {
        let (mut untried, mut logins) = (self.settings.servers.iter(), FuturesUnordered::new());
        let (began, mut errors) = (Instant::now(), Vec::new());
        while began.elapsed() < LOGIN_LIMIT {
            logins.extend(untried.next().map(|server| self.log_in(server)));
            match timeout(HEAD_START, logins.next()).await {
                Ok(Some(Ok(connection))) => return Ok(connection),
                Ok(Some(Err(error))) if error.failure() == Failure::Rejected => return Err(error),
                Ok(Some(Err(error))) => errors.push(error.to_string()),
                Ok(None) => break,
                Err(_) => {}
            }
        }
        errors.extend((!logins.is_empty()).then(|| "a login has not finished".to_owned()));
        errors.dedup();
        let message = format!("no primary at {}: {}", self.settings.place, errors.join("; "));
        Err(StoreError::new(Failure::NotApplied, message))
    }

    async fn log_in(&self, server: &Config) -> Result<Connection, StoreError> {
        let completed = self.settings.with_password(server);
        let login = completed.as_ref().unwrap_or(server).connect(self.settings.tls.clone());
        let (client, mut socket) = login.await.map_err(|error| {
            let error = errors::of_login(&error);
            match &completed {
                Err(why) => StoreError::new(error.failure(), format!("{error}; {why}")),
                Ok(_) => error,
            }
        })?;
        let (sender, notifications) = mpsc::unbounded_channel();
        let unreplicated = Arc::<AtomicBool>::default();
        let warned = Arc::clone(&unreplicated);
        let task = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                match message {
                    // Its words depend on the server's language.
                    AsyncMessage::Notice(notice) if notice.file() == Some("syncrep.c") => {
                        warned.store(true, Ordering::Release);
                    }
                    AsyncMessage::Notification(notification) => drop(sender.send(notification)),
                    _ => {}
                }
            }
        });
        let (task, used_at) = (task.abort_handle(), Instant::now());
        Ok(Connection { client, notifications, unreplicated, task, used_at })
    }

    fn take_idle(&self) -> Option<Connection> {
        let mut idle = self.idle();
        idle.retain(|it| !it.client.is_closed() && it.used_at.elapsed() < IDLE_LIMIT);
        idle.pop()
    }

    fn keep(&self, mut connection: Connection) {
        // A pooler can pass on what was meant for another of its clients.
        while connection.notifications.try_recv().is_ok() {}
        connection.used_at = Instant::now();
        let mut idle = self.idle();
        if idle.len() < self.settings.pool_size {
            idle.push(connection);
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Connection {
    /// Whether a commit since the last call may be on the primary alone.
    pub(super) fn was_unreplicated(&self) -> bool {
        self.unreplicated.swap(false, Ordering::Acquire)
    }

    pub(super) fn closer(&self) -> Closer {
        Closer(Some(self.task.clone()))
    }
}

impl Lent<'_> {
    pub(super) fn give_back(mut self, connection: Connection) {
        self.closer.0 = None;
        self.pool.keep(connection);
    }
}

impl Drop for Lent<'_> {
    fn drop(&mut self) {
        // Those that have not answered since may be as dead, and each would cost a timeout.
        if self.closer.0.is_some() {
            self.pool.idle().retain(|other| other.used_at > self.since);
        }
    }
}

impl Drop for Closer {
    fn drop(&mut self) {
        self.0.iter().for_each(AbortHandle::abort);
    }
}
