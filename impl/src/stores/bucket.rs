//! What S3 and Google Cloud Storage share: names in a bucket, bounded bodies and HTTP's errors.

use std::error::Error;
use std::iter::successors;

use url::Url;

use super::OpenError;
use crate::store::{Failure, Finding, MAX_BODY, Store, StoreError};

const MAX_KEY: usize = 128;
/// Both vendors allow 1,024 bytes in an object's name.
const MAX_FOLDER: usize = 1024 - MAX_KEY;
const MAX_QUOTE: usize = 500;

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

fn is_key(name: &str) -> bool {
    let allowed = |c| matches!(c, 'a'..='z' | '0'..='9' | '.' | '_' | '-');
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.len() <= MAX_KEY
        && name.chars().all(allowed)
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

/// Parses the address of a server, which was given in the option or variable `source`.
pub(super) fn endpoint(source: &str, text: &str) -> Result<Url, OpenError> {
    let plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && !url.authority().contains('@')
            && url.query().or(url.fragment()).is_none()
    };
    Url::parse(text).ok().filter(plain).ok_or_else(|| {
        OpenError::new(format!("`{source}` must be http://host:port or https://host:port"))
    })
}

/// Adds `chunk` to a `body` that is being downloaded, and returns whether there is room for more.
///
/// One byte past the limit is kept. The client then sees a damaged record, which `repair` can replace.
pub(super) fn append(body: &mut Vec<u8>, chunk: &[u8]) -> bool {
    let room = (MAX_BODY + 1).saturating_sub(body.len());
    body.extend_from_slice(&chunk[..chunk.len().min(room)]);
    body.len() <= MAX_BODY
}

/// Refuses a body of `size` bytes, to be written at `place`, if it is past the limit.
pub(super) fn check_size(size: usize, place: impl Fn() -> String) -> Result<(), StoreError> {
    if size <= MAX_BODY {
        return Ok(());
    }
    let message = format!("{} is over 4 MiB, too large for a record", place());
    Err(StoreError::new(Failure::Rejected, message))
}

/// What an error's HTTP status alone says about the request.
pub(super) fn failure_of(status: u16) -> Failure {
    match status {
        307 | 409 | 429 => Failure::NotApplied,
        // Either side gave up on a request that was under way.
        408 | 499 => Failure::Unknown,
        300..=499 | 501 => Failure::Rejected,
        // 503 too: a gateway sends it for a lost reply, and MinIO for a write short of its quorum.
        _ => Failure::Unknown,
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

    #[test]
    fn a_quote_is_short_and_has_no_control_characters() {
        assert_eq!(quote("a\x1b[2J\r\nb.\n"), "a [2J  b");
        assert_eq!(quote(&"é".repeat(10_000)).chars().count(), MAX_QUOTE);
    }
}
