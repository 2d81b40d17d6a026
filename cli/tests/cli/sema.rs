//! `leasehold sema` says what file-based-semaphore 0.1.0 says.

use crate::support::Sandbox;

#[test]
fn a_lock_is_taken_shown_and_released() {
    let sandbox = Sandbox::new();
    let stdout = |arguments: &str, code| sandbox.run(arguments).exits(code).stdout;
    assert_eq!(stdout("sema status a", 0), "Lock status: FREE\n  Path: a\n");
    assert_eq!(stdout("sema status a --json", 0), "{\"locked\":false}\n");
    assert_eq!(stdout("sema try a --json", 0), "Lock acquired: a\n");
    assert!(sandbox.read("a").starts_with("pid="));
    assert_eq!(stdout("sema release a", 0), "Lock released: a\n");
    assert_eq!(stdout("sema release a", 0), "Lock released: a\n");
    assert_eq!(stdout("sema wait a", 0), "Lock is free: a\n");
    assert_eq!(stdout("sema acquire a -q", 0), "");
    assert_eq!(stdout("--json sema release a --quiet", 0), "");
}

#[test]
fn a_held_lock_names_its_holder() {
    let sandbox = Sandbox::new();
    let pid = std::process::id();
    sandbox.write("a", &format!("pid={pid}\ntimestamp=9000000000\ntag=x\n"));
    let run = |arguments: &str| sandbox.run(arguments).exits(1);
    assert_eq!(run("sema try a").stderr, format!("Lock already held\n  Holder PID: {pid}\n"));
    assert_eq!(run("sema try a -q").stderr, "");
    let since = format!("{{\"locked\":true,\"pid\":{pid},\"since\":9000000000}}\n");
    assert_eq!(run("sema try a --json").stdout, since);
    let json =
        format!("{{\"locked\":true,\"pid\":{pid},\"timestamp\":9000000000,\"tag\":\"x\"}}\n");
    assert_eq!(run("sema status a --json").stdout, json);
    let lines = format!("PID: {pid}\n  Timestamp: 9000000000\n  Tag: x\n  Process running: yes\n");
    assert_eq!(run("sema status a").stdout, format!("Lock status: LOCKED\n  Path: a\n  {lines}"));
    assert_eq!(run("sema acquire a --timeout 0").stderr, "Timeout waiting for lock\n");
    assert_eq!(run("sema wait a --timeout 0").stderr, "Timeout waiting for lock to be released\n");
}

#[test]
fn an_empty_file_is_locked_in_json_too() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "");
    assert_eq!(sandbox.run("sema status a --json").exits(1).json()["locked"], true);
}

#[test]
fn a_stale_file_is_broken_unless_stale_is_zero() {
    let sandbox = Sandbox::new();
    sandbox.write("a", "pid=1\ntimestamp=1000\n");
    sandbox.run("sema try a --stale 0").exits(1);
    let contenders = [(); 4].map(|()| sandbox.start("sema try a"));
    let mut codes = contenders.map(|contender| contender.finish().code);
    codes.sort_unstable();
    assert_eq!(codes, [0, 1, 1, 1]);
}

#[test]
fn a_tag_stays_text() {
    let sandbox = Sandbox::new();
    sandbox.run("sema try a --tag '-\"q\"\\\npid=1\x1b[2J'").exits(0);
    assert_eq!(sandbox.run("sema status a --json").json()["tag"], "-\"q\"\\ pid=1\x1b[2J");
    sandbox.run("sema status a").prints(r"pid=1\u{1b}[2J");
}

#[test]
fn errors_keep_their_words_and_codes() {
    let sandbox = Sandbox::new();
    for (arguments, code, message) in [
        ("", 2, "missing command"),
        ("try", 2, "missing lock path"),
        ("grab a", 2, "unknown command: grab"),
        ("try a --now", 2, "unknown option: --now"),
        ("try a --tag", 2, "--tag requires a value"),
        ("try a --timeout soon", 2, "invalid timeout value"),
        ("try a --stale -1", 2, "invalid stale timeout value"),
        ("try no/a", 3, "no/a: parent directory does not exist"),
        ("status no/a", 3, "no/a: parent directory does not exist"),
        ("release no/a", 3, "no/a: parent directory does not exist"),
    ] {
        sandbox
            .run(&format!("sema {arguments}"))
            .exits(code)
            .complains(&format!("Error: {message}"));
    }
}

#[test]
fn one_step_makes_both_links_and_replaces_nothing() {
    let sandbox = Sandbox::new();
    sandbox.script("mkdir bin && leasehold sema link bin && leasehold sema link bin").exits(0);
    sandbox.script("sema try a").exits(0).prints("Lock acquired: a");
    sandbox.script("file-semaphore try a").exits(1).complains("Lock already held");
    sandbox.script("sema --version").exits(0).prints("file-semaphore 0.1.0");

    sandbox.write("sema", "the original");
    sandbox.run("sema link .").exits(3).complains("exists");
    assert_eq!(sandbox.read("sema"), "the original");
}
