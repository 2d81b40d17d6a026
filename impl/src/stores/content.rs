//! Keys and versions, for the stores whose server has no versions of its own.

use sha1::{Digest, Sha1};

use crate::store::{Object, Version};

pub(super) const MAX_KEY: usize = 128;

/// SHA-1 in hexadecimal, the one hash that a Redis script can compute.
pub(super) fn version_of(body: &[u8]) -> Version {
    Version::new(hex::encode(Sha1::digest(body)))
}

pub(super) fn object_of(body: Vec<u8>) -> Object {
    let version = version_of(&body);
    Object::new(body, version)
}

/// Whether a name that was found in a store could be one of its keys.
pub(super) fn is_key(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.len() <= MAX_KEY
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'_' | b'-'))
}
