//! What the locking commands share. Every decision about a lock is the library's.

mod advice;
mod connection;
mod enclosing;
mod near_names;
mod take;
pub(crate) mod view;
mod waiting;
pub(crate) mod watch;

pub(crate) use advice::About;
pub(crate) use connection::StoreArgs;
pub(crate) use enclosing::Enclosing;
pub(crate) use near_names::near_names;
pub(crate) use take::TakeArgs;
pub(crate) use waiting::announced;

/// A default lease, shortened to what the store allows.
pub(crate) fn fitted(lease: std::time::Duration, locks: &leasehold::Locker) -> std::time::Duration {
    lease.min(locks.max_lease().unwrap_or(lease))
}
