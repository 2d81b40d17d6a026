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
fn a_cron_job_on_many_hosts() {
    let sandbox = Sandbox::new();
    install(&sandbox, "send-report", "echo sent >> log");
    let [crontab] = blocks("A cron job");
    let command = crontab.splitn(6, ' ').last().unwrap();
    for host in [(); 10].map(|()| sandbox.start_script(command)) {
        assert_eq!(host.finish().exits(0).stderr, "", "cron would mail it");
    }
    assert_eq!(sandbox.read("log"), "sent\n");
}

#[test]
fn a_deploy_across_ci_steps() {
    let sandbox = Sandbox::new();
    install(&sandbox, "roll-out", "echo $PIPELINE_ID >> log");
    let [take, deploy, release] = blocks("A deploy");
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
