//! Waits that involve more than one lock.

use crate::support::Sandbox;

#[test]
fn nested_runs_in_opposite_orders_end_in_one_deadlock_error() {
    let sandbox = Sandbox::new();
    let nested = [("a", "b"), ("b", "a")].map(|(outer, inner)| {
        let script = format!(
            "echo > {outer}.up; until [ -e {inner}.up ]; do sleep 0.05; done; leasehold run {inner} -- true"
        );
        sandbox.start(&format!("run {outer} -- sh -c '{script}'"))
    });
    let mut ended = nested.map(|run| run.finish());
    ended.sort_by_key(|run| run.code);
    let [went_on, gave_way] = ended;
    went_on.exits(0);
    gave_way.exits(1).complains("deadlock").complains(r#""a""#).complains(r#""b""#);
}

#[test]
fn the_wait_for_a_later_lock_takes_nothing_from_the_maximum_hold() {
    let sandbox = Sandbox::new();
    let later = sandbox.hold("b", "");
    let both = sandbox.start("run a b --hold-at-most 5s -- sleep 2");
    sandbox.await_waiters("b", 1);
    std::thread::sleep(std::time::Duration::from_secs(4));
    sandbox.write("b.done", "");
    later.finish().exits(0);
    both.finish().exits(0);
}
