//! One step of a store's `diagnose`.

use std::time::Duration;

use tokio::time::timeout;

use crate::store::{Finding, StoreError};

/// Under the default limit on the whole of `diagnose`, so that a step that hangs hides no other.
const DEADLINE: Duration = Duration::from_secs(8);

/// What `check` finds on `topic`, or else why it found nothing.
pub(super) async fn examined(
    topic: &str,
    check: impl Future<Output = Result<Finding, StoreError>>,
) -> Finding {
    match timeout(DEADLINE, check).await {
        Ok(Ok(finding)) => finding,
        Ok(Err(error)) => Finding::unknown(topic, error),
        Err(_) => Finding::unknown(topic, "no answer in time"),
    }
}
