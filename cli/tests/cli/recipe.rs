//! `recipe`.

use crate::support::Sandbox;

#[test]
fn a_users_timings_and_faults_decide_the_verdict() {
    let sandbox = Sandbox::new();
    for (options, code) in [
        ("watchdog --work 1m --fault lost-request", 0),
        ("watchdog --work 1m --fault outage", 1),
        ("watchdog --work 1m --fault outage --margin 0", 0),
        ("watchdog --clients 3 --fault slow-request --margin 0 --blind-release", 1),
        ("Redlock --fault restart", 1),
        ("redlock --fault restart --restart-delay 30s", 0),
        ("redlock --work 30s --drift 10%", 1),
        ("redlock --work 30s --drift 1%", 0),
        ("lease-row --skew 30s", 0),
        ("lease-row --skew 30s --client-clock", 1),
        ("lease-row --fault pause --property no-lost-update,fencing", 0),
        ("lease-row --max-states 5", 4),
    ] {
        sandbox.run(&format!("recipe {options}")).exits(code);
    }
}

#[test]
fn a_pass_states_its_bounds_and_a_violation_reaches_junit() {
    let sandbox = Sandbox::new();
    sandbox.run("recipe watchdog").exits(0).prints("faults: none").prints("renewed every 10s");
    sandbox.run("recipe lease-row --work 40s --junit xml --html page").exits(1);
    assert!(sandbox.read("xml").contains("<failure type=\"Exclusion\""));
    assert!(sandbox.read("page").contains("<svg"));
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let sandbox = Sandbox::new();
    for (options, complaint) in [
        ("watchdog --lease 500ms", "whole seconds"),
        ("watchdog --lease 0", "at least 1s"),
        ("watchdog --nodes 3", "only redlock"),
        ("watchdog --horizon 10s", "before a lease can run out"),
        ("watchdog --tick 0", "tick"),
        ("redlock --drift 100%", "stands still"),
        ("watchdog --lease 1h --work 1h --renew-every 1s", "renew"),
    ] {
        sandbox.run(&format!("recipe {options}")).exits(2).complains(complaint);
    }
}
