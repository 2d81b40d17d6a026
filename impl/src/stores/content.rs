//! Versions for stores that keep only the body, so that even an edit by hand is a new version.

use sha1_smol::Sha1;

use crate::store::{Object, Version};

/// SHA-1 in hexadecimal, the one hash that a Redis script can compute.
pub(super) fn version_of(body: &[u8]) -> Version {
    Version::new(Sha1::from(body).digest().to_string())
}

pub(super) fn object_of(body: Vec<u8>) -> Object {
    Object { version: version_of(&body), body: body.into() }
}
