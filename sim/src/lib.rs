//! Runs the real leasehold client, and your own code, on virtual time with faults.
//!
//! Use it to test what your code does when a holder crashes, is paused or cannot reach the store.
//! The store and the clocks are simulated, so waiting out a 30 s lease takes almost no real time.
//! Everything random follows from one number, the *seed*, so the same seed repeats a run exactly.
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

// Hidden items serve the `leasehold` command and its tests, and any release may change them.

#[cfg(unix)]
#[doc(hidden)]
pub mod audit;
mod check;
mod client;
mod fault;
#[cfg(unix)]
mod harness;
#[doc(hidden)]
pub mod history;
mod profile;
mod resource;
mod scenario;
mod shown;
mod simulation;
#[cfg(unix)]
#[doc(hidden)]
pub mod torture;
mod workload;
mod world;

#[doc(hidden)]
pub use check::Coverage;
pub use check::{Property, Violation};
pub use client::{Client, Task};
pub use fault::{Fault, FaultKind, Mishap, UnknownFault};
pub use profile::Character;
pub use resource::{Resource, StaleToken};
pub use scenario::{Run, Scenario, ScenarioError};
pub use simulation::{Requests, Sim, Simulation};
#[doc(hidden)]
pub use workload::{Failure, Summary, Workload};
