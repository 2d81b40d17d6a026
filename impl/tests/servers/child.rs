//! Stores that take their settings from the environment, which only a process of its own can vary.
#![allow(dead_code, reason = "which parts are used depends on the stores that are built")]

use std::ffi::OsStr;
use std::process::Command;

use crate::common::{body, open};

/// What a process with only `env` for its environment prints when it creates a record at `url`.
///
/// If `env` has `CHILD_ROTATES`, the process then replaces that file with its `.new`, and tries again.
pub(crate) fn create_in_child<'a>(
    url: &str,
    env: impl IntoIterator<Item = (&'a str, impl AsRef<OsStr>)>,
) -> String {
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--ignored", "--exact", "--nocapture", "child::child"]);
    child.env_clear().env("AWS_EC2_METADATA_DISABLED", "true").envs(env).env("CHILD_STORE", url);
    let output = child.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
#[ignore = "not a test: the process that `create_in_child` starts"]
async fn child() {
    let store = open(&std::env::var("CHILD_STORE").expect("CHILD_STORE is set")).await;
    println!("{:?}", store.write(&format!("child-{}", std::process::id()), body(), None).await);
    if let Ok(path) = std::env::var("CHILD_ROTATES") {
        std::fs::rename(format!("{path}.new"), path).unwrap();
        let key = format!("rotated-{}", std::process::id());
        println!("then {:?}", store.write(&key, body(), None).await);
    }
}
