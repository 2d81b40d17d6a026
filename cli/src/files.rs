//! Reading and writing the files that options name.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use crate::exit::{Failure, Outcome};

/// Far more than any password, price list or scenario. A path can name an endless device.
const READ_LIMIT_MIB: u64 = 16;

/// A file's text, without its byte-order mark.
pub(crate) fn read(path: &Path) -> Outcome<String> {
    let read = || {
        let limit = READ_LIMIT_MIB << 20;
        let mut file = File::open(path)?.take(limit + 1);
        match io::read_to_string(&mut file) {
            _ if file.limit() == 0 => {
                Err(io::Error::other(format!("it is larger than {READ_LIMIT_MIB} MiB")))
            }
            text => Ok(text?.trim_start_matches('\u{feff}').to_owned()),
        }
    };
    read().map_err(|error| Failure::usage(format_args!("cannot read {}: {error}", path.display())))
}

/// Writes a file, if an option has named one.
pub(crate) fn save(path: Option<&Path>, contents: impl FnOnce() -> String) -> Outcome<()> {
    let Some(path) = path else { return Ok(()) };
    fs::write(path, contents()).map_err(|error| cannot_write(path, &error))
}

/// Fails before a long run if its results could not be saved. It leaves every path as it was.
pub(crate) fn check_writable<const N: usize>(paths: [&Option<PathBuf>; N]) -> Outcome<()> {
    paths.into_iter().flatten().try_for_each(|path| {
        let tried = match File::create_new(path) {
            Ok(_) => fs::remove_file(path),
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            Err(_) if path.is_file() || path.is_dir() => {
                File::options().append(true).open(path).map(drop)
            }
            // Opening a pipe and closing it again would end its reader.
            Err(_) => Ok(()),
        };
        tried.map_err(|error| cannot_write(path, &error))
    })
}

fn cannot_write(path: &Path, error: &io::Error) -> Failure {
    Failure::system(format_args!("cannot write {}: {error}", path.display()))
}
