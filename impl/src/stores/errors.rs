//! The wording of errors, and the refusals that every store makes before it sends anything.

use std::error::Error;
use std::fmt::Display;
use std::iter::successors;

use crate::store::{Failure, Store, StoreError};

const MAX_QUOTE: usize = 500;

/// A request as its errors describe it: what it does, and to which key.
#[derive(Clone, Copy)]
pub(super) struct Action<'a> {
    pub(super) store: &'a dyn Store,
    pub(super) verb: &'static str,
    pub(super) key: &'a str,
}

impl Action<'_> {
    pub(super) fn failed(self, failure: Failure, cause: impl Display) -> StoreError {
        let place = self.store.locate(self.key);
        StoreError::new(failure, format!("cannot {} {place}: {cause}", self.verb))
    }

    /// Says of `error` which request met it.
    pub(super) fn met(self, error: StoreError) -> StoreError {
        self.failed(error.failure(), error)
    }

    /// A reply that reports success, and is not what the server's API gives.
    pub(super) fn malformed(self) -> StoreError {
        self.failed(Failure::Unknown, "the reply is not the API's; check the server's address")
    }
}

/// Refuses a body that `store` has no room for.
pub(super) fn check_size(store: &dyn Store, key: &str, body: &[u8]) -> Result<(), StoreError> {
    let limits = store.limits();
    if body.len() <= limits.max_body {
        return Ok(());
    }
    let (place, most) = (store.locate(key), limits.max_body_in_words());
    let message = format!("{place} is over {most}, too large for a record");
    Err(StoreError::new(Failure::Rejected, message))
}

/// `body` for a store that keeps it as text, if it has room for it.
pub(super) fn as_text<'a>(
    store: &dyn Store,
    key: &str,
    body: &'a [u8],
) -> Result<&'a str, StoreError> {
    check_size(store, key, body)?;
    str::from_utf8(body).map_err(|_| StoreError::new(Failure::Rejected, "a record must be UTF-8"))
}

/// What became of a request that failed for `cause`, either while it was `connecting` or later.
pub(super) fn failure_of_transport(connecting: bool, cause: &str) -> Failure {
    // With TLS 1.3, a client learns that its certificate was refused only after it has sent a request.
    let refusals =
        ["invalid peer certificate", "BadCertificate", "CertificateRequired", "UnknownCA"];
    match connecting {
        _ if refusals.iter().any(|words| cause.contains(words)) => Failure::Rejected,
        true => Failure::NotApplied,
        false => Failure::Unknown,
    }
}

/// `error` and everything that caused it.
pub(super) fn causes<'a>(
    error: &'a (dyn Error + 'static),
) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    successors(Some(error), |&error| error.source())
}

/// The causes on one line. It avoids `Debug`, which for an SDK's error includes headers.
pub(super) fn explain(error: &(dyn Error + 'static)) -> String {
    let mut causes: Vec<_> = causes(error).map(|cause| quote(&cause.to_string())).collect();
    causes.dedup();
    causes.join(": ")
}

/// A server's words, made short and safe for a terminal.
pub(super) fn quote(text: &str) -> String {
    let printable = |c: char| if c.is_control() { ' ' } else { c };
    text.trim().trim_end_matches('.').chars().take(MAX_QUOTE).map(printable).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_is_short_and_has_no_control_characters() {
        assert_eq!(quote("a\x1b[2J\r\nb.\n"), "a [2J  b");
        assert_eq!(quote(&"é".repeat(10_000)).chars().count(), MAX_QUOTE);
    }
}
