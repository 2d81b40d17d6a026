//! `run` on a terminal behaves as its command would alone.

use crate::pty::Shell;
use crate::support::Sandbox;

const CTRL_C: &str = "\x03";
const CTRL_Z: &str = "\x1a";

fn shell() -> (Shell, Sandbox) {
    let sandbox = Sandbox::new();
    sandbox.write("ask", "echo asking; read -r line </dev/tty; echo \"got $line\"; exit 7");
    (Shell::start(&sandbox), sandbox)
}

#[test]
fn the_command_is_in_the_foreground_and_reads_the_keyboard() {
    let (mut shell, sandbox) = shell();
    sandbox.write("front", "set -- $(ps -o pgid= -o tpgid= -p $$); [ $1 = $2 ]");
    shell.enter("leasehold run job -- sh front").expect_status(0);
    shell.enter("leasehold run job -- sh ask").expect("asking");
    shell.enter("yes").expect("got yes").expect_status(7);
}

#[test]
fn a_script_has_the_terminal_back_afterwards() {
    let (mut shell, sandbox) = shell();
    sandbox.write("script", "leasehold run job -- sh ask; leasehold run job -- ./none; sh ask");
    shell.enter("sh script").expect("asking").enter("one").expect("got one");
    shell.expect("asking").enter("two").expect("got two").expect_status(7);
}

#[test]
fn both_ends_of_a_pipeline_can_use_the_terminal() {
    let (mut shell, sandbox) = shell();
    sandbox.write("first", "sh ask; until [ -e done ]; do sleep 0.05; done");
    sandbox.write("pager", "read -r a; echo $a; read -r a; echo $a; sh ask; touch done");
    shell.enter("leasehold run job -- sh first | sh pager").expect("asking");
    shell.enter("one").expect("got one").expect("asking");
    shell.enter("two").expect("got two").expect("ready> ");
}

#[test]
fn a_nested_command_reads_the_keyboard() {
    let (mut shell, _sandbox) = shell();
    shell.enter("leasehold run a -- leasehold run b -- sh ask | cat").expect("asking");
    shell.enter("yes").expect("got yes").expect_status(0);
}

#[test]
fn ctrl_z_and_fg_suspend_and_resume_the_job() {
    let (mut shell, _sandbox) = shell();
    shell.enter("leasehold run job -- sh ask").expect("asking");
    shell.press(CTRL_Z).expect("Stopped").expect("ready> ");
    shell.enter("fg").expect("sh ask").enter("yes").expect("got yes").expect_status(7);
}

#[test]
fn a_background_job_stops_for_input_and_leaves_the_shell_its_terminal() {
    let (mut shell, _sandbox) = shell();
    shell.enter("set -b; leasehold run job -- sh ask &").expect("Stopped");
    shell.enter("fg").expect("sh ask").enter("yes").expect("got yes").expect_status(7);
}

#[test]
fn ctrl_c_releases_the_lock_and_ends_the_calling_script() {
    let (mut shell, sandbox) = shell();
    for redirection in ["", "</dev/null"] {
        sandbox
            .write("script", &format!("leasehold run job -- sh ask {redirection}; touch went-on"));
        shell.enter("bash script").expect("asking").press(CTRL_C).expect_status(130);
        assert!(!sandbox.path("went-on").exists(), "with {redirection:?}");
        sandbox.run("status job").exits(0);
    }
}

#[test]
fn a_waiter_says_for_whom_it_waits_and_ctrl_c_withdraws_it() {
    let (mut shell, sandbox) = shell();
    sandbox.run("try job --owner ada --tag 'release 7'").exits(0);
    shell.enter("leasehold run job -- true").expect("waiting for job").expect("ada");
    shell.expect("release 7").press(CTRL_C).expect_status(130);
    assert_eq!(sandbox.count("job", "waiters"), 0);
}
