//! The plain values that every layer hands to callers.

mod error;
mod forced;
mod lost;
mod mode;
mod schedule;
mod token;

pub use error::{Error, ErrorKind};
pub(crate) use error::{parse_name, require};
pub use forced::Forced;
pub use lost::{Lost, LostReason};
pub use mode::Mode;
pub use schedule::Schedule;
pub use token::Token;
