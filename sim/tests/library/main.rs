//! The behaviour of the whole library, scripted on virtual time.

mod causes;
mod choices;
mod cleanup;
mod conversions;
mod damage;
mod detached;
mod events;
mod handles;
mod history;
mod holding;
mod limits;
mod names;
mod operators;
mod outages;
mod periods;
mod queries;
mod queue;
mod recovery;
mod revocation;
mod support;
mod trackers;
mod values;
mod waits;
