//! What cannot be understood is never free (rule 10).

use leasehold::{ErrorKind, KeptBecause};
use leasehold_sim::{Fault, Sim};
use serde_json::Value;

use crate::support::*;

fn stored(sim: &Sim) -> Value {
    serde_json::from_slice(&sim.peek(&key(sim)).unwrap()).unwrap()
}

#[test]
fn every_call_names_the_key_and_leaves_the_record_as_it_is() {
    on_redis_and_s3(async |sim| {
        let (locks, key) = (locker(sim, "A"), key(sim));
        hold(sim, "A").await.release().await.unwrap();
        let another_locks = stored(sim).to_string().replace(NAME, "other");
        let bodies = [
            ("", "repair"),
            ("{\"form", "repair"),
            (r#"{"format":3}"#, "upgrade"),
            (&another_locks, "repair"),
        ];
        for (body, remedy) in bodies {
            sim.overwrite(&key, body.to_owned());
            let calls = async {
                [
                    locks.lock(NAME).acquire().await.map(drop),
                    locks.lock(NAME).try_acquire().await.map(drop),
                    locks.lock(NAME).resume("id").await.map(drop),
                    locks.lock(NAME).could_acquire().await.map(drop),
                    locks.status(NAME).await.map(drop),
                    locks.wait(NAME, None).await,
                    locks.release(NAME, "id").await,
                    locks.break_lock(NAME, None).await.map(drop),
                    locks.delete(NAME).run().await.map(drop),
                    locks.election(NAME).observe().next().await.map(drop),
                    Err(locks.list("").await.unwrap().unreadable.remove(0)),
                ]
            };
            for result in within(sim, secs(5), calls).await {
                fails(result.clone(), ErrorKind::Damaged, &key);
                fails(result, ErrorKind::Damaged, remedy);
            }
            let report = locks.cleanup("").run().await.unwrap();
            assert!(matches!(report.kept[0].reason, KeptBecause::Unreadable(_)));
            assert_eq!(sim.peek(&key).unwrap(), body);
        }
    });
}

#[test]
fn damage_fails_a_waiter_at_once_and_costs_the_holder_its_lease() {
    on_redis_and_s3(async |sim| {
        let holder = hold(sim, "A").await;
        let waiter = enqueue(sim, lock(sim, "B")).await;
        sim.overwrite(&key(sim), "junk");
        fails(within(sim, secs(2), waiter).await.unwrap(), ErrorKind::Damaged, "damaged");
        within(sim, LEASE, holder.lost()).await;
        sim.sleep(secs(5)).await;
        assert_eq!((sim.peek(&key(sim)).unwrap(), sim.tasks()), ("junk".into(), 0));
    });
}

#[test]
fn repair_mends_only_damage_and_tokens_still_rise() {
    everywhere(async |sim| {
        let (holder, locks) = (hold(sim, "A").await, locker(sim, "B"));
        let untouched = locks.repair(NAME).await.unwrap();
        assert!(!untouched.record && !untouched.floor && status(sim).await.locked);

        sim.overwrite(&key(sim), sim.peek(&key(sim)).unwrap().slice(..200));
        sim.inject(Fault::ClockBack(HOUR));
        assert!(locks.repair(NAME).await.unwrap().record);
        let next = hold(sim, "B").await;
        assert!(next.token() > holder.token() && next.after_unclean());
    });
}

#[test]
fn a_damaged_floor_stops_new_names_until_it_is_repaired() {
    everywhere(async |sim| {
        let (holder, locks) = (hold(sim, "A").await, locker(sim, "B"));
        sim.overwrite("floor.json", "junk");
        fails(locks.lock("new").acquire().await, ErrorKind::Damaged, "floor.json");
        holder.renew().await.unwrap();
        assert!(locks.repair("new").await.unwrap().floor);
        drop(within(sim, secs(5), locks.lock("new").acquire()).await.unwrap());
    });
}

#[test]
fn extreme_numbers_in_a_sound_record_harm_no_call() {
    on_redis(async |sim| {
        die_holding(sim, |call| call).await;
        let (locks, mut record) = (locker(sim, "A"), stored(sim));
        let claim = &mut record["claims"][0];
        for field in ["lease_ms", "renew_every_ms", "max_skew_ms", "writer", "beat"] {
            claim[field] = ((1u64 << 53) - 1).into();
        }
        (claim["id"], claim["tenure"]) = ("id".into(), "detached".into());
        claim["stamp"] = "9999-12-31T23:59:59Z".into();
        claim["password"] =
            "$argon2id$v=19$m=4294967295,t=4294967295,p=1$c2FsdHNhbHQ$AAECAwQFBgcICQoL".into();
        sim.overwrite(&key(sim), record.to_string());

        assert!(status(sim).await.locked);
        fails(
            lock(sim, "A").password("x").timeout(secs(5)).acquire().await,
            ErrorKind::TimedOut,
            NAME,
        );
        fails(locks.wait(NAME, Some(secs(5))).await, ErrorKind::TimedOut, NAME);
        assert_eq!(locks.cleanup("").run().await.unwrap().kept.len(), 1);
        locks.renew(NAME, "id", None).await.unwrap();
        locks.lock(NAME).resume("id").await.unwrap().release().await.unwrap();
    });
}
