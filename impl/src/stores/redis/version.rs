//! Redis has no versions, so a short record is its own, which neither side has to hash. Any other
//! body has its SHA-1.

use crate::store::{Object, Version};
use crate::stores::content;

/// Room for a holder and a waiter or two. Sending a longer body twice costs more than hashing it.
const SHORT_BODY: usize = 1024;

pub(super) fn version_of(body: &[u8]) -> Version {
    let short = Some(body).filter(|body| body.len() <= SHORT_BODY && body.starts_with(b"{"));
    match short.and_then(|body| str::from_utf8(body).ok()) {
        Some(text) => Version::from_text(text),
        None => content::version_of(body),
    }
}

pub(super) fn object_of(body: Vec<u8>) -> Object {
    let version = version_of(&body);
    Object::new(body, version)
}

/// Whether a write can be part of a batch, whose script compares whole bodies.
pub(super) fn can_batch(expected: &Version, body: &[u8]) -> bool {
    expected.as_str().starts_with('{') && body.len() <= SHORT_BODY
}
