//! Scripts of races that the machine once got wrong.

use std::time::Duration;

use leasehold_protocol::{Event, Intent, ReleaseReason, Request};

use crate::support::{Client, LEASE, Register, id, secs};

#[test]
fn a_claim_that_a_late_create_brings_back_is_not_detached() {
    let (mut store, mut client) = (Register::default(), Client::new(1, Duration::ZERO));
    client.enter("a", Intent::Wait);
    let Request::Write(create) = client.settle(&mut store).swap_remove(1) else { panic!() };
    client.core.leave(&id("a"), ReleaseReason::Detach(secs(3600)));

    // It pauses, is evicted and cleaned up, and then an earlier copy of its create lands.
    client.pass(LEASE * 2);
    store.set(&create);
    client.settle(&mut store);

    assert!(matches!(client.core.events()[..], [Event::Granted { .. }, Event::Left { .. }]));
    assert_eq!(store.record().unwrap().claims, []);
}
