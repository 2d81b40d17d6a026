//! The one background task that brings a server's change events to a store's watchers.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use tokio::runtime::Handle;
use tokio::sync::mpsc::{self, UnboundedReceiver};
use tokio::task::AbortHandle;
use tokio::time::{Instant, sleep};

use super::watchers::Watchers;
use crate::store::{Hints, StoreError};

const MIN_PAUSE: Duration = Duration::from_millis(50);
const MAX_PAUSE: Duration = Duration::from_secs(10);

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

async fn run(
    source: Arc<impl Source>,
    watchers: Arc<Watchers>,
    mut changes: UnboundedReceiver<String>,
) {
    let mut pause = MIN_PAUSE;
    loop {
        while changes.try_recv().is_ok() {}
        if watchers.keys().is_empty() {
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
