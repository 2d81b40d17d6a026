use std::sync::Arc;
use std::time::Duration;

use crate::{Backoff, Drift, Hold, Label, Mode};

/// The skew that a detached claim declares unless its terms name another.
pub const DEFAULT_MAX_SKEW: Duration = Duration::from_secs(1);

/// What one acquisition asks for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Terms {
    /// Whom it can share the lock with.
    pub mode: Mode,
    /// Higher goes first.
    pub priority: i32,
    /// Whether to revoke holders of lower priority.
    pub preempt: bool,
    /// Its lease.
    pub timing: Timing,
    /// The caller chose the margin, so it stays as it is when the lease changes.
    pub keeps_margin: bool,
    /// Whether a holder is renewed without asking. A waiter always is.
    pub auto_renew: bool,
    /// How much faster than this client's clock any other may run.
    pub max_drift: Drift,
    /// How far wall clocks may differ, if they are to be trusted at all (rule 3).
    pub max_skew: Option<Duration>,
    /// How long the lock stays taken after the grant, however soon it is released.
    pub hold_at_least: Duration,
    /// How long after the grant the guard is lost, however well renewal goes.
    pub hold_at_most: Option<Duration>,
    /// How often to look at the record while waiting.
    pub backoff: Backoff,
    /// Who is asking. The machine only carries it.
    pub label: Option<Arc<Label>>,
}

/// A lease and how it is kept. Records hold whole milliseconds, so these must be too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Timing {
    /// How long a heartbeat lasts.
    pub lease: Duration,
    /// How often to renew.
    pub renew_every: Duration,
    /// How long before its deadline a guard counts as lost, so that its work has time to stop.
    pub margin: Duration,
}

impl Terms {
    /// An exclusive claim that is renewed three times a lease, with no margin and no allowance for drift.
    pub fn exclusive(lease: Duration) -> Self {
        Self {
            mode: Mode::Exclusive,
            priority: 0,
            preempt: false,
            timing: Timing { lease, renew_every: lease / 3, margin: Duration::ZERO },
            keeps_margin: false,
            auto_renew: true,
            max_drift: Drift::default(),
            max_skew: None,
            hold_at_least: Duration::ZERO,
            hold_at_most: None,
            backoff: Backoff::up_to(Duration::from_secs(1)),
            label: None,
        }
    }

    /// The other locks that the claimant keeps while it waits (rule 9).
    pub(crate) fn holding(&self) -> &[Hold] {
        self.label.as_deref().map_or(&[], |label| &label.holding)
    }

    /// How long after sending a heartbeat this client may rely on it: the lease less the drift margin.
    pub fn safe_lease(&self) -> Duration {
        self.max_drift.shrink(self.timing.lease)
    }
}
