use std::fmt;

use serde::{Deserialize, Serialize};

use crate::WallTime;

/// A fencing token. Each grant of a name has one above every earlier grant's.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(try_from = "u64")]
pub struct Token(u64);

impl Token {
    /// Tokens stay below 2^53, so that JavaScript and `jq` read them exactly.
    const LIMIT: u64 = 1 << 53;
    const ROUND: u64 = 4;

    /// The token as a number.
    pub fn get(self) -> u64 {
        self.0
    }

    /// The next token, unless they have run out.
    pub fn next(self) -> Option<Self> {
        Self::try_from(self.0 + 1).ok()
    }

    /// Capped at half the range, so that a wild clock cannot use the tokens up.
    pub(crate) fn from_wall(wall: WallTime) -> Self {
        Self(wall.micros().next_multiple_of(Self::ROUND).min(Self::LIMIT / 2))
    }

    /// Whether it is every fourth. Counted from [`Self::from_wall`], a lock's first three are not.
    pub(crate) fn is_round(self) -> bool {
        self.0.is_multiple_of(Self::ROUND)
    }

    /// The highest token that can still be made out in a damaged body.
    pub(crate) fn salvage(body: &[u8]) -> Self {
        let text = String::from_utf8_lossy(body);
        let tokens = text.split("token\"").skip(1).filter_map(|rest| {
            let value = rest.trim_start_matches([':', ' ', '\t', '\r', '\n', '"']);
            let digits = value.split(|c: char| !c.is_ascii_digit()).next()?;
            Self::try_from(digits.parse::<u64>().ok()?).ok()
        });
        tokens.filter(|token| token.next().is_some()).max().unwrap_or_default()
    }
}

impl TryFrom<u64> for Token {
    type Error = &'static str;

    fn try_from(number: u64) -> Result<Self, Self::Error> {
        if number < Self::LIMIT { Ok(Self(number)) } else { Err("a token must be below 2^53") }
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
