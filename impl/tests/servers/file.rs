use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use leasehold::store::{Failure, Store, Written};
use leasehold::stores::FileStore;
use tempfile::tempdir;
use tokio::time::timeout;

use crate::common::{assert_conforms, assert_rejected, body, open, put};
use crate::faults;

fn side_files(dir: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.file_name().unwrap().to_string_lossy().starts_with('.')).collect()
}

#[tokio::test]
async fn conforms_and_leaves_only_the_stripes() {
    let dir = tempdir().unwrap();
    assert_conforms(&format!("file://{}/new%20dir/locks/", dir.path().display())).await;
    assert!(fs::read_dir(dir.path().join("new dir/locks")).unwrap().count() <= 64);
}

#[tokio::test]
async fn reading_creates_nothing() {
    let dir = tempdir().unwrap();
    let store = FileStore::new(dir.path().join("locks"));
    assert_eq!(store.read("a").await.unwrap(), None);
    assert!(store.list("", None).await.unwrap().keys.is_empty());
    assert_eq!(store.diagnose().await[0].topic, "filesystem");
    assert!(!dir.path().join("locks").exists());
}

#[tokio::test]
async fn a_frozen_writer_costs_a_deadline_and_a_dropped_write_never_lands() {
    let dir = tempdir().unwrap();
    let store = FileStore::new(dir.path());
    let version = put(&store, "a").await;
    let frozen = File::open(&side_files(dir.path())[0]).unwrap();
    frozen.lock().unwrap();

    let dropped = timeout(Duration::from_millis(50), store.write("a", body(), Some(&version)));
    assert!(dropped.await.is_err());
    let error = store.write("a", body(), Some(&version)).await.unwrap_err();
    assert_eq!(error.failure(), Failure::NotApplied, "{error}");
    assert_eq!(store.read("a").await.unwrap().unwrap().version, version);

    frozen.unlock().unwrap();
    assert!(matches!(store.write("a", body(), Some(&version)).await, Ok(Written::Applied(_))));
}

#[tokio::test]
async fn a_crashed_writers_draft_is_replaced() {
    let dir = tempdir().unwrap();
    let store = FileStore::new(dir.path());
    put(&store, "a").await;
    fs::write(side_files(dir.path())[0].with_extension("new"), "half a rec").unwrap();
    put(&store, "a").await;
    assert_eq!(side_files(dir.path()).len(), 1);
}

#[tokio::test]
async fn an_edit_by_hand_is_a_new_version() {
    let dir = tempdir().unwrap();
    let store = FileStore::new(dir.path());
    let version = put(&store, "a").await;
    fs::write(store.locate("a"), b"\xff").unwrap();
    let written = store.write("a", body(), Some(&version)).await.unwrap();
    assert!(matches!(written, Written::RefusedWith(Some(object)) if object.body == b"\xff"[..]));
}

#[tokio::test]
async fn bad_paths_and_keys_are_rejected() {
    let dir = tempdir().unwrap();
    fs::write(dir.path().join("plain"), "").unwrap();
    let store = open(&format!("file://{}/plain", dir.path().display())).await;
    assert_rejected(store.write("a", body(), None).await, "plain");
    let store = FileStore::new(dir.path().join("locks"));
    assert_rejected(store.write("../a", body(), None).await, "not a key");
}

#[tokio::test]
async fn what_is_not_a_record_can_be_repaired() {
    let spoilers: &[fn(&Path)] = &[
        |path| File::create(path).unwrap().set_len(1 << 30).unwrap(),
        |path| fs::create_dir(path).unwrap(),
        #[cfg(unix)]
        |path| std::os::unix::fs::symlink(path, path).unwrap(),
        #[cfg(unix)]
        |path| assert!(std::process::Command::new("mkfifo").arg(path).status().unwrap().success()),
    ];
    for spoil in spoilers {
        let dir = tempdir().unwrap();
        faults::assert_repairs(Arc::new(FileStore::new(dir.path())), async |key| {
            fs::remove_file(dir.path().join(key)).unwrap();
            spoil(&dir.path().join(key));
        })
        .await;
    }
}

#[cfg(unix)]
mod permissions {
    use std::os::unix::fs::{MetadataExt, PermissionsExt};
    use std::os::unix::process::CommandExt;
    use std::process::Command;
    use std::time::SystemTime;

    use leasehold::store::Severity;

    use super::*;
    use crate::common::severity;

    const NOBODY: u32 = 65_534;

    fn chmod(path: &Path, mode: u32) {
        fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    }

    /// Modes mean nothing to root, and the umask is the whole process's. So the test `name` runs again
    /// in a process of an ordinary user with a umask of 077, and this returns whether it is that one.
    fn is_private_process(name: &str) -> bool {
        if std::env::var_os("PRIVATE_PROCESS").is_some() {
            return true;
        }
        // That user may not be able to reach the build directory.
        let dir = tempdir().unwrap();
        chmod(dir.path(), 0o755);
        let (exe, copy) = (std::env::current_exe().unwrap(), dir.path().join("tests"));
        assert!(Command::new("cp").args([&exe, &copy]).status().unwrap().success());
        chmod(&copy, 0o755);
        let mut child = Command::new("sh");
        child.args(["-c", r#"umask 077; exec "$0" --exact "file::permissions::$1""#]);
        child.arg(copy).arg(name).env("PRIVATE_PROCESS", "1").current_dir(&dir);
        if dir.path().metadata().unwrap().uid() == 0 {
            child.uid(NOBODY).gid(NOBODY).env("TMPDIR", "/tmp");
        }
        let output = child.output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains(" 1 passed"), "{output:?}");
        false
    }

    #[tokio::test]
    async fn new_files_are_as_open_as_their_directory() {
        if !is_private_process("new_files_are_as_open_as_their_directory") {
            return;
        }
        for (directory, file) in [(0o2770, 0o660), (0o755, 0o644), (0o700, 0o600), (0o1777, 0o644)]
        {
            let dir = tempdir().unwrap();
            chmod(dir.path(), directory);
            put(&FileStore::new(dir.path()), "a").await;
            for path in [&dir.path().join("a"), &side_files(dir.path())[0]] {
                assert_eq!(fs::metadata(path).unwrap().mode() & 0o777, file, "in {directory:o}");
            }
        }
    }

    #[tokio::test]
    async fn other_users_files_serve_or_are_named() {
        if !is_private_process("other_users_files_serve_or_are_named") {
            return;
        }
        let dir = tempdir().unwrap();
        let store = FileStore::new(dir.path());
        put(&store, "a").await;
        let stripe = &side_files(dir.path())[0];
        File::open(stripe).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        // How another user's files look under a umask of 022, and then of 077.
        [&dir.path().join("a"), stripe].iter().for_each(|path| chmod(path, 0o444));
        let version = put(&store, "a").await;
        chmod(stripe, 0);
        assert_rejected(store.write("a", body(), Some(&version)).await, ".stripe-");
        assert_eq!(severity(&store, "sharing").await, Severity::Risk);
        chmod(stripe, 0o444);

        faults::assert_repairs(Arc::new(store.clone()), async |key| {
            chmod(&dir.path().join(key), 0);
            let error =
                leasehold::Locker::new(store.clone()).unwrap().status("spoilt").await.unwrap_err();
            assert!(error.to_string().contains("Permission denied"), "{error}");
        })
        .await;

        chmod(dir.path(), 0);
        assert_rejected(store.read("a").await, "Permission denied");
        chmod(dir.path(), 0o700);
    }

    #[tokio::test]
    async fn a_sticky_directory_is_a_risk() {
        let dir = tempdir().unwrap();
        for (mode, expected) in [(0o1777, Severity::Risk), (0o2775, Severity::Ok)] {
            chmod(dir.path(), mode);
            assert_eq!(severity(&FileStore::new(dir.path()), "sharing").await, expected);
        }
    }
}
