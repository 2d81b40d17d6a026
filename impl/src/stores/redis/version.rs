//! Redis has no versions, so a short record is its own, which neither side has to hash. Any other
//! body has its SHA-1.

use crate::store::{Object, Version};
use crate::stores::content;

/// Room for a holder and a waiter or two. Sending a longer body twice costs more than hashing it.
pub(super) const SHORT_BODY: usize = 1024;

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

/// The body that `version` names, if it is that body itself.
pub(super) fn body_of(version: &Version) -> Option<&str> {
    Some(version.as_str()).filter(|text| text.starts_with('{'))
}
