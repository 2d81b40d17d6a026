//! When a waiter that is not in the record yet joins it (rule 8).

use std::time::Duration;

use super::urgency::has_lock_to_itself;
use crate::lock::{ClaimState, LocalClaim};
use crate::{Core, Intent};

/// How long a waiter behind its own client's guard waits for a release to join with.
const SHARE_A_WRITE: Duration = Duration::from_millis(20);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Joining {
    /// Since when some waiter has been outside the record.
    since: Option<Duration>,
}

impl Joining {
    pub(super) fn outside_for(&self, now: Duration) -> Duration {
        self.since.map_or(Duration::ZERO, |since| now - since)
    }

    pub(super) fn wrote(&mut self) {
        self.since = None;
    }

    /// Until when it waits, if joining is all that the next write would do.
    pub(super) fn until(
        &mut self,
        core: &Core,
        renew: bool,
        poll: Duration,
        now: Duration,
    ) -> Option<Duration> {
        if !core.claims.iter().any(LocalClaim::is_outside) {
            self.since = None;
            return None;
        }
        let since = *self.since.get_or_insert(now);
        if renew || !core.preemptors.is_empty() || !core.claims.iter().all(has_no_other_business) {
            None
        } else if has_lock_to_itself(core) {
            Some(since + SHARE_A_WRITE)
        } else {
            // Those who wait outside get a poll in which to see the last place, and take it.
            (now < since + poll && core.lacks_places(2)).then_some(since + poll)
        }
    }
}

fn has_no_other_business(local: &LocalClaim) -> bool {
    let revokes =
        local.terms.preempt || local.terms.label.as_ref().is_some_and(|it| it.password.is_some());
    match &local.state {
        ClaimState::Waiting(waiter) => waiter.intent == Intent::Wait && !revokes,
        ClaimState::Holding(_) => true,
        ClaimState::Lost(_) | ClaimState::Leaving { .. } | ClaimState::Detached => false,
    }
}

/// Whether all that its next write can do is to add waiters that hold nothing.
pub(super) fn only_joins(core: &Core) -> bool {
    let joins = |local: &LocalClaim| {
        local.is_outside() && has_no_other_business(local) && local.terms.holding().is_empty()
    };
    core.admin.is_none()
        && core.reserving.is_none()
        && core.preemptors.is_empty()
        && core.claims.iter().all(joins)
}
