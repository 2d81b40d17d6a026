//! Exhaustive checks of lock protocols.

pub mod check;
pub mod races;
pub mod recipe;
mod search;
pub mod timeline;

pub use search::Verdict;
