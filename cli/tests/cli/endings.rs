//! Each way that `run` can end, with a successor already waiting. Nothing of the first command may
//! follow the successor's first line.

use leasehold_testkit::wait_until;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::pty::Shell;
use crate::support::{Process, Sandbox};

/// Three processes that ignore TERM and write every 10 ms, under a shell that exits when told to.
/// That shell only waits, since Ctrl-Z cannot stop one that it catches in a `vfork`.
const STUBBORN: &str = r#"
    trap '' TERM
    scribble() { until [ -e "$1" ]; do echo old >> log || exit; sleep 0.01; done; }
    scribble never & scribble never &
    echo $PPID > keeper; echo $$ > group
    scribble exit & wait $!; exit 9
"#;

/// Also notes whether anything of the first command exists, written or not.
const SUCCESSOR: &str = r#"
    echo new >> log
    if kill -0 -$(cat group) 2> /dev/null; then echo old is alive >> log; fi
    sleep 0.3
"#;

pub(crate) const SHORT: &str = "--lease 6s";

pub(crate) struct Stage {
    successor: Process,
    sandbox: Sandbox,
}

pub(crate) fn stubborn(sandbox: &Sandbox, options: &str) -> String {
    sandbox.write("stubborn", STUBBORN);
    format!("run job --grace 300ms {options} -- sh stubborn")
}

fn begin(options: &str) -> (Process, Stage) {
    let sandbox = Sandbox::new();
    (sandbox.start(&stubborn(&sandbox, options)), Stage::queue(sandbox, ""))
}

impl Stage {
    fn start_successor(sandbox: Sandbox, options: &str) -> Self {
        sandbox.await_file("group");
        sandbox.write("successor", SUCCESSOR);
        let successor = sandbox.start(&format!("run job --poll 10ms {options} -- sh successor"));
        Self { successor, sandbox }
    }

    pub(crate) fn queue(sandbox: Sandbox, options: &str) -> Self {
        let stage = Self::start_successor(sandbox, options);
        stage.sandbox.await_waiters("job", 1);
        stage
    }

    fn keeper(&self) -> Pid {
        Pid::from_raw(self.sandbox.read("keeper").trim().parse().unwrap()).unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_clean_handover(self) {
        self.successor.finish().exits(0);
        let log = self.sandbox.read("log");
        let (before, after) = log.split_once("new\n").expect("the successor ran");
        assert!(before.contains("old"));
        assert_eq!(after, "", "the first command went on beside its successor");
    }
}

#[test]
fn the_command_exits_leaving_children() {
    let (run, stage) = begin("");
    stage.sandbox.write("exit", "");
    stage.assert_clean_handover();
    run.finish().exits(9);
}

/// The command has exited, and its children have an hour to follow it.
fn begin_with_leftovers() -> (Process, Stage) {
    let (run, stage) = begin(&format!("{SHORT} --grace 1h"));
    stage.sandbox.write("exit", "");
    run.await_complaint("waiting for");
    (run, stage)
}

#[test]
fn the_lease_is_revoked_while_children_have_time_to_finish() {
    let (run, stage) = begin_with_leftovers();
    stage.sandbox.run("release job --force").exits(0);
    stage.assert_clean_handover();
    run.finish().exits(9).complains("killed").complains("revoked");
}

#[test]
fn run_is_killed_or_stopped_while_children_have_time_to_finish() {
    for signal in [Signal::KILL, Signal::STOP] {
        let (run, stage) = begin_with_leftovers();
        run.signal(signal);
        stage.assert_clean_handover();
    }
}

#[test]
fn the_lease_is_revoked() {
    let (run, stage) = begin("");
    stage.sandbox.run("release job --force").exits(0);
    stage.assert_clean_handover();
    run.finish().exits(4).complains("revoked").complains("was killed");
}

#[test]
fn a_higher_priority_preempts() {
    let sandbox = Sandbox::new();
    let run = sandbox.start(&stubborn(&sandbox, SHORT));
    Stage::start_successor(sandbox, "--priority 1 --preempt").assert_clean_handover();
    run.finish().exits(4);
}

#[test]
fn the_maximum_hold_is_reached() {
    let (run, stage) = begin("--hold-at-most 8s");
    stage.assert_clean_handover();
    run.finish().exits(4).complains("maximum hold");
}

#[test]
fn a_grace_longer_than_the_lease_is_cut_short() {
    let sandbox = Sandbox::new();
    sandbox.write("stubborn", STUBBORN);
    let run = sandbox.start(&format!("run job {SHORT} --grace 1h -- sh stubborn"));
    let stage = Stage::queue(sandbox, "");
    stage.sandbox.run("release job --force").exits(0);
    stage.assert_clean_handover();
    run.finish().exits(4);
}

#[test]
fn run_alone_is_killed() {
    let (run, stage) = begin(SHORT);
    run.signal(Signal::KILL);
    stage.assert_clean_handover();
}

#[test]
fn the_group_of_run_is_killed() {
    let (run, stage) = begin(SHORT);
    kill_process_group(run.pid(), Signal::KILL).unwrap();
    stage.assert_clean_handover();
}

#[test]
fn run_alone_is_stopped() {
    let (run, stage) = begin(SHORT);
    run.signal(Signal::STOP);
    stage.assert_clean_handover();
    run.signal(Signal::CONT);
    run.finish().exits(4);
}

#[test]
fn the_keeper_is_killed() {
    let (run, stage) = begin("");
    kill_process(stage.keeper(), Signal::KILL).unwrap();
    stage.assert_clean_handover();
    run.finish().exits(3).complains("keeper");
}

#[test]
fn the_keeper_is_stopped_and_the_lease_revoked() {
    let (run, stage) = begin(SHORT);
    kill_process(stage.keeper(), Signal::STOP).unwrap();
    stage.sandbox.run("release job --force").exits(0);
    stage.assert_clean_handover();
    run.finish().exits(4);
}

#[test]
fn the_command_is_within_a_run_of_another_lock() {
    let sandbox = Sandbox::new();
    sandbox.write("stubborn", STUBBORN);
    let run = sandbox.start("run job --grace 300ms -- leasehold run inner -- sh stubborn");
    let stage = Stage::queue(sandbox, "");
    stage.sandbox.run("release job --force").exits(0);
    stage.assert_clean_handover();
    run.finish().exits(4);
}

#[test]
fn ctrl_c_on_a_terminal() {
    let sandbox = Sandbox::new();
    let mut shell = Shell::start(&sandbox);
    shell.enter(&format!("leasehold {}", stubborn(&sandbox, "")));
    let stage = Stage::queue(sandbox, "");
    shell.press("\x03").expect_status(130);
    stage.assert_clean_handover();
}

#[test]
fn ctrl_z_on_a_terminal_outlasts_the_lease() {
    let sandbox = Sandbox::new();
    let mut shell = Shell::start(&sandbox);
    shell.enter(&format!("leasehold {}", stubborn(&sandbox, SHORT)));
    let stage = Stage::queue(sandbox, "");
    shell.press("\x1a").expect("Stopped");
    stage.assert_clean_handover();
    shell.enter("fg").expect_status(4);
}

#[test]
fn the_terminal_hangs_up() {
    let sandbox = Sandbox::new();
    let mut shell = Shell::start(&sandbox);
    shell.enter(&format!("leasehold {}", stubborn(&sandbox, "")));
    let stage = Stage::queue(sandbox, "");
    drop(shell);
    stage.assert_clean_handover();
}

#[test]
fn term_comes_before_kill() {
    let sandbox = Sandbox::new();
    sandbox.write("polite", "trap 'echo bye > log; exit' TERM; echo > up; sleep 600 & wait");
    let run = sandbox.start("run job --grace 1m -- sh polite");
    sandbox.await_file("up");
    sandbox.run("release job --force").exits(0);
    wait_until("the command has tidied up", || sandbox.read("log") == "bye\n");
    run.finish().exits(4);
}
