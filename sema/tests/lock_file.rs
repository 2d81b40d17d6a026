//! The lock file, through its public interface.

use std::fs::{self, File};
use std::sync::Barrier;
use std::thread;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use leasehold_sema::{Error, LockFile};
use tempfile::TempDir;

const STALE: &str = "pid=1\ntimestamp=1000000000\n";

fn scratch() -> (TempDir, LockFile) {
    let dir = tempfile::tempdir().unwrap();
    let lock = LockFile::new(dir.path().join("a.lock")).retry_every(Duration::from_millis(5));
    (dir, lock)
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

fn write_long_ago(lock: &LockFile, text: &str) {
    fs::write(lock.path(), text).unwrap();
    let file = File::options().write(true).open(lock.path()).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(7200)).unwrap();
}

fn is_refused(lock: &LockFile) -> bool {
    matches!(lock.try_acquire(), Err(Error::Held(_)))
}

#[test]
fn four_contenders_over_a_stale_file_have_one_winner_in_each_of_1000_rounds() {
    let (_dir, lock) = scratch();
    let start = Barrier::new(4);
    for round in 0..1000 {
        fs::write(lock.path(), STALE).unwrap();
        let contend = || {
            start.wait();
            lock.try_acquire()
        };
        let results = thread::scope(|scope| {
            [(); 4].map(|()| scope.spawn(contend)).map(|t| t.join().unwrap())
        });
        let won = results.iter().filter(|result| result.is_ok()).count();
        let refused = results.iter().filter(|result| matches!(result, Err(Error::Held(_)))).count();
        assert_eq!((won, refused), (1, 3), "round {round}: {results:?}");
    }
}

#[test]
fn a_stale_file_that_another_is_breaking_is_left_to_them() {
    let (_dir, lock) = scratch();
    fs::write(lock.path(), STALE).unwrap();
    let breaker = File::open(lock.path()).unwrap();
    breaker.lock().unwrap();
    assert!(is_refused(&lock));
    drop(breaker);
    assert!(lock.try_acquire().is_ok());
}

#[test]
fn writes_the_shared_format_and_removes_it_on_drop() {
    let (_dir, lock) = scratch();
    let lock = lock.tag("a\r\npid=7");
    let guard = lock.try_acquire().unwrap();
    let (pid, time) = (std::process::id(), lock.holder().unwrap().unwrap().timestamp.unwrap());
    let expected = format!("pid={pid}\ntimestamp={time}\ntag=a  pid=7\n");
    assert_eq!(fs::read_to_string(lock.path()).unwrap(), expected);
    drop(guard);
    assert_eq!(lock.holder().unwrap(), None);
}

#[test]
fn untidy_files_read_like_clean_ones() {
    let (_dir, lock) = scratch();
    for text in [
        "pid=7\ntimestamp=1000000000\ntag=a=b\n",
        "pid=7\r\ntimestamp=1000000000\r\ntag=a=b\r\n",
        "\u{feff}pid=7\ntimestamp=1000000000\ntag=a=b\n",
        "\n\n  pid=7  \n\ntimestamp=1000000000\n\ttag=a=b\n\n",
        "host=x\npid=7\nnonsense\ntag=a=b\ntimestamp=1000000000",
    ] {
        fs::write(lock.path(), text).unwrap();
        let holder = lock.holder().unwrap().unwrap();
        let fields = (holder.pid, holder.timestamp, holder.tag.as_deref());
        assert_eq!(fields, (Some(7), Some(1_000_000_000), Some("a=b")), "{text:?}");
        assert!(lock.try_acquire().is_ok(), "{text:?} is stale");
    }
}

#[test]
fn a_half_written_file_is_held_until_it_is_old() {
    let (_dir, lock) = scratch();
    let whole = format!("pid=4242\ntimestamp={}", now());
    for part in (0..whole.len()).map(|length| &whole[..length]) {
        fs::write(lock.path(), part).unwrap();
        assert!(is_refused(&lock), "{part:?} is fresh");
        write_long_ago(&lock, part);
        assert!(lock.try_acquire().is_ok(), "{part:?} is old");
    }
}

#[test]
fn some_other_file_is_never_broken() {
    let (_dir, lock) = scratch();
    write_long_ago(&lock, "my thesis\n");
    assert!(is_refused(&lock));
    assert_eq!(fs::read_to_string(lock.path()).unwrap(), "my thesis\n");
}

#[test]
fn staleness_is_the_contenders_to_judge() {
    let (_dir, lock) = scratch();
    fs::write(lock.path(), format!("pid=1\ntimestamp={}\n", now() - 1000)).unwrap();
    assert!(is_refused(&lock));
    assert!(is_refused(&lock.clone().stale_after(Duration::ZERO)));
    assert!(lock.stale_after(Duration::from_secs(999)).try_acquire().is_ok());
}

#[test]
fn the_timestamp_is_taken_at_the_grant() {
    let (_dir, lock) = scratch();
    let first = lock.acquire().unwrap();
    thread::scope(|scope| {
        let second = scope.spawn(|| lock.acquire().unwrap());
        thread::sleep(Duration::from_millis(1500));
        let released = now();
        first.release().unwrap();
        let _second = second.join().unwrap();
        assert!(lock.holder().unwrap().unwrap().timestamp >= Some(released));
    });
}

#[test]
fn a_guard_never_removes_a_successors_file() {
    let (_dir, lock) = scratch();
    let (first, _) = (lock.acquire().unwrap(), lock.force_release().unwrap());
    let (second, _) = (lock.acquire().unwrap(), lock.force_release().unwrap());
    let third = lock.acquire().unwrap();
    assert!(!first.is_held().unwrap());
    drop(first);
    assert!(matches!(second.release(), Err(Error::Lost)));
    assert!(third.is_held().unwrap());

    fs::write(lock.path(), STALE).unwrap();
    drop(third);
    assert!(lock.path().exists(), "overwritten in place");
}

#[test]
fn waiting_ends_with_the_timeout_or_the_file() {
    let (_dir, lock) = scratch();
    let lock = lock.timeout(Duration::from_millis(20));
    lock.acquire().unwrap().keep();
    assert!(matches!(lock.acquire(), Err(Error::TimedOut)));
    assert!(matches!(lock.wait(), Err(Error::TimedOut)));
    assert!(lock.force_release().unwrap());
    assert!(!lock.force_release().unwrap());
    lock.wait().unwrap();
}

#[test]
fn bad_input_names_its_cause() {
    let (dir, lock) = scratch();
    let missing = LockFile::new(dir.path().join("no/a.lock"));
    for (error, cause) in [
        (missing.acquire().unwrap_err(), "parent directory does not exist"),
        (missing.holder().unwrap_err(), "parent directory does not exist"),
        (LockFile::new(dir.path()).acquire().unwrap_err(), "not a regular file"),
        (LockFile::new("").acquire().unwrap_err(), "names no file"),
        (lock.tag("x".repeat(200_000)).acquire().unwrap_err(), "longer than 128 KiB"),
    ] {
        assert!(error.to_string().contains(cause), "{error}");
    }
}
