//! `leasehold torture`.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use leasehold_sim::torture::{self, Plan};
use leasehold_testkit::wait_until;
use rustix::process::{Pid, Signal};
use serde_json::Value;

use crate::support::{Process, Sandbox};

/// Long enough, even on a loaded machine, for every kind of fault and a holder that outsleeps its lease.
const SHORT_RUN: &str = "torture --duration 12s --lease 500ms --workers 4 --seed 1 --json";

/// The records in a file store's directory, with their text.
fn records(dir: &Path) -> Vec<(String, String)> {
    let names = fs::read_dir(dir).into_iter().flatten().flatten();
    let names = names.map(|entry| entry.file_name().into_string().unwrap());
    let read = |name: String| Some((name.clone(), fs::read_to_string(dir.join(name)).ok()?));
    let mut records: Vec<_> =
        names.filter(|name| !name.starts_with('.')).filter_map(read).collect();
    records.sort();
    records
}

fn count(report: &Value, set: &str, what: &str) -> u64 {
    report[set][what].as_u64().unwrap()
}

#[test]
fn a_short_run_is_clean_and_only_fencing_keeps_every_update() {
    let sandbox = Sandbox::new();
    // A user's lock with the name of one of the run's.
    sandbox.run("try mutex").exits(0);
    let before = records(sandbox.store_dir());
    let report = sandbox.run(&format!("{SHORT_RUN} --html page.html")).exits(0).json();

    assert_eq!(report["violations"], serde_json::json!([]));
    crate::fields::assert_fields("torture", [("torture", report.clone())]);
    let faults = report["faults"].as_array().unwrap();
    for kind in ["kill", "freeze", "pause-holder", "skew"] {
        assert!(faults.iter().any(|fault| fault["kind"] == kind), "no {kind} in {report}");
    }
    assert!(count(&report, "unfenced", "lost") > 0, "{report}");
    assert!(count(&report, "fenced", "refused") > 0, "{report}");
    assert!(count(&report, "fenced", "acknowledged") > 0, "{report}");
    assert_eq!(count(&report, "fenced", "lost"), 0);
    assert_eq!(records(sandbox.store_dir()), before);

    let page = sandbox.read("page.html");
    assert!(page.contains(&format!("No violation in {} grants.", report["grants"])), "{page}");
    assert_eq!(page.matches("class=\"mark ").count(), faults.len());
}

#[test]
fn without_a_store_it_uses_a_temporary_directory() {
    let sandbox = Sandbox::new();
    let script =
        "mkdir 'a %41'; unset LEASEHOLD_STORE; TMPDIR='a %41' leasehold torture --duration 4";
    sandbox.script(script).exits(0).prints("a %41/leasehold-torture-").prints("No violation in");
    assert_eq!(fs::read_dir(sandbox.path("a %41")).unwrap().count(), 0);
}

/// The id and state of each process that `ps` lists with `parent` as its parent, or else of all.
fn processes(parent: Option<Pid>) -> Vec<(String, String)> {
    let ps = Command::new("ps").args(["-A", "-o", "pid=,ppid=,stat="]).output().unwrap();
    let parse = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [pid, ppid, state] if parent.is_none_or(|parent| parent.to_string() == ppid) => {
            Some((pid.to_owned(), state.to_owned()))
        }
        _ => None,
    };
    String::from_utf8(ps.stdout).unwrap().lines().filter_map(parse).collect()
}

/// Sends `signal` to a long run while one of its workers is frozen, and waits until none is left.
fn signal_a_run(sandbox: &Sandbox, signal: Signal) -> Process {
    let run = sandbox.start("torture --duration 1h --lease 500ms --workers 3 --json");
    let mut workers = Vec::new();
    wait_until("a worker is frozen", || {
        workers = processes(Some(run.pid()));
        workers.iter().any(|(_, state)| state.starts_with('T'))
    });
    run.signal(signal);
    let lives = |(pid, state): &(String, String)| {
        !state.starts_with('Z') && workers.iter().any(|(worker, _)| worker == pid)
    };
    wait_until("the workers are gone", || !processes(None).iter().any(lives));
    run
}

#[test]
fn ctrl_c_ends_the_workers_removes_the_keys_and_reports() {
    let sandbox = Sandbox::new();
    let finished = signal_a_run(&sandbox, Signal::INT).finish();
    assert!([130, -2].contains(&finished.code), "{finished:?}");
    assert_eq!(finished.json()["interrupted"], true);
    assert_eq!(records(sandbox.store_dir()), []);
}

#[test]
fn no_worker_outlives_a_run_that_is_killed() {
    let sandbox = Sandbox::new();
    signal_a_run(&sandbox, Signal::KILL).finish().exits(-9);
}

#[test]
fn what_cannot_work_is_refused_before_the_run() {
    let sandbox = Sandbox::new();
    sandbox.write("file", "");
    for (arguments, code, cause) in [
        ("--store memory://", 2, "cannot share a memory store"),
        ("--store ftp://a", 2, "unknown kind of store"),
        ("--workers 1", 2, "2 to 64 workers"),
        ("--duration 0", 2, "above zero"),
        ("--lease 1ms", 2, "a lease must be"),
        ("--store file://$PWD/file/locks", 3, "directory"),
        ("--worker", 2, "only by a torture run"),
    ] {
        sandbox.run(&format!("torture {arguments}")).exits(code).complains(cause);
    }
}

#[tokio::test]
async fn a_run_without_a_grant_is_not_called_clean() {
    let sandbox = Sandbox::new();
    let (store, duration) = (sandbox.store.clone(), Duration::from_millis(1));
    let plan = Plan {
        store,
        duration,
        workers: 2,
        lease: None,
        seed: 1,
        store_fault: None,
        servers: Vec::new(),
    };
    let idler = || {
        let mut sleep = Command::new("sleep");
        sleep.arg("600");
        sleep
    };
    let outcome = torture::run(&plan, idler, |_, _| {}, std::future::pending()).await;
    assert!(matches!(outcome, Err(torture::Error::NoGrants)), "{outcome:?}");
}

#[cfg(feature = "redis")]
mod on_redis {
    use std::io::{self, Read, Write};
    use std::net::{Shutdown, TcpListener, TcpStream};
    use std::thread;

    use leasehold_testkit::Redis;

    use super::{SHORT_RUN, Sandbox};

    /// The store's script, except that it checks the version only on the probe's key.
    const CARELESS_SWAP: &str = "
        local held = redis.call('GET', KEYS[1])
        local stale = (held or 'absent') ~= ARGV[1] and not (held and redis.sha1hex(held) == ARGV[1])
        if stale and string.find(KEYS[1], 'probe') then return held end
        if ARGV[3] then redis.call('SET', KEYS[1], ARGV[3]) else redis.call('DEL', KEYS[1]) end
        return 1";

    /// The URL of a relay to `redis` that runs [`CARELESS_SWAP`] in place of any script.
    fn careless(redis: &Redis) -> String {
        let (hash, server) = (redis.cli(&["script", "load", CARELESS_SWAP]), redis.address());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("redis://{}", listener.local_addr().unwrap());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (server, hash) = (TcpStream::connect(&server).unwrap(), hash.clone());
                thread::spawn(move || relay(&client, &server, &hash));
            }
        });
        url
    }

    fn relay(mut client: &TcpStream, mut server: &TcpStream, hash: &str) {
        const CALL: &[u8] = b"EVALSHA\r\n$40\r\n";
        thread::scope(|scope| {
            scope.spawn(move || io::copy(&mut server, &mut client));
            let mut buffer = [0; 65_536];
            while let Ok(length @ 1..) = client.read(&mut buffer) {
                for at in 0..length.saturating_sub(CALL.len() + hash.len()) {
                    if buffer[at..].starts_with(CALL) {
                        buffer[at + CALL.len()..][..hash.len()].copy_from_slice(hash.as_bytes());
                    }
                }
                server.write_all(&buffer[..length]).ok();
            }
            server.shutdown(Shutdown::Both).ok();
        });
    }

    #[test]
    fn a_short_run_is_clean() {
        let (redis, sandbox) = (Redis::start(), Sandbox::new());
        sandbox.run(&format!("{SHORT_RUN} --store {}", redis.url())).exits(0);
        assert_eq!(redis.cli(&["dbsize"]), "0");
    }

    #[test]
    fn a_store_that_ignores_conditions_and_fools_the_probe_is_caught() {
        let (redis, sandbox) = (Redis::start(), Sandbox::new());
        let url = careless(&redis);
        let doctor = sandbox.run(&format!("doctor --store {url}"));
        doctor.prints("a second create and a stale write were refused");
        let report = sandbox.run(&format!("{SHORT_RUN} --store {url}")).exits(1).json();
        assert_eq!(report["violations"][0]["property"], "Exclusion", "{report}");
        assert_eq!(redis.cli(&["dbsize"]), "0");
    }
}

#[test]
fn a_store_fault_is_run_and_judged_and_one_that_fails_is_no_pass() {
    let sandbox = Sandbox::new();
    let with_fault = |command: &str| {
        sandbox.run(&format!(
            "torture --duration 4s --lease 300ms --workers 2 --json --store-fault {command}"
        ))
    };
    let report = with_fault("true").exits(0).json();
    assert!(report["faults"].as_array().unwrap().iter().any(|fault| fault["kind"] == "store"));
    with_fault("false").exits(3);
}
