//! One step of a store's `diagnose`.

use std::time::Duration;

use tokio::time::timeout;

use crate::store::{Finding, StoreError};

/// Under the default limit on the whole of `diagnose`, so that a step that hangs hides no other.
const DEADLINE: Duration = Duration::from_secs(8);

/// The finding on whether waiters are woken, given an attempt to subscribe `through` something.
pub(super) async fn hints<T>(
    through: &str,
    subscribe: impl Future<Output = Result<T, StoreError>>,
) -> Finding {
    let check = async {
        Ok(match subscribe.await {
            Ok(_) => Finding::ok("hints", format!("waiters are woken through {through}")),
            Err(error) => Finding::note("hints", format!("waiters can only poll: {error}")),
        })
    };
    examined("hints", check).await
}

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
