//! A lock's fenced value (rule 13).

use leasehold::{ErrorKind, Value};
use leasehold_sim::{Fault, Mishap};

use crate::support::*;

#[test]
fn a_value_outlives_its_holder_and_a_cleanup_until_it_is_purged() {
    everywhere(async |sim| {
        let (guard, locks) = (hold(sim, "A").await, locker(sim, "B"));
        let largest: Vec<u8> = (0..Value::MAX_BYTES).map(|at| at as u8).collect();
        assert_eq!(guard.value().get().await.unwrap(), None);
        fails(
            guard.value().put([&largest[..], b"!"].concat()).await,
            ErrorKind::InvalidInput,
            "32768",
        );
        guard.value().put(&largest).await.unwrap();
        guard.release().await.unwrap();
        locks.cleanup("").run().await.unwrap();
        assert_eq!(hold(sim, "B").await.value().get().await.unwrap(), Some(largest));
        locks.purge(NAME).await.unwrap();
        assert_eq!(locks.peek(NAME).await.unwrap(), None);
    });
}

#[test]
fn a_write_that_is_delayed_past_a_successors_read_is_refused() {
    on_redis_and_s3(async |sim| {
        let stale = hold(sim, "A").await;
        stale.value().put("first").await.unwrap();
        locker(sim, "B").break_lock(NAME, None).await.unwrap();
        sim.client("A").inject(Fault::NextWrite(Mishap::Delayed(secs(3))));
        let value = locker(sim, "A").value_as(NAME, stale.id()).await;
        fails(value, ErrorKind::Lost, "any more");

        let successor = lock(sim, "B").acquire_detached(LEASE).await.unwrap();
        let value = locker(sim, "B").value_as(NAME, &successor.id).await.unwrap();
        locker(sim, "B").release(NAME, &successor.id).await.unwrap();
        let third = hold(sim, "C").await;
        sim.client("B").inject(Fault::NextWrite(Mishap::Delayed(secs(3))));
        let late = sim.client("B").spawn(async move { value.put("late").await });
        sim.sleep(secs(1)).await;
        assert_eq!(third.value().get().await.unwrap().unwrap(), b"first");
        fails(late.await.unwrap(), ErrorKind::Lost, "later holder");
        assert_eq!(third.value().get().await.unwrap().unwrap(), b"first");
    });
}

#[test]
fn readers_neither_write_nor_shut_each_other_out() {
    on_redis(async |sim| {
        hold(sim, "A").await.value().put("").await.unwrap();
        let (first, second) =
            (lock(sim, "A").shared().await.unwrap(), lock(sim, "B").shared().await.unwrap());
        let writes = sim.requests().writes;
        for reader in [&second, &first] {
            assert_eq!(reader.value().get().await.unwrap(), Some(Vec::new()));
            fails(reader.value().put("no").await, ErrorKind::InvalidInput, "exclusive");
        }
        assert_eq!(sim.requests().writes, writes);
    });
}

#[test]
fn a_wrong_id_a_damaged_value_and_a_silent_store_each_have_their_error() {
    on_redis(async |sim| {
        let guard = hold(sim, "A").await;
        fails(locker(sim, "B").value_as(NAME, "nobody").await, ErrorKind::NotHeld, "nobody");
        sim.overwrite(&key(sim).replace("lock-", "value-"), "{");
        fails(guard.value().put("x").await, ErrorKind::Damaged, "delete --purge");
        sim.inject(Fault::Partition(HOUR));
        fails(
            within(sim, secs(11), guard.value().get()).await,
            ErrorKind::Unavailable,
            "not answering",
        );
    });
}
