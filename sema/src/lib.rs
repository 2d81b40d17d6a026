//! A blocking lock file.
