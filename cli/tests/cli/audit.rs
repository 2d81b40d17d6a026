//! `audit` on locks with known mistakes, and `hold`, which must pass it.

use leasehold_testkit::{Redis, wait_until};
use rustix::process::{Pid, Signal, test_kill_process};
use serde_json::Value;

use crate::support::{Finished, Sandbox};

struct Rig {
    redis: Redis,
    sandbox: Sandbox,
}

impl Rig {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("worker", include_str!("worker.bash"));
        Self { redis: Redis::start(), sandbox }
    }

    fn command(&self, options: &str, worker: &str) -> String {
        format!("audit --server 127.0.0.1:{} {options} -- {worker}", self.redis.port())
    }

    fn audit(&self, options: &str, worker: &str) -> Finished {
        self.sandbox.run(&self.command(options, worker))
    }

    fn finding(&self, fault: &str, mistake: &str) -> Value {
        let options = format!("--json --only {fault} --save found --html page --junit xml");
        self.audit(&options, &format!("bash worker {mistake}")).exits(1).json()["findings"][0]
            .take()
    }

    fn assert_all_gone(&self) {
        for pid in self.sandbox.read("pids").lines() {
            let pid = Pid::from_raw(pid.parse().unwrap()).unwrap();
            wait_until("a worker's child is gone", || test_kill_process(pid).is_err());
        }
    }
}

#[test]
fn a_release_that_frees_a_successor_is_found_and_replayed() {
    let rig = Rig::new();
    for mistake in ["blind-delete", "get-then-delete"] {
        let finding = rig.finding("delayed-request", mistake);
        assert_eq!(
            (&finding["property"], &finding["known_limit"]),
            (&"Exclusion".into(), &false.into())
        );
        rig.audit("--replay found", &format!("bash worker {mistake}"))
            .exits(1)
            .prints("one atomic step");
    }
    assert!(rig.sandbox.read("xml").contains("<failure type=\"Exclusion\""));
    assert!(rig.sandbox.read("page").contains("<svg"));
    rig.audit("--replay found", "bash worker right").exits(0);
}

#[test]
fn a_lease_counted_from_the_reply_is_a_bug_and_a_blind_holder_is_a_limit() {
    let rig = Rig::new();
    assert_eq!(rig.finding("delayed-reply", "counts-from-reply")["known_limit"], false);
    assert_eq!(rig.finding("pause", "never-learns")["known_limit"], true);
    rig.audit("--only pause --allow-limits", "bash worker never-learns").exits(0);
}

#[test]
fn a_right_lock_passes_and_what_was_not_tried_is_said() {
    let report = Rig::new().audit("--json", "bash worker right").exits(0).json();
    for fault in report["faults"].as_array().unwrap() {
        let was_tried = fault["not_tried"].is_null();
        assert!(was_tried == (fault["fault"] != "restart") || fault["fault"] == "skew", "{fault}");
    }
}

#[test]
fn a_restart_that_forgets_the_lock_is_found() {
    let rig = Rig::new();
    let port = rig.redis.port();
    rig.sandbox.write(
        "forget",
        &format!("exec 3<>/dev/tcp/127.0.0.1/{port}; echo FLUSHALL >&3; read -r <&3"),
    );
    let options = "--json --lease 3s --only restart --restart-with 'bash forget'";
    assert_eq!(
        rig.audit(options, "bash worker right").exits(1).json()["findings"][0]["fault"],
        "restart"
    );
}

#[test]
fn a_worker_that_does_not_work_gets_an_error_and_leaves_no_process() {
    let rig = Rig::new();
    for script in [
        "wait",
        "echo ready; wait",
        "yes",
        "echo ready; yes acquired",
        "exit 7",
        "echo ready; read q; echo error no; wait",
    ] {
        rig.sandbox.write("bad", &format!("sleep 600 >/dev/null 2>&1 & echo $! >>pids; {script}"));
        rig.audit("--worker-timeout 2s", "sh bad").exits(3).complains("worker");
        rig.assert_all_gone();
    }
    rig.audit("", "./no-such-worker").exits(3).complains("cannot start the worker");
}

#[test]
fn an_interrupted_audit_leaves_no_process() {
    let rig = Rig::new();
    rig.sandbox.write("slow", "echo $$ >>pids; exec bash worker right");
    let audit = rig.sandbox.start(&rig.command("", "sh slow"));
    rig.sandbox.await_file("pids");
    audit.signal(Signal::TERM);
    audit.finish().exits(143);
    rig.assert_all_gone();
}

#[test]
fn hold_passes_the_audit() {
    let rig = Rig::new();
    rig.sandbox.write("hold", include_str!("../../../examples/audit/hold.sh"));
    let report =
        rig.audit("--json --only kill,pause,lost-reply", "sh hold redis://SERVER").exits(0).json();
    assert!(report["trials"].as_u64() > Some(10), "{report}");
}

#[test]
fn hold_answers_each_line_and_releases_at_the_end() {
    let sandbox = Sandbox::new();
    let said = sandbox
        .script("printf 'check\\nACQUIRE\\r\\ncheck\\nhm\\n' | leasehold hold job")
        .exits(0)
        .stdout;
    let words: Vec<_> = said.lines().map(|line| line.split(' ').next().unwrap()).collect();
    assert_eq!(words, ["ready", "lost", "acquired", "held", "error"]);
    sandbox.run("try job").exits(0);
    sandbox.script("echo acquire | leasehold hold job --try").exits(0).prints("busy");
}

#[test]
fn torture_strikes_the_network_through_a_server() {
    let rig = Rig::new();
    let url = rig.redis.url();
    let port = rig.redis.port();
    let command = format!(
        "torture --store {url} --server 127.0.0.1:{port} --duration 10s --lease 400ms --seed 1 --json"
    );
    let report = rig.sandbox.run(&command).exits(0).json();
    let on_the_wire = |fault: &Value| {
        ["partition", "delayed", "lost"]
            .iter()
            .any(|it| fault["kind"].as_str().unwrap().starts_with(it))
    };
    assert!(report["faults"].as_array().unwrap().iter().any(on_the_wire), "{report}");
}
