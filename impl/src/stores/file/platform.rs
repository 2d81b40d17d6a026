//! Everything that differs between operating systems.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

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
    if cfg!(windows) { Ok(()) } else { fs::File::open(path)?.sync_all() }
}

/// Windows denies access to a file that another program has open, which retrying mends.
pub(super) fn replace_error(error: io::Error) -> io::Error {
    if cfg!(windows) { io::Error::other(error) } else { error }
}

/// The kind of filesystem that holds `path`, such as `ext4` or `nfs`.
#[cfg(target_os = "linux")]
pub(super) fn filesystem(path: &Path) -> io::Result<String> {
    let path = path.canonicalize()?;
    let mounts = fs::read("/proc/self/mounts")?;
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
