//! The layout on disk, and the blocking steps of each request.
//!
//! Keys share a fixed set of lock files, the stripes, which are never removed: unlinking a lock
//! file would split its users across two inodes. Every process must map a key to the same stripe.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use sha1::{Digest, Sha1};

use super::{entry, platform};
use crate::store::{Deleted, Object, Version, Written};
use crate::stores::content::{is_key, version_of};

const STRIPES: usize = 64;
/// A new stripe is as private as its maker's umask, until its maker's next step opens it up.
const NEW_STRIPE: Duration = Duration::from_secs(1);

pub(super) struct Directory {
    path: PathBuf,
    /// For each stripe, the last version that is known to be on disk.
    durable: Mutex<[Option<Version>; STRIPES]>,
    /// Tests replace it, since nothing else shows whether a sync was made.
    sync: fn(&Path) -> io::Result<()>,
}

impl Directory {
    pub(super) fn new(path: PathBuf) -> Self {
        let durable = Mutex::new([const { None }; STRIPES]);
        Self { path, durable, sync: platform::sync_directory }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn stripe_path(&self, key: &str) -> PathBuf {
        self.nth_stripe(stripe_of(key))
    }

    /// A stripe that this user may not open, if there is one.
    pub(super) fn forbidden_stripe(&self) -> Option<PathBuf> {
        let is_forbidden = |path: &PathBuf| {
            path.exists()
                && File::open(path).is_err_and(|e| e.kind() == ErrorKind::PermissionDenied)
        };
        (0..STRIPES).map(|index| self.nth_stripe(index)).find(is_forbidden)
    }

    /// Takes no lock, since a rename replaces a record whole.
    pub(super) fn read(&self, key: &str) -> io::Result<Option<Object>> {
        let object = entry::read(&self.record_path(key)?)?;
        self.make_durable(key, object.as_ref())?;
        Ok(object)
    }

    /// A record shows as soon as it is renamed, and its writer may be slow to sync that, or die first.
    /// If a power cut undid a grant that someone had read, its token would be issued again.
    fn make_durable(&self, key: &str, seen: Option<&Object>) -> io::Result<()> {
        let (Some(Object { version, .. }), stripe) = (seen, stripe_of(key)) else { return Ok(()) };
        if self.durable()[stripe].as_ref() == Some(version) {
            return Ok(());
        }
        match (self.sync)(&self.path) {
            Ok(()) => self.durable()[stripe] = Some(version.clone()),
            // Whoever cannot sync here cannot write either, and is never granted anything.
            Err(error) if cannot_sync(&error) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub(super) fn keys(&self, prefix: &str) -> io::Result<Vec<String>> {
        let mut keys = Vec::new();
        for entry in found(fs::read_dir(&self.path))?.into_iter().flatten() {
            let name = entry?.file_name().into_string();
            keys.extend(name.ok().filter(|name| is_key(name) && name.starts_with(prefix)));
        }
        Ok(keys)
    }

    /// Locks the stripe of `key`, unless someone else has it.
    pub(super) fn try_lock(&self, key: &str) -> io::Result<Option<Stripe<'_>>> {
        let record = self.record_path(key)?;
        let path = self.stripe_path(key);
        let lock = match self.open_stripe(&path) {
            Ok(lock) => lock,
            Err(error) if error.kind() != ErrorKind::PermissionDenied => return Err(error),
            Err(error) => {
                let Ok(made) = fs::metadata(&path).and_then(|stripe| stripe.modified()) else {
                    return Err(error);
                };
                if made.elapsed().is_ok_and(|age| age < NEW_STRIPE) {
                    return Ok(None);
                }
                let advice = format!("its owner must make {} readable", path.display());
                return Err(explained(&error, &advice));
            }
        };
        match lock.try_lock() {
            Ok(()) => {
                let draft = path.with_extension("new");
                Ok(Some(Stripe { directory: self, key: key.to_owned(), record, draft, lock }))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(platform::lock_error(error, &path)),
        }
    }

    /// NFS locks only a file that is open for writing. Elsewhere reading is enough.
    fn open_stripe(&self, path: &Path) -> io::Result<File> {
        let open = || match File::options().read(true).write(true).open(path) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => File::open(path),
            opened => opened,
        };
        if let Some(file) = found(open())? {
            return Ok(file);
        }
        self.create()?;
        match self.create_file(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => open(),
            created => created,
        }
    }

    fn create(&self) -> io::Result<()> {
        let missing = self.path.ancestors().take_while(|path| !path.exists()).count();
        fs::create_dir_all(&self.path)?;
        self.path.ancestors().skip(1).take(missing).try_for_each(self.sync)
    }

    /// A new file that is as open as the directory, whatever the umask.
    fn create_file(&self, path: &Path) -> io::Result<File> {
        let file = File::create_new(path)?;
        platform::share_like(&file, &fs::metadata(&self.path)?)?;
        Ok(file)
    }

    fn nth_stripe(&self, index: usize) -> PathBuf {
        self.path.join(format!(".stripe-{index:02}"))
    }

    fn durable(&self) -> MutexGuard<'_, [Option<Version>; STRIPES]> {
        self.durable.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn record_path(&self, key: &str) -> io::Result<PathBuf> {
        let invalid = || io::Error::new(ErrorKind::InvalidInput, format!("{key:?} is not a key"));
        is_key(key).then(|| self.path.join(key)).ok_or_else(invalid)
    }
}

impl std::fmt::Debug for Directory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Directory").field(&self.path).finish()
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
        let current = entry::read(&self.record)?;
        if current.as_ref().map(|object| &object.version) != expected {
            self.directory.make_durable(&self.key, current.as_ref())?;
            return Ok(Written::RefusedWith(current));
        }
        if let Err(error) = self.replace(body) {
            let _ = fs::remove_file(&self.draft);
            return Err(error);
        }
        self.commit()?;
        let version = version_of(body);
        self.directory.durable()[stripe_of(&self.key)] = Some(version.clone());
        Ok(Written::Applied(version))
    }

    pub(super) fn delete(self, expected: &Version) -> io::Result<Deleted> {
        if entry::read(&self.record)?.is_none_or(|object| object.version != *expected) {
            return Ok(Deleted::Refused);
        }
        fs::remove_file(&self.record).map_err(|error| self.unreplaced(error))?;
        self.commit()?;
        Ok(Deleted::Applied)
    }

    fn replace(&self, body: &[u8]) -> io::Result<()> {
        // A leftover draft may be another user's, or a link, so it is never opened.
        found(fs::remove_file(&self.draft))?;
        let mut draft = self.directory.create_file(&self.draft)?;
        draft.write_all(body)?;
        draft.sync_data()?;
        let rename = || fs::rename(&self.draft, &self.record);
        let renamed = match rename() {
            // `repair` replaces an empty directory that is in a record's place.
            Err(error) if error.kind() == ErrorKind::IsADirectory => {
                fs::remove_dir(&self.record).and_then(|()| rename())
            }
            renamed => renamed,
        };
        renamed.map_err(|error| self.unreplaced(error))
    }

    fn unreplaced(&self, error: io::Error) -> io::Error {
        let directory = fs::metadata(self.directory.path());
        if error.kind() == ErrorKind::PermissionDenied
            && directory.is_ok_and(|directory| platform::is_sticky_and_shared(&directory))
        {
            return explained(&error, "in a sticky directory, only its owner can replace a record");
        }
        platform::replace_error(error)
    }

    /// The change is already visible, so no error here may pass for a rejection.
    fn commit(&self) -> io::Result<()> {
        (self.directory.sync)(self.directory.path()).map_err(io::Error::other)
    }
}

impl Drop for Stripe<'_> {
    fn drop(&mut self) {
        // Closing is not enough: a child forked by another thread shares the open file.
        let _ = self.lock.unlock();
    }
}

fn stripe_of(key: &str) -> usize {
    usize::from(Sha1::digest(key)[0]) % STRIPES
}

fn cannot_sync(error: &io::Error) -> bool {
    use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
    matches!(error.kind(), InvalidInput | PermissionDenied | ReadOnlyFilesystem)
}

fn explained(error: &io::Error, advice: &str) -> io::Error {
    io::Error::new(error.kind(), format!("{error}; {advice}"))
}

fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(directory: &Directory, body: &str, expected: Option<&Version>) -> io::Result<Written> {
        directory.try_lock("a")?.unwrap().write(body.as_bytes(), expected)
    }

    #[test]
    fn another_writers_record_is_shown_only_after_a_sync() {
        let dir = tempfile::tempdir().unwrap();
        let [mut reader, writer] = [(); 2].map(|()| Directory::new(dir.path().to_owned()));
        let failing = |_: &Path| Err(io::Error::other("no sync"));
        let Written::Applied(first) = write(&writer, "1", None).unwrap() else { panic!() };
        reader.read("a").unwrap();
        reader.sync = failing;
        assert_eq!(
            reader.read("a").unwrap().unwrap().version,
            first,
            "one sync a version is enough"
        );

        write(&writer, "2", Some(&first)).unwrap();
        assert_eq!(reader.read("a").unwrap_err().to_string(), "no sync");
        assert_eq!(write(&reader, "3", Some(&first)).unwrap_err().to_string(), "no sync");
    }

    /// NFS needs that for an exclusive lock.
    #[test]
    fn a_stripe_is_opened_for_writing() {
        let dir = tempfile::tempdir().unwrap();
        let directory = Directory::new(dir.path().to_owned());
        for _ in ["new", "existing"] {
            directory.try_lock("a").unwrap().unwrap().lock.set_len(0).unwrap();
        }
    }
}
