//! The protocol, driven through its public API alone.

mod edits;
mod encoding;
mod golden;
mod machine;
mod names;
mod pacer;
mod side;
mod support;
