//! A distributed lock whose protocol is model-checked.

pub mod store;
pub mod stores;
