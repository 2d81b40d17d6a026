//! Names that are used once, and the requests that a lock takes.

use leasehold::Locker;
use leasehold_sim::{Character, Fault, Sim};

use crate::support::*;

async fn cycle(locks: &Locker, name: &str) -> u64 {
    locks.lock(name).with(async |lease| lease.token().get()).await.unwrap()
}

async fn requests<T>(sim: &Sim, work: impl Future<Output = T>) -> u64 {
    let before = sim.requests().total();
    work.await;
    sim.requests().total() - before
}

async fn records(sim: &Sim) -> Vec<String> {
    let listing = locker(sim, "onlooker").list("").await.unwrap();
    listing.locks.into_iter().map(|lock| lock.name).collect()
}

fn ephemeral(sim: &Sim, client: &str) -> Locker {
    sim.client(client).build(Locker::builder().ephemeral()).unwrap()
}

#[test]
fn a_run_of_new_names_is_cheap_and_a_known_name_or_a_failed_try_is_no_dearer() {
    for (store, expected) in [(Character::REDIS, 2), (Character::S3, 4)] {
        on(store, async |sim| {
            let (a, b) = (locker(sim, "A"), locker(sim, "B"));
            cycle(&b, "known").await;
            let _held = b.lock("held").await.unwrap();
            sim.sleep(secs(1)).await;
            for name in ["one", "two"] {
                cycle(&a, name).await;
            }
            assert_eq!(requests(sim, cycle(&a, "three")).await, expected);
            assert_eq!(requests(sim, a.lock("held").try_acquire()).await, 1);
            assert_eq!(requests(sim, cycle(&a, "known")).await, 3);
        });
    }
}

#[test]
fn a_token_rises_although_the_floor_that_its_client_remembers_is_stale() {
    everywhere(async |sim| {
        let (a, b) = (locker(sim, "A"), locker(sim, "B"));
        sim.client("B").inject(Fault::ClockForward(HOUR));
        for name in ["one", "two"] {
            cycle(&a, name).await;
        }
        let first = cycle(&b, NAME).await;
        b.delete(NAME).run().await.unwrap();
        assert!(cycle(&a, NAME).await > first);
    });
}

#[test]
fn ephemeral_names_leave_no_records_and_need_no_listing() {
    for store in [Character::REDIS, Character::S3, Character::GCS] {
        on(store, async |sim| {
            let (locks, mut last) = (ephemeral(sim, "A"), 0);
            for order in 0..300 {
                last = cycle(&locks, &format!("order-{order}")).await;
            }
            sim.sleep(secs(10)).await;
            assert_eq!((sim.requests().lists, sim.tasks()), (0, 0));
            assert_eq!(records(sim).await, [""; 0]);
            sim.client("B").inject(Fault::ClockBack(HOUR));
            assert!(cycle(&locker(sim, "B"), "order-299").await > last);
        });
    }
}

#[test]
fn closing_deletes_the_records_that_are_still_waiting_for_it() {
    on_redis_and_s3(async |sim| {
        let locks = ephemeral(sim, "A");
        drop(locks.lock(NAME).await.unwrap());
        within(sim, millis(400), locks.close()).await;
        crash(sim, "A");
        assert_eq!(records(sim).await, [""; 0]);
    });
}

#[test]
fn an_ephemeral_record_stays_while_it_is_wanted_or_has_news() {
    on_redis_and_s3(async |sim| {
        let locks = ephemeral(sim, "A");
        cycle(&locks, NAME).await;
        let next = hold(sim, "B").await;
        locks.lock("failed").await.unwrap().abandon();
        sim.sleep(secs(5)).await;
        assert!(next.is_valid());
        assert_eq!(records(sim).await, ["failed", NAME]);
        assert!(locks.lock("failed").await.unwrap().after_unclean());
    });
}

#[test]
fn an_ephemeral_record_stays_where_deletes_are_unsafe_or_the_store_is_gone() {
    on(Character::MINIO, async |sim| {
        let locks = ephemeral(sim, "A");
        cycle(&locks, NAME).await;
        within(sim, secs(1), locks.close()).await;
        assert_eq!(records(sim).await, [NAME]);
    });
    on_redis(async |sim| {
        let locks = ephemeral(sim, "A");
        cycle(&locks, NAME).await;
        sim.client("A").inject(Fault::Partition(HOUR));
        within(sim, secs(11), locks.close()).await;
        assert_eq!(records(sim).await, [NAME]);
    });
}

#[test]
fn a_handover_between_tasks_of_one_locker_is_one_request() {
    on_redis_and_s3(async |sim| {
        let (client, locks) = (sim.client("A"), locker(sim, "A"));
        cycle(&locks, NAME).await;
        for (tasks, turns) in [(2, 200), (16, 25), (400, 1)] {
            let work = |_| {
                let (client, locks) = (client.clone(), locks.clone());
                client.clone().spawn(async move {
                    for _ in 0..turns {
                        locks.lock(NAME).with(|_| client.sleep(millis(1))).await.unwrap();
                    }
                })
            };
            let made = requests(sim, futures_util::future::join_all((0..tasks).map(work))).await;
            // The rest listen for knocks, up to four times a second.
            assert!((400..=440).contains(&made), "{tasks} tasks: {made}");
        }
    });
}

#[test]
fn a_reservation_that_an_older_client_carries_along_is_waited_for_once() {
    on_redis_and_s3(async |sim| {
        cycle(&locker(sim, "A"), NAME).await;
        let rewrite = |write: u32| {
            let mut record: serde_json::Value =
                serde_json::from_slice(&sim.peek(&key(sim)).unwrap()).unwrap();
            record["reserved"] = serde_json::json!({"writer": 7, "ms": 2000});
            record["write"] = format!("{write:016x}").into();
            sim.overwrite(&key(sim), record.to_string());
        };
        rewrite(0);
        let waiter = start(sim, lock(sim, "B"));
        for write in 1..=3 {
            sim.sleep(millis(600)).await;
            rewrite(write);
        }
        drop(between(sim, millis(100), millis(600), granted(waiter)).await);
    });
}
