//! A message names the lock, the cause and the next step, and what it says is true.

use std::time::{Duration, SystemTime};

use leasehold_testkit::wait_until;
use rustix::process::Signal;

use crate::pty::Shell;
use crate::support::Sandbox;

const STATUS: &str = "`leasehold status job`";

#[test]
fn a_failure_names_the_lock_the_cause_and_the_next_step() {
    let sandbox = Sandbox::new();
    sandbox.run("try job --id a").exits(0);
    for (arguments, code, cause, next) in [
        ("release job", 2, "which lease", "`leasehold release job --force`"),
        ("release job --store local", 2, "which lease", "job --id ID --store URL`"),
        ("release job --id b", 1, "\"b\"", STATUS),
        ("release job --id b --force", 1, "no holder", STATUS),
        ("renew job --id b", 1, "\"b\"", STATUS),
        ("wait job --timeout 0", 1, "still held", STATUS),
    ] {
        sandbox.run(arguments).exits(code).complains("\"job\"").complains(cause).complains(next);
    }
    sandbox.run("status job --id b").exits(1).prints("b does not hold job");
    sandbox.run("release job --force").exits(0);
    sandbox.run("renew job --id a").exits(4).complains("\"job\"").complains("stop the work");
    sandbox.run("run other -- missing").exits(127).complains("\"other\"").complains("PATH");
    sandbox.run("renew job").exits(2).complains("`leasehold status NAME` shows it");
    sandbox.run("run job true").exits(2).complains("put `--` between");
}

#[test]
fn a_store_that_fails_is_reported_with_the_lock_and_with_doctor() {
    let sandbox = Sandbox::new();
    sandbox.write("store", "a file where the directory should be");
    for command in ["try job", "run job -- true", "status job", "wait job", "release job --force"] {
        let script = format!("LEASEHOLD_STORE=file://$PWD/store leasehold {command}");
        sandbox.script(&script).exits(3).complains("\"job\"").complains("`leasehold doctor`");
    }
}

#[test]
fn a_revoked_run_names_its_locks() {
    let sandbox = Sandbox::new();
    let holder = sandbox.hold("job", "--lease 10s");
    sandbox.run("release job --force").exits(0);
    holder.finish().exits(4).complains("lock \"job\" was revoked").complains(STATUS);

    let holder = sandbox.hold("job", "other --lease 10s");
    sandbox.run("release other --force").exits(0);
    holder.finish().exits(4).complains("one of the locks \"job\", \"other\" was revoked");
}

#[test]
fn forcing_a_detached_lease_gives_a_command_that_frees_it() {
    let sandbox = Sandbox::new();
    for (name, id) in [("job", "a"), (r#""-it's \$x""#, "'-b c'")] {
        sandbox.run(&format!("try --id={id} -- {name}")).exits(0);
        let forced = sandbox.run(&format!("release --force -- {name}")).exits(0).stdout;
        sandbox.script(forced.split('`').nth(1).expect("a command")).exits(0).prints("released");
        sandbox.run(&format!("status -- {name}")).exits(0);
    }
}

#[test]
fn a_dead_holder_is_gone_a_lease_after_a_waiter_starts_to_watch() {
    let sandbox = Sandbox::new();
    sandbox.hold("job", "--lease 3s").signal(Signal::KILL);
    wait_until("it is overdue", || sandbox.status("job")["holders"][0]["overdue"] == true);
    let asked = SystemTime::now() - Duration::from_millis(1);
    let forced = sandbox.run("release job --force --json").exits(0).json();
    let free_by = humantime::parse_rfc3339(forced["free_by"].as_str().unwrap()).unwrap();
    let lease = Duration::from_secs(3);
    assert!((asked + lease..=SystemTime::now() + lease).contains(&free_by), "{forced}");
    assert_eq!(forced["needs_waiter"], true);
    let forced = sandbox.run("release job --force").exits(0);
    forced.prints("a waiter has watched it for 3s").prints("`leasehold wait job`");
}

#[test]
fn revoking_one_share_does_not_promise_a_free_lock() {
    let sandbox = Sandbox::new();
    sandbox.script("leasehold try job --shared --id a && leasehold try job --shared").exits(0);
    sandbox.run("release job --force --id a").exits(0).prints("that share of job is free");
}

#[test]
fn a_mistyped_name_has_no_record_and_a_terminal_shows_near_names() {
    let sandbox = Sandbox::new();
    sandbox.run("run deploy backup -- true").exits(0);
    let piped = sandbox.run("status delpoy").exits(0).prints("delpoy has no record");
    assert!(!piped.stdout.contains("deploy"), "{piped:#?}");
    assert_eq!(sandbox.status("delpoy")["exists"], false);
    assert_eq!(sandbox.status("deploy")["exists"], true);

    let mut shell = Shell::start(&sandbox);
    for typo in ["delpoy", "deplyo", "Deploy"] {
        shell.enter(&format!("leasehold status {typo}")).expect("did you mean deploy?");
        shell.expect_status(0);
    }
}

#[test]
fn status_says_when_a_lock_became_free_and_if_it_ended_uncleanly() {
    let sandbox = Sandbox::new();
    sandbox.hold("job", "--lease 3s").signal(Signal::KILL);
    sandbox.run("wait job").exits(0);
    let status = sandbox.status("job");
    assert_eq!(status["unclean"], true);
    let evicted = status["updated_at"].as_str().unwrap();
    sandbox.run("status job").exits(0).prints("job is free").prints(evicted).prints("uncleanly");

    sandbox.run("run job -- true").exits(0);
    assert_eq!(sandbox.status("job")["unclean"], false);
    assert!(!sandbox.run("status job").exits(0).stdout.contains("unclean"));
}
