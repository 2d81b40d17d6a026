//! The `leasehold` binary, run as real processes.

#![cfg(unix)]

mod check;
mod commands;
mod cookbook;
mod endings;
mod errors;
mod measure;
mod pty;
mod race;
#[cfg(feature = "redis")]
mod redis;
mod report;
mod run;
mod sema;
mod sim;
mod support;
mod terminal;
mod torture;
