//! What the locking commands share. Every decision about a lock is the library's.

mod connection;
mod enclosing;
mod take;
pub(crate) mod view;
mod waiting;

pub(crate) use connection::StoreArgs;
pub(crate) use enclosing::Enclosing;
pub(crate) use take::TakeArgs;
pub(crate) use waiting::announced;
