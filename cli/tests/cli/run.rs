//! `run` under contention, and what passes through it.

use std::fs;
use std::time::SystemTime;

use leasehold_testkit::wait_until;
use rustix::process::Signal;

use crate::support::Sandbox;

/// Six processes each read, sleep and write one counter, five times.
pub(crate) fn assert_no_update_is_lost(sandbox: &Sandbox) {
    sandbox.write("counter", "0");
    sandbox.write(
        "add",
        "n=$(cat counter); sleep 0.01; echo $((n + 1)) > counter; echo $LEASEHOLD_TOKEN >> tokens",
    );
    let script = "for i in 1 2 3 4 5; do leasehold run counter -- sh add || exit; done";
    for process in [(); 6].map(|()| sandbox.start_script(script)) {
        process.finish().exits(0);
    }
    assert_eq!(sandbox.read("counter"), "30\n");
    let tokens: Vec<u64> = sandbox.read("tokens").lines().map(|t| t.parse().unwrap()).collect();
    assert!(tokens.len() == 30 && tokens.is_sorted_by(|a, b| a < b), "{tokens:?}");
}

/// The times are the record's, so the start-up of processes on a busy machine does not count.
pub(crate) fn assert_a_killed_holder_costs_under_two_leases(sandbox: &Sandbox) {
    let holder = sandbox.hold("job", "--lease 5s");
    let waiter = sandbox
        .start("run job -- sh -c 'echo $LEASEHOLD_UNCLEAN > unclean; leasehold status job --json'");
    sandbox.await_waiters("job", 1);
    holder.signal(Signal::KILL);
    let killed = SystemTime::now();
    let status = waiter.finish().json();
    let granted =
        humantime::parse_rfc3339(status["holders"][0]["since"].as_str().unwrap()).unwrap();
    let waited = granted.duration_since(killed).unwrap();
    assert!(waited.as_secs() < 10, "{waited:?}");
    assert_eq!(sandbox.read("unclean"), "1\n");
}

#[test]
fn six_processes_lose_no_update() {
    assert_no_update_is_lost(&Sandbox::new());
}

#[test]
fn a_killed_holder_is_succeeded() {
    assert_a_killed_holder_costs_under_two_leases(&Sandbox::new());
}

#[test]
fn ten_hosts_in_one_cron_tick_run_a_quick_job_once() {
    let sandbox = Sandbox::new();
    let tick = "run job --try --hold-at-least 10m -E 75 -q -- sh -c 'echo ran >> log'";
    let mut codes = [(); 10].map(|()| sandbox.start(tick)).map(|host| host.finish().code);
    codes.sort_unstable();
    assert_eq!(codes, [0, 75, 75, 75, 75, 75, 75, 75, 75, 75]);
    assert_eq!(sandbox.run(tick).exits(75).stderr, "", "a host that is late");
    assert_eq!(sandbox.read("log"), "ran\n");
}

#[test]
fn a_daily_job_can_have_a_time_limit() {
    let sandbox = Sandbox::new();
    for code in [0, 1] {
        sandbox.run("run job --try --hold-at-least 23h --hold-at-most 2h -- true").exits(code);
    }
}

#[test]
fn streams_arguments_and_status_pass_through() {
    let sandbox = Sandbox::new();
    let script = r#"echo in | leasehold run job -- sh -c 'cat; echo "$1" >&2; echo three >&3; exit 42' sh --json 3>&1"#;
    let finished = sandbox.script(script).exits(42);
    assert_eq!((&*finished.stdout, &*finished.stderr), ("in\nthree\n", "--json\n"));
    sandbox.run("run job -- sh -c 'kill -9 $$'").exits(137);
    assert_eq!(sandbox.script("leasehold run job -- yes | head -n 1").stderr, "");
    sandbox.run("status job").exits(0);
}

#[test]
fn a_command_that_cannot_start_releases_the_lock() {
    let sandbox = Sandbox::new();
    sandbox.write("plain", "");
    sandbox.run("run job -- no-such-program").exits(127).complains("no-such-program");
    sandbox.run("run job -- ./plain").exits(126).complains("denied");
    sandbox.run("status job").exits(0);
}

#[test]
fn signals_reach_the_command_and_the_lock_is_kept() {
    let sandbox = Sandbox::new();
    let traps = "for s in HUP USR1 USR2 TERM; do trap \"echo $s >> got\" $s; done; echo > up";
    sandbox.write("listen", &format!("{traps}; until [ -e done ]; do sleep 0.05; done; exit 5"));
    let run = sandbox.start("run job -- sh listen");
    sandbox.await_file("up");
    let signals = [Signal::HUP, Signal::USR1, Signal::USR2, Signal::TERM];
    for (signal, name) in signals.into_iter().zip(["HUP", "USR1", "USR2", "TERM"]) {
        run.signal(signal);
        wait_until(name, || sandbox.read("got").contains(name));
    }
    sandbox.run("status job").exits(1);
    sandbox.write("done", "");
    run.finish().exits(5);
}

#[test]
fn an_ignored_signal_stays_ignored() {
    let script = "trap '' HUP; leasehold run job -- sh -c 'kill -HUP $$; echo alive'";
    Sandbox::new().script(script).exits(0).prints("alive");
}

#[test]
fn interrupting_a_waiter_withdraws_its_claim() {
    let sandbox = Sandbox::new();
    sandbox.run("try job").exits(0);
    for (command, signal, code) in
        [("run job -- touch ran", Signal::TERM, 143), ("acquire job", Signal::HUP, 129)]
    {
        let waiter = sandbox.start(command);
        sandbox.await_waiters("job", 1);
        waiter.signal(signal);
        waiter.finish().exits(code);
        assert_eq!(sandbox.count("job", "waiters"), 0);
    }
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn a_nested_command_never_waits_for_itself() {
    let sandbox = Sandbox::new();
    for inner in ["run a -- true", "run b -- leasehold run c a -- true", "acquire a", "wait a"] {
        sandbox.run(&format!("run a -- leasehold {inner}")).exits(2).complains("wait for itself");
    }
    sandbox.run("run a -- leasehold run a --try -- true").exits(1);
    sandbox.run("run a -- leasehold run a --store local -- true").exits(0);

    sandbox.run("run a -- sh -c 'echo \"$LEASEHOLD_HELD\" > held'").exits(0);
    sandbox.script("LEASEHOLD_HELD=$(cat held) leasehold run a -- true").exits(0);
}

#[test]
fn several_names_are_all_held_and_each_has_a_token() {
    let sandbox = Sandbox::new();
    sandbox
        .write("show", "echo $LEASEHOLD_TOKEN $LEASEHOLD_TOKENS > tokens; leasehold list --json");
    let list = sandbox.run("run b a b -- sh show").exits(0).json();
    let [a, b] = [0, 1].map(|at| &list[at]["holders"][0]["token"]);
    assert_eq!(sandbox.read("tokens"), format!("{b} {b} {a} {b}\n"));

    sandbox.run("try b --owner ada").exits(0);
    sandbox.run("run a b --try -- true").exits(1).complains("b, held by ada");
    sandbox.run("status a").exits(0);
}

#[test]
fn a_held_lock_is_given_up_on_as_asked() {
    let sandbox = Sandbox::new();
    sandbox.run("try job --owner ada").exits(0);
    sandbox.run("run job --try -- touch ran").exits(1).complains("held by ada");
    sandbox.run("run job --timeout 0.2 -- touch ran").exits(1).complains("timed out");
    sandbox.run("run job --timeout 0 --conflict-exit-code 9 -- touch ran").exits(9);
    assert_eq!(sandbox.run("run job -n --json -- touch ran").exits(1).json()["acquired"], false);
    assert!(!sandbox.path("ran").exists());
    assert_eq!(sandbox.count("job", "waiters"), 0);
}

#[test]
fn waiters_enter_by_priority_and_then_by_arrival() {
    let sandbox = Sandbox::new();
    let _holder = sandbox.hold("job", "");
    let mut waiters = Vec::new();
    for (label, priority) in [("low", -1), ("first", 0), ("second", 0), ("high", 5)] {
        let run = format!("run job --priority {priority} -- sh -c 'echo {label} >> log'");
        waiters.push(sandbox.start(&run));
        sandbox.await_waiters("job", waiters.len());
    }
    sandbox.write("job.done", "");
    waiters.into_iter().for_each(|waiter| drop(waiter.finish().exits(0)));
    assert_eq!(sandbox.read("log"), "high\nfirst\nsecond\nlow\n");
}

#[test]
fn shared_claims_and_permits_admit_whom_they_should() {
    let sandbox = Sandbox::new();
    let _reader = sandbox.hold("doc", "--shared");
    sandbox.run("run doc --shared --try -- true").exits(0);
    sandbox.run("run doc --try -- true").exits(1);
    for code in [0, 0, 1] {
        sandbox.run("try pool --limit 2").exits(code);
    }
}

#[test]
fn the_right_password_takes_over_and_is_never_shown() {
    let sandbox = Sandbox::new();
    sandbox.write("right", "sesame\r\n");
    sandbox.write("wrong", "barley\n");
    let holder = sandbox.hold("job", "--lease 10s --password-file right");
    sandbox.run("run job --password-file wrong --timeout 3s -- true").exits(1);
    let status = sandbox.status("job");
    assert_eq!(status["holders"][0]["revoked"], false);
    assert!(!fs::read_to_string(status["key"].as_str().unwrap()).unwrap().contains("sesame"));

    let taker = sandbox
        .script("LEASEHOLD_PASSWORD=sesame leasehold run job -- env")
        .exits(0)
        .prints("LEASEHOLD_UNCLEAN=1");
    assert!(!taker.stdout.contains("sesame"));
    holder.finish().exits(4).complains("revoked");
}

#[test]
fn a_command_that_is_killed_leaves_the_lock_unclean_and_one_that_fails_does_not() {
    let sandbox = Sandbox::new();
    sandbox.run("run job -- false").exits(1);
    sandbox.run("run job -- sh -c 'test -z \"$LEASEHOLD_UNCLEAN\" && kill -9 $$'").exits(137);
    sandbox.run("run job --try -- printenv LEASEHOLD_UNCLEAN").exits(0).prints("1");
}

#[test]
fn a_forced_release_says_that_it_does_not_end_a_minimum_hold() {
    let sandbox = Sandbox::new();
    sandbox.run("run job --hold-at-least 1h -- true").exits(0);
    sandbox.run("release job --force").exits(0).prints("minimum hold").prints("--now");
}

#[test]
fn a_broken_lock_ends_its_command() {
    let sandbox = Sandbox::new();
    let holder = sandbox.hold("job", "--lease 10s");
    sandbox.run("release job --force --now").exits(0).prints("broken");
    holder.finish().exits(4).complains("removed");
}

#[test]
fn a_command_outlives_its_first_lease() {
    let sandbox = Sandbox::new();
    sandbox.run("run job --lease 5s --renew-every 0.5 -- sleep 6").exits(0);
}
