//! Who enters when, on a real Redis.

use std::cell::Cell;
use std::process::{Command, Stdio};
use std::time::Duration;

use futures_util::future::join_all;
use leasehold::{ErrorKind, LostReason};
use leasehold_testkit::Redis;
use tokio::time::sleep;

use super::site::{Site, patient, take};
use crate::common::eventually;

async fn redis() -> (Redis, Site) {
    let redis = Redis::start();
    let site = Site::open(&redis.url()).await;
    (redis, site)
}

#[tokio::test]
async fn waiters_enter_by_priority_and_then_by_arrival() {
    let (_redis, site) = redis().await;
    let mut holder = take(site.locker().lock("a")).await;
    let mut waiters = Vec::new();
    for priority in [0, 5, 0, 9, 5, -1, 9] {
        waiters.push(site.enqueue("a", site.locker().lock("a").priority(priority)).await);
    }
    for next in [3, 6, 1, 4, 0, 2, 5] {
        holder.release().await.unwrap();
        holder = (&mut waiters[next]).await.unwrap();
    }
}

#[tokio::test]
async fn a_writer_is_not_starved_by_readers() {
    let (_redis, site) = redis().await;
    let ([writer, reader], written, reads) = (site.lockers(), Cell::new(false), Cell::new(0));
    // Each reader stays until the next is in or queued, so the lock is never without one.
    let relay = async {
        let mut reading = take(reader.lock("a").shared()).await;
        while !written.get() {
            let next = tokio::spawn(take(site.locker().lock("a").shared()));
            eventually("the next reader has come", async || {
                let status = reader.status("a").await.unwrap();
                (next.is_finished() || status.waiters.len() == 2).then_some(())
            })
            .await;
            reading.release().await.unwrap();
            reading = next.await.unwrap();
            reads.set(reads.get() + 1);
        }
    };
    let write = async {
        eventually("readers overlap", async || (reads.get() >= 3).then_some(())).await;
        let _guard = take(writer.lock("a")).await;
        assert_eq!(writer.status("a").await.unwrap().holders.len(), 1);
        written.set(true);
    };
    tokio::join!(relay, write);
}

#[tokio::test]
async fn a_preempted_holder_that_stays_is_lost_before_its_successor_enters() {
    let (_redis, site) = redis().await;
    let stubborn = take(site.locker().lock("a").lease(Duration::from_secs(6))).await;
    let successor = take(site.locker().lock("a").priority(1).preempt()).await;
    assert_eq!(stubborn.check().unwrap_err().reason(), LostReason::Revoked);
    assert!(successor.token() > stubborn.token());
}

const RING: [&str; 3] = ["ring/a", "ring/b", "ring/c"];

/// What each of three processes prints that holds one lock of the ring and wants the next.
fn deadlock(priorities: [i32; 3]) -> Vec<String> {
    let redis = Redis::start();
    let start = |(place, priority): (usize, i32)| {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args(["--ignored", "--exact", "--nocapture", "locks::order::child"]);
        child.env("CHILD_PART", format!("{} {place} {priority}", redis.url()));
        child.stdout(Stdio::piped()).spawn().unwrap()
    };
    let children: Vec<_> = priorities.into_iter().enumerate().map(start).collect();
    let outputs: Vec<_> = children.into_iter().map(|it| it.wait_with_output().unwrap()).collect();
    assert!(outputs.iter().all(|output| output.status.success()), "{outputs:?}");
    outputs.into_iter().map(|output| String::from_utf8(output.stdout).unwrap()).collect()
}

#[tokio::test]
#[ignore = "not a test: a process that `deadlock` starts"]
async fn child() {
    let part = std::env::var("CHILD_PART").expect("CHILD_PART is set");
    let [url, place, priority] = part.split(' ').collect::<Vec<_>>()[..] else { panic!("{part}") };
    let place: usize = place.parse().unwrap();
    let locker = patient().priority(priority.parse().unwrap()).connect(url).await.unwrap();
    let (handle, next) = (locker.handle(), RING[(place + 1) % 3]);
    let own = take(handle.lock(RING[place])).await;
    eventually("the next is held", async || locker.is_locked(next).await.unwrap().then_some(()))
        .await;
    match handle.lock(next).acquire().await {
        Ok(guard) => guard.release().await.unwrap(),
        Err(error) if error.kind() == ErrorKind::Deadlock => println!("{error}"),
        Err(error) => panic!("{error}"),
    }
    own.release().await.unwrap();
}

/// The place of the one process that gave way, whose error names the whole cycle.
fn only_victim(printed: &[String]) -> usize {
    let victims: Vec<_> = (0..3).filter(|&place| printed[place].contains("deadlock")).collect();
    let [victim] = victims[..] else { panic!("{printed:#?}") };
    assert!(RING.iter().all(|name| printed[victim].contains(name)), "{printed:#?}");
    victim
}

#[test]
fn the_lowest_priority_of_three_deadlocked_processes_gives_way() {
    assert_eq!(only_victim(&deadlock([2, 1, 3])), 1);
}

#[test]
fn one_of_three_deadlocked_processes_gives_way_at_equal_priorities() {
    only_victim(&deadlock([0; 3]));
}

#[tokio::test]
async fn unrelated_tasks_of_one_locker_are_no_deadlock() {
    let (_redis, site) = redis().await;
    let [ours, theirs] = site.lockers();
    // Taken as one holder, `ours` would hold x and wait for y, and `theirs` hold y and wait for x.
    let (idle, busy, other) = (ours.handle(), ours.handle(), theirs.handle());
    let held = [idle.lock("x"), other.lock("y"), busy.lock("z")].map(take);
    let [x, y, _z] = join_all(held).await.try_into().unwrap();
    let wants_y = site.enqueue("y", busy.lock("y")).await;
    let wants_x = site.enqueue("x", other.lock("x")).await;
    // Long enough for each waiter to search several times.
    sleep(Duration::from_secs(3)).await;
    x.release().await.unwrap();
    wants_x.await.unwrap().release().await.unwrap();
    y.release().await.unwrap();
    wants_y.await.unwrap().release().await.unwrap();
}
