//! Upgrades and downgrades (rule 12).

use futures_util::future::join;
use leasehold::{ErrorKind, Guard, LostReason, Mode};
use leasehold_sim::{Fault, Mishap, Sim};

use crate::support::*;

async fn read(sim: &Sim, client: &str) -> Guard {
    lock(sim, client).shared().await.unwrap()
}

#[test]
fn an_upgrade_goes_ahead_of_a_waiting_writer_and_holds_new_readers_back() {
    everywhere(async |sim| {
        let (mut first, second) = (read(sim, "A").await, read(sim, "B").await);
        let (before, view) = (first.token(), first.lease());
        let writer = enqueue(sim, lock(sim, "W")).await;
        let others = async {
            sim.sleep(secs(3)).await;
            assert!(status(sim).await.holders[0].upgrading);
            assert!(lock(sim, "C").shared().priority(9).try_acquire().await.unwrap().is_none());
            second.release().await.unwrap();
        };
        within(sim, secs(8), join(first.upgrade(None), others)).await.0.unwrap();
        assert!(first.mode() == Mode::Exclusive && first.token() > before && !view.is_valid());
        assert_eq!(owners(sim).await, ["A", "W"]);
        let token = first.token();
        first.release().await.unwrap();
        assert!(granted(writer).await.token() > token);
    });
}

#[test]
fn of_two_upgrades_one_gets_deadlock_and_the_other_goes_on_once_that_has_released() {
    for clients in [["A", "B"], ["A", "A"]] {
        on_redis_and_s3(async |sim| {
            let attempt = async |mut guard: Guard| {
                let result = guard.upgrade(None).await.map_err(|error| error.kind());
                assert!(guard.is_valid() && (guard.mode() == Mode::Exclusive) == result.is_ok());
                result
            };
            let (first, second) = (read(sim, clients[0]).await, read(sim, clients[1]).await);
            let results = within(sim, secs(4), join(attempt(first), attempt(second))).await;
            assert!(matches!(
                results,
                (Ok(()), Err(ErrorKind::Deadlock)) | (Err(ErrorKind::Deadlock), Ok(()))
            ));
        });
    }
}

#[test]
fn an_upgrade_that_times_out_or_is_cancelled_lets_readers_in_again() {
    on_redis_and_s3(async |sim| {
        let (mut first, _second) = (read(sim, "A").await, read(sim, "B").await);
        for timeout in [secs(0), secs(5)] {
            let result =
                between(sim, timeout, timeout + secs(1), first.upgrade(Some(timeout))).await;
            fails(result, ErrorKind::TimedOut, NAME);
        }
        assert!(until(sim, secs(5), first.upgrade(None)).await.is_none());
        let _third = within(sim, secs(3), read(sim, "C")).await;
        assert!(first.is_valid() && first.mode() == Mode::Shared);
    });
}

#[test]
fn an_upgrade_that_lands_unheard_is_taken_back() {
    on_redis_and_s3(async |sim| {
        let mut guard = read(sim, "A").await;
        sim.client("A").inject(Fault::NextWrite(Mishap::Late(secs(1))));
        assert!(until(sim, millis(1), guard.upgrade(None)).await.is_none());
        sim.sleep(secs(3)).await;
        assert!(guard.is_valid() && status(sim).await.holders[0].mode == Mode::Shared);
        guard.upgrade(Some(secs(0))).await.unwrap();
    });
}

#[test]
fn an_upgrade_outlasts_a_dead_reader() {
    on_redis_and_s3(async |sim| {
        die_holding(sim, |call| call.shared()).await;
        let mut guard = read(sim, "A").await;
        between(sim, LEASE - secs(1), LEASE + secs(2), guard.upgrade(None)).await.unwrap();
    });
}

#[test]
fn a_downgrade_ends_its_exclusive_views_and_admits_readers_but_no_writer() {
    everywhere(async |sim| {
        let mut guard = hold(sim, "A").await;
        let (token, view) = (guard.token(), guard.lease());
        let reader = enqueue(sim, lock(sim, "B").shared()).await;
        let _writer = enqueue(sim, lock(sim, "W")).await;
        guard.downgrade().await.unwrap();
        assert_eq!(view.check().unwrap_err().reason(), LostReason::Released);
        fails(view.value().put("late").await, ErrorKind::Lost, "released");
        let _reader = within(sim, secs(3), granted(reader)).await;
        assert!(guard.is_valid() && guard.token() == token);
        assert_eq!(
            (status(sim).await.holders.len(), owners(sim).await),
            (2, ["A", "B", "W"].map(String::from).into())
        );
    });
}

#[test]
fn guards_that_cannot_change_their_mode_say_so() {
    on_redis(async |sim| {
        let locks = locker(sim, "A");
        for call in
            [locks.lock_all(["a", "b"]), locks.handle().lock("c"), locks.lock("d").permits(1, 2)]
        {
            fails(call.await.unwrap().downgrade().await, ErrorKind::InvalidInput, "single lock");
        }
        let mut guard = read(sim, "A").await;
        locker(sim, "B").force_release(NAME, None).await.unwrap();
        fails(guard.upgrade(None).await, ErrorKind::Lost, "revoked");
    });
}
