//! Exhaustive checks of lock protocols.
