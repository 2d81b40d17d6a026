//! The checker finds what each fault can do, and nothing without it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use leasehold_model::Verdict;
use leasehold_model::recipe::{Check, Client, Failed, Fault, Grant, Io, Property, Recipe};

/// `SET NX EX` and compare-and-delete, with one trait that a test picks.
#[derive(Clone, Copy, PartialEq)]
enum Lock {
    Plain,
    WithDeadline,
    WithdrawsAfterAnError,
    WaitsForNotification,
    TrustsTheReplica,
    NeverGrants,
    Spins,
}

impl Recipe for Lock {
    type Value = &'static str;

    async fn acquire(&self, io: &Io<Self::Value>) -> Result<Option<Grant>, Failed> {
        let sent = io.monotonic();
        let set = || io.set(io.lock(), io.client()).if_absent().ttl(30);
        let won = match self {
            Self::Plain => set().await?,
            Self::WithDeadline => return Ok(set().await?.then(|| Grant::new().until(sent + 30))),
            Self::WithdrawsAfterAnError => match set().await {
                Err(Failed) => self.release(io).await.is_err(),
                Ok(won) => won,
            },
            Self::WaitsForNotification => {
                io.watch(io.lock());
                while !set().await? {
                    io.changed().await;
                }
                true
            }
            Self::TrustsTheReplica => {
                set().await?;
                io.get_from_replica(io.lock()).await?.is_some_and(|it| it.value == io.client())
            }
            Self::NeverGrants => false,
            Self::Spins => loop {
                io.get(io.lock()).await?;
            },
        };
        Ok(won.then(Grant::new))
    }

    async fn release(&self, io: &Io<Self::Value>) -> Result<(), Failed> {
        io.delete(io.lock()).if_value(io.client()).await?;
        Ok(())
    }
}

fn check(lock: Lock) -> Check<&'static str> {
    Check::new(lock).time(30, 10)
}

#[test]
fn a_delay_breaks_a_lock_without_a_deadline_and_no_other() {
    check(Lock::Plain).run().assert_holds();
    for fault in [Fault::Pause, Fault::SlowReply] {
        assert_eq!(check(Lock::Plain).fault(fault).run().violated(), Some("Exclusion"));
    }
    let faults = [Fault::Pause, Fault::SlowReply, Fault::SlowRequest, Fault::Crash];
    for fault in faults.into_iter().chain([Fault::LostRequest, Fault::LostReply, Fault::LateWrite])
    {
        check(Lock::WithDeadline).fault(fault).run().assert_holds();
    }
}

#[test]
fn withdrawing_mends_a_lost_reply_but_not_a_late_write() {
    let run = |lock, fault| {
        let a = Client::new("A").acquire().suffering(fault).release();
        check(lock).client(a).property(Property::NoOrphan).run()
    };
    assert_eq!(run(Lock::Plain, Fault::LostReply).violated(), Some("NoOrphan"));
    run(Lock::Plain, Fault::LostRequest).assert_holds();
    run(Lock::WithdrawsAfterAnError, Fault::LostReply).assert_holds();
    assert_eq!(run(Lock::WithdrawsAfterAnError, Fault::LateWrite).violated(), Some("NoOrphan"));
}

#[test]
fn a_waiter_that_only_listens_is_stranded_by_a_lost_notification_or_a_crash() {
    let check = || Check::new(Lock::WaitsForNotification).property(Property::Progress(10));
    check().run().assert_holds();
    for fault in [Fault::LostNotification, Fault::Crash] {
        assert_eq!(check().fault(fault).run().violated(), Some("Progress"));
    }
}

#[test]
fn a_replica_is_behind_only_if_the_check_allows_it() {
    let check = || {
        let twice = Client::new("A").acquire().release().acquire().release();
        check(Lock::TrustsTheReplica).client(twice).client(Client::new("B").acquire().release())
    };
    check().run().assert_holds();
    assert_eq!(check().fault(Fault::ReplicaLag).run().violated(), Some("Exclusion"));
}

#[test]
fn a_grant_without_a_token_fails_fencing() {
    let report = check(Lock::Plain).property(Property::Fencing).run();
    assert!(report.to_string().contains("A is given no token"), "{report}");
}

#[test]
fn a_search_that_shows_nothing_does_not_hold() {
    let cut = check(Lock::Plain).max_states(5).run();
    assert_eq!(cut.verdict, Verdict::Incomplete);
    let no_grant = check(Lock::NeverGrants).run();
    let no_fault = check(Lock::Plain).fault(Fault::LostNotification).run();
    for (report, why) in [(cut, "incomplete"), (no_grant, "no client"), (no_fault, "cannot strike")]
    {
        assert!(!report.holds() && report.to_string().contains(why), "{report}");
    }
}

#[test]
fn a_check_that_no_recipe_could_fail_is_refused() {
    let with = |b: Client| check(Lock::Plain).client(Client::new("A").acquire()).client(b);
    for (check, why) in [
        (with(Client::new("B").clean_up()), "Exclusion cannot be violated without two clients"),
        (with(Client::new("B").using("other").acquire()), "that acquire one lock"),
        (with(Client::new("B").starting(31..=35).acquire()).time(35, 10), "before \"B\" can start"),
        (check(Lock::Plain).property(Property::NoLostUpdate), "without two `update` steps"),
        (check(Lock::Plain).property(Property::Progress(31)), "Progress(31) cannot be violated"),
        (check(Lock::Plain).property(Property::NoDeadlock(31)), "without that much time"),
    ] {
        let panic = catch_unwind(AssertUnwindSafe(|| check.run())).unwrap_err();
        let message = panic.downcast::<String>().unwrap();
        assert!(message.contains(why), "{message}");
    }
}

#[test]
#[should_panic(expected = "Exclusion is violated: A and B both hold the lock.")]
fn a_failed_assertion_shows_the_timeline() {
    check(Lock::Plain).fault(Fault::Pause).run().assert_holds();
}

#[test]
#[should_panic(expected = "sleep in each loop")]
fn a_loop_that_lets_no_time_pass_is_named() {
    let alone = Client::new("A").starting(0..=0).acquire();
    let _ = check(Lock::Spins).client(alone).property(Property::NoOrphan).run();
}
