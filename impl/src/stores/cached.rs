//! A connection or a credential, fetched in the background and then shared by every request.
//!
//! The client drops a request after a few seconds. A fetch that belonged to the request would be dropped
//! with it, and one that takes longer than that would never finish.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::{self, AbortHandle};
use tokio::time::{Instant, timeout};

use crate::store::{Failure, StoreError};

/// A fetch that has run for this long is given up.
const FETCH_LIMIT: Duration = Duration::from_secs(60);
/// The time between attempts to replace a value that still serves.
const REFRESH_RETRY: Duration = Duration::from_secs(30);

/// The result of a fetch.
pub(super) struct Fetched<T> {
    pub(super) value: T,
    /// When to start fetching its successor. It serves until that arrives, or until it is discarded.
    pub(super) refresh_after: Option<Duration>,
}

/// Holds the last value that was fetched. Dropping it ends any fetch.
pub(super) struct Cached<T> {
    state: Arc<Mutex<State<T>>>,
    /// What a fetch does, for messages: "connecting to …".
    activity: String,
    /// A fetch that has run for this long may be hung, so the next request starts another beside it.
    slow_after: Duration,
}

struct State<T> {
    value: Option<Arc<T>>,
    refresh_at: Option<Instant>,
    /// The fetches that are running, oldest first.
    fetches: Vec<Fetch>,
    /// Changes when a fetch ends, to its error if it had one.
    ended: watch::Sender<Option<StoreError>>,
}

struct Fetch {
    started: Instant,
    task: AbortHandle,
}

impl<T: Send + Sync + 'static> Cached<T> {
    pub(super) fn new(activity: impl Into<String>, slow_after: Duration) -> Self {
        let ended = watch::Sender::new(None);
        let state = State { value: None, refresh_at: None, fetches: Vec::new(), ended };
        Self { state: Arc::new(Mutex::new(state)), activity: activity.into(), slow_after }
    }

    /// The value, at once if there is one. `fetch` is called only when a new one is needed.
    pub(super) async fn get<F>(&self, fetch: impl Fn() -> F) -> Result<Arc<T>, StoreError>
    where
        F: Future<Output = Result<Fetched<T>, StoreError>> + Send + 'static,
    {
        loop {
            let (mut ended, since) = {
                let mut state = lock(&self.state);
                if let Some(value) = state.value.clone() {
                    if state.refresh_at.is_some_and(|at| at <= Instant::now()) {
                        state.refresh_at = Some(Instant::now() + REFRESH_RETRY);
                        self.start(&mut state, fetch());
                    }
                    return Ok(value);
                }
                // A task ends without a word if it panics, or if its runtime stops.
                state.fetches.retain(|fetch| !fetch.task.is_finished());
                if state.fetches.last().is_none_or(|newest| self.is_slow(newest.started)) {
                    self.start(&mut state, fetch());
                }
                (state.ended.subscribe(), state.fetches[0].started)
            };
            // Once fetching is known to be slow, say so before the client drops this request too.
            let wait = if self.is_slow(since) { self.slow_after } else { FETCH_LIMIT };
            if Box::pin(timeout(wait, ended.changed())).await.is_err() {
                return Err(unfinished(&self.activity, since.elapsed()));
            }
            let error = ended.borrow().clone();
            if let Some(error) = error {
                return Err(error);
            }
        }
    }

    /// The value, if there is one.
    pub(super) fn peek(&self) -> Option<Arc<T>> {
        lock(&self.state).value.clone()
    }

    /// Makes the next request fetch anew, unless `value` has already been replaced.
    pub(super) fn discard(&self, value: &Arc<T>) {
        lock(&self.state).value.take_if(|current| Arc::ptr_eq(current, value));
    }

    fn is_slow(&self, started: Instant) -> bool {
        started.elapsed() >= self.slow_after
    }

    fn start(
        &self,
        state: &mut State<T>,
        fetch: impl Future<Output = Result<Fetched<T>, StoreError>> + Send + 'static,
    ) {
        let (shared, given_up) =
            (Arc::downgrade(&self.state), unfinished(&self.activity, FETCH_LIMIT));
        let fetch = Box::pin(fetch);
        let task = tokio::spawn(async move {
            finish(&shared, timeout(FETCH_LIMIT, fetch).await.unwrap_or(Err(given_up)));
        });
        state.fetches.push(Fetch { started: Instant::now(), task: task.abort_handle() });
    }
}

/// The first fetch to succeed ends the others.
fn finish<T>(state: &Weak<Mutex<State<T>>>, outcome: Result<Fetched<T>, StoreError>) {
    let Some(state) = state.upgrade() else { return };
    let mut state = lock(&state);
    match outcome {
        Ok(Fetched { value, refresh_after }) => {
            state.value = Some(Arc::new(value));
            state.refresh_at = refresh_after.and_then(|time| Instant::now().checked_add(time));
            state.fetches.clear();
            state.ended.send_replace(None);
        }
        Err(error) => {
            if state.value.is_some() {
                tracing::warn!(%error, "a refresh failed, and will be tried again");
            }
            state.fetches.retain(|fetch| fetch.task.id() != task::id());
            state.ended.send_replace(Some(error));
        }
    }
}

impl Drop for Fetch {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn unfinished(activity: &str, time: Duration) -> StoreError {
    let message = format!("{activity} has not finished in {} s", time.as_secs());
    StoreError::new(Failure::NotApplied, message)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use futures_util::FutureExt;
    use futures_util::future::join_all;
    use tokio::time::sleep;

    use super::*;

    const SLOW: Duration = Duration::from_secs(4);
    const REQUEST: Duration = Duration::from_secs(5);
    const LIFE: Duration = Duration::from_secs(600);
    const HANGS: (u64, bool) = (1_000_000, true);

    /// Each fetch takes the next `(seconds, succeeds)`, and yields its own number.
    struct Scripted {
        cached: Cached<usize>,
        script: Vec<(u64, bool)>,
        fetches: AtomicUsize,
    }

    impl Scripted {
        fn new(script: &[(u64, bool)]) -> Self {
            let cached = Cached::new("fetching", SLOW);
            Self { cached, script: script.to_vec(), fetches: AtomicUsize::new(0) }
        }

        async fn get(&self) -> Result<usize, String> {
            let fetch = || {
                let value = self.fetches.fetch_add(1, Ordering::Relaxed);
                let (seconds, succeeds) = self.script[value];
                async move {
                    sleep(Duration::from_secs(seconds)).await;
                    let fetched = succeeds.then_some(Fetched { value, refresh_after: Some(LIFE) });
                    fetched.ok_or(StoreError::new(Failure::NotApplied, "no"))
                }
            };
            self.cached.get(fetch).await.map(|value| *value).map_err(|error| error.to_string())
        }

        /// As the client asks, which drops a slow request.
        async fn request(&self) -> Result<usize, String> {
            timeout(REQUEST, self.get()).await.unwrap_or(Err("dropped".to_owned()))
        }
    }

    #[tokio::test(start_paused = true)]
    async fn requests_share_one_fetch_and_its_error() {
        let source = Scripted::new(&[(1, false), (1, true)]);
        assert_eq!(join_all([source.get(), source.get()]).await, vec![Err("no".into()); 2]);
        assert_eq!(join_all([source.get(), source.get()]).await, [Ok(1), Ok(1)]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_fetch_outlives_its_requests_and_is_named() {
        let source = Scripted::new(&[(12, true); 3]);
        assert_eq!(source.request().await, Err("dropped".into()));
        assert_eq!(source.request().await, Err("fetching has not finished in 9 s".into()));
        assert_eq!(source.request().await, Ok(0));
        sleep(FETCH_LIMIT).await;
        assert_eq!(source.request().await, Ok(0), "the later fetches were ended");
    }

    #[tokio::test(start_paused = true)]
    async fn a_hung_fetch_is_overtaken() {
        let source = Scripted::new(&[HANGS, (1, true)]);
        assert_eq!(source.request().await, Err("dropped".into()));
        assert_eq!(source.request().await, Ok(1));
    }

    #[tokio::test(start_paused = true)]
    async fn the_old_value_serves_through_hung_and_failed_refreshes() {
        let source = Scripted::new(&[(0, true), HANGS, (0, false), (0, true)]);
        assert_eq!(source.get().await, Ok(0));
        sleep(LIFE).await;
        for fetches in 2..=4 {
            for _ in 0..2 {
                assert_eq!(source.get().now_or_never(), Some(Ok(0)));
            }
            assert_eq!(source.fetches.load(Ordering::Relaxed), fetches);
            sleep(REFRESH_RETRY).await;
        }
        assert_eq!(source.get().now_or_never(), Some(Ok(3)));
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_current_value_can_be_discarded() {
        let source = Scripted::new(&[(0, true); 2]);
        assert_eq!(source.get().await, Ok(0));
        let first = source.cached.peek().unwrap();
        for _ in 0..2 {
            source.cached.discard(&first);
            assert_eq!(source.get().await, Ok(1));
        }
    }

    #[test]
    fn a_fetch_that_stopped_with_its_runtime_is_started_again() {
        let source = Scripted::new(&[HANGS, (0, true)]);
        let runtime = || {
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()
        };
        assert_eq!(runtime().unwrap().block_on(async { source.get().now_or_never() }), None);
        assert_eq!(runtime().unwrap().block_on(source.get()), Ok(1));
    }
}
