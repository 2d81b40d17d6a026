//! The `leasehold` binary, run as real processes.

#![cfg(unix)]

#[cfg(feature = "redis")]
mod audit;
mod check;
#[path = "../../src/surface/checkout.rs"]
mod checkout;
mod children;
mod commands;
mod cookbook;
mod endings;
mod errors;
mod fields;
mod jobs;
mod limits;
mod manual;
mod measure;
mod messages;
mod pty;
mod race;
mod recipe;
#[cfg(feature = "redis")]
mod redis;
mod report;
mod run;
mod sema;
mod several;
mod sim;
mod support;
mod terminal;
mod torture;
