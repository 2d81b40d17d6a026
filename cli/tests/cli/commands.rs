//! Detached leases, queries and housekeeping.

use std::fs;

use leasehold_testkit::wait_until;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::Sandbox;

#[test]
fn a_detached_lease_is_taken_renewed_and_released_by_its_id() {
    let sandbox = Sandbox::new();
    let id = sandbox.run("acquire job").exits(0).stdout.trim().to_owned();
    let holder = sandbox.status("job")["holders"][0].clone();
    assert_eq!((&holder["id"], &holder["lease"]), (&json!(id), &json!(3600.0)));
    assert_eq!(sandbox.run("try job --json").exits(1).json()["holders"][0]["id"], json!(id));

    let renewed = sandbox.run(&format!("renew job --id {id} --lease 2h --json")).exits(0).json();
    assert_eq!(renewed["token"], holder["token"]);
    assert!(renewed["expires_at"].as_str() > holder["expires_at"].as_str());

    sandbox.run(&format!("status job --id {id}")).exits(0);
    for command in ["status", "renew", "release", "release --force"] {
        sandbox.run(&format!("{command} job --id other")).exits(1);
    }
    sandbox.run(&format!("release job --id {id}")).exits(0);
    sandbox.run("status job").exits(0).prints("job is free");
}

#[test]
fn repeating_an_id_returns_the_same_lease() {
    let sandbox = Sandbox::new();
    let [first, second] = ["try", "acquire"]
        .map(|command| sandbox.run(&format!("{command} job --id build-7 --json")).exits(0).json());
    assert_eq!((&second["id"], &second["token"]), (&json!("build-7"), &first["token"]));
}

#[test]
fn a_lease_that_ran_out_is_lost_and_its_successor_is_untouched() {
    let sandbox = Sandbox::new();
    sandbox.run("try job --id old --lease 1s").exits(0);
    wait_until("it has run out", || sandbox.status("job")["locked"] == false);
    sandbox.run("renew job --id old").exits(4);
    sandbox.run("try job --id new").exits(0);
    sandbox.run("release job --id old").exits(4);
    sandbox.run("status job --id new").exits(0);
}

#[test]
fn a_full_queue_exits_with_the_conflict_code() {
    let sandbox = Sandbox::new();
    sandbox.run("try job").exits(0);
    let key = sandbox.status("job")["key"].as_str().unwrap().to_owned();
    let mut record: Value = serde_json::from_slice(&fs::read(&key).unwrap()).unwrap();
    let claims = record["claims"].as_array_mut().unwrap();
    let mut waiter = claims[0].clone();
    waiter.as_object_mut().unwrap().retain(|field, _| field != "token" && field != "detached");
    claims.extend((1..1000).map(|id| {
        waiter["id"] = id.to_string().into();
        waiter.clone()
    }));
    fs::write(&key, record.to_string()).unwrap();
    sandbox.run("run job -E 75 -- true").exits(75).complains("1000 claims");
}

#[test]
fn force_revokes_and_says_when_the_lock_will_be_free() {
    let sandbox = Sandbox::new();
    sandbox.run("release job --force").exits(0).prints("nobody holds job");
    sandbox.run("try job --id a").exits(0);
    let forced = sandbox.run("release job --force --json").exits(0).json();
    assert!(forced["free_by"].as_str() > forced["revoked"][0]["expires_at"].as_str());
    sandbox.run("status job").exits(1).prints("revoked");
    sandbox.run("renew job --id a").exits(4);
    sandbox.run("release job --force --now").exits(0);
    sandbox.run("try job").exits(0);
}

#[test]
fn status_shows_holders_and_waiters() {
    let sandbox = Sandbox::new();
    let holder = sandbox.hold("job", "--owner ada --tag 'release 7' --priority 3");
    let _waiter = sandbox.start("run job --shared -- true");
    sandbox.await_waiters("job", 1);
    let status = sandbox.run("status job --json").exits(1).json();
    let pid = holder.pid().as_raw_pid();
    let expected = json!({"owner": "ada", "tag": "release 7", "priority": 3, "pid": pid,
        "mode": "exclusive", "lease": 30.0, "overdue": false});
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&status["holders"][0][field], value, "{field}");
    }
    assert_eq!(status["waiters"][0]["mode"], "shared");
    assert!(status["holders"][0]["token"].is_u64() && status["waiters"][0]["token"].is_null());
    sandbox.run("status job").prints("job is held").prints("holder  ada on ").prints("alive");
}

#[test]
fn a_dead_holder_is_overdue_and_wait_returns() {
    let sandbox = Sandbox::new();
    sandbox.hold("job", "--lease 3s").signal(Signal::KILL);
    wait_until("it is overdue", || sandbox.status("job")["holders"][0]["overdue"] == true);
    sandbox.run("status job").exits(1).prints("probably dead");
    sandbox.run("list").prints("overdue");
    sandbox.run("wait job").exits(0).prints("job is free");
}

#[test]
fn wait_times_out_on_a_live_holder() {
    let sandbox = Sandbox::new();
    sandbox.run("try job").exits(0);
    sandbox.run("wait job --timeout 100ms").exits(1).complains("still held");
    let json = sandbox.run("wait job --timeout 0 --json").exits(1).json();
    assert_eq!(json, json!({"name": "job", "locked": true}));
}

#[test]
fn an_empty_tag_is_not_shown() {
    let sandbox = Sandbox::new();
    sandbox.run("try job --tag ''").exits(0);
    let list = sandbox.run("list").prints("held").stdout;
    assert!(!list.contains(':'), "{list}");
}

#[test]
fn list_aligns_names_by_their_width_on_a_terminal() {
    let sandbox = Sandbox::new();
    sandbox.script("leasehold run 日本語 a -- true").exits(0);
    sandbox.run("list").prints("NAME    STATE").prints("a       free").prints("日本語  free");
}

#[test]
fn text_from_records_cannot_steer_the_terminal() {
    let sandbox = Sandbox::new();
    let text = "a\x1b[2J\u{9b}\r\nb";
    sandbox.run(&format!("try '{text}' --tag '{text}' --owner '{text}' --id '{text}'")).exits(0);
    for command in ["status", "status --json", "list", "try", "delete", "release --force"] {
        // Forced colour turns off the stripping that would hide an escape.
        let shown = sandbox.script(&format!("CLICOLOR_FORCE=1 leasehold {command} '{text}' 2>&1"));
        let is_raw = ["\x1b[2J", "\u{9b}", "\r"].iter().any(|raw| shown.stdout.contains(raw));
        assert!(!is_raw && shown.stdout.contains("[2J"), "{shown:#?}");
    }
    assert_eq!(sandbox.run("list --json").json()[0]["name"], text);
}

#[test]
fn cleanup_removes_only_what_is_free_old_and_named() {
    let sandbox = Sandbox::new();
    let token = || sandbox.run("run jobs/a -- printenv LEASEHOLD_TOKEN").json().as_u64().unwrap();
    let before = token();
    sandbox.script("leasehold try jobs/b && leasehold run other -- true").exits(0);
    let counts = |command: &str, code| {
        let report = sandbox.run(&format!("{command} --json")).exits(code).json();
        ["total", "stale", "cleaned", "kept"].map(|field| report[field].as_u64().unwrap())
    };
    assert_eq!(counts("cleanup jobs/ --older-than 1h", 0), [2, 0, 0, 2]);
    assert_eq!(counts("cleanup jobs/ --dry-run", 0), [2, 1, 0, 1]);
    assert_eq!(counts("cleanup jobs/", 0), [2, 1, 1, 1]);
    assert_eq!(sandbox.run("list --json").json().as_array().unwrap().len(), 2);
    assert_eq!(sandbox.run("list --held --json").json()[0]["name"], "jobs/b");

    sandbox.run("delete jobs/b").exits(1).prints("in use");
    assert_eq!(counts("delete jobs/b --force", 0), [1, 1, 1, 0]);
    assert_eq!(counts("delete jobs/b", 0), [0, 0, 0, 0]);
    sandbox.run("list jobs/").exits(0).prints("no locks");
    assert!(token() > before);
}

#[test]
fn a_damaged_record_is_left_untouched_until_it_is_repaired() {
    let sandbox = Sandbox::new();
    let before = sandbox.run("try job --json").json()["token"].as_u64();
    sandbox.run("try sound").exits(0);
    let key = sandbox.status("job")["key"].as_str().unwrap().to_owned();
    let damaged = fs::read_to_string(&key).unwrap().replace('}', "");
    fs::write(&key, &damaged).unwrap();
    for command in [
        "run job -- true",
        "try job",
        "acquire job",
        "renew job --id a",
        "release job --id a",
        "release job --force --now",
        "status job",
        "wait job",
        "list",
        "delete job",
        "delete job --force",
        "cleanup",
    ] {
        sandbox.run(command).exits(3).complains(&key);
        assert_eq!(fs::read_to_string(&key).unwrap(), damaged, "after {command}");
    }
    sandbox.run("list").prints("sound");
    sandbox.run("repair sound").exits(0).prints("not damaged");
    assert_eq!(sandbox.run("repair job --json").exits(0).json()["repaired"], true);
    assert!(sandbox.run("try job --json").exits(0).json()["token"].as_u64() > before);
}

#[test]
fn doctor_says_which_guarantees_hold() {
    let sandbox = Sandbox::new();
    sandbox.run("doctor").exits(0).prints("Exclusion");
    let diagnosis = sandbox.run("doctor --json").json();
    assert!(diagnosis["conditional_writes"] == true && diagnosis["safe_deletes"] == true);
}

#[test]
fn completions_and_man_pages_cover_the_commands() {
    let sandbox = Sandbox::new();
    sandbox.script("leasehold completions Bash > script && bash -n script").exits(0);
    assert!(sandbox.read("script").contains("--hold-at-least"));
    sandbox.run("man run").exits(0).prints(".TH leasehold-run").prints("conflict");
    sandbox.run("man --dir pages").exits(0);
    assert!(sandbox.read("pages/leasehold-status.1").contains("who waits"));
}
