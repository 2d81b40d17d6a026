use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use crate::opened::{self, Opened, Removal};
use crate::{Error, Holder, holder};

const MAX_TAG_BYTES: usize = 128 * 1024;
/// Windows' `ERROR_LOCK_VIOLATION`.
const LOCK_VIOLATION: i32 = 33;

/// How long a release waits for another remover, which normally needs microseconds.
const PATIENCE: Duration = Duration::from_secs(5);

/// A lock that is held while a file exists.
#[derive(Clone, Debug)]
#[must_use]
pub struct LockFile {
    path: PathBuf,
    tag: Option<String>,
    stale_after: Duration,
    retry_every: Duration,
    timeout: Duration,
}

impl LockFile {
    /// A lock at `path`, whose directory must exist. Nothing is touched yet.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            tag: None,
            stale_after: Duration::from_secs(3600),
            retry_every: Duration::from_millis(100),
            timeout: Duration::MAX,
        }
    }

    /// Describes the holder to others, in at most 128 KiB. Line breaks become spaces.
    pub fn tag(self, tag: impl Into<String>) -> Self {
        Self { tag: Some(tag.into()), ..self }
    }

    /// How old somebody else's lock file must be before this process treats it as stale, removes it
    /// and takes the lock. The default is an hour, and zero means never.
    #[doc(alias = "ttl")]
    pub fn stale_after(self, stale_after: Duration) -> Self {
        Self { stale_after, ..self }
    }

    /// The pause between attempts; 100 ms by default.
    pub fn retry_every(self, retry_every: Duration) -> Self {
        Self { retry_every, ..self }
    }

    /// How long [`acquire`](Self::acquire) and [`wait`](Self::wait) go on; for ever by default.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// The lock file's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Takes the lock if it is free or stale, and otherwise fails with [`Error::Held`].
    #[doc(alias = "try_lock")]
    pub fn try_acquire(&self) -> Result<Guard, Error> {
        self.attempt().map_err(Error::at(&self.path))?.map_err(Error::Held)
    }

    /// Takes the lock, blocking until it is free or stale. The lock is not fair: waiters are served
    /// in no particular order.
    #[doc(alias = "lock")]
    pub fn acquire(&self) -> Result<Guard, Error> {
        self.retry(|| Ok(self.attempt()?.ok()))
    }

    /// Blocks until the file is gone. It does not take the lock, and does not remove a stale file.
    pub fn wait(&self) -> Result<(), Error> {
        self.retry(|| Ok(self.read_holder()?.is_none().then_some(())))
    }

    /// Who holds the lock, stale or not; `None` if it is free.
    pub fn holder(&self) -> Result<Option<Holder>, Error> {
        self.read_holder().map_err(Error::at(&self.path))
    }

    /// Removes the file whoever holds it, and says whether there was one. The holder is not told.
    #[doc(alias = "force_unlock")]
    pub fn force_release(&self) -> Result<bool, Error> {
        let release = || {
            self.check_path()?;
            let removal = match Opened::at(&self.path) {
                Ok(None) => return Ok(false),
                Ok(Some(file)) => file.remove_if(&self.path, PATIENCE, || Ok(true))?,
                Err(error) if error.kind() == ErrorKind::PermissionDenied => Removal::Contended,
                Err(error) => return Err(error),
            };
            // Force is the way out when all else is stuck, so it goes on without the advisory lock.
            if removal == Removal::Contended { opened::unlink(&self.path) } else { Ok(true) }
        };
        release().map_err(Error::at(&self.path))
    }

    fn retry<T>(&self, attempt: impl Fn() -> io::Result<Option<T>>) -> Result<T, Error> {
        let start = Instant::now();
        loop {
            if let Some(done) = attempt().map_err(Error::at(&self.path))? {
                return Ok(done);
            }
            let left = self.timeout.checked_sub(start.elapsed()).ok_or(Error::TimedOut)?;
            thread::sleep(self.retry_every.min(left));
        }
    }

    fn attempt(&self) -> io::Result<Result<Guard, Holder>> {
        self.check_path()?;
        if self.tag.as_ref().is_some_and(|tag| tag.len() > MAX_TAG_BYTES) {
            return Err(io::Error::new(ErrorKind::InvalidInput, "the tag is longer than 128 KiB"));
        }
        // A further round means that a file has just gone; several mean that the lock is busy.
        for _ in 0..8 {
            if let Some(guard) = self.create()? {
                return Ok(Ok(guard));
            }
            if let Some(holder) = unreadable_is_held(&self.path, |file| self.break_if_stale(file))?
            {
                return Ok(Err(holder));
            }
        }
        Ok(Err(Holder::default()))
    }

    fn create(&self) -> io::Result<Option<Guard>> {
        // The guard must still find its file after the process changes directory.
        let path = std::path::absolute(&self.path)?;
        let mut file = match File::create_new(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
            file => file?,
        };
        let text = holder::render(self.tag.as_deref());
        let written = file.write_all(text.as_bytes()).and_then(|()| file.sync_all());
        let file = Opened::new(file)?;
        if let Err(error) = written {
            let _ = file.remove_if(&path, PATIENCE, || Ok(true));
            return Err(error);
        }
        // The file may have been broken while it was still empty, if this process was paused.
        let still_ours = file.is_at(&path)?;
        Ok(still_ours.then(|| Guard { path, file, text, armed: true }))
    }

    /// Returns the holder, unless the file is gone now.
    fn break_if_stale(&self, file: &Opened) -> io::Result<Option<Holder>> {
        let is_stale = || Ok(!self.stale_after.is_zero() && file.is_older_than(self.stale_after)?);
        if is_stale()?
            && file.remove_if(&self.path, Duration::ZERO, is_stale)? != Removal::Contended
        {
            return Ok(None);
        }
        file.holder().map(Some)
    }

    fn read_holder(&self) -> io::Result<Option<Holder>> {
        self.check_path()?;
        unreadable_is_held(&self.path, |file| file.holder().map(Some))
    }

    /// A mistyped directory must not read as a free lock.
    fn check_path(&self) -> io::Result<()> {
        match self.path.parent() {
            None => Err(io::Error::new(ErrorKind::InvalidInput, "the path names no file")),
            Some(dir) if !dir.as_os_str().is_empty() && !dir.try_exists()? => {
                let message = format!("parent directory does not exist: {}", dir.display());
                Err(io::Error::new(ErrorKind::NotFound, message))
            }
            Some(_) => Ok(()),
        }
    }
}

/// Examines the file at `path`. One that this user may not read is held by someone unknown.
fn unreadable_is_held(
    path: &Path,
    examine: impl FnOnce(&Opened) -> io::Result<Option<Holder>>,
) -> io::Result<Option<Holder>> {
    match Opened::at(path) {
        // On Windows, a remover's lock keeps readers out too.
        Ok(Some(file)) => examine(&file).or_else(|error| match error.raw_os_error() {
            Some(LOCK_VIOLATION) if cfg!(windows) => Ok(Some(Holder::default())),
            _ => Err(error),
        }),
        Ok(None) => Ok(None),
        Err(error) if error.kind() == ErrorKind::PermissionDenied && path.exists() => {
            Ok(Some(Holder::default()))
        }
        Err(error) => Err(error),
    }
}

/// A held lock. Dropping it removes its own file, and never that of a later holder.
#[derive(Debug)]
#[must_use = "the lock is released when the guard is dropped"]
pub struct Guard {
    path: PathBuf,
    file: Opened,
    text: String,
    armed: bool,
}

impl Guard {
    /// Whether this guard's file is still in place.
    pub fn is_held(&self) -> Result<bool, Error> {
        let is_held = || Ok(self.file.is_at(&self.path)? && self.is_unchanged()?);
        is_held().map_err(Error::at(&self.path))
    }

    /// Releases the lock, or fails with [`Error::Lost`] if it had been taken away.
    #[doc(alias = "unlock")]
    pub fn release(mut self) -> Result<(), Error> {
        self.armed = false;
        self.remove()
    }

    /// Drops the guard but leaves the lock held, until the file is released by force or goes stale.
    pub fn keep(mut self) {
        self.armed = false;
    }

    fn is_unchanged(&self) -> io::Result<bool> {
        Ok(self.file.text()? == self.text)
    }

    fn remove(&self) -> Result<(), Error> {
        let at = Error::at(&self.path);
        match self.file.remove_if(&self.path, PATIENCE, || self.is_unchanged()).map_err(&at)? {
            Removal::Removed => Ok(()),
            Removal::Superseded => Err(Error::Lost),
            Removal::Contended => Err(at(io::Error::other("another process has locked the file"))),
        }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if self.armed {
            let _ = self.remove();
        }
    }
}
