//! Periods, history, values, choices and cancellations, beyond what the cookbook shows.

use leasehold_testkit::wait_until;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::Sandbox;

fn history(sandbox: &Sandbox, field: &str) -> Value {
    let holds = sandbox.run("history job --json").exits(0).json();
    holds.as_array().unwrap().iter().map(|hold| hold[field].clone()).collect()
}

#[test]
fn a_period_is_skipped_until_it_is_purged() {
    let sandbox = Sandbox::new();
    let run = |options: &str| {
        sandbox.run(&format!("run job --once-per 10y {options} -- sh -c 'echo $LEASEHOLD_PERIOD'"))
    };
    run("").exits(0).prints("0-01-01T00:00:00Z");
    sandbox.run("cleanup").exits(0);
    assert_eq!(run("").exits(0).complains("skipped").stdout, "");
    assert_eq!(run("--json").exits(0).json()["already_done"], true);
    sandbox.run("delete job --purge").exits(0);
    assert_eq!(history(&sandbox, "id"), json!([]));
    run("--tz ASIA/tokyo").exits(0).prints("+09:00");
}

#[test]
fn no_retry_stands_after_a_failure() {
    let sandbox = Sandbox::new();
    sandbox.run("run job --once-per 10y --no-retry -- false").exits(1);
    sandbox.run("run job --once-per 10y --no-retry -- false").exits(0).complains("not retried");
}

#[test]
fn wrong_periods_are_refused_before_anything_runs() {
    let sandbox = Sandbox::new();
    for (options, complaint) in [
        ("--once-per 0", "from one second"),
        ("--once-per 1d --tz Mars/Olympus", "Mars/Olympus"),
        ("--once-per 1d --starting 25:00", "02:00"),
        ("--once-per 1d --starting 'sun 02:00'", "weeks"),
        ("--once-per 1d --shared", "--shared"),
        ("--no-retry", "--once-per"),
    ] {
        sandbox.run(&format!("run job {options} -- touch ran")).exits(2).complains(complaint);
    }
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn history_has_each_status_and_only_the_holds_that_asked() {
    let sandbox = Sandbox::new();
    sandbox.script("LEASEHOLD_HISTORY=0 leasehold run job -- true").exits(0);
    sandbox.run("history job").exits(0).prints("no history");
    sandbox.script("LEASEHOLD_HISTORY=1 leasehold run job -- no-such-program").exits(127);
    sandbox.run("run job --history -- sh -c 'kill -9 $$'").exits(137);
    let holder = sandbox.hold("job", "--history --tag \"$(printf 'a\\033[2J')\"");
    sandbox.run("release job --force --reason 'too slow' --json").exits(0);
    holder.finish().exits(4).complains("too slow");
    assert_eq!(history(&sandbox, "exit_status"), json!([null, 137, 127]));
    assert_eq!(history(&sandbox, "outcome"), json!(["revoked", "released", "released"]));
    assert!(!sandbox.run("history job").prints("too slow").stdout.contains('\x1b'));
}

#[test]
fn a_value_is_any_bytes_and_refuses_whoever_does_not_hold_the_lock() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.run("get job").exits(0).stdout, "");
    sandbox.run("put job").exits(2).complains("--id");
    sandbox.run("acquire job --id first").exits(0);
    sandbox.script(r"printf 'a\377\r\n' | leasehold put job --id first").exits(0);
    sandbox
        .script("head -c 32769 /dev/zero | leasehold put job --id first")
        .exits(2)
        .complains("32768");
    sandbox.script("leasehold get job | od -An -tx1").prints("61 ff 0d 0a");
    sandbox.run("put job --id nobody").exits(1);
    sandbox.run("release job --id first").exits(0);
    sandbox.run("run job -- sh -c 'echo new | leasehold put job; env > saved'").exits(0);
    for command in ["get", "put"] {
        sandbox.run(&format!("{command} job --id first")).exits(4);
        let stale = r#"LEASEHOLD_HELD=$(sed -n 's/^LEASEHOLD_HELD=//p' saved)"#;
        sandbox.script(&format!("{stale} leasehold {command} job")).exits(4);
    }
    sandbox.run("run job --shared -- leasehold put job").exits(2).complains("exclusive");
    assert_eq!(sandbox.run("run job --shared -- leasehold get job").stdout, "new\n");
}

#[test]
fn any_takes_a_free_lock_even_inside_a_run_of_another() {
    let sandbox = Sandbox::new();
    let inner = "leasehold run --any a b -- sh -c 'echo $LEASEHOLD_NAME'";
    assert_eq!(sandbox.run(&format!("run a -- {inner}")).exits(0).stdout, "b\n");
    sandbox.run(&format!("run a b -- {inner}")).exits(2).complains("wait for itself");
    let _holders = ["a", "b"].map(|name| sandbox.hold(name, ""));
    sandbox.run("run --any a b --try -E 75 -- true").exits(75);
}

#[test]
fn force_cancels_a_waiting_run_by_its_id() {
    let sandbox = Sandbox::new();
    let _holder = sandbox.hold("job", "");
    let waiter = sandbox.start("run job -E 0 -- touch ran");
    sandbox.await_waiters("job", 1);
    let id = sandbox.status("job")["waiters"][0]["id"].to_string();
    sandbox.run(&format!("release job --id {id}")).exits(1);
    sandbox
        .run(&format!("release job --force --id {id} --reason unwanted"))
        .exits(0)
        .prints("cancelled");
    waiter.finish().exits(1).complains("unwanted");
    assert_eq!(sandbox.status("job")["holders"][0]["revoked"], false);
}

#[test]
fn a_watch_prints_an_object_for_each_change_and_ends_with_its_reader() {
    let sandbox = Sandbox::new();
    sandbox.run("acquire job --id a").exits(0);
    let watching = sandbox.start("list --watch --held --json > changes");
    let brief = sandbox.start_script("leasehold status job --watch | head -1 > first");
    sandbox.await_file("changes");
    sandbox.await_file("first");
    sandbox.run("release job --id a").exits(0);
    wait_until("it is seen free", || sandbox.read("changes").matches('\n').count() == 2);
    let locked = |line| serde_json::from_str::<Value>(line).unwrap()["locked"].clone();
    assert_eq!(sandbox.read("changes").lines().map(locked).collect::<Vec<_>>(), [true, false]);
    // The reader may not have gone by the first change.
    sandbox.run("acquire job").exits(0);
    assert_eq!(brief.finish().stderr, "");
    watching.signal(Signal::TERM);
}
