//! Reading and removing one particular lock file, whatever its path has come to name since.
//!
//! Unlinking cannot be made conditional. So whoever removes a file first takes the kernel's
//! advisory lock on it, and then checks that the path still names it. Nobody who follows this
//! rule can remove the file between that check and the unlink, so nobody can have created another.

use std::fs::{self, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read, Seek};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use same_file::Handle;

use crate::holder::{self, Holder};

/// No more than this is read of a file, which may be anything.
const READ_LIMIT: u64 = 1 << 20;

/// An open lock file. While it is open, no other file can be given its identity.
#[derive(Debug)]
pub(crate) struct Opened(Handle);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Removal {
    Removed,
    /// The path names another file or none, or the file no longer meets the condition.
    Superseded,
    /// Someone else kept the advisory lock.
    Contended,
}

impl Opened {
    pub(crate) fn new(file: File) -> io::Result<Self> {
        Handle::from_file(file).map(Self)
    }

    /// Opens the file that `path` names now, if there is one.
    pub(crate) fn at(path: &Path) -> io::Result<Option<Self>> {
        let open = || {
            if !fs::symlink_metadata(path)?.is_file() {
                return Err(io::Error::other("not a regular file"));
            }
            // NFS locks only what is open for writing, but another user's file may be read-only.
            Self::new(
                File::options().read(true).write(true).open(path).or_else(|_| File::open(path))?,
            )
        };
        unless_missing(open())
    }

    pub(crate) fn text(&self) -> io::Result<String> {
        let mut file = self.0.as_file();
        let mut bytes = Vec::new();
        file.rewind()?;
        file.take(READ_LIMIT).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub(crate) fn holder(&self) -> io::Result<Holder> {
        Ok(Holder::parse(&self.text()?))
    }

    /// A half-written file ages from its last change, and what is no lock file never ages.
    pub(crate) fn is_older_than(&self, age: Duration) -> io::Result<bool> {
        let text = self.text()?;
        let born = match Holder::parse(&text) {
            Holder { pid: Some(_), timestamp: Some(timestamp), .. } => timestamp,
            _ if holder::begins_a_lock_file(&text) => {
                holder::epoch_seconds(self.0.as_file().metadata()?.modified()?)
            }
            _ => return Ok(false),
        };
        // Times are cut to whole seconds, so the file may be almost a second younger than this.
        let seconds = holder::epoch_seconds(SystemTime::now()).saturating_sub(born);
        Ok(Duration::from_secs(seconds.saturating_sub(1)) >= age)
    }

    pub(crate) fn is_at(&self, path: &Path) -> io::Result<bool> {
        Ok(Self::at(path)?.is_some_and(|named| named.0 == self.0))
    }

    /// Removes this very file if `condition` holds, waiting up to `patience` for other removers.
    pub(crate) fn remove_if(
        &self,
        path: &Path,
        patience: Duration,
        condition: impl FnOnce() -> io::Result<bool>,
    ) -> io::Result<Removal> {
        if !self.lock(patience)? {
            return Ok(Removal::Contended);
        }
        let remove = || {
            let removed = self.is_at(path)? && condition()? && unlink(path)?;
            Ok(if removed { Removal::Removed } else { Removal::Superseded })
        };
        let removal = remove();
        // Closing would not be enough: a child forked meanwhile shares the lock. An error must not hide
        // the removal, and wine reports one although it has unlocked.
        let _ = self.0.as_file().unlock();
        removal
    }

    fn lock(&self, patience: Duration) -> io::Result<bool> {
        let start = Instant::now();
        loop {
            match self.0.as_file().try_lock() {
                Ok(()) => return Ok(true),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if start.elapsed() >= patience => return Ok(false),
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(1)),
            }
        }
    }
}

/// Removes whatever `path` names, and says whether there was anything.
pub(crate) fn unlink(path: &Path) -> io::Result<bool> {
    let removal = if cfg!(windows) {
        move_aside(path).and_then(fs::remove_file)
    } else {
        fs::remove_file(path)
    };
    Ok(unless_missing(removal)?.is_some())
}

/// On some of Windows' filesystems, a removed file keeps its name until its holder has closed it.
fn move_aside(path: &Path) -> io::Result<PathBuf> {
    let aside = path.with_added_extension(format!("{:016x}", RandomState::new().hash_one(path)));
    fs::rename(path, &aside).map(|()| aside)
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
