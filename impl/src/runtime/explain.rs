//! Puts failures into words: the lock, the cause, and what to do next.

use leasehold_protocol::{
    Failure, FaultKind, Link, MAX_CLAIMS, MAX_HELD, Recovery, StoreFault, Trouble, Unreadable,
};

use super::context::Context;
use crate::store::{self, StoreError};
use crate::types::{Error, ErrorKind, Forced, Lost};

impl Context {
    pub(super) fn explain(&self, failure: Failure) -> Error {
        match failure {
            Failure::Busy(name, record) => {
                let about = "is still held, and the time to wait for it is up";
                let error = Error::of_lock(ErrorKind::TimedOut, &name, about);
                *self.last_obstacle() = record.map(|record| (name, record));
                error
            }
            Failure::QueueFull(name) | Failure::Store(name, Trouble::Oversize) => {
                let about = format!(
                    "has as many claims as a record takes ({MAX_CLAIMS} claims or {}); try again later",
                    self.limits.max_body_in_words()
                );
                Error::of_lock(ErrorKind::QueueFull, &name, about)
            }
            Failure::NotHeld(name, id) => Error::of_lock(
                ErrorKind::NotHeld,
                &name,
                format_args!(
                    "has no detached lease with the id {:?}; its status shows who holds it",
                    id.as_str()
                ),
            ),
            Failure::LeaseOver(name, id, Some(forced)) => Error::new(
                ErrorKind::Lost,
                format_args!(
                    "the lease {:?} on lock {:?} was revoked {}",
                    id.as_str(),
                    name.as_str(),
                    Forced::new(&forced)
                ),
            ),
            Failure::Cancelled(name, forced) => Error::new(
                ErrorKind::Cancelled,
                format_args!("the wait for lock {:?} was cancelled {}", name.as_str(), Forced::new(&forced)),
            ),
            Failure::NotChosen => Error::new(ErrorKind::TimedOut, "another lock was taken instead"),
            Failure::PeriodFinished(name, run) => {
                let how = if run.succeeded { "has succeeded" } else { "has been tried, and is not retried" };
                let about = format!("has a run for the period {} that {how}", run.period);
                Error::of_lock(ErrorKind::AlreadyDone, &name, about)
            }
            Failure::Fenced(name, fence) => Error::of_lock(
                ErrorKind::Lost,
                &name,
                format_args!("has passed to a later holder, with token {fence}, which has touched its value"),
            ),
            Failure::Unrecorded(name, trouble) => self.explain_trouble(&trouble).about(format_args!(
                "the end of this hold of lock {:?} may be missing from its history, so a period that it ran for may be run again",
                name.as_str()
            )),
            Failure::RivalUpgrade(name) => Error::of_lock(
                ErrorKind::Deadlock,
                &name,
                "has another shared holder that is upgrading, and waits for this one; release this guard, and take the lock again",
            ),
            Failure::LeaseOver(name, id, None) => Error::new(
                ErrorKind::Lost,
                format_args!(
                    "the lease {:?} on lock {:?} has run out or been revoked; stop its work, and take the lock again",
                    id.as_str(),
                    name.as_str()
                ),
            ),
            Failure::Lost(lapse) => {
                let store_error = self.store_error(lapse.name.as_str());
                Lost::of(lapse, store_error).into()
            }
            Failure::Deadlock(cycle) => deadlock(&cycle),
            Failure::HeldInAnotherMode(name) => Error::of_lock(
                ErrorKind::Deadlock,
                &name,
                "is held by this handle in another mode, so the handle would wait for itself; release it first",
            ),
            Failure::AlreadyAwaited(name) => Error::invalid(format_args!(
                "this handle is already waiting for lock {:?}; give each task a handle of its own",
                name.as_str()
            )),
            Failure::HandleFull => {
                Error::invalid(format_args!("one handle holds at most {MAX_HELD} locks"))
            }
            Failure::CannotDetach => {
                Error::invalid("only a single lock that no other guard shares can be detached")
            }
            Failure::Store(name, trouble) => self.explain_trouble(&trouble).on_lock(&name),
            Failure::Closed => Error::closed(),
        }
    }

    pub(crate) fn explain_trouble(&self, trouble: &Trouble) -> Error {
        let place = self.store.server().unwrap_or_else(|| self.store.locate(""));
        let cause = |or: &'static str| trouble.fault().map_or(or, |fault| &fault.message);
        let (kind, message) = match trouble {
            Trouble::Silent(_) => (
                ErrorKind::Unavailable,
                format!(
                    "the store is not answering at {place}: {}; check that it is up and can be reached",
                    cause("its requests timed out")
                ),
            ),
            Trouble::RefusesWrites(_) => (
                ErrorKind::Unavailable,
                format!(
                    "the store at {place} answers reads but refuses writes: {}; check that it is not \
                     full, read-only or overloaded",
                    cause("they time out")
                ),
            ),
            Trouble::TooSlow { round_trip, lease } => (
                ErrorKind::Unavailable,
                format!(
                    "a round trip to the store at {place} takes {round_trip:.0?}, and must take well under \
                     half the lease of {lease:?}; use a longer lease"
                ),
            ),
            Trouble::Probing => (
                ErrorKind::Unavailable,
                format!(
                    "the store at {place} is being tested, since this is its first use; allow more time"
                ),
            ),
            Trouble::Recovering(max_lease) => (
                ErrorKind::Unavailable,
                format!(
                    "the store at {place} is new, or has restarted, failed over or been emptied, and may have \
                     forgotten a holder; grants resume once one client has waited for its max_lease of {max_lease:?}"
                ),
            ),
            Trouble::Mismatch(key, written_on) => (
                ErrorKind::Misconfigured,
                format!(
                    "{} was written with {}, and this client has {}; give every client the same options. \
                     To change them, stop all clients and run `repair` with the new ones",
                    self.store.locate(key),
                    options(*written_on),
                    options(self.settings.recovery)
                ),
            ),
            Trouble::Rejected(fault) => (ErrorKind::Misconfigured, fault.message.to_string()),
            Trouble::Unreadable(key, why) => {
                let remedy = match why {
                    Unreadable::Damaged(_)
                        if key.starts_with("value-") || key.starts_with("history-") =>
                    {
                        "it has been left as it is; `delete --purge` removes it"
                    }
                    Unreadable::Damaged(_) => "it has been left as it is; `repair` overwrites it",
                    Unreadable::NewerFormat(_) => "upgrade leasehold",
                };
                (
                    ErrorKind::Damaged,
                    format!("the record at {} {why}; {remedy}", self.store.locate(key)),
                )
            }
            Trouble::Contradiction(key) => (
                ErrorKind::Misconfigured,
                format!(
                    "the store refuses writes to {} as if it had changed, but reads show that it has not; \
                     its conditional writes are broken, or its reads are stale",
                    self.store.locate(key)
                ),
            ),
            Trouble::NoConditions => (
                ErrorKind::Misconfigured,
                format!(
                    "the store at {} does not honour conditional writes, so it cannot hold a lock",
                    self.store.locate("")
                ),
            ),
            Trouble::Oversize => (
                ErrorKind::QueueFull,
                format!("the record would be larger than {}", self.limits.max_body_in_words()),
            ),
        };
        Error::new(kind, message).caused_by(trouble.fault().map(StoreError::from_protocol))
    }
}

impl StoreError {
    pub(crate) fn into_protocol(self) -> StoreFault {
        let kind = match self.failure() {
            store::Failure::Unknown => FaultKind::Unknown,
            store::Failure::NotApplied => FaultKind::NotApplied,
            store::Failure::Rejected => FaultKind::Rejected,
        };
        StoreFault { kind, message: self.to_string().into() }
    }

    fn from_protocol(fault: &StoreFault) -> Self {
        let failure = match fault.kind {
            FaultKind::Unknown => store::Failure::Unknown,
            FaultKind::NotApplied => store::Failure::NotApplied,
            FaultKind::Rejected => store::Failure::Rejected,
        };
        Self::new(failure, &*fault.message)
    }
}

fn options(recovery: Option<Recovery>) -> String {
    match recovery {
        None => "no max_lease".to_owned(),
        Some(Recovery { max_lease, min_replicas: 0 }) => format!("max_lease={max_lease:?}"),
        Some(Recovery { max_lease, min_replicas }) => {
            format!("max_lease={max_lease:?}&min_replicas={min_replicas}")
        }
    }
}

fn deadlock(cycle: &[Link]) -> Error {
    let holders = cycle.iter().skip(1).map(|link| {
        let label = link.claim.label.as_deref().cloned().unwrap_or_default();
        format!("{:?} on {:?} (pid {}), which waits for", label.owner, label.host, label.pid)
    });
    let holders = holders.chain(["this caller".to_owned()]);
    let chain: Vec<String> = cycle
        .iter()
        .zip(holders)
        .map(|(link, holder)| format!("{:?}, held by {holder}", link.name.as_str()))
        .collect();
    Error::new(
        ErrorKind::Deadlock,
        format_args!(
            "deadlock: this caller waits for {}; release its locks, and take them in one order everywhere",
            chain.join(" ")
        ),
    )
}
