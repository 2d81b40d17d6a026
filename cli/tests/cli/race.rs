//! `leasehold race`.

use std::fs;

use leasehold_testkit::wait_until;
use rustix::process::Signal;
use serde_json::Value;

use crate::support::Sandbox;

/// Plays every case of every race, and returns those whose harm was observed.
fn play_all(sandbox: &Sandbox, url: &str, method: &str) -> Vec<String> {
    let list = sandbox.run("race list --json").exits(0).json();
    let mut plays = Vec::new();
    for race in list.as_array().unwrap().iter().filter(|it| it["name"] != "failover-loses-lock") {
        for case in race["cases"].as_array().unwrap() {
            let (name, library) = (&race["name"], &case["library"]["name"]);
            // These need several servers, faults of a server, or SQL.
            if ["Redlock", "watchdog", "lease-row"].iter().any(|model| library == model) {
                continue;
            }
            plays.push(format!("race show {name} --library {library} --store '{url}' --json"));
        }
    }
    let observed = |shown: Value| {
        assert_eq!(shown["played"]["outcome"], "observed", "{shown}");
        assert_eq!(shown["played"]["detail"], shown["timeline"]["conclusion"]["detail"]);
        assert!(shown["played"]["method"].as_str().unwrap().contains(method));
        shown["name"].as_str().unwrap().to_owned()
    };
    let mut names = Vec::new();
    for batch in plays.chunks(6) {
        let started: Vec<_> = batch.iter().map(|play| sandbox.start(play)).collect();
        names.extend(started.into_iter().map(|play| observed(play.finish().exits(0).json())));
    }
    names.dedup();
    names
}

#[test]
fn lists_the_catalogue() {
    let sandbox = Sandbox::new();
    let list = sandbox.run("race list --json").exits(0).json();
    assert_eq!(list.as_array().unwrap().len(), 25);
    sandbox.run("race list").exits(0).prints("two-stale-breakers").prints("(s3-mutex, GcsLock)");
}

#[test]
fn shows_a_race_in_the_terminal_and_in_files() {
    let sandbox = Sandbox::new();
    sandbox
        .run("race show Late_Grant --html race.html --svg race.svg")
        .exits(0)
        .prints("late-grant, in a model of s3-mutex 1.1.0")
        .prints("Exclusion is violated: A and B both hold the lock.")
        .prints("With leasehold");
    assert!(sandbox.read("race.html").contains("the search is exhaustive"));
    assert!(sandbox.read("race.svg").starts_with("<svg"));
    assert_eq!(
        fs::read_dir(sandbox.store_dir()).unwrap().count(),
        0,
        "LEASEHOLD_STORE is not for races"
    );
}

#[test]
fn the_manual_has_every_race_and_a_current_picture() {
    let sandbox = Sandbox::new();
    for race in sandbox.run("race list --json").json().as_array().unwrap() {
        let name = format!("| `{}` |", race["name"].as_str().unwrap());
        assert!(include_str!("../../../docs/races.md").contains(&name), "{name}");
    }
    let redraw = "race show release-deletes-successor --svg race.svg";
    sandbox.run(redraw).exits(0);
    let current = sandbox.read("race.svg") == include_str!("../../../docs/race.svg");
    assert!(current, "in docs/, run: leasehold {redraw}");
}

#[test]
fn says_what_is_wrong_with_its_arguments() {
    let sandbox = Sandbox::new();
    sandbox.run("race show nonesuch").exits(2).complains("race list");
    sandbox.run("race show late-grant --library sema").exits(2).complains("shown in s3-mutex");
    sandbox.run("race show late-grant --store ftp://x").exits(2).complains("unknown kind of store");
    sandbox.run("race show late-grant --html no/such.html").exits(3).complains("no/such.html");
    sandbox
        .run("race show failover-loses-lock --store memory://")
        .exits(2)
        .prints("cannot be played");
}

#[test]
fn eighteen_races_play_out_on_files_and_leave_no_key() {
    let sandbox = Sandbox::new();
    assert_eq!(play_all(&sandbox, &sandbox.store, "the store's own").len(), 18);
    assert!(!has_keys(&sandbox));
}

#[test]
fn an_interrupted_play_leaves_no_key() {
    let sandbox = Sandbox::new();
    for (signal, expected) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        // On a busy machine, a play can end before the signal comes.
        wait_until("a play is interrupted", || {
            let mut play = sandbox.start("race show stale-at-birth --store $LEASEHOLD_STORE");
            wait_until("the play writes", || has_keys(&sandbox) || !play.is_running());
            if play.is_running() {
                play.signal(signal);
            }
            let code = play.finish().code;
            assert!(!has_keys(&sandbox));
            code == expected
        });
    }
}

fn has_keys(sandbox: &Sandbox) -> bool {
    let mut files = fs::read_dir(sandbox.store_dir()).unwrap();
    files.any(|file| file.unwrap().file_name().to_string_lossy().contains("race-"))
}

#[cfg(feature = "redis")]
mod redis {
    use leasehold_testkit::Redis;

    use super::*;

    #[test]
    fn eighteen_races_play_out_and_leave_other_keys_alone() {
        let (sandbox, redis) = (Sandbox::new(), Redis::start());
        redis.cli(&["SET", "leasehold:lock", "mine"]);
        assert_eq!(play_all(&sandbox, &redis.url(), "Redis's own").len(), 18);
        assert_eq!(redis.cli(&["KEYS", "*"]), "leasehold:lock");
        assert!(redis.cli(&["INFO", "commandstats"]).contains("cmdstat_pexpire:calls="));
        assert!(!redis.cli(&["INFO", "stats"]).contains("expired_keys:0"));
    }

    #[test]
    fn over_tls_plays_through_the_store_and_says_so() {
        let (sandbox, redis) = (Sandbox::new(), Redis::tls());
        let play = sandbox.run(&format!("race show paused-holder --store '{}'", redis.tls_url()));
        play.exits(0).prints("the store's own").prints("Observed: the resource accepted 2 updates");
        assert_eq!(redis.cli(&["KEYS", "*race-*"]), "");
    }

    #[test]
    fn uses_the_password_and_prefix_of_the_url() {
        let (sandbox, redis) = (Sandbox::new(), Redis::start());
        redis.cli(&["ACL", "SETUSER", "default", "resetpass", ">s3cret", "resetkeys", "~team:*"]);
        let play = |login: &str| {
            let url = format!("redis://{login}@{}/?prefix=team", redis.address());
            sandbox.run(&format!("race show check-then-set --store '{url}'"))
        };
        play("s3cret").exits(0).prints("Observed: A and B both hold the lock.");
        assert!(!play(":wrong-s3cret").exits(3).stderr.contains("s3cret"));
    }
}
