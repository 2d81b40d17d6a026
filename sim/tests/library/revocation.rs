//! Preemption, takeover, force and break (rule 4).

use leasehold::{ErrorKind, LostReason};
use leasehold_sim::Fault;

use crate::support::*;

#[test]
fn a_preempted_holder_is_told_and_hands_over_cleanly() {
    everywhere(async |sim| {
        let holder = hold(sim, "A").await;
        let urgent = start(sim, lock(sim, "B").priority(1).preempt());
        within(sim, LEASE / 2, holder.revoked()).await;
        assert!(holder.is_valid());
        fails(holder.renew().await, ErrorKind::Lost, "revoked");
        holder.release().await.unwrap();
        assert!(!within(sim, secs(3), granted(urgent)).await.after_unclean());
    });
}

#[test]
fn a_holder_that_ignores_preemption_is_lost_before_its_successor_begins() {
    everywhere(async |sim| {
        let holder = hold(sim, "A").await;
        let call = lock(sim, "B").priority(1).preempt();
        let urgent = between(sim, secs(20), secs(35), call.acquire()).await.unwrap();
        assert_eq!(holder.check().unwrap_err().reason(), LostReason::Revoked);
        assert!(urgent.after_unclean());
    });
}

#[test]
fn a_store_that_notifies_tells_even_a_new_holder_within_half_a_second() {
    on_redis(async |sim| {
        let holder = hold(sim, "A").await;
        let _urgent = start(sim, lock(sim, "B").priority(1).preempt());
        within(sim, millis(550), holder.revoked()).await;
    });
}

#[test]
fn only_a_strictly_higher_priority_that_asks_to_preempts() {
    on_redis(async |sim| {
        let holder = lock(sim, "A").priority(3).acquire().await.unwrap();
        for call in [lock(sim, "B").priority(3).preempt(), lock(sim, "B").priority(9)] {
            fails(call.timeout(LEASE * 2).acquire().await, ErrorKind::TimedOut, NAME);
        }
        assert!(holder.is_valid() && !holder.is_revoked());
    });
}

#[test]
fn preemption_revokes_the_fewest_and_lowest_holders() {
    on_redis(async |sim| {
        let permit = |client, priority| lock(sim, client).permits(1, 3).priority(priority);
        let mut holders = Vec::new();
        for priority in [1, 0, 2] {
            holders.push(permit("A", priority).acquire().await.unwrap());
        }
        let _urgent = enqueue(sim, permit("B", 5).preempt()).await;
        assert!(holders.iter().map(|guard| guard.is_revoked()).eq([false, true, false]));
    });
}

#[test]
fn the_right_password_goes_ahead_of_the_queue_and_a_wrong_one_waits() {
    on_redis_and_s3(async |sim| {
        let holder = lock(sim, "A").password("open sesame").acquire().await.unwrap();
        let _first = enqueue(sim, lock(sim, "B").priority(9)).await;
        let _wrong = enqueue(sim, lock(sim, "C").password("open barley")).await;
        sim.sleep(LEASE).await;
        assert!(!holder.is_revoked());

        let right = enqueue(sim, lock(sim, "D").password("open sesame")).await;
        assert_eq!(owners(sim).await, ["A", "D", "B", "C"]);
        within(sim, LEASE / 2, holder.revoked()).await;
        drop(holder);
        within(sim, secs(2), granted(right)).await.release().await.unwrap();
    });
}

#[test]
fn only_a_salted_hash_of_a_password_is_stored_or_shown() {
    on_redis(async |sim| {
        let call = lock(sim, "A").shared().password("open sesame");
        assert!(!format!("{call:?}").contains("sesame"));
        let _both = (call.clone().acquire().await.unwrap(), call.acquire().await.unwrap());
        let record: serde_json::Value =
            serde_json::from_slice(&sim.peek(&key(sim)).unwrap()).unwrap();
        let [one, other] = [0, 1].map(|at| record["claims"][at]["password"].as_str().unwrap());
        assert!(one.starts_with("$argon2id$") && one != other);
        assert!(!record.to_string().contains("sesame"));
    });
}

#[test]
fn rivals_with_one_password_do_not_revoke_each_other_for_ever() {
    on_redis_and_s3(async |sim| {
        let rivals = ["A", "B", "C"].map(|client| visit(sim, lock(sim, client).password("same")));
        let tokens = within(sim, LEASE, futures_util::future::join_all(rivals)).await;
        assert!(tokens.iter().all(Option::is_some));
    });
}

#[test]
fn a_forced_release_revokes_the_holders_or_only_the_one_named() {
    on_redis(async |sim| {
        let operator = locker(sim, "operator");
        assert_eq!(operator.force_release(NAME, None).await.unwrap(), []);
        let one = lock(sim, "A").shared().acquire().await.unwrap();
        let other = lock(sim, "B").shared().acquire().await.unwrap();
        assert_eq!(operator.force_release(NAME, Some("nobody")).await.unwrap(), []);

        assert_eq!(operator.force_release(NAME, Some(one.id())).await.unwrap()[0].owner, "A");
        assert_eq!(between(sim, secs(25), LEASE, one.lost()).await.reason(), LostReason::Revoked);
        assert!(other.is_valid() && !other.is_revoked());
        operator.force_release(NAME, None).await.unwrap();
        within(sim, secs(1), other.revoked()).await;
    });
}

#[test]
fn a_break_hands_over_at_once_with_a_higher_token() {
    everywhere(async |sim| {
        let holder = hold(sim, "A").await;
        sim.client("B").inject(Fault::ClockBack(HOUR));
        let waiter = enqueue(sim, lock(sim, "B")).await;
        assert_eq!(
            locker(sim, "operator").break_lock(NAME, None).await.unwrap()[0].id,
            holder.id()
        );
        let successor = within(sim, secs(3), granted(waiter)).await;
        assert!(successor.token() > holder.token() && successor.after_unclean());
        assert_eq!(within(sim, LEASE / 2, holder.lost()).await.reason(), LostReason::Removed);
        fails(holder.release().await, ErrorKind::Lost, "removed");
    });
}

#[test]
fn a_break_that_is_retried_spares_the_successor() {
    on_redis_and_s3(async |sim| {
        let _holder = hold(sim, "A").await;
        let _waiter = enqueue(sim, lock(sim, "B")).await;
        sim.client("operator").inject(Fault::NextWrite(leasehold_sim::Mishap::ReplyLost));
        assert_eq!(locker(sim, "operator").break_lock(NAME, None).await.unwrap()[0].owner, "A");
        assert_eq!(owners(sim).await, ["B"]);
    });
}
