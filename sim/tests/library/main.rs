//! The behaviour of the whole library, scripted on virtual time.

mod causes;
mod cleanup;
mod damage;
mod detached;
mod events;
mod handles;
mod holding;
mod limits;
mod names;
mod outages;
mod queries;
mod queue;
mod recovery;
mod revocation;
mod support;
mod trackers;
mod waits;
