//! The processes that a command starts have time to finish, and get each signal once.

use leasehold_testkit::wait_until;
use rustix::process::Signal;

use crate::pty::Shell;
use crate::support::Sandbox;

/// Logs each signal, and stops once it has had one and the file `done` exists.
const TOOL: &str = r#"
    for s in HUP TERM; do trap "echo $s >> signals" $s; done
    echo > up
    until [ -e signals ] && [ -e done ]; do sleep 0.05; done 2> /dev/null
    echo stopped > log
"#;

/// With `script`, which dies of a signal at once and leaves its tool behind.
fn with_script() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("tool", TOOL);
    sandbox.write("script", "sh tool; exit 9");
    sandbox
}

#[test]
fn a_log_that_a_child_writes_is_whole() {
    let sandbox = Sandbox::new();
    sandbox.write("job.sh", "exec > >(sleep 0.5; tee log); seq 1000");
    let finished = sandbox.run("run job -- bash job.sh").exits(0);
    assert_eq!((sandbox.read("log").lines().count(), &*finished.stderr), (1000, ""));
}

#[test]
fn the_lock_is_held_until_the_children_have_finished() {
    let sandbox = Sandbox::new();
    sandbox.write("script", "until [ -e done ]; do sleep 0.05; done & exit 7");
    let run = sandbox.start("run job --grace 1h -- sh script");
    run.await_complaint("waiting for");
    sandbox.run("status job").exits(1);
    sandbox.write("done", "");
    assert_eq!(run.finish().exits(7).stderr.lines().count(), 1);
    sandbox.run("status job").exits(0);
}

#[test]
fn a_child_that_stays_gets_term_and_then_kill_and_each_is_warned_of() {
    let sandbox = Sandbox::new();
    for (trap, warning) in [("", "sent TERM to sleep (pid"), ("trap '' TERM;", "killed sleep (pid")]
    {
        sandbox.write("script", &format!("{trap} sleep 600 & exit 7"));
        let finished = sandbox.run("run job --grace 2s -- sh script").exits(7);
        finished.complains(warning).complains("lock \"job\"").complains("--grace");
    }
}

#[test]
fn a_tool_gets_one_signal_and_as_long_as_it_needs_to_stop() {
    let cases = [(Signal::TERM, "TERM\n", 143), (Signal::HUP, "HUP\n", 129)].map(|case| {
        let sandbox = with_script();
        let run = sandbox.start("run job -- sh script");
        sandbox.await_file("up");
        run.signal(case.0);
        (run, sandbox, case)
    });
    for (run, sandbox, (_, signals, code)) in cases {
        // This comes once the default grace is over.
        run.await_complaint("waiting for");
        sandbox.run("status job").exits(1);
        sandbox.write("done", "");
        run.finish().exits(code);
        assert_eq!([sandbox.read("signals"), sandbox.read("log")], [signals, "stopped\n"]);
    }
}

#[test]
fn a_tool_has_as_long_as_it_needs_after_ctrl_c() {
    let sandbox = Sandbox::new();
    sandbox.write("tool", &TOOL.replace("HUP", "INT"));
    // A shell would wait for its tool, so this one becomes a program that does not.
    sandbox.write("script", "env --default-signal=INT sh tool & exec sleep 600");
    let mut shell = Shell::start(&sandbox);
    shell.enter("leasehold run job -- sh script");
    sandbox.await_file("up");
    shell.press("\x03").expect("waiting for");
    sandbox.write("done", "");
    shell.expect_status(130);
    assert_eq!([sandbox.read("signals"), sandbox.read("log")], ["INT\n", "stopped\n"]);
}

#[test]
fn ctrl_z_and_fg_work_while_children_are_awaited() {
    let sandbox = Sandbox::new();
    sandbox.script("mkfifo first second").exits(0);
    sandbox.write("script", "cat first & cat second & exit 7");
    let mut shell = Shell::start(&sandbox);
    shell.enter("leasehold run job --grace 1h -- sh script").expect("waiting for");
    shell.press("\x1a").expect("Stopped").expect("ready> ").enter("fg").expect("sh script");
    sandbox.script("echo > first; echo > second").exits(0);
    shell.expect_status(7);
}

#[test]
fn a_grace_that_was_asked_for_ends_a_tool_that_does_not_stop() {
    let sandbox = with_script();
    let run = sandbox.start("run job --grace 2s -- sh script");
    sandbox.await_file("up");
    run.signal(Signal::TERM);
    run.finish().exits(143).complains("killed");
    assert_eq!([sandbox.read("signals"), sandbox.read("log")], ["TERM\n", ""]);
}

#[test]
fn a_child_that_ignores_the_signal_does_not_keep_the_lock() {
    let sandbox = Sandbox::new();
    sandbox.write("script", "(trap '' TERM; echo > up; exec sleep 600) & wait");
    let run = sandbox.start("run job -- sh script");
    sandbox.await_file("up");
    run.signal(Signal::TERM);
    run.finish().exits(143).complains("killed sleep");
}

#[test]
fn a_revocation_ends_a_tool_that_is_stopping_with_no_second_term() {
    let sandbox = with_script();
    let run = sandbox.start("run job --lease 6s -- sh script");
    sandbox.await_file("up");
    run.signal(Signal::TERM);
    run.await_complaint("waiting for");
    sandbox.run("release job --force").exits(0);
    run.finish().exits(143).complains("killed").complains("revoked");
    assert_eq!([sandbox.read("signals"), sandbox.read("log")], ["TERM\n", ""]);
}

#[test]
fn a_second_signal_is_passed_on_too() {
    let sandbox = with_script();
    let run = sandbox.start("run job -- sh script");
    sandbox.await_file("up");
    run.signal(Signal::TERM);
    run.await_complaint("waiting for");
    run.signal(Signal::TERM);
    wait_until("it has had both", || sandbox.read("signals") == "TERM\nTERM\n");
    sandbox.write("done", "");
    run.finish().exits(143);
}
