//! Every interleaving of the races between callers and a driver. `scripts/loom` runs these.
//! A lost wake-up shows as a deadlock.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use loom::future::block_on;
use loom::thread::spawn;

use super::{Deadline, Grant, Mailbox, Posted, Registry, Slot};
use crate::host::Now;
use crate::{LostReason, Token};

type Drivers = Registry<(), &'static str, &'static str>;

fn at(second: u64) -> Now {
    Now { monotonic: Duration::from_secs(second), wall: UNIX_EPOCH }
}

fn until(second: u64) -> Deadline {
    let monotonic = Duration::from_secs(second);
    Deadline { monotonic, wall: None, margin: Duration::ZERO, ends_by: LostReason::Expired }
}

/// Runs `act` on a thread of its own, with its own share of `shared`.
fn beside<S: 'static, T: 'static>(
    shared: &Arc<S>,
    act: impl FnOnce(&S) -> T + 'static,
) -> impl FnOnce() -> T {
    let shared = Arc::clone(shared);
    let thread = spawn(move || act(&shared));
    || thread.join().unwrap()
}

/// What a driver does on a grant, in its order.
fn grant(slot: &Slot) {
    let _ = slot.set_deadline(until(10));
    slot.answer(Ok(Grant { token: Token::new(Default::default()), after_unclean: false }));
}

/// A registry with one driver, which has taken its first claim.
fn one_driver() -> (Arc<Drivers>, Arc<Mailbox<&'static str>>) {
    let drivers = Arc::new(Drivers::new());
    let Posted::ToNew(mailbox, None) = drivers.post(&(), "first") else { panic!("not new") };
    assert_eq!(mailbox.take(), ["first"]);
    (drivers, mailbox)
}

#[test]
fn expiry_against_extension() {
    loom::model(|| {
        let slot = Arc::new(Slot::default());
        grant(&slot);
        let extended = beside(&slot, |slot| slot.set_deadline(until(20)).is_ok());
        let other_reader = beside(&slot, |slot| slot.remaining(at(15)).is_ok());
        let valid = slot.remaining(at(15)).is_ok();
        let verdicts = [extended(), other_reader(), slot.remaining(at(15)).is_ok()];
        assert_eq!(verdicts, [valid; 3], "the driver and the readers disagree");
    });
}

#[test]
fn expiry_wakes_whoever_waits_for_the_loss() {
    loom::model(|| {
        let slot = Arc::new(Slot::default());
        grant(&slot);
        let reader = beside(&slot, |slot| slot.remaining(at(15)));
        assert_eq!(block_on(slot.wait(|state| state.lost)), LostReason::Expired);
        assert!(reader().is_err());
    });
}

#[test]
fn cancel_against_grant() {
    loom::model(|| {
        let (slot, (_, mailbox)) = (Arc::new(Slot::default()), one_driver());
        let inbox = Arc::clone(&mailbox);
        let heard = beside(&slot, move |slot| {
            grant(slot);
            block_on(poll_fn(|cx| inbox.poll_ready(cx)));
            inbox.take()
        });
        assert_eq!(slot.release(at(0)), None, "a cancel was taken for a loss");
        mailbox.post("leave");
        assert_eq!(heard(), ["leave"]);
        assert!(slot.remaining(at(0)).is_err(), "a cancelled claim has a valid guard");
    });
}

#[test]
fn a_grant_wakes_its_caller() {
    loom::model(|| {
        let slot = Arc::new(Slot::default());
        let driver = beside(&slot, grant);
        assert!(block_on(slot.wait(|state| state.answer.clone())).is_ok());
        assert!(slot.remaining(at(0)).is_ok());
        driver();
    });
}

#[test]
fn retiring_against_a_new_claim() {
    loom::model(|| {
        let (drivers, old) = one_driver();
        let retired = beside(&drivers, |drivers| drivers.retire(&(), || Some("memory")));
        match (drivers.post(&(), "second"), retired()) {
            (Posted::ToRunning(..), false) => assert_eq!(old.take(), ["second"]),
            (Posted::ToNew(new, Some("memory")), true) => assert_eq!(new.take(), ["second"]),
            _ => panic!("the claim has no driver, or two"),
        }
    });
}

#[test]
fn a_dropped_driver_against_a_new_claim() {
    loom::model(|| {
        let (drivers, _) = one_driver();
        let unseen = beside(&drivers, |drivers| drivers.abort(&()));
        let started = match drivers.post(&(), "second") {
            Posted::ToNew(new, _) => new.take(),
            Posted::ToRunning(..) | Posted::Closed => Vec::new(),
        };
        assert_eq!([unseen(), started].concat(), ["second"], "nobody answers the claim");
    });
}

#[test]
fn standing_in_against_the_drivers_own_task() {
    loom::model(|| {
        let (_, mailbox) = one_driver();
        let inbox = Arc::clone(&mailbox);
        let task = mailbox.seat.occupy(Box::pin(async move {
            let mut heard = Vec::new();
            while heard.len() < 2 {
                poll_fn(|cx| inbox.poll_ready(cx)).await;
                heard.extend(inbox.take());
            }
            heard.sort_unstable();
            assert_eq!(heard, ["dropped", "released"]);
        }));
        let released = beside(&mailbox, |mailbox| mailbox.seat.stand_in(mailbox.post("released")));
        let dropped = beside(&mailbox, |mailbox| drop(mailbox.post("dropped")));
        block_on(task);
        (released(), dropped());
    });
}
