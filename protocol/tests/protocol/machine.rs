//! Scripts of races that are too long or too rare for the checker and the simulator.

use std::sync::Arc;
use std::time::Duration;

use leasehold_protocol::{
    Core, Epoch, Event, Intent, Mode, Record, Recovery, ReleaseReason, Reply, Request, Snapshot,
    Terms,
};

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

/// The only holder of a lock, shared.
fn reader() -> Core {
    let mut client = Client::new(1, Duration::ZERO);
    let terms = Terms { mode: Mode::Shared, ..Terms::exclusive(LEASE) };
    client.core.enter(id("a"), Arc::new(terms), Intent::Wait);
    client.settle(&mut Register::default());
    client.core
}

fn write(core: &mut Core, reply: Reply) -> Arc<Record> {
    let Some(Request::Write(record)) = core.write(false) else { panic!("nothing to write") };
    core.receive(reply);
    record
}

fn read(core: &mut Core, record: Arc<Record>, changed: bool) {
    core.read().unwrap();
    core.receive(Reply::Read(Snapshot { epoch: record.epoch, record: Some(record), changed }));
}

fn has_converted(core: &mut Core) -> bool {
    core.events().iter().any(|event| matches!(event, Event::Converted(_, Ok(_))))
}

#[test]
fn an_upgrade_is_not_confirmed_while_a_downgrade_can_still_land() {
    let mut core = reader();
    core.upgrade(&id("a"), true);
    let exclusive = write(&mut core, Reply::Applied);
    assert!(has_converted(&mut core));

    core.downgrade(&id("a"));
    write(&mut core, Reply::Unknown);
    core.upgrade(&id("a"), true);
    read(&mut core, exclusive, false);
    assert!(!has_converted(&mut core));

    write(&mut core, Reply::Applied);
    assert!(has_converted(&mut core));
}

#[test]
fn a_read_does_not_confirm_an_upgrade_that_a_failover_could_lose() {
    let mut core = reader();
    let epoch = Some(Epoch { id: 1, recovery: Recovery { max_lease: LEASE, min_replicas: 1 } });
    let shared = Record { epoch, ..Record::clone(core.record().unwrap()) };
    read(&mut core, Arc::new(shared), true);

    core.upgrade(&id("a"), true);
    let exclusive = write(&mut core, Reply::Unknown);
    read(&mut core, exclusive, true);
    assert!(!has_converted(&mut core));

    write(&mut core, Reply::Applied);
    assert!(has_converted(&mut core));
}
