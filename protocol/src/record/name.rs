//! Lock names, and the keys that they map to.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use smol_str::SmolStr;

/// The longest name, in bytes of UTF-8.
pub const MAX_NAME_BYTES: usize = 512;

/// How many characters of a name can be read in its key.
const SLUG_CHARS: usize = 64;

/// The name of a lock: any text of 1 to [`MAX_NAME_BYTES`] bytes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "SmolStr")]
pub struct Name(SmolStr);

/// A name that is empty or too long.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a lock name must be 1 to {MAX_NAME_BYTES} bytes long, and this one has {0}")]
pub struct InvalidName(usize);

impl Name {
    /// Checks the length of `name`.
    pub fn new(name: &str) -> Result<Self, InvalidName> {
        match name.len() {
            1..=MAX_NAME_BYTES => Ok(Self(name.into())),
            length => Err(InvalidName(length)),
        }
    }

    /// The name as it was given.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The key of this lock's record: one flat, lower-case segment that every store takes as it is.
    /// The hash keeps apart the names that read alike.
    pub fn key(&self) -> String {
        let mut hash = [0; 16];
        hash.copy_from_slice(&Sha256::digest(self.0.as_bytes())[..16]);
        format!("{}.{:032x}.json", Self::key_prefix(&self.0), u128::from_be_bytes(hash))
    }

    /// The key of something of this `kind` that is kept beside the record.
    pub(crate) fn side_key(&self, kind: &str) -> String {
        self.key().replacen("lock", kind, 1)
    }

    /// What the keys of all names that begin with `prefix` begin with. Other names' keys may too.
    pub fn key_prefix(prefix: &str) -> String {
        let slug = prefix.chars().take(SLUG_CHARS).map(|c| match c {
            'a'..='z' | 'A'..='Z' | '0'..='9' | '-' => c.to_ascii_lowercase(),
            _ => '_',
        });
        "lock-".chars().chain(slug).collect()
    }
}

impl TryFrom<SmolStr> for Name {
    type Error = InvalidName;

    fn try_from(name: SmolStr) -> Result<Self, InvalidName> {
        Self::new(&name)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
