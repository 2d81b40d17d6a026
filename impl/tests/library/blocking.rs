use std::sync::Arc;
use std::time::Duration;

use leasehold::blocking::Locker;
use leasehold::stores::MemoryStore;
use leasehold::{ErrorKind, LostReason};

use crate::support::{Broken, Defect, LEASE, NAME, builder};

fn locker(store: &MemoryStore) -> Locker {
    Locker::with_store(builder(), Arc::new(store.clone())).unwrap()
}

#[test]
fn a_guard_keeps_its_locker_alive_and_the_last_drop_finishes_the_release() {
    let store = MemoryStore::new();
    let guard = locker(&store).lock(NAME).acquire().unwrap();
    guard.renew().unwrap();
    assert!(locker(&store).lock(NAME).try_acquire().unwrap().is_none());
    drop(guard);
    assert!(!locker(&store).status(NAME).unwrap().locked);
}

/// A caller's thread may belong to another runtime, on which the store's futures would be stranded.
#[test]
fn a_locks_requests_run_on_the_lockers_own_thread() {
    let store = Broken(MemoryStore::new(), Defect::BoundToItsThread);
    let locks = Locker::with_store(builder(), Arc::new(store)).unwrap();
    for _ in 0..20 {
        let guard = locks.lock(NAME).acquire().unwrap();
        std::thread::sleep(Duration::from_millis(1));
        guard.release().unwrap();
    }
}

#[test]
fn the_next_holder_learns_of_an_abandoned_guard() {
    let store = MemoryStore::new();
    locker(&store).lock(NAME).acquire().unwrap().abandon();
    assert!(locker(&store).lock(NAME).try_acquire().unwrap().unwrap().after_unclean());
}

#[test]
fn a_lease_is_renewed_while_its_work_blocks() {
    let locks = locker(&MemoryStore::new());
    let renewed_at = || locks.status(NAME).unwrap().holders[0].renewed_at;
    let work = |_: &leasehold::Lease| {
        let first = renewed_at();
        (0..6000).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            renewed_at() != first
        })
    };
    assert!(locks.lock(NAME).renew_every(Duration::from_millis(20)).with(work).unwrap());
}

#[test]
fn work_that_outlives_its_lease_fails() {
    let locks = locker(&MemoryStore::new());
    let result = locks.lock(NAME).hold_at_most(Duration::from_millis(50)).with(|lease| {
        while lease.is_valid() {
            std::thread::sleep(Duration::from_millis(5));
        }
    });
    assert_eq!(result.unwrap_err().kind(), ErrorKind::Lost);
}

#[test]
fn another_thread_takes_over_by_password() {
    let locks = locker(&MemoryStore::new());
    let call = locks.lock(NAME).password("open sesame");
    let guard = call.clone().acquire().unwrap();
    let (lease, successor) = (guard.lease(), std::thread::spawn(|| call.acquire().unwrap()));
    guard.wait_revoked();
    guard.release().unwrap();
    assert!(successor.join().unwrap().token() > lease.token());
    assert_eq!(lease.check().unwrap_err().reason(), LostReason::Released);
    locks.wait(NAME, None).unwrap();
}

#[test]
fn a_detached_lease_outlives_its_locker() {
    let store = MemoryStore::new();
    let lease = locker(&store).lock(NAME).acquire_detached(LEASE).unwrap();
    assert_eq!(locker(&store).lock(NAME).resume(&lease.id).unwrap().token(), lease.token);
}

#[tokio::test]
async fn it_works_inside_a_runtime_too() {
    let locks = Locker::connect("memory://").unwrap();
    assert_eq!(locks.lock(NAME).with(|lease| lease.name().to_owned()).unwrap(), NAME);
}
