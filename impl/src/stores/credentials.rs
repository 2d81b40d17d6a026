//! Credentials that expire or are rotated, and what to do when the server denies them.
//!
//! Only the server decides that credentials have expired. They keep serving while a refresh is slow or
//! failing, whatever this host's clock says.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use tokio::time::Instant;

use super::cached::{Cached, Fetched};
use crate::store::{Failure, StoreError};

/// Just under the client's limit on a request.
const SLOW_FETCH: Duration = Duration::from_secs(4);
/// For how long a source that used to work may be denied before that is final. A new key often
/// arrives some time after the old one ends, or before the server knows it.
const ROTATION_GRACE: Duration = Duration::from_secs(60);
/// How long before they expire credentials are refreshed.
const REFRESH_MARGIN: Duration = Duration::from_secs(5 * 60);
/// A source may go on giving the same credentials until they expire, and even afterwards.
const MIN_REFRESH: Duration = Duration::from_secs(5);
/// Keys that never expire may still be rotated.
const UNLIMITED_REFRESH: Duration = Duration::from_secs(15 * 60);

/// What one request shows about its credentials.
pub(super) enum Attempt<T> {
    /// The server has let them pass, whatever it then made of the request.
    Answered(T),
    /// The server or their source has refused them, so the request was not applied.
    Denied(StoreError),
    /// Nothing: no answer came.
    Unanswered(StoreError),
}

impl<T> Attempt<T> {
    /// The request was not sent, since [`Credentials::get`] gave this error.
    pub(super) fn without_credentials(error: StoreError) -> Self {
        match error.failure() {
            Failure::Rejected => Self::Denied(error),
            _ => Self::Unanswered(error),
        }
    }
}

pub(super) struct Credentials<T> {
    cached: Cached<T>,
    standing: Mutex<Standing>,
}

#[derive(Clone, Copy)]
enum Standing {
    NeverAccepted,
    Accepted,
    DeniedSince(Instant),
}

impl<T: Send + Sync + 'static> Credentials<T> {
    pub(super) fn new(vendor: &str) -> Self {
        let cached = Cached::new(format!("fetching the {vendor} credentials"), SLOW_FETCH);
        Self { cached, standing: Mutex::new(Standing::NeverAccepted) }
    }

    /// As [`Cached::get`].
    pub(super) async fn get<F>(&self, fetch: impl Fn() -> F) -> Result<Arc<T>, StoreError>
    where
        F: Future<Output = Result<Fetched<T>, StoreError>> + Send + 'static,
    {
        self.cached.get(fetch).await
    }

    /// Runs `request`, which calls [`Self::get`]. If it is denied, runs it once more with credentials
    /// that are fetched anew. A denied request was not applied, so this cannot apply one twice.
    pub(super) async fn send<R, F>(&self, request: impl Fn() -> F) -> Result<R, StoreError>
    where
        F: Future<Output = Attempt<R>>,
    {
        let mut may_resend = true;
        loop {
            let used = self.cached.peek();
            match request().await {
                Attempt::Answered(answer) => {
                    *self.standing.lock().unwrap_or_else(PoisonError::into_inner) =
                        Standing::Accepted;
                    return Ok(answer);
                }
                Attempt::Unanswered(error) => return Err(error),
                Attempt::Denied(error) => {
                    // If there were none before, the request has fetched the ones that are there now.
                    if let Some(used) = used.or_else(|| self.cached.peek()) {
                        self.cached.discard(&used);
                    }
                    if !std::mem::take(&mut may_resend) {
                        return Err(StoreError::new(self.note_denial(), error.to_string()));
                    }
                }
            }
        }
    }

    fn note_denial(&self) -> Failure {
        let mut standing = self.standing.lock().unwrap_or_else(PoisonError::into_inner);
        if let Standing::Accepted = *standing {
            *standing = Standing::DeniedSince(Instant::now());
        }
        match *standing {
            Standing::DeniedSince(since) if since.elapsed() < ROTATION_GRACE => Failure::NotApplied,
            _ => Failure::Rejected,
        }
    }
}

/// When to fetch the successor of credentials that expire at this time.
pub(super) fn refresh_after(expiry: Option<SystemTime>) -> Duration {
    let Some(expiry) = expiry else { return UNLIMITED_REFRESH };
    let left = expiry.duration_since(SystemTime::now()).unwrap_or_default();
    left.saturating_sub(REFRESH_MARGIN).max(left / 2).max(MIN_REFRESH)
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    /// Each fetch yields the next number.
    struct Client {
        credentials: Credentials<usize>,
        fetches: AtomicUsize,
    }

    impl Client {
        fn new() -> Self {
            Self { credentials: Credentials::new("test"), fetches: AtomicUsize::new(0) }
        }

        /// The key with which a request got through, to a server that denies those below `oldest`.
        async fn send(&self, oldest: usize) -> Result<usize, Failure> {
            let fetch = || {
                let value = self.fetches.fetch_add(1, Ordering::Relaxed);
                async move { Ok(Fetched { value, refresh_after: None }) }
            };
            let request = || async {
                match *self.credentials.get(fetch).await.unwrap() {
                    key if key >= oldest => Attempt::Answered(key),
                    _ => Attempt::Denied(StoreError::new(Failure::Rejected, "expired")),
                }
            };
            self.credentials.send(request).await.map_err(|error| error.failure())
        }
    }

    #[tokio::test]
    async fn denied_credentials_are_fetched_anew() {
        let client = Client::new();
        for key in [1, 1, 2] {
            assert_eq!(client.send(key).await, Ok(key));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_denial_is_final_unless_the_source_has_worked_lately() {
        let client = Client::new();
        assert_eq!(client.send(usize::MAX).await, Err(Failure::Rejected));
        for _ in 0..2 {
            client.send(0).await.unwrap();
            tokio::time::sleep(ROTATION_GRACE).await;
            assert_eq!(client.send(usize::MAX).await, Err(Failure::NotApplied));
            tokio::time::sleep(ROTATION_GRACE).await;
            assert_eq!(client.send(usize::MAX).await, Err(Failure::Rejected));
        }
    }
}
