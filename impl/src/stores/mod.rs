//! The stores that ship with leasehold.
