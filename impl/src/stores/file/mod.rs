//! A store in a directory: a file a key, replaced by rename under a short lock.

mod diagnose;
mod directory;
mod entry;
mod platform;

use std::io::{self, ErrorKind};
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::directory::{Directory, Stripe};
use super::url::{OpenError, StoreUrl, decode};
use crate::store::{
    Bytes, Deleted, Failure, Finding, Limits, Object, Page, Store, StoreError, Version, Written,
    async_trait,
};

/// How long a write waits for another process, which may be frozen, to finish its own.
const STRIPE_DEADLINE: Duration = Duration::from_secs(2);

/// A store in a directory, for the processes of one host.
#[derive(Clone, Debug)]
pub struct FileStore {
    directory: Arc<Directory>,
}

impl FileStore {
    /// A store in `directory`, which the first write creates.
    pub fn new(directory: impl AsRef<Path>) -> Self {
        // Fixed now, so that a later change of working directory cannot move the store.
        let path = path::absolute(&directory).unwrap_or_else(|_| directory.as_ref().to_owned());
        Self { directory: Arc::new(Directory::new(path)) }
    }

    pub(super) fn local() -> Result<Self, OpenError> {
        let missing = || OpenError::new("this user has no state directory; use a file:// store");
        Ok(Self::new(platform::state_directory().ok_or_else(missing)?.join("leasehold")))
    }

    pub(super) fn from_url(url: &StoreUrl<'_>) -> Result<Self, OpenError> {
        url.options(&[])?;
        let is_local = url.host.is_empty() || url.host.eq_ignore_ascii_case("localhost");
        if !is_local || url.userinfo.is_some() || url.raw_path.is_empty() {
            return Err(OpenError::new(
                "a file store needs an absolute path, so three slashes: file:///path/to/directory",
            ));
        }
        let path: PathBuf = platform::url_path(&decode(url.raw_path)?).components().collect();
        Ok(Self::new(path))
    }

    /// Runs `work` where it may block. Once begun it runs to its end, even if the request is dropped.
    async fn run<T: Send + 'static>(
        &self,
        key: &str,
        work: impl FnOnce(&Directory) -> io::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let directory = self.directory.clone();
        let done = tokio::task::spawn_blocking(move || work(&directory)).await;
        done.map_err(io::Error::other).flatten().map_err(|error| self.failed(key, &error))
    }

    /// Runs `change` while no other process can change `key`.
    async fn exclusively<T: Send + 'static>(
        &self,
        key: &str,
        change: impl FnOnce(Stripe<'_>) -> io::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let mut pending = (key.to_owned(), change);
        let start = Instant::now();
        let mut pause = Duration::from_millis(1);
        // The waiting is async, so that a dropped request holds no thread and lands no later.
        while start.elapsed() < STRIPE_DEADLINE {
            let (owned_key, change) = pending;
            let attempt = self.run(key, move |directory| match directory.try_lock(&owned_key)? {
                Some(stripe) => change(stripe).map(Ok),
                None => Ok(Err((owned_key, change))),
            });
            match attempt.await? {
                Ok(done) => return Ok(done),
                Err(returned) => pending = returned,
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(8));
        }
        let lock = self.directory.stripe_path(key);
        let message = format!("another process keeps {} locked; is it stopped?", lock.display());
        Err(StoreError::new(Failure::NotApplied, message))
    }

    fn failed(&self, key: &str, error: &io::Error) -> StoreError {
        let failure = match error.kind() {
            ErrorKind::PermissionDenied
            | ErrorKind::ReadOnlyFilesystem
            | ErrorKind::NotADirectory
            | ErrorKind::IsADirectory
            | ErrorKind::DirectoryNotEmpty
            | ErrorKind::FileTooLarge
            | ErrorKind::InvalidFilename
            | ErrorKind::InvalidInput
            | ErrorKind::Unsupported => Failure::Rejected,
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Failure::NotApplied,
            _ => Failure::Unknown,
        };
        StoreError::new(failure, format!("{}: {error}", self.locate(key)))
    }
}

#[async_trait]
impl Store for FileStore {
    async fn read(&self, key: &str) -> Result<Option<Object>, StoreError> {
        let owned_key = key.to_owned();
        self.run(key, move |directory| directory.read(&owned_key)).await
    }

    async fn write(
        &self,
        key: &str,
        body: Bytes,
        expected: Option<&Version>,
    ) -> Result<Written, StoreError> {
        let expected = expected.cloned();
        self.exclusively(key, move |stripe| stripe.write(&body, expected.as_ref())).await
    }

    async fn delete(&self, key: &str, expected: &Version) -> Result<Deleted, StoreError> {
        let expected = expected.clone();
        self.exclusively(key, move |stripe| stripe.delete(&expected)).await
    }

    async fn list(&self, prefix: &str, _cursor: Option<&str>) -> Result<Page, StoreError> {
        let prefix = prefix.to_owned();
        Ok(Page { keys: self.run("", move |directory| directory.keys(&prefix)).await?, next: None })
    }

    fn locate(&self, key: &str) -> String {
        self.directory.path().join(key).display().to_string()
    }

    fn limits(&self) -> Limits {
        Limits { poll: Duration::from_millis(50), ..Limits::default() }
    }

    async fn diagnose(&self) -> Vec<Finding> {
        let findings = self.run("", |directory| Ok(diagnose::examine(directory))).await;
        findings.unwrap_or_else(|error| vec![Finding::unknown("filesystem", error)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_is_named_and_may_pass() {
        let error = FileStore::new("/locks").failed("a", &ErrorKind::StorageFull.into());
        assert_eq!(error.failure(), Failure::NotApplied);
        assert!(error.to_string().ends_with("a: no storage space"), "{error}");
    }
}
