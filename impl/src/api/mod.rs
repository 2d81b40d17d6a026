//! What programs use. Each method checks its arguments, posts one call, and waits for the answer.

mod any;
pub mod blocking;
mod builder;
mod convert;
mod detached;
mod election;
mod force;
mod guard;
mod handle;
mod lease;
mod lock;
mod locker;
mod named;
mod operations;
mod options;
mod settings;
mod value;
mod watch;

pub use builder::Builder;
pub use detached::DetachedLease;
pub use election::{Election, Observer};
pub use force::Force;
pub use guard::Guard;
pub use handle::Handle;
pub use lease::Lease;
pub use lock::Lock;
pub use locker::Locker;
pub use named::NamedLock;
pub use value::Value;
pub use watch::Watch;
