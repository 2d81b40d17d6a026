//! Runs the real leasehold client, and your own code, on virtual time with faults.
//!
//! A run is decided by its seed, and takes no real time to speak of.
//!
//! ```
//! use std::time::Duration;
//! use leasehold_sim::{Fault, Simulation};
//!
//! Simulation::new(7).run(|sim| async move {
//!     let (a, b) = (sim.client("A"), sim.client("B"));
//!     let first = a.locker().lock("deploy").acquire().await.unwrap();
//!     a.inject(Fault::Pause(Duration::from_secs(40)));
//!
//!     let second = b.locker().lock("deploy").acquire().await.unwrap();
//!     assert!(sim.now() >= Duration::from_secs(30));
//!     assert!(!first.is_valid() && second.token() > first.token());
//! });
//! ```

mod character;
mod check;
mod client;
mod fault;
pub mod history;
mod resource;
mod scenario;
mod simulation;
#[cfg(unix)]
pub mod torture;
mod workload;
mod world;

pub use character::Character;
pub use check::{Coverage, Property, Violation};
pub use client::{Client, Task};
pub use fault::{Fault, FaultKind, Mishap};
pub use resource::{Resource, StaleToken};
pub use scenario::{Run, Scenario, ScenarioError};
pub use simulation::{Requests, Sim, Simulation};
pub use workload::{Failure, Summary, Workload};
