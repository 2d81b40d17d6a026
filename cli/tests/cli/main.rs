//! The `leasehold` binary, run as real processes.

#![cfg(unix)]

mod race;
mod sema;
mod support;
