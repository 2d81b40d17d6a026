//! Exhaustive checks of lock protocols.

mod search;
pub mod timeline;

pub use search::Verdict;
