use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{
    Backoff, Intent, Pace, Record, ReleaseReason, Reply, Request, Reservation, Snapshot, Writer,
};
use proptest::prelude::*;

use crate::support::{Client, LEASE, Register, id, secs, seeded, wall};

fn holder() -> (Register, Client) {
    let (mut store, mut client) = (Register::default(), Client::new(1, Duration::ZERO));
    client.enter("holder", Intent::Wait);
    client.settle(&mut store);
    (store, client)
}

fn waiter(store: &mut Register) -> Client {
    let mut client = Client::new(2, Duration::ZERO);
    client.enter("waiter", Intent::Wait);
    client.settle(store);
    client
}

fn sleep(client: &mut Client) -> Duration {
    let Pace::Wait(time) = client.pace() else { panic!("it does not wait") };
    client.pass(time);
    time
}

#[test]
fn a_holder_sends_one_write_every_third_of_its_lease() {
    let (mut store, mut client) = holder();
    for _ in 0..3 {
        assert_eq!(sleep(&mut client), LEASE / 3);
        assert!(matches!(client.settle(&mut store)[..], [Request::Write(_)]));
    }
}

#[test]
fn release_and_acquire_on_a_remembered_version_are_one_write_each() {
    let (mut store, mut client) = holder();
    client.core.leave(&id("holder"), ReleaseReason::Release);
    assert!(matches!(client.settle(&mut store)[..], [Request::Write(_)]));
    assert_eq!(client.pace(), Pace::Idle);
    client.pass(secs(3600));
    client.enter("again", Intent::Wait);
    assert!(matches!(client.settle(&mut store)[..], [Request::Write(_)]));
    assert_eq!(client.core.guards().count(), 1);
}

#[test]
fn polls_grow_apart_up_to_the_limit_and_a_hint_cuts_one_short() {
    let (mut store, _holder) = holder();
    let mut client = waiter(&mut store);
    for millis in [125, 250, 500, 1000, 1000] {
        assert_eq!(sleep(&mut client), Duration::from_millis(millis));
        assert_eq!(client.settle(&mut store), [Request::Read]);
    }
    client.pacer.hint(&client.core);
    assert_eq!(client.settle(&mut store), [Request::Read]);
}

#[test]
fn a_holder_skips_the_hint_of_its_own_write_and_no_other() {
    let (mut store, mut client) = holder();
    client.pacer.hint(&client.core);
    assert_eq!(client.settle(&mut store), []);
    client.pacer.hint(&client.core);
    assert_eq!(client.settle(&mut store), [Request::Read]);
}

#[test]
fn a_holder_that_loses_a_race_goes_again_at_once() {
    let (mut store, mut client) = holder();
    waiter(&mut store);
    sleep(&mut client);
    let sent = client.settle(&mut store);
    assert!(matches!(sent[..], [Request::Write(_), Request::Read, Request::Write(_)]));
}

#[test]
fn no_stalled_request_takes_more_than_a_third_of_what_is_left() {
    let (_, mut client) = holder();
    while LEASE - client.now > Duration::from_millis(100) {
        sleep(&mut client);
        let Pace::Send(_, timeout) = client.pace() else { panic!("it gave up") };
        assert!(timeout <= (LEASE - client.now) / 3);
        client.pass(timeout);
        client.receive(Reply::Unknown);
        assert_eq!(client.pacer.silent_since(), Some(LEASE / 3));
    }
}

#[test]
fn writes_keep_to_the_stores_interval() {
    let (mut store, mut client) = (Register::default(), Client::new(1, secs(1)));
    client.enter("holder", Intent::Wait);
    let mut written_at = Vec::new();
    while client.now < secs(5) {
        let sent = client.settle(&mut store);
        written_at
            .extend(sent.iter().filter(|it| matches!(it, Request::Write(_))).map(|_| client.now));
        sleep(&mut client);
    }
    assert_eq!(written_at, [secs(0), secs(1)]);
}

#[test]
fn a_store_that_refuses_what_it_shows_is_found_out() {
    let (store, mut client) = holder();
    let same = Snapshot { record: store.record().map(Arc::new), changed: false, epoch: None };
    for _ in 0..8 {
        assert!(!client.pacer.store_contradicts_itself());
        sleep(&mut client);
        while let Pace::Send(Request::Read, _) = client.pace() {
            client.receive(Reply::Read(same.clone()));
        }
        client.receive(Reply::Refused(Some(same.clone())));
    }
    assert!(client.pacer.store_contradicts_itself());
}

#[test]
fn a_reservation_is_waited_for_unless_it_is_a_minute_old() {
    for (age, guards) in [(secs(5), 0), (secs(60), 1)] {
        let reservation = Some(Reservation { writer: Writer::from_random(9), time: secs(3) });
        let (mut store, mut client) = (Register::default(), Client::new(1, Duration::ZERO));
        store.set(&Record {
            checked: true,
            reservation,
            updated: wall(secs(0)),
            ..Record::default()
        });
        client.pass(age);
        client.enter("late", Intent::Wait);
        client.settle(&mut store);
        assert_eq!(client.core.guards().count(), guards);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_delay_is_above_the_maximum(
        initial: Duration, max: Duration, jitter_percent: u8, round: u32, dice: u64,
    ) {
        let backoff = Backoff { initial, max, jitter_percent };
        prop_assert!(backoff.delay(round, dice) <= backoff.delay(round, 0).min(max));
        prop_assert!(backoff.span_of(round) <= max.saturating_mul(round));
    }
}
