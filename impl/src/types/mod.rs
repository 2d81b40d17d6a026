//! The plain values that every layer hands to callers.

mod error;
mod lost;
mod mode;
mod token;

pub use error::{Error, ErrorKind};
pub(crate) use error::{parse_name, require};
pub use lost::{Lost, LostReason};
pub use mode::Mode;
pub use token::Token;
