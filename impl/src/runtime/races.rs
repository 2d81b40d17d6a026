//! Every interleaving of the races between callers and the reactor. `scripts/loom` runs these.
//! A lost wake-up shows as a deadlock.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{Answer, Deadline, Lapse, Loss, Name, Now};
use loom::future::block_on;
use loom::thread::spawn;

use super::cell::Cell;
use super::mailbox::{Mailbox, Posted};
use super::task::SharedTask;

type Inbox = Mailbox<&'static str, &'static str>;

fn at(second: u64) -> Now {
    Now { monotonic: Duration::from_secs(second), ..Now::default() }
}

fn until(second: u64) -> Deadline {
    let lapse = Lapse { name: Name::new("job").unwrap(), loss: Loss::Expired };
    Deadline { monotonic: Duration::from_secs(second), wall: None, margin: Duration::ZERO, lapse }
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

/// What the reactor does on a grant, in its order.
fn grant(cell: &Cell) {
    cell.set_deadline(until(10)).unwrap();
    cell.answer(Ok(Answer::Granted(Vec::new())));
}

async fn take(mailbox: &Inbox) -> Vec<&'static str> {
    let mut messages = Vec::new();
    poll_fn(|cx| mailbox.poll_take(cx, &mut messages)).await;
    messages
}

/// A mailbox whose reactor runs, and has taken its first message.
fn running() -> (Arc<Inbox>, Arc<SharedTask>) {
    let mailbox = Arc::new(Inbox::new("memory"));
    let Posted::ToParked("memory", task) = mailbox.post("first") else { panic!("not parked") };
    assert_eq!(block_on(take(&mailbox)), ["first"]);
    (mailbox, task)
}

#[test]
fn expiry_against_extension() {
    loom::model(|| {
        let cell = Arc::new(Cell::default());
        grant(&cell);
        let extended = beside(&cell, |cell| cell.set_deadline(until(20)).is_ok());
        let other_reader = beside(&cell, |cell| cell.remaining(at(15)).is_ok());
        let valid = cell.remaining(at(15)).is_ok();
        let verdicts = [extended(), other_reader(), cell.remaining(at(15)).is_ok()];
        assert_eq!(verdicts, [valid; 3], "the reactor and the readers disagree");
    });
}

#[test]
fn expiry_wakes_whoever_waits_for_the_loss() {
    loom::model(|| {
        let cell = Arc::new(Cell::default());
        grant(&cell);
        let reader = beside(&cell, |cell| cell.remaining(at(15)));
        block_on(cell.wait(|contents| (contents.changes > 0).then_some(())));
        assert!(reader().is_err());
    });
}

#[test]
fn release_against_extension() {
    loom::model(|| {
        let cell = Arc::new(Cell::default());
        grant(&cell);
        let extended = beside(&cell, |cell| cell.set_deadline(until(20)));
        assert!(cell.release(at(0)).is_none(), "a release was taken for a loss");
        assert_eq!(extended(), Ok(()), "a release was reported as a lapse");
        assert!(cell.remaining(at(0)).is_err(), "a released guard is valid");
    });
}

#[test]
fn cancel_against_grant() {
    loom::model(|| {
        let (cell, (mailbox, _)) = (Arc::new(Cell::default()), running());
        let inbox = Arc::clone(&mailbox);
        let heard = beside(&cell, move |cell| {
            grant(cell);
            block_on(take(&inbox))
        });
        assert!(cell.release(at(0)).is_none(), "a cancel was taken for a loss");
        drop(mailbox.post("withdraw"));
        assert_eq!(heard(), ["withdraw"]);
    });
}

#[test]
fn a_grant_wakes_its_caller() {
    loom::model(|| {
        let cell = Arc::new(Cell::default());
        let reactor = beside(&cell, grant);
        assert!(block_on(cell.take_answer()).is_ok());
        assert_eq!(cell.remaining(at(0)), Ok(Duration::from_secs(10)));
        reactor();
    });
}

#[test]
fn parking_against_a_new_call() {
    loom::model(|| {
        let (mailbox, _) = running();
        let parked = beside(&mailbox, |mailbox| mailbox.park(&mut Some("memory")));
        match (mailbox.post("second"), parked()) {
            (Posted::ToRunning(_), false) | (Posted::ToParked("memory", _), true) => {}
            _ => panic!("the call has no reactor, or two"),
        }
        assert_eq!(block_on(take(&mailbox)), ["second"]);
    });
}

#[test]
fn a_dropped_reactor_against_a_new_call() {
    loom::model(|| {
        let (mailbox, _) = running();
        let unseen = beside(&mailbox, Inbox::stop);
        let returned = match mailbox.post("second") {
            Posted::Returned(message) => vec![message],
            _ => Vec::new(),
        };
        assert_eq!([unseen(), returned].concat(), ["second"], "nobody answers the call");
    });
}

#[test]
fn running_inline_against_the_reactors_own_task() {
    loom::model(|| {
        let (mailbox, task) = running();
        let inbox = Arc::clone(&mailbox);
        let task = task.start(Box::pin(async move {
            let mut heard = Vec::new();
            while heard.len() < 2 {
                heard.extend(take(&inbox).await);
            }
            heard.sort_unstable();
            assert_eq!(heard, ["dropped", "released"]);
        }));
        let released = beside(&mailbox, |mailbox| match mailbox.post("released") {
            Posted::ToRunning(wakeup) => wakeup.run_inline(),
            _ => panic!("it does not run"),
        });
        let dropped = beside(&mailbox, |mailbox| drop(mailbox.post("dropped")));
        block_on(task);
        (released(), dropped());
    });
}
