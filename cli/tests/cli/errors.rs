//! Bad input gets a message that names the cause, and the exit code that scripts expect.

use crate::support::Sandbox;

#[test]
fn bad_arguments_exit_2_and_run_nothing() {
    let sandbox = Sandbox::new();
    let long = "x".repeat(513);
    for (arguments, cause) in [
        ("job --store ''", "--store local"),
        ("job --store ftp://host", "ftp"),
        ("job --store /tmp/locks", "file://"),
        ("job --store 'memory://?colour=red'", "colour"),
        ("job --lease soon", "30s"),
        ("job --lease 1ms", "lease must be"),
        ("job --lease 5s --renew-every 10s", "cannot keep a lease"),
        ("job --max-drift 1", "1%"),
        ("job --limit 0", "limit"),
        ("job --limit 2 --shared", "--shared"),
        ("job --try --preempt", "preempt"),
        ("job --password-file missing", "missing"),
        ("job --conflict-exit-code 256", "256"),
        ("job --colour", "--colour"),
        ("''", "name"),
        (&long, "512"),
    ] {
        sandbox.run(&format!("run {arguments} -- touch ran")).exits(2).complains(cause);
    }
    assert!(!sandbox.path("ran").exists());
    sandbox.run("run job true").exits(2).complains("-- <COMMAND>");
    sandbox.run("release job").exits(2).complains("--id");
    sandbox.run("release job --id a --now").exits(2).complains("--force");
    sandbox
        .script("unset LEASEHOLD_STORE; leasehold status job")
        .exits(2)
        .complains("--store local");
}

#[test]
fn a_store_that_cannot_be_used_exits_3() {
    let sandbox = Sandbox::new();
    sandbox.write("store", "a file where the directory should be");
    sandbox.run("run job --store file://$PWD/store -- true").exits(3).complains("Not a directory");
}

#[test]
fn help_never_shows_the_stores_password() {
    let help = "LEASEHOLD_STORE=redis://:sesame@127.0.0.1 leasehold run --help";
    assert!(!Sandbox::new().script(help).exits(0).prints("Examples:").stdout.contains("sesame"));
}

#[test]
fn a_refused_argument_is_quoted_without_its_password_or_escapes() {
    let sandbox = Sandbox::new();
    for place in ["", "status job", "run job --lease", "bench"] {
        let refuse = |word| sandbox.script(&format!("CLICOLOR_FORCE=1 leasehold {place} '{word}'"));
        let url = refuse("redis://:sesame@127.0.0.1").exits(2).complains("redis://...");
        assert!(!url.stderr.contains("sesame"), "{url:#?}");
        let escape = refuse("a\x1b[2J").exits(2).complains(r"a\u{1b}[2J");
        assert!(!escape.stderr.contains("\x1b[2J"), "{escape:#?}");
    }
}

#[test]
fn an_endless_file_is_refused() {
    let sandbox = Sandbox::new();
    for option in
        ["try job --password-file", "cost --prices", "race replay", "report planted --planted"]
    {
        sandbox.run(&format!("{option} /dev/zero")).exits(2).complains("larger than 16 MiB");
    }
}

#[test]
fn a_file_that_cannot_be_written_is_refused_before_a_long_run() {
    let sandbox = Sandbox::new();
    for option in [
        "check --deep --junit",
        "check --deep --save",
        "check --deep --html",
        "sim --seeds 0..100000000 --save",
        "sim --seeds 0..100000000 --html",
        "bench --duration 1h --html",
        "torture --duration 1h --html",
    ] {
        for path in ["absent/file", "."] {
            sandbox.run(&format!("{option} {path}")).exits(3).complains(&format!("write {path}:"));
        }
    }
}

#[test]
fn a_run_with_nothing_to_save_leaves_the_files_as_they_were() {
    let sandbox = Sandbox::new();
    sandbox.write("old", "kept");
    for file in ["old", "new"] {
        sandbox.run(&format!("sim --seed 1 --save {file}")).exits(0);
        for command in ["bench", "torture"] {
            sandbox.run(&format!("{command} --store ftp://a --html {file}")).exits(2);
        }
    }
    assert_eq!(sandbox.read("old"), "kept");
    assert!(!sandbox.path("new").exists());
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let sandbox = Sandbox::new();
    let mut status = sandbox.command(env!("CARGO_BIN_EXE_leasehold"));
    let output = status.args(["status", "job"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
fn a_lease_whose_id_goes_into_a_closed_pipe_is_released() {
    let sandbox = Sandbox::new();
    let into_closed_pipe = |arguments: &str| {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = sandbox.command(env!("CARGO_BIN_EXE_leasehold"));
        command.args(arguments.split(' ')).stdout(writer).output().unwrap()
    };
    for arguments in ["try job", "acquire job", "try job --json"] {
        let output = into_closed_pipe(arguments);
        assert_eq!(output.status.code(), Some(3), "{arguments}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("lock \"job\" was released"));
        sandbox.run("status job").exits(0);
    }
    assert_eq!(into_closed_pipe("try job --id known").status.code(), Some(0));
    sandbox.run("status job --id known").exits(0);
}

#[test]
#[cfg(target_os = "linux")]
fn a_lock_that_cannot_be_reported_is_released() {
    let sandbox = Sandbox::new();
    sandbox.run("acquire job > /dev/full").exits(3).complains("standard output");
    sandbox.run("status job").exits(0);
    let kept = sandbox.run("acquire job --id a > /dev/full").exits(3);
    kept.complains("still taken, and `leasehold release job --id a`");
    sandbox.run("sema try job > /dev/full").exits(3).complains("standard output");
    sandbox.run("sema status job").exits(0);
}
