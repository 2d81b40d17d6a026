//! Stated limits, and settings that cannot work together.

use std::time::Duration;

use futures_util::future::try_join_all;
use leasehold::{ErrorKind, Locker};
use leasehold_sim::{Character, Sim};
use serde_json::Value;

use crate::support::*;

#[test]
fn what_cannot_work_is_refused_with_the_reason_before_any_request() {
    on_redis(async |sim| {
        let (locks, call) = (locker(sim, "A"), || lock(sim, "A"));
        let refused = [
            (locks.lock(""), "1 to 512 bytes"),
            (locks.lock("n".repeat(513)), "has 513"),
            (locks.lock_all([""; 0]), "no lock"),
            (locks.lock_all((0..).map(|n: u32| n.to_string())), "at most 64"),
            (call().tag("t".repeat(4097)), "at most 4096"),
            (call().owner("o".repeat(257)), "at most 256"),
            (call().password(""), "1 to 1024"),
            (call().password("p".repeat(1025)), "1 to 1024"),
            (call().lease(millis(99)), "from 100ms"),
            (call().lease(Duration::MAX), "365 days"),
            (call().renew_every(secs(29)), "cannot keep a lease"),
            (call().renew_every(Duration::ZERO), "at least 1ms"),
            (call().margin(secs(15)), "margin"),
            (call().max_drift(0.51), "max_drift"),
            (call().max_drift(f64::NAN), "max_drift"),
            (call().max_skew(Duration::MAX), "max_skew"),
            (call().jitter(f64::NAN), "jitter"),
            (call().attempts(0), "attempts"),
            (call().backoff(secs(2), secs(1)), "above its maximum"),
            (call().poll(Duration::ZERO), "at least 1ms"),
            (call().permits(0, 3), "0 of 3"),
            (call().permits(4, 3), "4 of 3"),
            (call().hold_at_most(Duration::ZERO), "more than zero"),
            (call().preempt().timeout(Duration::ZERO), "preempting"),
            (call().id("mine"), "only a detached lease"),
        ];
        for (call, reason) in refused {
            fails(call.acquire().await, ErrorKind::InvalidInput, reason);
        }
        let refused_detached = [
            (call().id("i".repeat(129)), "1 to 128"),
            (call().hold_at_most(HOUR), "no process"),
            (locks.lock_all(["x", "y"]), "single lock"),
            (locks.handle().lock(NAME), "without a handle"),
        ];
        for (call, reason) in refused_detached {
            fails(call.acquire_detached(HOUR).await, ErrorKind::InvalidInput, reason);
        }
        assert_eq!((sim.requests().total(), sim.now()), (0, Duration::ZERO));
    });
}

#[test]
fn a_locker_with_settings_that_cannot_work_is_not_made() {
    on(Character::GCS, async |sim| {
        let refused = [
            (Locker::builder().lease(secs(3)), "use a lease of at least 6s"),
            (Locker::builder().connect_timeout(Duration::ZERO), "connect timeout"),
            (Locker::builder().request_timeout(Duration::MAX), "request timeout"),
            (Locker::builder().cleanup_every(Duration::ZERO, HOUR), "between cleanups"),
        ];
        for (builder, reason) in refused {
            fails(sim.client("A").build(builder), ErrorKind::InvalidInput, reason);
        }
    });
}

#[test]
fn everything_at_its_limit_works_and_text_stays_text() {
    on_redis(async |sim| {
        let (name, tag, year) = ("../\"\0é*".repeat(64), "\n\\".repeat(2048), HOUR * 24 * 365);
        let locks = locker(sim, "A");
        let call = locks.lock(&name).tag(&tag).owner("o".repeat(256)).lease(year).max_skew(year);
        let call = call.timeout(Duration::MAX).attempts(u32::MAX).poll(year).max_drift(0.5);
        let guard = call.hold_at_least(year).hold_at_most(Duration::MAX).acquire().await.unwrap();
        let status = locks.list("").await.unwrap().locks.remove(0);
        assert_eq!((name.len(), status.name, &status.holders[0].tag), (512, name, &Some(tag)));
        guard.release().await.unwrap();
    });
}

/// Fills the record with copies of a dead claim with this tag.
async fn fill(sim: &Sim, claims: usize, tag: &str) {
    die_holding(sim, |call| call.shared().tag(tag)).await;
    let mut record: Value = serde_json::from_slice(&sim.peek(&key(sim)).unwrap()).unwrap();
    let copies = (0..claims).map(|number| {
        let mut claim = record["claims"][0].clone();
        claim["id"] = number.to_string().into();
        claim
    });
    record["claims"] = copies.collect();
    sim.overwrite(&key(sim), record.to_string());
}

#[test]
fn a_full_queue_is_refused_at_once() {
    on_redis(async |sim| {
        fill(sim, 999, "").await;
        let _last = lock(sim, "A").shared().acquire().await.unwrap();
        fails(
            within(sim, secs(1), lock(sim, "B").acquire()).await,
            ErrorKind::QueueFull,
            "1000 claims",
        );
        assert_eq!(sim.client("B").requests().writes, 0);
    });
}

#[test]
fn a_queue_full_of_dead_claims_does_not_stay_full() {
    on_redis(async |sim| {
        fill(sim, 1000, "").await;
        sim.sleep(HOUR).await;
        drop(within(sim, LEASE + secs(2), hold(sim, "A")).await);
    });
}

#[test]
fn a_record_takes_long_tags_up_to_its_size_and_refuses_more_at_once() {
    let tag = "t".repeat(4096);
    for (claims, fits) in [(800, true), (930, false)] {
        on_redis(async |sim| {
            fill(sim, claims, &tag).await;
            match within(sim, secs(1), lock(sim, "A").shared().tag(&tag).acquire()).await {
                result if fits => drop(result.unwrap()),
                result => fails(result, ErrorKind::QueueFull, "4 MiB"),
            }
        });
    }
}

#[test]
fn a_store_with_small_records_refuses_a_claim_and_never_a_renewal_or_a_release() {
    let mut store = Character::S3;
    store.max_body = 64 << 10;
    on(store, async |sim| {
        let (long_tag, mut guards) = ("\u{1}".repeat(1000), Vec::new());
        let lease = lock(sim, "A").shared().acquire_detached(HOUR).await.unwrap();
        let refusal = loop {
            match lock(sim, "B").shared().tag(&long_tag).acquire().await {
                Ok(guard) => guards.push(guard),
                refusal => break refusal,
            }
        };
        fails(refusal, ErrorKind::QueueFull, "64 KiB");
        let grown = lock(sim, "C").tag("\u{1}".repeat(2000)).resume(&lease.id).await;
        fails(grown, ErrorKind::QueueFull, "64 KiB");

        let writer = enqueue(sim, lock(sim, "D")).await;
        sim.sleep(LEASE * 2).await;
        assert!(guards.len() > 4 && guards.iter().all(|guard| guard.is_valid()));
        locker(sim, "A").release(NAME, &lease.id).await.unwrap();
        drop(guards);
        assert!(!within(sim, secs(5), writer).await.unwrap().unwrap().after_unclean());
    });
}

#[test]
fn a_handle_holds_at_most_256_locks() {
    on_redis(async |sim| {
        let handle = locker(sim, "A").handle();
        let batch =
            |first: u32| handle.lock_all((first..first + 64).map(|n| n.to_string())).acquire();
        let _guards = try_join_all([0, 64, 128, 192].map(batch)).await.unwrap();
        fails(handle.lock(NAME).acquire().await, ErrorKind::InvalidInput, "at most 256");
    });
}
