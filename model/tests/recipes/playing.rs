//! A play reports harm only if the store does what leads to it. The store here is a fake.

use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use leasehold_model::races::{self, Change, ChangeKind, OnlyIf, Played, Stage};

/// Has no TTLs, and does not really sleep.
#[derive(Default)]
struct Fake {
    keys: HashMap<String, String>,
    never_overwrites: bool,
    drops_writes: bool,
}

impl Stage for Fake {
    type Error = Infallible;

    async fn get(&mut self, key: &str) -> Result<Option<(String, String)>, Infallible> {
        Ok(self.keys.get(key).map(|body| (body.clone(), body.clone())))
    }

    async fn change(&mut self, change: &Change) -> Result<Option<String>, Infallible> {
        let ChangeKind::Set(body) = &change.kind else { return Ok(None) };
        let guarded = self.never_overwrites || change.only_if == OnlyIf::Absent;
        if guarded && self.keys.contains_key(&change.key) {
            return Ok(None);
        }
        if !self.drops_writes {
            self.keys.insert(change.key.clone(), body.clone());
        }
        Ok(Some(body.clone()))
    }

    async fn sleep(&mut self, _: Duration) {}
}

fn play(name: &str, mut stage: Fake, tick: Duration) -> Played {
    let play = pin!(races::named(name).unwrap().cases[0].play(&mut stage, tick));
    let Poll::Ready(Ok(played)) = play.poll(&mut Context::from_waker(Waker::noop())) else {
        panic!("the fake never waits");
    };
    played
}

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn harm_is_observed_on_a_store_that_follows_the_model() {
    let played = play("check-then-set", Fake::default(), HOUR);
    assert_eq!(played, Played::Observed("A and B both hold the lock.".into()));
}

#[test]
fn another_reply_a_lost_write_or_a_key_that_never_expires_is_a_divergence() {
    for (name, stage, how) in [
        ("check-then-set", Fake { never_overwrites: true, ..Fake::default() }, "B is refused"),
        ("lost-reply-orphan", Fake { drops_writes: true, ..Fake::default() }, "lock sees nothing"),
        ("paused-holder", Fake::default(), "in the model, it sees nothing"),
    ] {
        let played = play(name, stage, HOUR);
        assert!(matches!(&played, Played::Diverged(told) if told.contains(how)), "{played:?}");
    }
}

#[test]
fn requests_that_outlast_a_tick_end_the_play() {
    assert_eq!(play("check-then-set", Fake::default(), Duration::ZERO), Played::TooSlow);
}
