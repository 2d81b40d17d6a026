//! Leader election: a lock whose holder's tag says who leads.

use std::fmt;
use std::sync::{Mutex, PoisonError};

use crate::errand::next_hint;
use crate::error::parse_name;
use crate::host::within;
use crate::store::Hints;
use crate::{ClaimInfo, Error, Lock, Locker};

/// An election, from [`Locker::election`].
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), leasehold::Error> {
/// let election = leasehold::Locker::connect("memory://").await?.election("scheduler");
/// let leadership = election.campaign("node-7:8080").acquire().await?;
/// let leader = election.leader().await?.and_then(|leader| leader.tag);
/// assert_eq!(leader.as_deref(), Some("node-7:8080"));
/// leadership.release().await?; // resigns
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Election {
    locker: Locker,
    name: String,
}

/// Follows who leads, from [`Election::observe`].
pub struct Observer {
    election: Election,
    /// Never locked. The mutex only makes the observer `Sync`.
    hints: Mutex<Option<Hints>>,
    /// What it last reported.
    reported: Option<Option<crate::Token>>,
}

impl Locker {
    /// The election that the lock of this name decides.
    pub fn election(&self, name: impl Into<String>) -> Election {
        Election { locker: self.clone(), name: name.into() }
    }
}

impl Election {
    /// Starts a call that stands for election, with a `value` for observers, such as an address. The
    /// caller leads for as long as its guard is valid, and its token is its term.
    pub fn campaign(&self, value: impl AsRef<str>) -> Lock {
        self.locker.lock(&self.name).tag(value)
    }

    /// The leader, with its value as its tag. One that is overdue on this host's clock counts as none.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn leader(&self) -> Result<Option<ClaimInfo>, Error> {
        let holders = self.locker.status(&self.name).await?.holders;
        Ok(holders.into_iter().find(|holder| !holder.overdue && !holder.lingering))
    }

    /// Follows who leads, without standing.
    pub fn observe(&self) -> Observer {
        let hints = parse_name(&self.name)
            .ok()
            .and_then(|name| self.locker.context.store.watch(&name.key()));
        Observer { election: self.clone(), hints: Mutex::new(hints), reported: None }
    }
}

impl Observer {
    /// The present [`leader`](Election::leader) on the first call, and afterwards the next one that differs.
    /// A leader that comes and goes between two looks is missed. Outages of the store are waited out.
    ///
    /// # Cancel safety
    ///
    /// Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<ClaimInfo>, Error> {
        let context = &self.election.locker.context;
        loop {
            match self.election.leader().await {
                Ok(leader) => {
                    let term = leader.as_ref().and_then(|leader| leader.token);
                    if self.reported.replace(term) != Some(term) {
                        return Ok(leader);
                    }
                }
                Err(error) if error.is_transient() && context.has_answered() => {}
                Err(error) => return Err(error),
            }
            let hints = self.hints.get_mut().unwrap_or_else(PoisonError::into_inner);
            within(&*context.host, context.limits.poll, next_hint(hints)).await;
        }
    }
}

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Observer").field("election", &self.election).finish_non_exhaustive()
    }
}
