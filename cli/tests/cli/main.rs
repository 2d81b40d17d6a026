//! The `leasehold` binary, run as real processes.

#![cfg(unix)]

mod sema;
mod support;
