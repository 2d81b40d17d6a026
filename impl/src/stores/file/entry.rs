//! Reads whatever is under a key's name.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::time::UNIX_EPOCH;

use super::platform;
use crate::store::{MAX_BODY, Object, Version};
use crate::stores::content::object_of;

/// What cannot be a record is still an object with a version, so that `repair` can replace it.
pub(super) fn read(path: &Path) -> io::Result<Option<Object>> {
    let file = match platform::open_without_waiting(path) {
        Ok(file) => file,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        // If the directory is at fault, this fails too.
        Err(error) => return unopened(&fs::symlink_metadata(path)?, error).map(Some),
    };
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Ok(Some(Object::unreadable("it is not a regular file", version_of(&metadata))));
    }
    let mut body = Vec::with_capacity(1024);
    file.take(MAX_BODY as u64 + 1).read_to_end(&mut body)?;
    Ok(Some(if body.len() > MAX_BODY {
        Object::new(body, version_of(&metadata))
    } else {
        object_of(body)
    }))
}

/// Only a lasting fault of the entry itself makes it unreadable. Running out of descriptors does not.
fn unopened(metadata: &Metadata, error: io::Error) -> io::Result<Object> {
    // Windows also denies access to a file while it is being replaced.
    let is_forbidden = error.kind() == ErrorKind::PermissionDenied && !cfg!(windows);
    if is_forbidden || (!metadata.is_file() && platform::is_unopenable(&error)) {
        let why = format!("this user cannot open it: {error}");
        return Ok(Object::unreadable(&why, version_of(metadata)));
    }
    Err(error)
}

/// Every write makes a new file, which differs from the last in its identity or its time.
fn version_of(metadata: &Metadata) -> Version {
    let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let (identity, nanos) = (platform::identity(metadata), modified.unwrap_or_default().as_nanos());
    Version::new(format!("unread-{identity}-{}-{nanos}", metadata.len()))
}
