//! The layout on disk, and the blocking steps of each request.
//!
//! Keys share a fixed set of lock files, the stripes, which are never removed: unlinking a lock
//! file would split its users across two inodes. Every process must map a key to the same stripe.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use sha1::{Digest, Sha1};

use super::platform;
use crate::store::{Deleted, Object, Version, Written};
use crate::stores::content::{is_key, object_of, version_of};

const STRIPES: u8 = 64;
const MAX_BODY: u64 = 4 << 20;

#[derive(Debug)]
pub(super) struct Directory(PathBuf);

impl Directory {
    pub(super) fn new(path: PathBuf) -> Self {
        Self(path)
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }

    pub(super) fn stripe_path(&self, key: &str) -> PathBuf {
        self.0.join(format!(".stripe-{:02}", Sha1::digest(key)[0] % STRIPES))
    }

    /// Takes no lock, since a rename replaces a record whole.
    pub(super) fn read(&self, key: &str) -> io::Result<Option<Object>> {
        let Some(file) = found(File::open(self.record_path(key)?))? else { return Ok(None) };
        let mut body = Vec::with_capacity(1024);
        if file.take(MAX_BODY + 1).read_to_end(&mut body)? as u64 > MAX_BODY {
            let message = format!("{key} is larger than any record, which is at most 4 MiB");
            return Err(io::Error::new(ErrorKind::FileTooLarge, message));
        }
        Ok(Some(object_of(body)))
    }

    pub(super) fn keys(&self, prefix: &str) -> io::Result<Vec<String>> {
        let mut keys = Vec::new();
        for entry in found(fs::read_dir(&self.0))?.into_iter().flatten() {
            let name = entry?.file_name().into_string();
            keys.extend(name.ok().filter(|name| is_key(name) && name.starts_with(prefix)));
        }
        Ok(keys)
    }

    /// Locks the stripe of `key`, unless someone else has it.
    pub(super) fn try_lock(&self, key: &str) -> io::Result<Option<Stripe<'_>>> {
        let record = self.record_path(key)?;
        let path = self.stripe_path(key);
        let lock = self.open_stripe(&path)?;
        match lock.try_lock() {
            Ok(()) => {
                let draft = path.with_extension("new");
                Ok(Some(Stripe { directory: self, key: key.to_owned(), record, draft, lock }))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn open_stripe(&self, path: &Path) -> io::Result<File> {
        // Reading is enough to lock, so one user's stripes serve the others under a umask of 022.
        if let Some(file) = found(File::open(path))? {
            return Ok(file);
        }
        self.create()?;
        match File::create_new(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => File::open(path),
            created => created,
        }
    }

    fn create(&self) -> io::Result<()> {
        let missing = self.0.ancestors().take_while(|path| !path.exists()).count();
        fs::create_dir_all(&self.0)?;
        self.0.ancestors().skip(1).take(missing).try_for_each(platform::sync_directory)
    }

    fn record_path(&self, key: &str) -> io::Result<PathBuf> {
        let invalid = || io::Error::new(ErrorKind::InvalidInput, format!("{key:?} is not a key"));
        is_key(key).then(|| self.0.join(key)).ok_or_else(invalid)
    }
}

/// The right to change one key.
pub(super) struct Stripe<'a> {
    directory: &'a Directory,
    key: String,
    record: PathBuf,
    /// One name a stripe, so that the drafts of crashed writers cannot pile up.
    draft: PathBuf,
    lock: File,
}

impl Stripe<'_> {
    pub(super) fn write(self, body: &[u8], expected: Option<&Version>) -> io::Result<Written> {
        let current = self.directory.read(&self.key)?;
        if current.as_ref().map(|object| &object.version) != expected {
            return Ok(Written::RefusedWith(current));
        }
        // A leftover draft may be another user's, or a link, so it is never opened.
        found(fs::remove_file(&self.draft))?;
        let mut draft = File::create_new(&self.draft)?;
        draft.write_all(body)?;
        draft.sync_data()?;
        if let Err(error) = fs::rename(&self.draft, &self.record) {
            let _ = fs::remove_file(&self.draft);
            return Err(platform::replace_error(error));
        }
        self.commit()?;
        Ok(Written::Applied(version_of(body)))
    }

    pub(super) fn delete(self, expected: &Version) -> io::Result<Deleted> {
        if self.directory.read(&self.key)?.is_none_or(|object| object.version != *expected) {
            return Ok(Deleted::Refused);
        }
        fs::remove_file(&self.record).map_err(platform::replace_error)?;
        self.commit()?;
        Ok(Deleted::Applied)
    }

    /// The change is already visible, so no error here may pass for a rejection.
    fn commit(&self) -> io::Result<()> {
        platform::sync_directory(self.directory.path()).map_err(io::Error::other)
    }
}

impl Drop for Stripe<'_> {
    fn drop(&mut self) {
        // Closing is not enough: a child forked by another thread shares the open file.
        let _ = self.lock.unlock();
    }
}

fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
