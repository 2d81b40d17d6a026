//! The locking commands against a real Redis, and through a network that fails.

use std::net::TcpListener;
use std::time::Duration;

use leasehold_testkit::{Proxy, Redis};

use crate::endings::{SHORT, Stage, stubborn};
use crate::run::{assert_a_killed_holder_costs_under_two_leases, assert_no_update_is_lost};
use crate::support::Sandbox;

const FOR_GOOD: Duration = Duration::from_secs(3600);

fn sandbox_on(redis: &Redis) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.store = redis.url();
    sandbox
}

/// A proxy, and the option that goes through it.
fn proxy_to(redis: &Redis) -> (Proxy, String) {
    let proxy = Proxy::tcp(redis.address().parse().unwrap());
    let option = format!("--store redis://{}", proxy.address());
    (proxy, option)
}

#[test]
fn six_processes_lose_no_update() {
    assert_no_update_is_lost(&sandbox_on(&Redis::start()));
}

#[test]
fn a_killed_holder_is_succeeded() {
    assert_a_killed_holder_costs_under_two_leases(&sandbox_on(&Redis::start()));
}

#[test]
fn a_holder_cut_off_from_the_store_is_gone_before_its_successor() {
    let redis = Redis::start();
    let (sandbox, (proxy, through)) = (sandbox_on(&redis), proxy_to(&redis));
    let run = sandbox.start(&stubborn(&sandbox, &format!("{SHORT} {through}")));
    let stage = Stage::queue(sandbox, "");
    proxy.blackout(FOR_GOOD);
    stage.assert_clean_handover();
    run.finish().exits(4).complains("not renewed in time");
}

#[test]
fn a_store_that_never_answers_fails_after_the_connect_timeout() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut redis = Redis::start();
    redis.server.kill();
    let sandbox = Sandbox::new();
    for address in [silent.local_addr().unwrap().to_string(), redis.address()] {
        let store = format!("--store redis://:sesame@{address} --connect-timeout 1s");
        let commands = [("run job", "-- true"), ("run job -w 0.2", "-- true"), ("try job", "")];
        let commands =
            commands.into_iter().chain([("status job", ""), ("wait job", ""), ("doctor", "")]);
        let started: Vec<_> =
            commands.map(|(head, tail)| sandbox.start(&format!("{head} {store} {tail}"))).collect();
        for process in started {
            assert!(!process.finish().exits(3).complains(&address).stderr.contains("sesame"));
        }
    }
}

#[test]
fn a_wrong_password_exits_3_and_is_not_printed() {
    let redis = Redis::with(&["--requirepass", "sesame"]);
    let store = format!("--store redis://:barley@{} --connect-timeout 1h", redis.address());
    let sandbox = Sandbox::new();
    let failed = sandbox.run(&format!("run job {store} -- true")).exits(3).complains("password");
    assert!(!failed.stderr.contains("barley"));
}

#[test]
fn a_waiter_outlasts_an_outage_longer_than_the_connect_timeout() {
    let redis = Redis::start();
    let (sandbox, (proxy, through)) = (sandbox_on(&redis), proxy_to(&redis));
    sandbox.run("try job --id a").exits(0);
    let waiter = sandbox.start(&format!("run job {through} --connect-timeout 3s -- echo in"));
    sandbox.await_waiters("job", 1);
    proxy.outage(Duration::from_secs(6));
    sandbox.run("release job --id a").exits(0);
    waiter.finish().exits(0).prints("in");
}

#[test]
fn a_timeout_that_ends_during_an_outage_exits_3() {
    let redis = Redis::start();
    let sandbox = sandbox_on(&redis);
    sandbox.run("try job").exits(0);
    let [(resets, by_resets), (silence, by_silence)] = [(); 2].map(|()| proxy_to(&redis));
    let waiters = [by_resets, by_silence].map(|through| {
        let options = format!("job {through} --timeout 8s --connect-timeout 3s");
        [format!("wait {options}"), format!("run {options} -- true")].map(|c| sandbox.start(&c))
    });
    sandbox.await_waiters("job", 2);
    resets.outage(FOR_GOOD);
    silence.blackout(FOR_GOOD);
    for waiter in waiters.into_iter().flatten() {
        waiter.finish().exits(3).complains("not answering");
    }
}

#[test]
fn a_release_that_fails_keeps_the_commands_status() {
    let redis = Redis::start();
    let (sandbox, (proxy, through)) = (sandbox_on(&redis), proxy_to(&redis));
    let run = sandbox.hold("job", &format!("{through} --lease 10m --connect-timeout 3s"));
    proxy.outage(FOR_GOOD);
    sandbox.write("job.done", "");
    run.finish().exits(0).complains("until its lease runs out");
}

#[test]
fn a_store_that_refuses_writes_is_reported_with_no_terminal_and_waited_out() {
    let redis = Redis::start();
    let sandbox = sandbox_on(&redis);
    sandbox.run("run known -- true").exits(0);
    redis.cli(&["config", "set", "maxmemory", "1"]);
    sandbox
        .run("run known -w 1 -- true")
        .exits(3)
        .complains("refuses writes")
        .complains("maxmemory");
    let waits = ["known", "new"].map(|name| {
        let run =
            sandbox.start_script(&format!("exec leasehold run {name} -q -- true 2> {name}.err"));
        sandbox.await_file(&format!("{name}.err"));
        let warning = sandbox.read(&format!("{name}.err"));
        assert!(warning.contains("refuses writes") && warning.contains("maxmemory"), "{warning}");
        run
    });
    redis.cli(&["config", "set", "maxmemory", "0"]);
    waits.into_iter().for_each(|run| drop(run.finish().exits(0)));
}

#[test]
fn a_holder_that_cannot_renew_says_what_the_store_said() {
    let redis = Redis::start();
    let sandbox = sandbox_on(&redis);
    let run = sandbox.hold("job", "--lease 4s");
    redis.cli(&["config", "set", "maxmemory", "1"]);
    run.finish().exits(4).complains("not renewed in time").complains("maxmemory");
}

#[test]
fn doctor_names_a_risky_setting_and_its_remedy() {
    let redis = Redis::with(&["--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru"]);
    let sandbox = sandbox_on(&redis);
    sandbox.run("doctor").exits(0).prints("remedy").prints("noeviction");
    assert_eq!(sandbox.run("doctor --strict --json").exits(1).json()["guarantees"], "at_risk");
}

#[test]
fn doctor_reports_the_rest_when_it_cannot_write() {
    for (setting, cause, remedy) in [
        (["acl", "setuser", "default", "-@scripting"], "NOPERM", "credentials"),
        (["config", "set", "maxmemory", "1"], "maxmemory", "full"),
    ] {
        let redis = Redis::start();
        assert_eq!(redis.cli(&setting), "OK");
        let doctor = sandbox_on(&redis).run("doctor --json --connect-timeout 3s");
        let diagnosis = doctor.exits(3).complains(cause).json();
        assert!(diagnosis["conditional_writes"] == false && diagnosis["guarantees"] == "none");
        let findings = diagnosis["findings"].as_array().unwrap();
        let on = |topic| findings.iter().find(|finding| finding["topic"] == topic).unwrap();
        assert!(on("writes")["remedy"].as_str().unwrap().contains(remedy), "{diagnosis}");
        assert_eq!(on("listing")["severity"], "ok");
        assert_eq!(on("persistence")["severity"], "risk");
    }
}

#[test]
fn doctor_agrees_with_cleanup_after_a_first_user_who_could_not_delete() {
    let redis = Redis::start();
    let sandbox = sandbox_on(&redis);
    redis.cli(&["acl", "setuser", "default", "-del"]);
    sandbox.run("run job -- true").exits(0);
    sandbox.run("doctor").exits(0).prints("free records stay");
    redis.cli(&["acl", "setuser", "default", "+del"]);
    sandbox.run("doctor").exits(0).prints("tests again and corrects that");
    assert_eq!(sandbox.run("delete job --json").exits(0).json()["cleaned"], 1);
    assert!(!sandbox.run("doctor").exits(0).stdout.contains("floor"));
}

#[test]
fn doctor_does_not_vouch_for_settings_that_it_may_not_read() {
    let redis = Redis::start();
    redis.cli(&["acl", "setuser", "default", "-info", "-config"]);
    let sandbox = sandbox_on(&redis);
    sandbox.run("doctor").exits(0).prints("not examined").prints("+config|get");
    assert_eq!(sandbox.run("doctor --strict --json").exits(1).json()["guarantees"], "unknown");
}
