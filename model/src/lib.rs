//! A model checker for locks. It tries every order in which a few clients' requests, crashes and
//! pauses can happen, and looks for a run that breaks a property, such as that two holders never
//! overlap.
//!
//! - [`check`]: leasehold's own protocol, with your settings and your clocks.
//! - [`recipe`]: a lock algorithm of your own.
//! - [`races`]: the races of other lock libraries, each found by the checker.
//! - [`timeline`]: a run that any of them found, as data, text or a picture.

// Hidden items serve leasehold's other crates, and any release may change them.

pub mod check;
pub mod races;
pub mod recipe;
mod search;
pub mod timeline;

pub use search::Verdict;
