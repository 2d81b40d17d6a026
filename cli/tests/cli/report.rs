//! `leasehold report`.

use crate::support::Sandbox;

#[test]
fn pages_hold_the_results_of_real_runs() {
    let sandbox = Sandbox::new();
    sandbox.run("report sim races torture --seeds 3 --duration 3s --dir out --note 'On a test machine.'").exits(0);

    let digest =
        sandbox.run("sim --seeds 0..3 --json").json()["digest"].as_str().unwrap().to_owned();
    let sim = sandbox.read("out/sim.md");
    assert!(
        sim.contains(&digest)
            && sim.contains("**0 violations** in 3 seeds")
            && sim.ends_with("On a test machine.\n"),
        "{sim}"
    );
    assert_eq!(sandbox.read("out/races.md").matches("\n## ").count(), 25);
    assert!(sandbox.read("out/races/late-grant.svg").contains("<svg"));
    let torture = sandbox.read("out/torture.md");
    assert!(
        torture.contains("[file](torture/file.html)") && torture.contains("| none |"),
        "{torture}"
    );
    for page in [sim, torture] {
        assert!(!page.contains("null") && !page.contains("NaN"), "{page}");
    }
}

#[test]
fn a_mistake_that_survived_fails_the_report() {
    let sandbox = Sandbox::new();
    sandbox.run("report planted").exits(2).complains("--planted");
    sandbox.write(
        "planted",
        r#"{"name":"a","mistake":"x | y","command":"check","property":"Order","caught":false}"#,
    );
    sandbox.run("report planted --planted planted").exits(1);
    let page = sandbox.read("reports/planted.md");
    assert!(page.contains("0 of 1 were caught") && page.contains(r"x \| y"), "{page}");
}
