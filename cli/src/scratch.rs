//! The store of a measurement that was given none.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use tempfile::TempDir;

use crate::exit::{Failure, Outcome};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/');

/// The URL of a new file store, and its directory, which is removed when dropped.
pub(crate) fn store(command: &str) -> Outcome<(String, TempDir)> {
    let dir = TempDir::with_prefix(format!("leasehold-{command}-")).map_err(|error| {
        Failure::system(format_args!("cannot create a temporary store: {error}"))
    })?;
    let path = std::path::absolute(&dir)?;
    let path = percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED).to_string();
    Ok((format!("file:///{}", path.trim_start_matches('/')), dir))
}
