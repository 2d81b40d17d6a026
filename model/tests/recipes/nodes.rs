//! Keys by any name, several nodes, server clocks and drift.

use leasehold_model::races::{Algorithm, Design};
use leasehold_model::recipe::{Check, Client, Failed, Fault, Grant, Io, Property, Recipe};

/// A lock on a key of its own naming, beside a key that is no part of it.
struct OwnKey {
    unlocks: bool,
}

impl Recipe for OwnKey {
    type Value = &'static str;

    async fn acquire(&self, io: &Io<Self::Value>) -> Result<Option<Grant>, Failed> {
        io.set("last-caller", io.client()).await?;
        Ok(io.set("locks:deploy", io.client()).if_absent().ttl(30).await?.then(Grant::new))
    }

    async fn release(&self, io: &Io<Self::Value>) -> Result<(), Failed> {
        if self.unlocks {
            io.delete("locks:deploy").await?;
        }
        Ok(())
    }

    fn is_lock_key(&self, key: &str) -> bool {
        key.starts_with("locks:")
    }
}

fn redlock() -> Check<impl leasehold_model::recipe::Value> {
    let visit = |name, at| Client::new(name).starting(at..=at).acquire().work(10).release();
    let check = Check::new(Design::published(Algorithm::Redlock, 30));
    check.client(visit("A", 0)).client(visit("B", 10)).time(10, 10)
}

#[test]
fn a_key_by_another_name_is_judged() {
    let orphan = Check::new(OwnKey { unlocks: false }).property(Property::NoOrphan).run();
    assert!(orphan.to_string().contains("locks:deploy stays taken"), "{orphan}");
    Check::new(OwnKey { unlocks: true }).property(Property::NoOrphan).run().assert_holds();

    let full_lease = || Check::new(OwnKey { unlocks: true }).property(Property::FullLease);
    full_lease().run().assert_holds();
    assert_eq!(full_lease().fault(Fault::SlowRequest).run().violated(), Some("FullLease"));
}

#[test]
fn a_pass_says_what_it_covers() {
    let said = Check::new(OwnKey { unlocks: true }).run().to_string();
    for line in
        ["properties: Exclusion", "faults: none", "time: 60s, in ticks of 10s", "B acquires"]
    {
        assert!(said.contains(line), "{said}");
    }
}

#[test]
fn redlock_survives_the_loss_of_one_node_of_three_but_not_of_two() {
    for fault in [Fault::Failover, Fault::Restart, Fault::ClockJump] {
        let once = || redlock().clock_jump(30).calm_until(10).fault(fault);
        once().run().assert_holds();
        assert_eq!(once().fault(fault).run().violated(), Some("Exclusion"), "{fault:?}");
    }
}

#[test]
fn a_key_left_on_a_minority_is_no_orphan() {
    let lossy = || redlock().property(Property::NoOrphan).fault(Fault::LostRequest);
    lossy().run().assert_holds();
    assert_eq!(lossy().fault(Fault::LostRequest).run().violated(), Some("NoOrphan"));
}

#[test]
fn a_lease_row_with_tokens_loses_no_update_to_a_pause() {
    let update = |name| Client::new(name).acquire().update().release();
    let check = Check::new(Design::published(Algorithm::LeaseRow, 30)).fault(Fault::Pause);
    let check = check.client(update("A")).client(update("B"));
    check.property(Property::NoLostUpdate).property(Property::Fencing).run().assert_holds();
}
