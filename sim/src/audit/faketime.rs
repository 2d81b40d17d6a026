//! Gives a worker a wrong wall clock, through libfaketime.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::process::Command;

/// Where the library is, as its own wrapper knows.
pub(super) async fn library() -> Option<OsString> {
    let mut wrapper = tokio::process::Command::new("faketime");
    wrapper.args(["-m", "-f", "+0", "sh", "-c", r#"printf %s "$LD_PRELOAD""#]);
    let output = wrapper.output().await.ok()?.stdout;
    (!output.is_empty()).then(|| OsString::from_vec(output))
}

pub(super) fn skew(command: &mut Command, library: &OsStr, offset: &str) {
    command.env("LD_PRELOAD", library).env("FAKETIME", offset);
    command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1").env("FAKETIME_DISABLE_SHM", "1");
}

/// A program that is linked statically ignores the library.
pub(super) fn is_loaded(process: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{process}/maps"))
        .is_ok_and(|maps| maps.contains("libfaketime"))
}
