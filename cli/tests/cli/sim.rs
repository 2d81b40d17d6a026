//! `leasehold sim` and `leasehold race replay`.

use crate::support::Sandbox;

#[test]
fn a_digest_depends_on_the_seeds_and_not_on_the_process_or_its_threads() {
    let sandbox = Sandbox::new();
    let digest = |options: &str| {
        sandbox.run(&format!("sim {options} --json")).exits(0).json()["digest"].clone()
    };
    assert_eq!(digest("--seed 3"), digest("--seeds 3..4"));
    assert_ne!(digest("--seed 3"), digest("--seed 4"));
    assert_eq!(digest("--seeds 0..12 --threads 1"), digest("--seeds 0..12 --threads 3"));
}

#[test]
fn a_violation_is_shrunk_saved_and_replayed() {
    let sandbox = Sandbox::new();
    let options = "--max-drift 1% --drift 50% --only pause,partition --save drift.txt --json";
    let found = sandbox.run(&format!("sim {options}")).exits(1).json();
    assert!(sandbox.read("drift.txt").lines().count() < 20, "{}", sandbox.read("drift.txt"));

    let command = found["shrunk"]["command"].as_str().unwrap().trim_start_matches("leasehold ");
    let again = sandbox.run(&format!("{command} --json")).exits(1).json();
    assert_eq!(again["shrunk"], found["shrunk"]);

    let replayed = sandbox.run("race replay drift.txt --html drift.html");
    replayed.exits(1).prints("Exclusion is violated");
    assert!(sandbox.read("drift.html").contains("<svg"));
}

#[test]
fn coverage_can_be_required() {
    let sandbox = Sandbox::new();
    let run = sandbox.run("sim --seed 1 --only Pause --require-coverage");
    run.exits(1).complains("never reached: crash, suspend");
}

#[test]
fn bad_options_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.run("sim --seeds 5..5").exits(2).complains("at least one seed");
    sandbox.run("sim --only gremlins").exits(2).complains("lost-reply");
    sandbox.run("sim --max-drift 90%").exits(2).complains("max_drift");
}

#[test]
fn a_persons_scenario_is_drawn_or_refused_by_its_line() {
    let sandbox = Sandbox::new();
    sandbox.write("mine.txt", "A acquires, pauses 40 s; B's clock jumps\r\nB acquires\r\n");
    sandbox.run("race replay mine.txt").exits(0).prints("[token 2]").prints("no violations");
    sandbox.write("mine.txt", "A acquires\nA dances");
    sandbox.run("race replay mine.txt").exits(2).complains("mine.txt: line 2");
    sandbox.run("race replay absent.txt").exits(2).complains("absent.txt");
}

#[test]
fn the_model_checkers_scenarios_are_replayed_too() {
    let sandbox = Sandbox::new();
    let check = "check --clients 2 --faults 0 --renewals 0 --max-skew 1s --skew 2s --save skew.txt";
    sandbox.run(check).exits(1);
    assert_eq!(sandbox.run("race replay skew.txt --json").exits(1).json()["property"], "Exclusion");
}
