//! Keys under a prefix of a bucket, a container or a table, and the findings that object stores share.

use super::OpenError;
use super::content::{MAX_KEY, is_key};
use crate::store::{Finding, Store};

/// Every vendor allows 1,024 bytes in an object's name.
const MAX_FOLDER: usize = 1024 - MAX_KEY;

/// A folder of a bucket. Each key is one object directly in it.
#[derive(Clone, Debug)]
pub(super) struct Folder {
    pub(super) bucket: String,
    /// Empty, or ends with a slash.
    pub(super) path: String,
}

impl Folder {
    pub(super) fn new(bucket: &str, prefix: &str) -> Result<Self, OpenError> {
        let prefix = prefix.trim_matches('/');
        let path = if prefix.is_empty() { String::new() } else { format!("{prefix}/") };
        // Servers and proxies disagree about which object such a path names.
        let unclear = path.split_terminator('/').any(|part| matches!(part, "" | "." | ".."));
        if unclear || path.contains(char::is_control) {
            return Err(OpenError::new(
                "the prefix must not have `//`, a `.` or `..` segment, or a control character",
            ));
        }
        if path.len() > MAX_FOLDER {
            return Err(OpenError::new(format!("the prefix must be under {MAX_FOLDER} bytes")));
        }
        Ok(Self { bucket: bucket.to_owned(), path })
    }

    pub(super) fn object(&self, key: &str) -> String {
        format!("{}{key}", self.path)
    }

    /// The keys that begin with `prefix`, among `objects` that may include other people's.
    pub(super) fn keys<'a>(
        &self,
        prefix: &str,
        objects: impl Iterator<Item = &'a str>,
    ) -> Vec<String> {
        let names = objects.filter_map(|object| object.strip_prefix(&self.path));
        names.filter(|name| name.starts_with(prefix) && is_key(name)).map(str::to_owned).collect()
    }

    /// Whether a bucket's rule for the objects that begin with `prefix` can reach a key here.
    pub(super) fn is_reached_by(&self, prefix: &str) -> bool {
        self.path.starts_with(prefix) || prefix.strip_prefix(&self.path).is_some_and(is_key)
    }
}

/// The message does not quote `name`, which in a mistyped URL may be a secret key.
pub(super) fn check_bucket_name(name: &str) -> Result<(), OpenError> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
    if name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(allowed) {
        return Ok(());
    }
    Err(OpenError::new(
        "the store needs a bucket's name, made of letters, digits, `.`, `_` and `-`; \
         a server's address goes in the `endpoint` option",
    ))
}

/// The finding on the permissions that can be tried without changing anything.
pub(super) async fn access(store: &dyn Store) -> Finding {
    const ABSENT: &str = "probe-absent.json";
    match (store.read(ABSENT).await, store.list(ABSENT, None).await) {
        (Ok(_), Ok(_)) => Finding::ok("permissions", "records can be read and listed"),
        (Err(error), _) | (_, Err(error)) => Finding::note("permissions", error.to_string()),
    }
}

/// The finding on lifecycle rules, given whether any can delete a record.
pub(super) fn lifecycle(deletes_records: bool) -> Finding {
    if deletes_records {
        Finding::risk(
            "lifecycle",
            "a lifecycle rule can delete records, which frees held locks and forgets their tokens",
            "limit the rule to other prefixes, or to noncurrent versions",
        )
    } else {
        Finding::ok("lifecycle", "no lifecycle rule deletes records")
    }
}

/// The finding on object versioning.
pub(super) fn versioning(enabled: bool) -> Finding {
    if enabled {
        Finding::note(
            "versioning",
            "versioning keeps, and bills, a copy of every renewal; \
             expire noncurrent versions, and never restore one",
        )
    } else {
        Finding::ok("versioning", "versioning is off")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_reaches_a_folder_from_above_or_from_within() {
        let folder = Folder::new("b", "/app/locks/").unwrap();
        for prefix in ["", "ap", "app/locks", "app/locks/", "app/locks/dep"] {
            assert!(folder.is_reached_by(prefix), "{prefix}");
        }
        for prefix in ["logs/", "app/locks2", "app/locks/nested/"] {
            assert!(!folder.is_reached_by(prefix), "{prefix}");
        }
    }

    #[test]
    fn other_objects_are_not_keys() {
        let objects = ["p/a.json", "p/b.json", "p/", "p/a/b.json", "p/a B", "pa.json"];
        assert_eq!(Folder::new("b", "p").unwrap().keys("a", objects.into_iter()), ["a.json"]);
    }
}
