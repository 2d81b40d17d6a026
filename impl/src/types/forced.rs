use std::fmt;

use leasehold_protocol as protocol;

/// Who forced a holder or a waiter off a lock, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Forced {
    /// The owner and the host of the [`Locker`](crate::Locker) that asked, as `ada@web1`.
    pub by: String,
    /// What it gave as its reason.
    pub reason: Option<String>,
}

impl Forced {
    pub(crate) fn new(forced: &protocol::Forced) -> Self {
        Self { by: forced.by.to_string(), reason: forced.reason.as_deref().map(str::to_owned) }
    }
}

/// As `by ada@web1: stuck on the database`.
impl fmt::Display for Forced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "by {}", self.by)?;
        self.reason.iter().try_for_each(|reason| write!(f, ": {reason}"))
    }
}
