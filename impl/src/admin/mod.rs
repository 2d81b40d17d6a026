//! Looking at locks without taking them, and what an operator does to them.

mod cleanup;
mod doctor;
mod force;
mod history;
mod list;
mod reads;
mod status;

pub(crate) use cleanup::start_in_background;
pub use cleanup::{Cleanup, CleanupReport, Kept, KeptBecause};
pub use doctor::Diagnosis;
pub use force::Repaired;
pub use history::{HistoryEntry, HoldOutcome};
pub use list::Listing;
pub use status::{ClaimInfo, Status};
