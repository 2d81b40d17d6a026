//! What needs a real runtime or real threads. The rest of the library's behaviour is tested on
//! virtual time, in the simulator's crate.

mod blocking;
mod idioms;
mod runtime;
mod support;
mod telemetry;
mod trackers;
