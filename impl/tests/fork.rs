//! What a forked child inherits: never its parent's identity, and never its locks.

#[cfg(unix)]
fn main() {
    unix::children_of_one_parent_are_different_holders();
    unix::a_guard_of_a_blocking_locker_stays_the_parents();
    unix::a_runtime_that_goes_on_in_the_child_leaves_the_parents_lock_alone();
    println!("3 tests of forking passed");
}

#[cfg(not(unix))]
fn main() {
    println!("Skipped: this system does not fork.");
}

#[cfg(unix)]
mod unix {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::time::Duration;

    use leasehold::{ErrorKind, Locker, LostReason, blocking};
    use tempfile::TempDir;
    use tokio::runtime::Runtime;

    const HOUR: Duration = Duration::from_secs(3600);

    /// Runs `child` in a fork, on that process's copy of `inherited`, and waits for it to pass.
    #[allow(unsafe_code)]
    fn in_fork<T>(inherited: T, child: impl FnOnce(T)) -> T {
        let mut status = 0;
        // SAFETY: the child leaves by `_exit`, and is killed if it hangs on a lock of a lost thread.
        unsafe {
            match libc::fork() {
                0 => {
                    libc::alarm(60);
                    libc::_exit(catch_unwind(AssertUnwindSafe(|| child(inherited))).is_err().into())
                }
                pid => assert_eq!(libc::waitpid(pid, &raw mut status, 0), pid),
            }
        }
        assert_eq!(status, 0, "the child failed");
        inherited
    }

    fn store() -> (TempDir, String) {
        let directory = TempDir::new().unwrap();
        let url = format!("file://{}", directory.path().display());
        (directory, url)
    }

    fn runtime() -> Runtime {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
    }

    pub(super) fn children_of_one_parent_are_different_holders() {
        let (_directory, url) = store();
        runtime().block_on(async {
            let locks = Locker::connect(&url).await.unwrap();
            locks.lock("job").await.unwrap().release().await.unwrap();
            locks.close().await;
        });
        // The first child exits with the lock held, so the second must find it taken.
        for expected in [None, Some(ErrorKind::TimedOut)] {
            in_fork((), |()| {
                runtime().block_on(async {
                    let call = Locker::connect(&url).await.unwrap().lock("job").lease(HOUR);
                    let result = call.timeout(Duration::from_secs(2)).await;
                    assert_eq!(result.as_ref().err().map(leasehold::Error::kind), expected);
                    std::mem::forget(result);
                });
            });
        }
    }

    pub(super) fn a_guard_of_a_blocking_locker_stays_the_parents() {
        let (_directory, url) = store();
        let locks = blocking::Locker::connect(&url).unwrap();
        let guards =
            ["dropped", "released"].map(|name| locks.lock(name).lease(HOUR).acquire().unwrap());
        let (locks, guards) = in_fork((locks, guards), |(locks, [dropped, released])| {
            assert_eq!(dropped.wait_lost().reason(), LostReason::Forked);
            assert!(!dropped.is_valid());
            assert_eq!(released.release().unwrap_err().kind(), ErrorKind::Lost);
            let refused = locks.lock("other").acquire().unwrap_err();
            assert!(refused.kind() == ErrorKind::Closed && refused.to_string().contains("forked"));
            drop((dropped, locks));
            let own = blocking::Locker::connect(&url).unwrap();
            assert!(own.lock("dropped").try_acquire().unwrap().is_none());
        });
        for guard in guards {
            assert!(locks.status(guard.name()).unwrap().is_held_by(guard.id()));
            guard.renew().unwrap();
        }
    }

    pub(super) fn a_runtime_that_goes_on_in_the_child_leaves_the_parents_lock_alone() {
        let (runtime, store) = (runtime(), leasehold::stores::MemoryStore::new());
        let connect =
            || Locker::builder().lease(HOUR).build(std::sync::Arc::new(store.clone())).unwrap();
        let guard = runtime.block_on(async { connect().lock("job").await.unwrap() });
        let guard = in_fork(guard, |guard| {
            runtime.block_on(async {
                drop(guard);
                tokio::task::yield_now().await;
                tokio::time::sleep(Duration::from_millis(100)).await;
                assert!(connect().is_locked("job").await.unwrap());
            });
        });
        runtime.block_on(guard.release()).unwrap();
    }
}
