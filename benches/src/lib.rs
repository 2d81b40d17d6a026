//! Measures the latency and the cost of leasehold.
//!
//! This crate is internal to leasehold, and any release may change it. A [`Plan`] runs each
//! [`Workload`] for each [`Subject`] on a [`Site`], and a [`Usage`] is billed from a simulation.

mod cost;
mod counts;
mod error;
mod meter;
mod page;
mod plan;
mod prices;
#[cfg(feature = "rslock")]
mod rslock;
mod site;
mod subject;
mod workload;

pub use cost::{Bill, Usage};
pub use counts::Counts;
pub use error::Error;
pub use meter::Requests;
pub use page::page;
pub use plan::{Measurement, Plan, figure, median, wait_range};
pub use prices::{Price, Prices};
pub use site::Site;
pub use subject::Subject;
pub use workload::{Round, Waits, Workload};
