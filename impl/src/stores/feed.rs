//! The one background task that brings a server's change events to a store's watchers.

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::Either;
use futures_util::{Stream, StreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep, timeout};

use super::watchers::Watchers;
use crate::store::{Failure, Hints, StoreError};

const MIN_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(10);
/// How long a subscription to a whole namespace stays open for the next watcher.
const LINGER: Duration = Duration::from_secs(5);
/// A server that takes longer than this to subscribe or to answer a ping is taken to be gone.
const DEADLINE: Duration = Duration::from_secs(10);

/// A server that can tell of changes.
pub(super) trait Source: Send + Sync + 'static {
    /// Subscribes, hints every watched key, and then passes on events until it fails or is idle.
    ///
    /// `changes` yields the key of each stream that begins, which is owed a hint, or ends.
    fn relay(
        &self,
        watchers: &Watchers,
        changes: impl Stream<Item = String> + Send + Unpin,
    ) -> impl Future<Output = Result<(), StoreError>> + Send;
}

/// Starts with the first watcher, and ends when dropped.
#[derive(Default)]
pub(super) struct Feed(OnceLock<(Arc<Watchers>, AbortHandle)>);

impl Feed {
    pub(super) fn watch(
        &self,
        source: &Arc<impl Source>,
        key: &str,
        listener: Option<u64>,
    ) -> Option<Hints> {
        let runtime = Handle::try_current().ok()?;
        let (watchers, _) = self.0.get_or_init(|| {
            let (sender, changes) = mpsc::unbounded_channel();
            let watchers = Arc::new(Watchers::reporting_to(sender));
            let task = runtime.spawn(run(source.clone(), watchers.clone(), changes));
            (watchers, task.abort_handle())
        });
        Some(watchers.watch(key, listener))
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        if let Some((_, task)) = self.0.get() {
            task.abort();
        }
    }
}

/// A key that has been written, and the listeners that this concerns if the writer has named any.
pub(super) type Change = (String, Option<Vec<u64>>);

/// [`Source::relay`] for a server that has one subscription for a whole namespace. `events` has begun,
/// and yields `None` for anything that is no change.
pub(super) async fn relay_all(
    events: impl Stream<Item = Result<Option<Change>, StoreError>>,
    watchers: &Watchers,
    changes: impl Stream<Item = String>,
) -> Result<(), StoreError> {
    let greet = |keys: &[&String], resumed| {
        watchers.begun(keys, resumed).iter().for_each(|hint| hint.ring());
    };
    greet(&watchers.keys().iter().collect::<Vec<_>>(), true);
    let mut events = pin!(stream::select(events.map(Either::Left), changes.map(Either::Right)));
    let mut needed_at = Instant::now();
    while needed_at.elapsed() < LINGER || !watchers.is_empty() {
        match timeout(LINGER, events.next()).await {
            Ok(Some(Either::Left(change))) => {
                change?.iter().for_each(|(key, to)| watchers.hint_to(key, to.as_deref()));
            }
            Ok(Some(Either::Right(key))) => {
                greet(&[&key], false);
                needed_at = Instant::now();
            }
            Ok(None) => break,
            Err(_) => {}
        }
    }
    Ok(())
}

/// One exchange of a subscription, which no request of the client's puts a limit on.
pub(super) async fn in_time<T>(
    exchange: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let silent = |_| Err(StoreError::new(Failure::Unknown, "no answer in time"));
    timeout(DEADLINE, exchange).await.unwrap_or_else(silent)
}

async fn run(
    source: Arc<impl Source>,
    watchers: Arc<Watchers>,
    mut changes: UnboundedReceiver<String>,
) {
    let mut pause = MIN_PAUSE;
    loop {
        while changes.try_recv().is_ok() {}
        if watchers.is_empty() {
            changes.recv().await;
            continue;
        }
        let start = Instant::now();
        let changes = stream::poll_fn(|context| changes.poll_recv(context)).boxed();
        if let Err(error) = source.relay(&watchers, changes).await {
            tracing::debug!(%error, "hints are interrupted; waiters poll meanwhile");
            pause = if start.elapsed() > MAX_PAUSE { MIN_PAUSE } else { MAX_PAUSE.min(pause * 2) };
            sleep(pause).await;
        }
    }
}
