use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use leasehold::store::{Failure, Store, Written};
use leasehold::stores::FileStore;
use tempfile::tempdir;
use tokio::time::timeout;

use crate::common::{assert_conforms, assert_rejected, body, open, put};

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

#[cfg(unix)]
#[tokio::test]
async fn files_get_the_umasks_mode_and_others_files_need_not_be_writable() {
    use std::os::unix::fs::PermissionsExt;

    let dir = tempdir().unwrap();
    let store = FileStore::new(dir.path());
    put(&store, "a").await;
    let usual = File::create(dir.path().join("usual")).unwrap().metadata().unwrap().permissions();
    for path in [&dir.path().join("a"), &side_files(dir.path())[0]] {
        assert_eq!(fs::metadata(path).unwrap().permissions(), usual);
        // How another user's files look under a umask of 022.
        fs::set_permissions(path, fs::Permissions::from_mode(0o444)).unwrap();
    }
    put(&store, "a").await;
}
