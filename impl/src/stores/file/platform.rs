//! Everything that differs between operating systems.

use std::fs::{File, Metadata};
#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::{env, io};

#[cfg(unix)]
use rustix::io::Errno;

#[cfg(unix)]
const STICKY: u32 = 0o1000;

/// Where this user's programs keep state that outlasts a reboot.
pub(super) fn state_directory() -> Option<PathBuf> {
    let absolute = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    if cfg!(windows) {
        return absolute("LOCALAPPDATA");
    }
    absolute("XDG_STATE_HOME").or_else(|| Some(env::home_dir()?.join(".local/state")))
}

/// The path of a `file://` URL, which has a slash before a Windows drive.
pub(super) fn url_path(path: &str) -> &Path {
    let has_drive = cfg!(windows) && path.get(2..3) == Some(":");
    Path::new(if has_drive { &path[1..] } else { path })
}

/// Makes a rename or a removal durable. Windows cannot open a directory to flush it.
pub(super) fn sync_directory(path: &Path) -> io::Result<()> {
    if cfg!(windows) { Ok(()) } else { File::open(path)?.sync_all() }
}

/// Windows denies access to a file that another program has open, which retrying mends.
pub(super) fn replace_error(error: io::Error) -> io::Error {
    if cfg!(windows) { io::Error::other(error) } else { error }
}

/// Opens a file to read. A named pipe in its place would otherwise block for ever.
pub(super) fn open_without_waiting(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    options.custom_flags(rustix::fs::OFlags::NONBLOCK.bits() as i32);
    options.read(true).open(path)
}

/// Whether opening failed on a loop of links, or on a socket.
#[cfg(unix)]
pub(super) fn is_unopenable(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::LOOP | Errno::NXIO | Errno::OPNOTSUPP))
}

/// Whether opening failed on a directory.
#[cfg(not(unix))]
pub(super) fn is_unopenable(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied
}

/// Says why a filesystem will never lock `stripe`, where that is what `error` means.
#[cfg(unix)]
pub(super) fn lock_error(error: io::Error, stripe: &Path) -> io::Error {
    let why = match Errno::from_io_error(&error) {
        Some(Errno::BADF) => "this filesystem locks only files that the user may write to",
        Some(Errno::NOLCK | Errno::OPNOTSUPP | Errno::NOSYS) => "this filesystem has no file locks",
        _ => return error,
    };
    let message = format!("cannot lock {}: {error}; {why}", stripe.display());
    io::Error::new(io::ErrorKind::Unsupported, message)
}

#[cfg(not(unix))]
pub(super) fn lock_error(error: io::Error, _: &Path) -> io::Error {
    error
}

/// Opens a new `file` to everyone whom its `directory` lets in.
///
/// A filesystem without owners or modes refuses each step, and needs none of them.
#[cfg(unix)]
pub(super) fn share_like(file: &File, directory: &Metadata) -> io::Result<()> {
    let new = file.metadata()?;
    // Only root can give a file away, and only a member can give it to a group.
    if new.uid() != directory.uid() {
        let _ = fchown(file, Some(directory.uid()), None);
    }
    let has_group =
        new.gid() == directory.gid() || fchown(file, None, Some(directory.gid())).is_ok();
    let mut open = directory.mode() & 0o666;
    if !has_group {
        open = (open & 0o606) | ((open & 0o006) << 3);
    }
    if directory.mode() & STICKY != 0 {
        open &= 0o644;
    }
    if open & !new.mode() != 0 {
        let _ = file.set_permissions(PermissionsExt::from_mode(new.mode() & 0o777 | open));
    }
    Ok(())
}

/// On Windows, a new file inherits its directory's access list.
#[cfg(not(unix))]
pub(super) fn share_like(_: &File, _: &Metadata) -> io::Result<()> {
    Ok(())
}

/// Whether others may add files to `directory`, but not replace each other's.
#[cfg(unix)]
pub(super) fn is_sticky_and_shared(directory: &Metadata) -> bool {
    directory.mode() & STICKY != 0 && directory.mode() & 0o022 != 0
}

#[cfg(not(unix))]
pub(super) fn is_sticky_and_shared(_: &Metadata) -> bool {
    false
}

/// A number that tells a file from the one that replaces it, where there is one.
#[cfg(unix)]
pub(super) fn identity(metadata: &Metadata) -> u64 {
    metadata.ino()
}

#[cfg(not(unix))]
pub(super) fn identity(_: &Metadata) -> u64 {
    0
}

/// The kind of filesystem that holds `path`, such as `ext4` or `nfs`.
#[cfg(target_os = "linux")]
pub(super) fn filesystem(path: &Path) -> io::Result<String> {
    let path = path.canonicalize()?;
    let mounts = std::fs::read("/proc/self/mounts")?;
    let mounts = String::from_utf8_lossy(&mounts);
    let holding = mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ').skip(1);
        let (point, kind) = (fields.next()?.replace(r"\040", " "), fields.next()?);
        path.starts_with(&point).then_some((point.len(), kind))
    });
    let (_, kind) = holding.max_by_key(|(depth, _)| *depth).ok_or(io::ErrorKind::NotFound)?;
    Ok(kind.to_owned())
}

#[cfg(target_os = "macos")]
pub(super) fn filesystem(path: &Path) -> io::Result<String> {
    let name = rustix::fs::statfs(path)?.f_fstypename;
    Ok(name.iter().take_while(|&&c| c != 0).map(|&c| char::from(c as u8)).collect())
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub(super) fn filesystem(path: &Path) -> io::Result<String> {
    let is_share = path.canonicalize()?.to_string_lossy().starts_with(r"\\?\UNC\");
    if is_share { Ok("smb".to_owned()) } else { Err(io::ErrorKind::Unsupported.into()) }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_filesystem_that_cannot_lock_is_explained() {
        for (errno, why) in [(Errno::BADF, "may write to"), (Errno::NOLCK, "no file locks")] {
            let error = lock_error(errno.into(), Path::new(".stripe-00"));
            assert_eq!(error.kind(), io::ErrorKind::Unsupported);
            assert!(error.to_string().contains(why), "{error}");
        }
    }
}
