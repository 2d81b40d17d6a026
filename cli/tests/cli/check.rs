//! `leasehold check`. The quick suite itself runs in `scripts/test`.

use std::io::{Read, Write};
use std::net::TcpStream;

use leasehold_testkit::wait_until;

use crate::support::Sandbox;

const SMALL: &str = "check --clients 2 --faults 0 --renewals 0";

#[test]
fn the_bounds_on_skew_and_drift_are_tight() {
    let sandbox = Sandbox::new();
    for (clocks, exit) in [
        ("--max-skew 1s --skew 1s", 0),
        ("--max-skew 1s --skew 1001ms", 1),
        ("--max-skew 0 --skew 0", 0),
        ("--max-skew 5s --skew 5001ms --lease 1h", 1),
        ("--skew 1h", 0),
        ("--max-drift 1% --drift 1%", 0),
        ("--max-drift 1% --drift 1.001%", 1),
        ("--max-drift 0% --drift 0.001%", 1),
        ("--max-drift 20% --drift 20% --lease 1s", 0),
    ] {
        let checked = sandbox.run(&format!("{SMALL} {clocks} --json")).exits(exit).json();
        assert_eq!(checked["verdict"], ["exhaustive", "violated"][exit as usize], "{clocks}");
        if exit == 1 {
            assert_eq!(checked["runs"][0]["violation"]["property"], "Exclusion", "{clocks}");
        }
    }
}

#[test]
fn a_violation_is_drawn_saved_and_replayed() {
    let sandbox = Sandbox::new();
    let files = "--save found.txt --html found.html --junit found.xml";
    let found =
        sandbox.run(&format!("check --clients 2 --skew 1100ms --max-skew 1s {files}")).exits(1);
    for text in ["its wall clock is 1.1s", "has the lock", "Exclusion"] {
        assert!(found.stdout.contains(text), "{text} is not in {}", found.stdout);
    }
    assert!(sandbox.read("found.html").contains("<svg"));
    assert!(sandbox.read("found.xml").contains(r#"<failure type="Exclusion""#));

    let scenario = sandbox.read("found.txt");
    let retyped =
        leasehold_model::check::replay(&scenario.to_uppercase().replace('\n', "\r\n")).unwrap();
    assert_eq!(retyped.conclusion.unwrap().violated, "Exclusion");
    let within_bounds =
        leasehold_model::check::replay(&scenario.replace("skew = 1s 100ms", "skew = 1s"));
    assert!(within_bounds.map_or(true, |timeline| timeline.conclusion.is_none()));
}

#[test]
fn a_search_that_is_cut_short_says_so() {
    let sandbox = Sandbox::new();
    let cut = sandbox.run("check --clients 3 --max-states 1000 --junit cut.xml").exits(4);
    assert!(
        cut.stdout.contains("incomplete") && !cut.stdout.contains("exhaustive"),
        "{}",
        cut.stdout
    );
    assert!(sandbox.read("cut.xml").contains(r#"errors="1""#));
}

#[test]
fn what_cannot_be_checked_is_refused() {
    let sandbox = Sandbox::new();
    for (arguments, cause) in [
        ("--clients 9", "2 to 4 clients"),
        ("--faults 4", "at most 3 faults"),
        ("--clients 2 --priorities 1,2,3", "more priorities than clients"),
        ("--lease 1ms", "from 100ms"),
        ("--drift 2", "with its sign"),
        ("--config nonesuch", "no configuration is named"),
        ("--deep --clients 2", "cannot be used with"),
        ("--explore --junit a.xml", "cannot be used with"),
        ("--explore --config drift --config drift", "one --config"),
    ] {
        let refused = sandbox.run(&format!("check {arguments}")).exits(2);
        assert!(refused.stderr.contains(cause), "{arguments}: {}", refused.stderr);
    }
}

#[test]
fn the_explorer_serves_the_model_on_loopback() {
    let sandbox = Sandbox::new();
    let _explorer = sandbox.start("check --config drift --explore --json >explorer");
    let mut states = String::new();
    wait_until("the explorer answers", || {
        let Ok(announced) = serde_json::from_str::<serde_json::Value>(&sandbox.read("explorer"))
        else {
            return false;
        };
        let address =
            announced["url"].as_str().unwrap().trim_start_matches("http://").trim_end_matches('/');
        assert!(address.starts_with("127.0.0.1:"), "{address}");
        let Ok(mut server) = TcpStream::connect(address) else { return false };
        server.write_all(b"GET /.states/ HTTP/1.0\r\n\r\n").is_ok()
            && server.read_to_string(&mut states).is_ok()
    });
    assert!(states.contains("200 OK") && states.contains("nodes"), "{states}");
}
