//! What the tests of leasehold run against.
