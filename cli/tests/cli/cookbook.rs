//! The examples in docs/cookbook.md, run as they are written.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use crate::support::Sandbox;

const PAGE: &str = include_str!("../../../docs/cookbook.md");

/// The code blocks under a heading.
fn blocks<const N: usize>(heading: &str) -> [&'static str; N] {
    let section = PAGE.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let fenced = section.split("```").skip(1).step_by(2);
    fenced.map(|block| block.split_once('\n').unwrap().1).collect::<Vec<_>>().try_into().unwrap()
}

/// Stands in for the reader's own program.
pub(crate) fn install(sandbox: &Sandbox, name: &str, script: &str) {
    let path = sandbox.path("bin").join(name);
    fs::create_dir_all(sandbox.path("bin")).unwrap();
    fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn a_nightly_job_on_many_hosts() {
    let sandbox = Sandbox::new();
    install(
        &sandbox,
        "send-report",
        "mkdir tried 2> /dev/null && exit 7; echo $LEASEHOLD_PERIOD >> log",
    );
    let [crontab, history] = blocks("A nightly job");
    let command = crontab.splitn(6, ' ').last().unwrap();
    let hosts = [(); 10].map(|()| sandbox.start_script(command)).map(|host| host.finish());
    assert!(hosts.iter().all(|host| host.stderr.is_empty()), "cron would mail it: {hosts:?}");
    assert_eq!(hosts.iter().map(|host| host.code).sum::<i32>(), 7);
    let log = sandbox.read("log");
    // The day may have turned while the hosts started.
    let days = std::collections::BTreeSet::from_iter(log.lines());
    assert!(!days.is_empty() && days.len() == log.lines().count(), "{log}");
    sandbox
        .script(history)
        .prints("released, exit 7")
        .prints("released, exit 0")
        .prints(log.lines().next().unwrap());
}

#[test]
fn a_deploy_that_is_stuck() {
    let sandbox = Sandbox::new();
    let [take, deploy, _] = blocks("A deploy across");
    let [watch, history, cancel, force, release] = blocks("A deploy that is stuck");
    let step =
        |pipeline, step| sandbox.start_script(&format!("export PIPELINE_ID={pipeline}\n{step}"));
    step(1, take).finish().exits(0);
    let _watching = sandbox.start_script(&format!("{} > changes", watch.trim()));
    let shows =
        |text| leasehold_testkit::wait_until(text, || sandbox.read("changes").contains(text));
    let unwanted = step(2, take);
    shows("1 waiting");
    sandbox.script(cancel).exits(0).prints("cancelled");
    unwanted.finish().exits(1).complains("was cancelled by");
    sandbox.script(force).exits(0);
    shows("INC-42");
    step(1, deploy).finish().exits(4).complains("INC-42");
    sandbox.script(release).exits(0);
    shows("is free");
    sandbox.script(history).prints("revoked").prints("INC-42");
}

#[test]
fn a_pool_of_workers() {
    let sandbox = Sandbox::new();
    install(&sandbox, "consume", "echo $2 >> $1; sleep 0.1; echo $(($2 + 1))");
    let [worker, script] = blocks("A pool of workers");
    sandbox.write("worker.sh", script);
    let start = || sandbox.start_script(&format!("exec {worker}"));
    let (first, _others) = (start(), [(); 2].map(|()| start()));
    let batches = |number| {
        sandbox
            .read(&format!("orders-{number}"))
            .lines()
            .map(|it| it.parse().unwrap())
            .collect::<Vec<u32>>()
    };
    let all_reach = |count| {
        leasehold_testkit::wait_until("all go on", || (0..3).all(|it| batches(it).len() >= count))
    };
    all_reach(3);
    let _spare = start();
    sandbox.await_waiters("orders-2", 1);
    first.signal(Signal::TERM);
    first.finish();
    all_reach((0..3).map(|it| batches(it).len()).max().unwrap() + 3);
    assert!((0..3).all(|it| {
        batches(it).windows(2).all(|pair| matches!(pair[1].checked_sub(pair[0]), Some(0 | 1)))
    }));
}

#[test]
fn a_deploy_across_ci_steps() {
    let sandbox = Sandbox::new();
    install(&sandbox, "roll-out", "echo $PIPELINE_ID >> log");
    let [take, deploy, release] = blocks("A deploy across");
    let step =
        |pipeline, step| sandbox.start_script(&format!("export PIPELINE_ID={pipeline}\n{step}"));
    step(1, take).finish().exits(0);
    step(1, take).finish().exits(0);
    let second = step(2, take);
    sandbox.await_waiters("deploy/production", 1);
    step(1, deploy).finish().exits(0);
    step(1, release).finish().exits(0);
    second.finish().exits(0);
    step(1, deploy).finish().exits(1);
    step(2, deploy).finish().exits(0);
    step(2, release).finish().exits(0);
    assert_eq!(sandbox.read("log"), "1\n2\n");
}

#[test]
fn a_database_migration() {
    let sandbox = Sandbox::new();
    install(&sandbox, "migrate", "[ -e schema ] || { sleep 0.1; echo \"$@\" >> schema; }");
    install(&sandbox, "serve", "test -s schema");
    let [entrypoint] = blocks("A database migration");
    for replica in [(); 4].map(|()| sandbox.start_script(entrypoint)) {
        replica.finish().exits(0);
    }
    let token = sandbox.read("schema").replace("--fencing-token ", "");
    assert!(token.trim().parse::<u64>().is_ok(), "{token:?}");
}

/// systemd itself is not run: the test starts `ExecStart`, and stops it as `KillMode=mixed` does.
#[test]
fn a_systemd_unit() {
    let sandbox = Sandbox::new();
    install(&sandbox, "scheduler", "echo started >> log; exec sleep 600");
    let [unit] = blocks("A systemd unit");
    let setting = |key| unit.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    let start = || sandbox.start_script(&format!("exec {}", setting("ExecStart=")));
    let active = start();
    sandbox.await_file("log");
    let _standby = start();
    sandbox.await_waiters("scheduler", 1);
    assert_eq!(sandbox.read("log"), "started\n");
    active.signal(Signal::TERM);
    active.finish().exits(setting("SuccessExitStatus=").parse().unwrap());
    leasehold_testkit::wait_until("it fails over", || sandbox.read("log").lines().count() == 2);
}
