use std::fmt;

use serde::{Deserialize, Serialize};

/// A fencing token: a number that is higher for each holder of a lock than for every earlier
/// holder, whatever the clocks do.
///
/// It protects you from a holder that was paused, lost the lock, and then went on working. Send it
/// with every read and write of the resource that the lock protects. Have the resource record the
/// highest token that it has seen, and refuse any lower one.
///
/// Tokens are below 2^53, and not consecutive. A token converts to and from `u64`, and serde treats
/// it as that number.
#[doc(alias = "fence", alias = "fencing token")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Token(u64);

impl Token {
    pub(crate) fn new(token: leasehold_protocol::Token) -> Self {
        Self(token.get())
    }

    /// The token as a number.
    pub fn get(self) -> u64 {
        self.0
    }
}

impl From<u64> for Token {
    fn from(number: u64) -> Self {
        Self(number)
    }
}

impl From<Token> for u64 {
    fn from(token: Token) -> Self {
        token.0
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
