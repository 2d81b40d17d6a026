//! The lock protocol, with no I/O, clock, thread or random source.
